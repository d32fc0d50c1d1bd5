"""Progress of long work: a bar on a terminal, and an occasional line in a log.

Both are silent unless the `fewshot_tf` logger lets INFO through, as the command line's does.
"""

import logging
import sys
import time

from tqdm import tqdm

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 60


class Progress:
    """Counts finished items within a `with` block."""

    def __init__(self, label: str, total: int, done: int = 0) -> None:
        self.label, self.total, self.done = label, total, done
        self._last_line = time.monotonic()
        shown = log.isEnabledFor(logging.INFO) and sys.stderr.isatty()
        self._bar = tqdm(
            desc=label, total=total, initial=done, unit="", leave=False, delay=1, disable=not shown
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, count: int, note: str = "") -> None:
        self.done += count
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(count)
        if self._bar.disable and time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info(f"{self.label}: {self.done:,} of {self.total:,} {note}".rstrip())
