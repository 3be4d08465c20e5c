import numpy as np
import pytest
import tensorflow as tf

from tests.reference.embedding import finite_differences, pool
from tests.support.helpers import ragged, refuses, rows_in
from tf_ops import embedding_bag
from tf_ops._runtime._library import ops

BAGS = [[1, 4, 1], [], [-1, 0, 4, 2], [-1]]
LENGTHS = list(map(len, BAGS))
CASES = [(c, w) for c in ("sum", "mean", "sqrtn") for w in (False, True)] + [("max", False)]
LAYOUTS = {
    "ragged": lambda x, _: x,
    "sparse": lambda x, _: x.to_sparse(),
    "dense": lambda x, padding: x.to_tensor(padding),
}


def dense(gradient):
    return tf.convert_to_tensor(gradient).numpy()


def pooled(table, flat_weights, combiner, layout="ragged"):
    arrange = LAYOUTS[layout]
    weights = None
    if flat_weights is not None:
        weights = arrange(tf.RaggedTensor.from_row_lengths(flat_weights, LENGTHS), 7)
    ids = arrange(ragged(BAGS), -1)
    return embedding_bag(table, ids, weights, combiner=combiner, padding_id=-1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("combiner", "weighted"), CASES)
def test_gradients_equal_finite_differences_of_the_oracle(rng, combiner, weighted, layout):
    table, weights = rng.standard_normal((5, 11)), rng.uniform(0.5, 2, sum(LENGTHS))
    upstream = rng.standard_normal((len(BAGS), 11))

    def oracle(table, weights):
        rows = np.split(weights, np.cumsum(LENGTHS)[:-1]) if weighted else None
        return (pool(table, BAGS, rows, combiner, -1) * upstream).sum()

    sources = [tf.Variable(table), tf.Variable(weights)]
    with tf.GradientTape() as tape:
        result = pooled(sources[0], sources[1] if weighted else None, combiner, layout)
    table_gradient, weights_gradient = tape.gradient(result, sources, tf.constant(upstream))

    assert rows_in(table_gradient) == [0, 1, 2, 4]
    expected = finite_differences(lambda x: oracle(x, weights), table)
    np.testing.assert_allclose(dense(table_gradient), expected, atol=1e-7)
    if weighted:
        expected = finite_differences(lambda x: oracle(table, x), weights)
        np.testing.assert_allclose(dense(weights_gradient), expected, atol=1e-7)


