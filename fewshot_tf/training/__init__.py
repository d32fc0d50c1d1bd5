"""Run folders, schedules, checkpoints and distribution."""
