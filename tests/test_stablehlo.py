"""The half of `benchmarks/stablehlo` that needs no JAX."""

import numpy as np
import tensorflow as tf

from benchmarks.stablehlo import export
from fewshot_tf.episodes.store import decode_classes
from fewshot_tf.formats.record import Record
from fewshot_tf.training.classes import class_sizes, episode_classes
from fewshot_tf.training.validation import HeldOutEpisodes, backbone_encoder
from tests.conftest import SMALL, as_flags


def test_the_stand_in_crops_as_tensorflow_does():
    random = np.random.default_rng(0)
    images, boxes = random.integers(0, 256, (5, 9, 9, 3), np.uint8), random.random((5, 4), "f")
    arguments = images, boxes, tf.range(5), [7, 7]
    expected = tf.image.crop_and_resize(*arguments)
    np.testing.assert_allclose(export.crop_and_resize(*arguments), expected, atol=1e-3)


def test_a_recipes_whole_step_lowers_without_calls_into_tensorflow(drawings, tmp_path):
    flags = [f"--dataset={drawings}", "--recipe=regression_mini_5shot", *as_flags(SMALL)]
    export.main(tmp_path / "job", flags)
    text = (tmp_path / "job/train_0.mlir").read_text()
    assert "stablehlo.convolution" in text
    assert "custom_call" not in text


def test_the_exported_steps_validate_as_training_does(drawings):
    flags = [f"--dataset={drawings}", "--rotations", "--precision=float32", *as_flags(SMALL)]
    settings = export.read_settings(flags)
    splits = episode_classes(settings)
    store = decode_classes(splits["val"], settings.network.image_size, (0, 1, 2, 3))
    model = export.starting_model(Record(settings, 1, class_sizes(splits)))
    outcome = HeldOutEpisodes(model, backbone_encoder(model), store, 20)()

    steps = export.Steps(model, store.sizes[0])
    state = [variable.numpy() for variable in steps.variables]
    vectors = steps.embed(state, tf.constant(store.gather(np.arange(store.counts.sum()))))
    scores = steps.score(state, vectors, outcome.episodes)
    assert outcome.episode_accuracies.std() > 0
    np.testing.assert_allclose(scores, outcome.episode_accuracies, atol=1e-6)
