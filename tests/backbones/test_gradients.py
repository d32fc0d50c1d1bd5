import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from fewshot_tf.backbones.gradients import trainable_conv


@given(
    st.integers(3, 13),
    st.sampled_from([1, 3]),
    st.integers(1, 2),
    st.sampled_from(["SAME", "VALID"]),
)
def test_the_gradient_by_patches_is_the_convolutions_own(side, size, stride, padding):
    random = np.random.default_rng(side)
    shapes = (2, side, side, 3), (size, size, 3, 4)
    inputs = [tf.Variable(random.normal(size=shape).astype("f")) for shape in shapes]

    def gradients(conv):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(conv(*map(tf.identity, inputs), stride, padding)))
        return tape.gradient(loss, inputs)

    for ours, theirs in zip(gradients(trainable_conv), gradients(tf.nn.conv2d), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
