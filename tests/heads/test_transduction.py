import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf.heads import make_head
from fewshot_tf.heads.support import Support
from fewshot_tf.heads.transduction import transduce

HEADS = ["regression", "nulling", "prototype", "r2d2", "auto"]


def accuracies(name, counts, shots=(1,) * 5, tasks=60):
    """Accuracy without and with refinement, on classes that overlap."""
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(tasks, 5, 64)), np.repeat(range(5), counts)
    examples = np.repeat(centres, shots, axis=1) + 1.9 * random.normal(size=(tasks, sum(shots), 64))
    support = Support(tf.constant(examples), tf.constant(shots))
    query = tf.constant(centres[:, labels] + 1.9 * random.normal(size=(tasks, len(labels), 64)))
    head = make_head(name)
    head.build((None, None, None, 64))
    both = head.score(head.enrol(support), query), transduce(head, support, query)
    return [np.mean(np.argmax(logits, axis=-1) == labels) for logits in both]


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize(
    ("counts", "gain"), [([15] * 5, 0.05), ([60, 8, 4, 2, 1], 0), ([75, 0, 0, 0, 0], 0)], ids=str
)
def test_gains_on_equal_classes_and_loses_nothing_on_unequal_ones(name, counts, gain):
    plain, refined = accuracies(name, counts)
    assert refined >= plain + gain


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("counts", [[15] * 5, [2, 6, 25, 2, 25], [25, 6, 2, 25, 2]], ids=str)
def test_classes_of_few_examples_do_not_swallow_the_others(name, counts):
    plain, refined = accuracies(name, counts, shots=[1, 3, 20, 1, 20])
    assert refined > plain - 0.01


@pytest.mark.parametrize("counts", [[1, 0, 0, 0, 0], [1] * 5, [2] * 5], ids=str)
def test_a_few_queries_lose_nothing(counts):
    plain, refined = accuracies("nulling", counts, tasks=600)
    assert refined > plain - 0.01


def test_blank_embeddings_give_finite_logits():
    blank = tf.zeros((1, 3, 2, 8), tf.float64)
    assert np.isfinite(transduce(make_head("nulling"), Support.dense(blank), blank[:, 0])).all()
