"""What every registered head must do."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf.heads import HEADS, make_head
from fewshot_tf.heads.support import Support

DIM = 12
VARIANTS = [(name, {}) for name in HEADS] + [
    ("regression", {"squared": False, "normalize": True, "rank": 2, "orthogonality": 0.1}),
    ("nulling", {"num_references": 4, "squared": False, "normalize": False}),
    ("nulling", {"num_references": 4}),
    ("r2d2", {"learned": True}),
    ("maml", {"train_ways": 3, "first_order": True}),
]


@pytest.fixture(params=VARIANTS, ids=str)
def head(request):
    keras.utils.set_random_seed(0)
    head = make_head(request.param[0], **request.param[1])
    head.build((None, None, None, DIM))
    if request.param[0] == "relation":  # The others make sense before they are trained.
        head.set_weights(taught_relation())
    return head


@functools.cache
def taught_relation():
    head = make_head("relation")
    head.build((None, None, None, DIM))
    optimizer = keras.optimizers.Adam(0.003)

    @tf.function
    def step(support, query):
        with tf.GradientTape() as tape:
            loss = -tf.linalg.trace(tf.nn.log_softmax(head(support, query, training=True)))
        optimizer.apply(tape.gradient(loss, head.trainable_variables), head.trainable_variables)

    for i in range(100):
        step(*clusters(3, tasks=4, seed=i))
    return head.get_weights()


def clusters(shots, ways=3, tasks=2, seed=0):
    """Classes along axes of their own, and one query for each, in class order."""
    random = np.random.default_rng(seed)
    centres = 4 * np.eye(ways, DIM)
    support = centres[:, None] + 0.1 * random.normal(size=(tasks, ways, shots, DIM))
    query = centres + 0.1 * random.normal(size=(tasks, ways, DIM))
    return support.astype("float32"), query.astype("float32")


def assert_finite_with_gradients(head, support, query):
    inputs = [tf.constant(support), tf.constant(query)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        logits = head(*inputs, training=True)
        loss = tf.reduce_sum(tf.nn.log_softmax(logits)[..., 0]) + sum(head.losses)
    slopes = tape.gradient(loss, inputs + head.trainable_variables, unconnected_gradients="zero")
    for tensor in (logits, head(*inputs), *slopes):
        assert np.isfinite(tf.convert_to_tensor(tensor)).all()


@pytest.mark.parametrize("shots", [1, 3, 3 * DIM])
def test_separates_clusters(head, shots):
    support, query = clusters(shots)
    logits = head(support, query)
    assert (logits.shape, logits.dtype) == ((2, 3, 3), tf.float32)
    np.testing.assert_array_equal(np.argmax(logits, axis=-1), [[0, 1, 2]] * 2)
    assert_finite_with_gradients(head, support, query)


@pytest.mark.parametrize("scale", [1, 1e6])
def test_duplicate_examples(head, scale):
    support, query = clusters(1)
    support, query = scale * np.repeat(support, 4, axis=2), scale * query
    assert_finite_with_gradients(head, support, support[:, :, 0])
    exact = head(support, support[:, :, 0])
    np.testing.assert_array_equal(np.argmax(exact, axis=-1), [[0, 1, 2]] * 2)


def test_zero_and_identical_classes(head):
    support, query = clusters(3)
    assert_finite_with_gradients(head, 0 * support, query)
    assert_finite_with_gradients(head, 0 * support, 0 * query)
    assert_finite_with_gradients(head, support[:, [0, 0, 0]], query)
    support[:, 0] = 0
    assert_finite_with_gradients(head, support, query)
    np.testing.assert_array_equal(np.argmax(head(support, query)[:, 1:], -1), [[1, 2]] * 2)


def test_queries_and_tasks_are_independent(head):
    support, query = clusters(3)
    alone = head(support[1:], query[1:, 2:])
    np.testing.assert_allclose(alone, head(support, query)[1:, 2:], rtol=1e-6)


def test_unequal_shots_with_sizes_unknown_while_tracing(head):
    @tf.function(
        input_signature=[
            tf.TensorSpec([1, None, DIM], tf.float64),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([1, None, DIM], tf.float64),
        ],
        autograph=False,
    )
    def ragged(embeddings, counts, query):
        return head.score(head.enrol(Support(embeddings, counts)), query)

    support, query = (x.astype(float) for x in clusters(20, tasks=1))
    equal = ragged(support[:, :, :3].reshape(1, -1, DIM), [3, 3, 3], query)
    np.testing.assert_allclose(equal, head(support[:, :, :3], query), rtol=1e-5, atol=1e-6)
    unequal = np.concatenate([support[:, 0, :5], support[:, 1, :1], support[:, 2, :5]], axis=1)
    np.testing.assert_array_equal(np.argmax(ragged(unequal, [5, 1, 5], query), -1), [[0, 1, 2]])


@pytest.mark.parametrize("training", [False, True])
def test_xla(head, training):
    support, query = clusters(3)
    compiled = tf.function(lambda s, q: head(s, q, training=training), jit_compile=True)
    expected = head(support, query, training=training)
    np.testing.assert_allclose(compiled(support, query), expected, rtol=1e-4, atol=1e-5)


def test_saves_and_loads_within_a_functional_model(head, tmp_path):
    inputs = [keras.Input((3, 2, DIM)), keras.Input((None, DIM))]
    keras.Model(inputs, head(*inputs)).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[-1].get_config() == head.get_config()
    np.testing.assert_array_equal(loaded(list(clusters(2))), head(*clusters(2)))


def test_takes_bfloat16_embeddings(head):
    support, query = (tf.cast(x, tf.bfloat16) for x in clusters(3))
    exact = head(tf.cast(support, tf.float32), tf.cast(query, tf.float32))
    np.testing.assert_array_equal(head(support, query), exact)
