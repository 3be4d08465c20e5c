"""TensorFlow's other transforms give what plain loops and tapes give."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import assert_close, refuses, with_gradients
from tf_ops import crf

_rng = np.random.default_rng(0)
TABLE = _rng.standard_normal((5, 2), np.float32)
TRANSITIONS = _rng.standard_normal((3, 3), np.float32)
# Each example has another number of distinct ids.
IDS = tf.constant([[[1, 1], [1, -1]], [[0, 4], [2, 3]], [[-1, -1], [2, 4]]])
WEIGHTS = tf.constant(_rng.random((3, 2, 2), np.float32) + 0.5)
SCORES = tf.constant(_rng.standard_normal((3, 2, 2), np.float32))


def grouped(table, ids, x):
    options = {"combiner": ["sqrtn", "max"], "padding_id": -1}
    return tf.add_n(tf_ops.grouped_embedding_bag([table] * 2, [ids] * 2, [x, None], **options))


# name: (the function of a variable, of ids and of floats, the variable's value, the floats)
FUNCTIONS = {
    "bag": (
        lambda table, ids, x: tf_ops.embedding_bag(table, ids, x, combiner="mean", padding_id=-1),
        TABLE,
        WEIGHTS,
    ),
    "grouped": (grouped, TABLE, WEIGHTS),
    "likelihood": (
        lambda w, ids, x: crf.log_likelihood(x, ids[..., 0] % 2, w),
        TRANSITIONS,
        SCORES,
    ),
    "marginals": (lambda w, ids, x: crf.marginals(x, w, mask=ids[..., 0] > 0), TRANSITIONS, SCORES),
    "decode": (lambda w, ids, x: crf.decode(x, w).score, TRANSITIONS, SCORES),
}


@pytest.fixture(params=FUNCTIONS)
def case(request):
    """A function of ids and floats, the variable in it, and the floats."""
    function, start, floats = FUNCTIONS[request.param]
    variable = tf.Variable(start)
    return (lambda ids, x: function(variable, ids, x)), variable, floats


def test_a_vectorized_map_and_its_gradient(case):
    function, variable, floats = case

    def mapped(x):
        return tf.vectorized_map(lambda example: function(*example), (IDS, x))

    expected = with_gradients(lambda x: function(IDS, x), variable)(floats)
    assert_close(with_gradients(mapped, variable)(floats), expected)


def test_a_gradient_for_each_example(case):
    function, variable, floats = case

    def gradients(example):
        return with_gradients(lambda x: function(example[0], x), variable)(example[1])[1]

    each = map(gradients, zip(IDS, floats, strict=True))
    expected = list(map(tf.stack, zip(*each, strict=True)))
    assert_close(tf.vectorized_map(gradients, (IDS, floats)), expected)


def test_a_jacobian(case):
    function, variable, floats = case
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(floats)
        result = tf.reshape(function(IDS, floats), [-1])
        entries = tf.unstack(result)
    sources = [variable, floats]
    expected = [tf.stack([tape.gradient(y, x) for y in entries]) for x in sources]
    assert_close(tape.jacobian(result, sources), expected)


@pytest.mark.parametrize("traced", [False, True])
def test_a_recomputed_gradient(case, traced):
    function, variable, floats = case
    recomputed = with_gradients(tf.recompute_grad(lambda x: function(IDS, x)), variable)
    expected = with_gradients(lambda x: function(IDS, x), variable)(floats)
    assert_close((tf.function(recomputed) if traced else recomputed)(floats), expected)


def test_a_vectorized_map_decodes_and_checks():
    decoder = tf_ops.layers.ConstrainedDecoder(None, TRANSITIONS)
    assert_close(tf.vectorized_map(decoder, SCORES), decoder(SCORES))
    with refuses("= -1 is not in [0, 5)"):
        tf.vectorized_map(lambda ids: tf_ops.embedding_bag(TABLE, ids), IDS)
