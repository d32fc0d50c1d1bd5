"""Scores support examples as if they were queries, and fits a temperature to the outcome."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from fewshot_tf.heads.support import Support

ABSENT = -1e30  # The logit of a class whose only example was held out.

_FOLDS = 5
_QUERIES_AT_ONCE = 512
_SCALE_DOUBT = 0.5  # The deviation of the scale's logarithm, before any example is seen.
_SCALE_REACH = 4.0  # The search covers this much of that logarithm on either side.


def cross_validate(
    support: Support,
    enrol: Callable[[Support], Any],
    score: Callable[[Any, tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """Each example's logits from a head enrolled without it: `[tasks, examples, ways]`.

    Fold f holds out examples f, f + 5, ... of every class, and every fifth lone example.
    """
    labels, embeddings = support.labels, support.embeddings
    rank = tf.range(tf.size(labels)) - tf.gather(tf.cumsum(support.counts, exclusive=True), labels)
    folds = tf.where(support.has_classmates, rank, labels) % _FOLDS

    def add_fold(fold: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        held = tf.equal(folds, fold)
        counts = tf.math.unsorted_segment_sum(tf.cast(~held, tf.int32), labels, support.ways)
        kept = tf.gather(embeddings, tf.where(~held)[:, 0], axis=1)
        enrolment = enrol(Support(kept, tf.boolean_mask(counts, counts > 0)))
        columns = tf.maximum(tf.cumsum(tf.cast(counts > 0, tf.int32)) - 1, 0)
        rows = tf.where(held)

        def add_chunk(start: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            chunk = rows[start : start + _QUERIES_AT_ONCE]
            scores = score(enrolment, tf.gather(embeddings, chunk[:, 0], axis=1))
            scores = tf.where(counts > 0, tf.gather(scores, columns, axis=2), ABSENT)
            scores = tf.transpose(scores, [1, 0, 2])
            return start + _QUERIES_AT_ONCE, tf.tensor_scatter_nd_update(logits, chunk, scores)

        return fold + 1, tf.while_loop(lambda i, _: i < tf.size(rows), add_chunk, (0, logits))[1]

    blank = tf.zeros([tf.size(labels), tf.shape(embeddings)[0], support.ways], tf.float64)
    _, logits = tf.while_loop(lambda f, _: f < _FOLDS, add_fold, (0, blank), parallel_iterations=1)
    return tf.transpose(logits, [1, 0, 2])


def fit_scale(
    held_out: tf.Tensor, support: Support, expected: tf.Tensor | float
) -> tuple[tf.Tensor, tf.Tensor]:
    """The most probable factor for the logits, and the log loss with it: each `[tasks]`.

    Classes count alike, and lone examples not at all. A log-normal prior around `expected` keeps
    the factor finite where every example is right, and decides it at one shot.
    """
    weights = support.shares * tf.cast(support.has_classmates, tf.float64)
    weights *= tf.math.divide_no_nan(tf.reduce_sum(tf.sign(weights)), tf.reduce_sum(weights))
    own = tf.reduce_sum(held_out * tf.one_hot(support.labels, support.ways, dtype=tf.float64), -1)
    gaps = held_out - tf.where(support.has_classmates, own, 0)[..., None]

    def scaled(offset: tf.Tensor) -> tf.Tensor:
        return gaps * (expected * tf.exp(offset))[:, None, None]

    def halve(step: tf.Tensor, offset: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits = scaled(offset)
        slope = tf.reduce_sum(weights * tf.reduce_sum(tf.nn.softmax(logits) * logits, -1), -1)
        return step / 2, offset - step * tf.sign(slope + offset / _SCALE_DOUBT**2)

    start = tf.constant(_SCALE_REACH / 2, tf.float64), tf.zeros_like(own[:, 0])
    _, offset = tf.while_loop(lambda *_: True, halve, start, maximum_iterations=10)
    loss = tf.reduce_sum(weights * tf.reduce_logsumexp(scaled(offset), axis=-1), axis=-1)
    return expected * tf.exp(offset), loss