@pytest.mark.parametrize("as_variable", [False, True])
@pytest.mark.parametrize("layout", ["ragged", "dense"])
@pytest.mark.parametrize(("combiner", "weighted"), CASES)
def test_second_derivatives(rng, combiner, weighted, layout, as_variable):
    start = [rng.standard_normal((5, 2)), rng.uniform(0.5, 2, sum(LENGTHS))][: 1 + weighted]
    directions = [rng.standard_normal(x.shape) for x in start]

    def gradients(sources):
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result = pooled(sources[0], sources[1] if weighted else None, combiner, layout)
            loss = tf.reduce_sum(tf.sin(result))
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, sources)]

    sources = [(tf.Variable if as_variable else tf.constant)(x) for x in start]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        along = sum(
            tf.reduce_sum(g * d) for g, d in zip(gradients(sources), directions, strict=True)
        )
    products = tape.gradient(along, sources)

    ahead, behind = (
        gradients([tf.constant(x + step * d) for x, d in zip(start, directions, strict=True)])
        for step in (1e-6, -1e-6)
    )
    for product, a, b in zip(products, ahead, behind, strict=True):
        np.testing.assert_allclose(dense(product), (a - b) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
@pytest.mark.parametrize("combiner", ["sum", "max"])
@pytest.mark.parametrize(("rows", "dim"), [(1, 3), (300, 19), (70_000, 5)])
def test_large_gradients_equal_numpy(rng, dtype, combiner, rows, dim):
    ids = rng.integers(rows, size=(6000, 9))
    table = rng.integers(-4, 5, (rows, dim)).astype(float)  # Exact in every type, with many ties.
    upstream = rng.integers(-2, 3, (6000, dim)).astype(float)
    variable = tf.Variable(tf.cast(table, dtype))
    weights = tf.Variable(tf.ones(ids.shape)) if combiner == "sum" else None
    with tf.GradientTape(persistent=True) as tape:
        result = embedding_bag(variable, ids, weights, combiner=combiner)
    gradient = tape.gradient(result, variable, tf.cast(upstream, dtype))

    expected = np.zeros_like(table)
    if combiner == "sum":
        np.add.at(expected, ids, upstream[:, None])
        dots = tape.gradient(result, weights, tf.cast(upstream, dtype))
        np.testing.assert_array_equal(dots, (table[ids] * upstream[:, None]).sum(-1))
    else:
        first_winners = np.take_along_axis(ids, table[ids].argmax(axis=1), axis=1)
        np.add.at(expected, (first_winners, np.arange(dim)), upstream)
    np.testing.assert_array_equal(gradient.indices, np.unique(ids))
    np.testing.assert_array_equal(gradient.values, tf.cast(expected[np.unique(ids)], dtype))


@pytest.mark.parametrize(
    ("combiner", "weights"), [("mean", [[0.0]]), ("mean", [[1.0, -1.0]]), ("sqrtn", [[0.0, 0.0]])]
)
def test_a_zero_divisor_gives_zeros_and_finite_gradients(combiner, weights):
    table, weights = tf.Variable([[1.0, 2.0], [3.0, 5.0]]), tf.Variable(weights)
    with tf.GradientTape() as tape:
        result = embedding_bag(table, [range(weights.shape[1])], weights, combiner=combiner)
    assert not result.numpy().any()
    assert not any(dense(g).any() for g in tape.gradient(result, [table, weights]))


def test_a_float16_gradient_does_not_stall():
    table = tf.Variable(tf.ones([2, 3], tf.float16))
    with tf.GradientTape() as tape:
        result = embedding_bag(table, np.ones((12_500, 1), np.int64))
    gradient = tape.gradient(result, table, tf.fill(result.shape, np.float16(0.01)))
    np.testing.assert_allclose(gradient.values, [[125] * 3], atol=0.1)


@pytest.mark.parametrize("ids", [np.zeros((0, 3), int), np.zeros((2, 0), int), [[-1], [-1]]])
@pytest.mark.parametrize("combiner", ["mean", "max"])
def test_no_ids_give_no_rows(ids, combiner):
    table = tf.Variable(tf.ones([4, 3]))
    weights = None if combiner == "max" else tf.Variable(tf.ones(np.shape(ids)))
    with tf.GradientTape() as tape:
        result = embedding_bag(table, ids, weights, combiner=combiner, padding_id=-1)
    assert tape.gradient(result, tape.watched_variables())[0].values.shape == (0, 3)


def test_the_gradient_stays_sparse_through_functions_and_two_uses():
    table = tf.Variable(tf.ones([1000, 2]))
    inner = tf.function(lambda ids: embedding_bag(table, ids))

    @tf.function
    def gradient():
        with tf.GradientTape() as tape:
            loss = inner([[3, 3]]) + embedding_bag(table, [[7]])
        return tape.gradient(loss, table)

    result = gradient()
    assert sorted(result.indices.numpy()) == [3, 7]
    assert dense(result).sum(axis=1)[[3, 7]].tolist() == [4, 2]


def test_an_unused_weights_gradient_is_not_computed():
    table = tf.Variable(tf.ones([4, 3]))

    @tf.function
    def gradient(weights):
        with tf.GradientTape() as tape:
            result = embedding_bag(table, [[1]], weights)
        return tape.gradient(result, table)

    graph = gradient.get_concrete_function(tf.ones([1, 1])).graph
    assert not any("Dots" in op.type for op in graph.get_operations())


@pytest.mark.parametrize("bad", [5, -1, 10**9])
def test_a_bad_id_is_named_on_the_way_back(bad):
    table, ids, gradient = tf.ones([5, 2]), [[0, bad]], tf.ones([1, 2])
    message = f"ids[0, 1] = {bad} is not in [0, 5)"
    with refuses(message):
        ops.tf_ops_embedding_bag_grad(gradient, ids, [], [], [], [5, 2])
    with refuses(message):
        ops.tf_ops_embedding_bag_dots(table, ids, [], gradient, tf.float32)
    with refuses(message):
        ops.tf_ops_embedding_bag_winners(table, ids, [])
