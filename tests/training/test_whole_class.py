import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from fewshot_tf.classifier.models import open_model
from fewshot_tf.devices import PORTABLE
from fewshot_tf.formats.run_folder import RunFolder
from fewshot_tf.images.glyphs import Drawing
from fewshot_tf.training.model import EpisodicModel
from fewshot_tf.training.run import train
from fewshot_tf.training.turning import turn_last_images
from tests.conftest import SMALL
from tests.exporting import assert_export_answers_alike


@pytest.fixture(scope="module")
def run(tmp_path_factory, drawings):
    folder = RunFolder(tmp_path_factory.mktemp("whole") / "run")
    settings = {"whole_class": 1.0, "test_crops": True, "precision": "float32"}
    settings |= {"dataset": str(drawings), "head": "nulling", "episodes": 80, "val_every": 40}
    train(folder.path, SMALL | settings)
    return folder


def test_the_classifier_learns_which_class_each_way_is(run):
    assert run.history()[-1]["accuracy"] > 0.7  # Of 13 classes, three in each episode.


def test_test_crops_average_six_views(run):
    model = open_model(run.path).embedder(PORTABLE)
    image = Drawing(30, 0).open().resize((28, 28))
    boxes = (0, 0, 21, 21), (7, 0, 28, 21), (7, 7, 28, 28), (0, 7, 21, 28)
    crops = [image, image, *(image.crop(box).resize((28, 28), Image.BILINEAR) for box in boxes)]
    crops = np.float32([ImageOps.mirror(x) if i % 2 else x for i, x in enumerate(crops)])[..., None]
    expected = np.mean(model.backbone.features(crops / 255).embedding, axis=0, keepdims=True)
    np.testing.assert_allclose(model(np.uint8(crops[:1])).embedding, expected, atol=0.02)


@pytest.fixture(scope="module")
def dense(tmp_path_factory, drawings):
    """A run whose last map has 3 × 3 places."""
    folder = tmp_path_factory.mktemp("dense") / "run"
    settings = {"dataset": str(drawings), "backbone": "conv8", "image_size": 48, "episodes": 30}
    settings |= {"whole_class": 1.0, "every_place": True, "turned_classes": True, "val_every": 30}
    train(folder, SMALL | settings | {"weighted_mean": True, "precision": "float32"})
    return folder


@pytest.mark.parametrize("name", ["saved_model", "model.tflite"])
def test_exports_keep_the_weighted_mean(dense, tmp_path, name):
    assert_export_answers_alike(dense, tmp_path / name)


def test_the_weighted_mean_is_for_scoring_alone(dense):
    model = open_model(dense).embedder(PORTABLE)
    images = np.random.default_rng(0).integers(256, size=(2, 48, 48, 1), dtype=np.uint8)

    scored = model(images, patches=True)
    for embedding, patches in zip(scored.embedding, scored.patches.numpy(), strict=True):
        places = patches.reshape(9, 640)
        mean = np.average(places, axis=0, weights=np.linalg.norm(places, axis=1))
        np.testing.assert_allclose(embedding, mean - mean.mean(), atol=1e-5)
    trained = model(images, training=True, patches=True)
    np.testing.assert_allclose(trained.embedding, np.mean(trained.patches, (1, 2)), atol=1e-5)


@pytest.mark.parametrize("ways", [2, 3, 7])
def test_each_turned_image_has_the_label_of_its_class_and_turn(ways):
    random = np.random.default_rng(ways)
    episodes = random.random((2, ways, 3, 4, 4, 1), np.float32)
    classes = np.int32([random.permutation(20)[:ways] for _ in range(2)])
    turned, labels = turn_last_images(tf.constant(episodes), tf.constant(classes))
    labels, turns = np.divmod(np.reshape(labels, (2, ways, 3)), 4)
    for index in np.ndindex(2, ways, 3):
        assert labels[index] == classes[index[:2]]
        np.testing.assert_array_equal(turned[index], np.rot90(episodes[index], turns[index]))
    assert not turns[..., :-1].any()
    assert set(turns[..., -1].ravel()) == set(range(1, 1 + min(3, ways)))


def test_every_place_is_judged_against_its_images_class(dense):
    record = RunFolder(dense).record()
    upright = record.settings.replace(turned_classes=False)
    model = EpisodicModel(dataclasses.replace(record, settings=upright), PORTABLE)
    model.optimizer = keras.optimizers.SGD(0.0)
    images = np.random.default_rng(0).integers(256, size=(1, 3, 5, 32, 32, 1), dtype=np.uint8)
    classes = np.int32([[7, 0, 4]])

    maps = model.embedder(images.reshape(15, 32, 32, 1), training=True, patches=True).patches
    logits = np.float64(maps).reshape(3, 5 * 4, 640) @ model.classifier.kernel.numpy()
    losses = np.log(np.exp(logits).sum(-1)) - logits[np.arange(3), :, classes[0]]
    logs = model.train_step((tf.constant(images), tf.constant(classes), tf.ones(1)))
    assert float(logs["loss"]) == pytest.approx(losses.mean(), rel=1e-4)
