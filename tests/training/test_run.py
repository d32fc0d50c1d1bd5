import dataclasses
import errno
import json
import os
import shutil

import numpy as np
import pytest

from fewshot_tf.cli.train import RECIPES, read_recipe
from fewshot_tf.formats.run_folder import RunFolder
from fewshot_tf.run_settings import RunSettings, TrainingSettings
from fewshot_tf.training import loop
from fewshot_tf.training.run import train
from fewshot_tf.training.schedule import learning_rate
from tests.conftest import SMALL, as_flags, finish, start


@pytest.fixture
def run(tmp_path):
    return RunFolder(tmp_path / "run")


@pytest.fixture
def small(fewshot, drawings, run):
    flags = [f"--dataset={drawings}", f"--run_dir={run.path}", *as_flags(SMALL)]
    return lambda *more: fewshot("train", *flags, *more)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_default_training_learns_glyphs_quietly(tmp_path):
    done = finish(
        start("train", "--episodes=250", "--test_episodes=100", "--val_episodes=50", cwd=tmp_path)
    )
    assert done.status == 0, done.err
    folder = RunFolder(tmp_path / done.out.split("Run folder: ")[1].strip())
    assert f"{folder.result()['accuracy']:.2%} ±" in done.out
    assert folder.result()["accuracy"] > 0.9
    assert folder.history()[0]["val_accuracy"] < 0.75  # Untrained.
    assert all(
        line.startswith(("Device: ", "Training", "Episode")) for line in done.err.splitlines()
    )
    assert list(folder.logs.glob("events.*"))
    assert not folder.checkpoint.exists()


def test_the_folder_records_all_settings_and_a_division_of_the_classes(trained):
    stored = json.loads((trained / "config.json").read_text())
    assert stored["config"].keys() == RunSettings().to_flat().keys()
    assert sorted(name for split in stored["classes"].values() for name in split) == [
        f"g{glyph:02}" for glyph in range(20)
    ]


def test_the_best_model_is_kept_not_the_last(small, run, fewshot, monkeypatch):
    validate = loop.Trainer._validate

    def ruin_at_the_end(trainer):
        if trainer.position.episode == SMALL["episodes"]:
            kernel = trainer.model.embedder.backbone.blocks[0].kernel
            kernel.assign(0 * kernel)
        validate(trainer)

    monkeypatch.setattr(loop.Trainer, "_validate", ruin_at_the_end)
    small()
    scores = [row["val_accuracy"] for row in run.history()]
    assert scores[-1] < max(scores)
    again = fewshot("evaluate", f"--model={run.path}", "--split=val", "--json")
    assert json.loads(again.out)["accuracy"] == pytest.approx(max(scores))


