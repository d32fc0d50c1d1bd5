import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf.heads import make_head
from fewshot_tf.heads.support import Support
from fewshot_tf.heads.transduction import transduce


def accuracies(name, counts, tasks=60):
    """One-shot accuracy without and with refinement, on classes that overlap."""
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(tasks, 5, 64)), np.repeat(range(5), counts)
    support = Support.dense(centres[:, :, None] + 1.9 * random.normal(size=(tasks, 5, 1, 64)))
    query = tf.constant(centres[:, labels] + 1.9 * random.normal(size=(tasks, len(labels), 64)))
    head = make_head(name)
    head.build((None, None, None, 64))
    both = head.score(head.enrol(support), query), transduce(head, support, query)
    return [np.mean(np.argmax(logits, axis=-1) == labels) for logits in both]


@pytest.mark.parametrize("name", ["regression", "nulling", "prototype", "r2d2", "auto"])
@pytest.mark.parametrize(
    ("counts", "gain"), [([15] * 5, 0.05), ([60, 8, 4, 2, 1], 0), ([75, 0, 0, 0, 0], 0)], ids=str
)
def test_gains_on_equal_classes_and_loses_nothing_on_unequal_ones(name, counts, gain):
    plain, refined = accuracies(name, counts)
    assert refined >= plain + gain


@pytest.mark.parametrize("counts", [[1, 0, 0, 0, 0], [1] * 5, [2] * 5], ids=str)
def test_a_few_queries_lose_nothing(counts):
    plain, refined = accuracies("nulling", counts, tasks=600)
    assert refined > plain - 0.01


def test_blank_embeddings_give_finite_logits():
    blank = tf.zeros((1, 3, 2, 8), tf.float64)
    assert np.isfinite(transduce(make_head("nulling"), Support.dense(blank), blank[:, 0])).all()
