"""Ridge regression from examples to their labels, and what makes it fair to small classes."""

import tensorflow as tf

from fewshot_tf.heads.algebra import axis_size, branch, identity_like, inner
from fewshot_tf.heads.support import Support

# K examples capture K / (K + NOISE) of their class, and its scores shrink by that (Spearman and
# Brown's formula). Undoing it is what keeps large classes from crowding out small ones.
NOISE = 1.25


def ridge(features: tf.Tensor, targets: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Minimises `Σ ‖yᵢ − xᵢW‖² / noiseᵢ + ‖W‖²`, through the smaller of its two systems.

    Returns `W`, `[tasks, dim, ways]`, and what the fit without each example predicts for it,
    `[tasks, examples, ways]`.
    """

    def over_examples() -> tuple[tf.Tensor, tf.Tensor]:
        gram = inner(features, features) + tf.linalg.diag(noise)
        root = tf.linalg.triangular_solve(tf.linalg.cholesky(gram), identity_like(gram))
        dual = tf.matmul(root, root @ targets, transpose_a=True)  # gram⁻¹ = rootᵀ root
        misses = dual / tf.reduce_sum(tf.square(root), axis=-2)[..., None]
        return tf.matmul(features, dual, transpose_a=True), targets - misses

    def over_dimensions() -> tuple[tf.Tensor, tf.Tensor]:
        trust = tf.math.rsqrt(noise)[:, None]
        scatter = tf.matmul(features * trust, features * trust, transpose_a=True)
        factor = tf.linalg.cholesky(scatter + identity_like(scatter))
        white = tf.linalg.triangular_solve(factor, tf.linalg.matrix_transpose(features * trust))
        weights = tf.linalg.triangular_solve(factor, white @ (targets * trust), adjoint=True)
        leverage = tf.reduce_sum(tf.square(white), axis=-2)[..., None]
        return weights, targets - (targets - features @ weights) / (1 - leverage)

    weights, guesses = branch(
        axis_size(features, 1) > features.shape[-1], over_dimensions, over_examples
    )
    return weights, tf.ensure_shape(guesses, targets.shape)


def example_noise(support: Support) -> tf.Tensor:
    """A class with twice the examples trusts each half as much: `[examples]`."""
    return tf.gather(support.sizes / _geometric_mean(support.sizes), support.labels)


def class_gain(support: Support, left_out: tf.Tensor | float = 0.0) -> tf.Tensor:
    """The factor for each class's scores, when it lacks `left_out` of its examples."""
    typical = _geometric_mean(1 + NOISE / support.worth)
    return (1 + NOISE / tf.maximum(support.worth - left_out, 1)) / typical


def _geometric_mean(values: tf.Tensor) -> tf.Tensor:
    return tf.exp(tf.reduce_mean(tf.math.log(values)))