@pytest.mark.parametrize(
    "flags",
    [
        ["--head=nulling", "--train_ways=8", "--rotations", "--tasks=4"],
        ["--backbone=resnet10", "--whole_class=0.5", "--optimizer=muon", "--train_sizes=20,32"],
        ["--backbone=resnet12", "--image_size=16", "--head=r2d2"],
        ["--head=auto", "--precision=float32", "--crop=0.5", "--flip", "--jitter=0.4"],
        [
            "--backbone=conv6",
            "--swap_roles",
            "--mirrors",
            "--all_orientations",
            "--embedding_size=16",
        ],
    ],
)
def test_variants_train(small, run, flags):
    assert small(*flags, "--episodes=16", "--val_every=8").status == 0
    _, early, late = run.history()
    assert late["episode"] == 16
    assert late["loss"] < early["loss"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--dataset=no/such/folder"], "no/such/folder"),
        (["--head=regresion"], "Unknown head 'regresion'"),
        (["--backbone=vgg"], "Unknown backbone 'vgg'"),
        (["--ways=9"], "20 classes are too few"),
        (["--shots=20"], "at most 8 would fit"),
        (
            ["--head=nulling", "--pooling=down", "--train_ways=64"],
            "64 dimensions are too few for 64",
        ),
        (["--ways=1"], "--ways must be at least 2"),
        (["--ways=three"], "--ways"),
        (["--learning_rate=nan"], "finite"),
        (["--recipe=fastest"], "fast_omniglot"),
        (["--shot=1"], "Did you mean --shots?"),
        (["--freeze"], "pretrained"),
        (["--train_sizes=24;32"], "commas"),
        (["--train_sizes=24,32"], "conv8"),
        (["--head=maml", "--embedding_size=8"], "maml head does not work with --embedding_size"),
        (["--head=auto", "--all_orientations"], "auto head does not work with --all_orientations"),
        (["--head=relation", "--whole_class=1"], "not trained"),
        (["--start_from=nowhere"], "takes a run folder"),
        (["--queries=10000"], "Images in an episode: 30,006 is above the limit"),
        (["--tasks=100000"], "Pixels in a training step"),
        (["--image_size=5000"], "at most 1,024"),
        (["--head=prototype", "--ridge=50"], "--ridge has no effect with the prototype head"),
        (["--head=r2d2", "--nosquared"], "--squared has no effect"),
        (["--first_order"], "--first_order has no effect"),
        (["--unit_references"], "--unit_references has no effect"),
        (["--head=nulling", "--whole_class=1", "--nonormalize"], "with --whole_class=1"),
        (["--whole_class=1", "--swap_roles"], "--swap_roles has no effect"),
        (["--halve_every=2"], "without --schedule=step"),
        (["--backbone=conv6", "--pooling=up"], "without --backbone=conv4"),
        (["--backbone=conv6", "--average_window=2"], "without --backbone=conv4"),
        (["--weighted_mean"], "without --backbone=conv8"),
        (["--backbone=conv8", "--every_place"], "without --whole_class"),
        (["--whole_class=0.5", "--turned_classes"], "without --whole_class=1"),
        (["--fade=0.5"], "without --distort"),
        (["--recipe=regression_mini_5shot", "--head=r2d2", "--ridge=1"], "--ridge has no effect"),
        (["--random_split"], "has no splits"),
        (["--dataset=glyphs", "--split_seed=1"], "comes with its splits"),
        (["--seeds=1,1"], "different numbers"),
        (["--seeds=1,2", "--seed=1"], "one of --seed and --seeds"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(small, run, flags, cause):
    done = small(*flags)
    assert (done.status, done.out) == (1, "")
    assert cause in done.err
    assert len(done.err.splitlines()) == 1
    assert not run.path.exists()


def test_a_nan_stops_the_run_and_keeps_the_last_good_model(small, run, fewshot, monkeypatch):
    monkeypatch.setattr(loop, "learning_rate", lambda _, episode: 1e-3 if episode < 3 else np.inf)
    done = small()
    assert done.status == 1
    assert "NaN" in done.err
    assert [row["episode"] for row in run.history()] == [0, 3]
    assert all(np.isfinite(weight).all() for weight in run.weights().values())
    assert fewshot("evaluate", f"--model={run.path}").status == 0


def test_a_finished_run_is_never_overwritten(trained, fewshot):
    before = contents(trained)
    same = fewshot("train", f"--run_dir={trained}")
    assert (same.status, "already finished" in same.err) == (0, True)
    other = fewshot("train", f"--run_dir={trained}", "--ways=4", "--shots=2", "--head=nulling")
    assert other.status == 1
    assert "--ways=4 (it has 3), --head=nulling (it has regression)" in other.err
    assert contents(trained) == before


@pytest.mark.parametrize("name", ["thesis.txt", "config.json"])
def test_a_folder_that_is_not_ours_is_left_alone(small, run, name):
    run.path.mkdir()
    (run.path / name).write_text('{"mine": true}')
    assert "not a run folder" in small().err
    assert contents(run.path) == {run.path / name: b'{"mine": true}'}


def test_a_second_process_is_refused(small, run):
    with run.claim():
        assert "Another process" in small().err


def test_a_full_disk_leaves_the_previous_state_whole(small, run, drawings, tmp_path, monkeypatch):
    def fsync(file):
        if "checkpoint" in file.name and len(run.history()) > 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "checkpoint.npz: No space left" in small().err
    assert not list(run.path.glob("*.partial"))
    assert "Resuming at episode 3" in small().err
    train(tmp_path / "alone", SMALL | {"dataset": str(drawings)})
    np.testing.assert_equal(run.weights(), RunFolder(tmp_path / "alone").weights())


def test_resuming_on_changed_data_is_refused(trained, drawings, fewshot, run, tmp_path):
    shutil.copytree(trained, run.path)
    (run.path / "result.json").unlink()
    shutil.copytree(drawings, tmp_path / "data", ignore=shutil.ignore_patterns("07.png"))
    record = run.record()
    moved = record.settings.replace(dataset=str(tmp_path / "data"))
    run.write_record(dataclasses.replace(record, settings=moved))
    assert "have changed" in fewshot("train", f"--run_dir={run.path}").err


@pytest.mark.parametrize("head", ["regression", "nulling"])
def test_the_xla_path_trains_like_the_plain_one(drawings, tmp_path, monkeypatch, head):
    settings = SMALL | {"dataset": str(drawings), "head": head, "precision": "float32"}
    settings |= {"orthogonality": 0.01} if head == "regression" else {}
    histories = []
    for xla in "01":
        monkeypatch.setenv("FEWSHOT_XLA", xla)
        train(tmp_path / xla, settings | {"episodes": 3})
        histories.append(RunFolder(tmp_path / xla).history()[-1])
    plain, compiled = histories
    assert compiled["loss"] == pytest.approx(plain["loss"], rel=0.01)
    assert compiled["val_accuracy"] == pytest.approx(plain["val_accuracy"], abs=0.02)


def test_schedules():
    step = TrainingSettings(schedule="step", halve_every=5000, learning_rate=1.0)
    assert [learning_rate(step, episode) for episode in (0, 4999, 5000, 10000)] == [1, 1, 0.5, 0.25]
    cosine = TrainingSettings(episodes=1000, learning_rate=1.0)
    rates = [learning_rate(cosine, episode) for episode in (0, 30, 500, 999)]
    assert rates == pytest.approx([1 / 30, 1, 0.5, 0], abs=0.003)


@pytest.mark.parametrize(
    ("name", "shape", "episodes"),
    [
        ("nulling_omniglot_1shot", (60, 1, 7), 30_000),
        ("nulling_omniglot_5shot", (60, 5, 7), 30_000),
        ("nulling_mini_1shot", (20, 1, 5), 25_000),
        ("nulling_mini_5shot", (20, 5, 2), 40_000),
        ("prototype_omniglot_5shot", (60, 5, 5), 20_000),
        ("prototype_mini_1shot", (30, 1, 15), 20_000),
        ("regression_mini_1shot", (5, 1, 16), 60_000),
        ("regression_mini_5shot", (5, 5, 16), 60_000),
    ],
)
def test_paper_recipes_train_the_papers_episodes(name, shape, episodes):
    settings = RunSettings.from_flat(read_recipe(name))
    assert dataclasses.astuple(settings.episode.train_shape) == shape
    assert settings.training.episodes == episodes


def test_flags_win_over_the_recipe(small, run):
    assert "fast_omniglot" in RECIPES
    assert small("--recipe=fast_omniglot", "--train_ways=6").status == 0
    settings = run.record().settings
    assert settings.network.backbone == "conv6"
    assert (settings.episode.train_ways, settings.training.episodes) == (6, 6)


def test_a_recipe_may_hold_settings_that_other_flags_make_idle(small, run):
    flags = "--recipe=regression_mini_5shot", "--head=r2d2", "--fade=0", "--episodes=0"
    assert small(*flags).status == 0
    assert run.record().settings.head.orthogonality == 0
    assert "already finished" in small(*flags).err
