import keras
import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf.networks.blocks import ConvNorm
from fewshot_tf.networks.from_scratch import make_backbone
from fewshot_tf.networks.pooling import pool_bias_relu


@pytest.mark.parametrize(
    ("size", "channels", "pooling"),
    [(8, 1, "SAME"), (6, 3, "VALID"), (7, 3, "SAME"), (7, 8, "VALID")],
)
@pytest.mark.parametrize("training", [True, False])
def test_block_is_the_textbook_block(size, channels, pooling, training):
    random = np.random.default_rng(0)
    images = tf.constant(random.uniform(0, 2, (5, size, size, channels)), tf.float32)
    ours = ConvNorm(16, pooling=pooling)
    textbook = keras.Sequential(
        [
            keras.layers.Conv2D(16, 3, padding="same", use_bias=False),
            keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5),
            keras.layers.ReLU(),
            keras.layers.MaxPool2D(padding=pooling.lower()),
        ]
    )
    ours(images), textbook(images)
    weights = [random.normal(size=weight.shape) for weight in ours.weights]  # Negative scales too.
    weights[-1] = np.abs(weights[-1])
    results = []
    for layer in (ours, textbook):
        layer.set_weights(weights)
        with tf.GradientTape() as tape:
            outputs = layer(images, training=training)
            loss = tf.reduce_mean(tf.sin(outputs))
        results.append([outputs, *tape.gradient(loss, layer.trainable_variables), layer.weights[3]])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)
    # Keras tracks the biased variance, and PyTorch and we the unbiased one.
    np.testing.assert_allclose(ours.variance, textbook.weights[4], rtol=0.01)


def test_a_tie_in_pooling_passes_the_gradient_once():
    """A drawing's blank paper is all ties."""
    maps = tf.constant(np.random.default_rng(0).integers(-1, 2, (3, 6, 4, 5)), tf.float32)
    bias, results = tf.constant([-1.0, -0.5, 0.0, 0.5, 2.0]), []
    for block in (pool_bias_relu, lambda m, b: tf.nn.relu(tf.nn.max_pool2d(m, 2, 2, "VALID") + b)):
        with tf.GradientTape() as tape:
            tape.watch([maps, bias])
            loss = tf.reduce_sum(tf.sin(block(maps, bias)))
        results.append([loss, *tape.gradient(loss, [maps, bias])])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("size", "pooling", "dim"), [(28, "up", 256), (28, "down", 64), (84, "down", 1600)]
)
def test_conv4_has_the_papers_dimensions(size, pooling, dim):
    backbone = make_backbone("conv4", pooling)
    assert backbone.features(tf.zeros((2, size, size, 3))).embedding.shape == (2, dim)


@pytest.mark.parametrize(
    ("size", "window", "spans"),
    [
        (84, 2, [(0, 2), (2, 4), (4, 6)]),
        (48, 2, [(0, 2), (2, 3)]),  # The odd row and column are kept, and no padding counts.
        (48, 10**12, [(0, 3)]),
    ],
)
def test_conv4_averages_its_last_map_in_squares(size, window, spans):
    images = tf.constant(np.random.default_rng(0).random((2, size, size, 3)), tf.float32)
    plain, averaging = make_backbone("conv4"), make_backbone("conv4", average_window=window)
    maps, _ = plain(images).numpy(), averaging(images)
    averaging.set_weights(plain.get_weights())
    squares = [maps[:, slice(*rows), slice(*columns)] for rows in spans for columns in spans]
    expected = np.concatenate([square.mean(axis=(1, 2)) for square in squares], axis=1)
    np.testing.assert_allclose(averaging.features(images).embedding, expected, atol=1e-6)


@pytest.mark.parametrize("channels", [1, 8])
def test_gradients_in_bfloat16_are_summed_in_float32(channels):
    """Summed in bfloat16, the thousands of terms here would be off by most of their total."""
    images = tf.constant(np.random.default_rng(0).normal(size=(64, 28, 28, channels)), tf.float32)
    gradients = []
    for policy in ("float32", "mixed_bfloat16"):
        keras.utils.set_random_seed(0)
        block = ConvNorm(8, pooling="SAME", dtype=policy)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.cast(block(images, training=True), tf.float32)))
        gradients.append(tape.gradient(loss, [block.gamma, block.beta]))
    np.testing.assert_allclose(gradients[1], gradients[0], rtol=0.02)
