"""The half of `benchmarks/stablehlo` that needs no JAX."""

import numpy as np
import tensorflow as tf

from benchmarks.stablehlo import export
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
