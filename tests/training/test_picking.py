"""`fewshot train --dataset=FOLDER` with no other flags."""

import pytest

from fewshot_tf.formats.run_folder import RunFolder
from fewshot_tf.settings import Shape
from fewshot_tf.training import picking
from fewshot_tf.training.classes import episode_classes
from fewshot_tf.training.completing import complete
from tests.conftest import draw_folder


def blank_folder(folder, sizes):
    for k, size in enumerate(sizes):
        (folder / f"c{k}").mkdir(parents=True)
        for i in range(size):
            (folder / f"c{k}" / f"{i}.png").touch()
    return str(folder)


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [
        ([60] * 10, (3, 5, 15)),
        ([40] * 9 + [2], (3, 5, 15)),
        ([2] * 6, (2, 1, 1)),
        ([7] * 40 + [1, 2], (5, 3, 4)),
        ([30] * 5 + [4] * 3, (2, 2, 2)),
    ],
)
def test_the_shape_fits_the_folder(tmp_path, sizes, shape):
    settings = complete(picking.pick({"dataset": blank_folder(tmp_path, sizes)}))
    assert (settings.network.backbone, settings.episode.shape) == ("dinov2_small", Shape(*shape))
    assert all(episode_classes(settings).values())


def test_given_flags_stand(tmp_path):
    given = {"dataset": blank_folder(tmp_path, [20] * 30)}
    assert picking.is_left_open(given | {"seed": 3})
    assert not picking.is_left_open(given | {"episodes": 3})
    assert not picking.is_left_open({"dataset": "omniglot"})
    picked = picking.pick(given | {"backbone": "auto", "shots": 8, "episodes": 3})
    assert (picked["shots"], picked["queries"], picked["episodes"]) == (8, 12, 3)


def test_too_few_classes_point_to_predict(tmp_path, fewshot):
    dataset = draw_folder(tmp_path / "data", range(5), 4)
    done = fewshot("train", f"--dataset={dataset}", f"--run_dir={tmp_path / 'run'}")
    assert (done.status, "fewshot predict" in done.err) == (1, True)


def test_a_model_that_loses_to_the_pretrained_one_is_not_kept(tmp_path, fewshot, monkeypatch):
    monkeypatch.setattr(picking, "DRAWINGS_CLASSES", 6)
    monkeypatch.setitem(picking.DRAWINGS_PICK, "episodes", 0)
    monkeypatch.setitem(picking.PRETRAINED_PICK, "episodes", 4)
    dataset, folder = draw_folder(tmp_path / "data", range(9), 4), RunFolder(tmp_path / "run")
    done = fewshot("train", f"--dataset={dataset}", f"--run_dir={folder.path}")
    assert done.err.index("--backbone=conv6") < done.err.index("--backbone=dinov2_small")
    result, baseline = folder.result(), folder.result()["baseline"]
    assert folder.record().settings.network.backbone == "dinov2_small"
    assert result["val_accuracy"] >= baseline["val_accuracy"] == folder.history()[0]["val_accuracy"]
    assert f"no training: {baseline['accuracy']:.2%}" in done.out
    few = draw_folder(tmp_path / "few", range(2), 1)
    flags = f"--model={folder.path}", f"--support={few}", "--precision=float32"
    assert fewshot("predict", *flags, few).status == 0
