"""In a traced step, one op takes the gradients of all lookups back to their tables."""

import collections

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import refuses
from tf_ops import optimizers
from tf_ops.layers import GroupedEmbeddingBag

RATE = 2**-7  # Keras keeps a rate as float32, which holds this one exactly.


def ops_that_run(function, *arguments):
    """Counts the types of the ops that are left when TensorFlow has pruned the graph."""
    graph = function.get_concrete_function(*arguments).graph
    waiting, seen = [*graph.control_outputs, *(x.op for x in graph.outputs)], set()
    while waiting:
        if (op := waiting.pop()) not in seen:
            seen.add(op)
            waiting += [*op.control_inputs, *(x.op for x in op.inputs)]
    return collections.Counter(op.type for op in seen if op.type not in ("Const", "Placeholder"))


def stepper(optimizer, variables, loss, change=lambda gradient: gradient):
    optimizer.build(variables)

    def step(*arguments):
        with tf.GradientTape() as tape:
            value = loss(*arguments)
        gradients = tape.gradient(value, variables)
        optimizer.apply(list(map(change, gradients)), variables)

    return step


def grouped(count, **options):
    tables = {f"t{i}": {"input_dim": 9, "output_dim": 2 + i % 3} for i in range(count)}
    features = {f"f{i}": f"t{i % count}" for i in range(count + 1)}  # Two features share a table.
    layer = GroupedEmbeddingBag(tables, features, **options)
    layer.build()
    return layer


def uneven_sum(pooled):
    flat = tf.concat([tf.reshape(tf.cast(x, tf.float64), [-1]) for x in tf.nest.flatten(pooled)], 0)
    return tf.reduce_sum(flat * tf.cos(tf.range(tf.size(flat), dtype=tf.float64)))


@pytest.mark.parametrize(
    "make", [optimizers.SGD, optimizers.RowwiseAdagrad, optimizers.LazyAdam, optimizers.Ftrl]
)
def test_the_number_of_ops_does_not_depend_on_the_number_of_tables(make):
    counts = []
    for count in (2, 7):
        layer = grouped(count, concatenate=True)
        loss = lambda x, layer=layer: tf.reduce_sum(layer(x) ** 2)  # noqa: E731
        step = tf.function(stepper(make(0.1, weight_decay=0.1), layer.weights, loss))
        counts.append(ops_that_run(step, tf.TensorSpec([None, count + 1], tf.int64)))
    assert counts[0] == counts[1]
    ours = {name: n for name, n in counts[0].items() if name.startswith("TfOps")}
    assert ours == {"TfOpsGroupedEmbeddingBagConcat": 1, "TfOpsUpdateTables": 1}


def test_clipping_reads_the_sums_and_does_not_sum_them_again():
    layer = grouped(3)
    loss = lambda x: uneven_sum(layer(x))  # noqa: E731
    step = tf.function(stepper(optimizers.SGD(0.1, global_clipnorm=1.0), layer.weights, loss))
    counts = ops_that_run(step, tf.TensorSpec([None, 4], tf.int64))
    assert (counts["TfOpsGroupedEmbeddingBagGrad"], counts["TfOpsUpdateTables"]) == (1, 1)
    assert "TfOpsSumRows" not in counts


@pytest.mark.parametrize("options", [{}, {"clipvalue": 1.0}])
def test_the_edges_of_the_graph_grow_in_step_with_the_tables(options):
    def edges(count):
        tables = [tf.Variable(tf.ones([3, 2])) for _ in range(count)]
        loss = lambda x: tf.add_n([tf.gather(table, x) for table in tables])  # noqa: E731
        step = tf.function(stepper(optimizers.Adagrad(**options), tables, loss), autograph=False)
        graph = step.get_concrete_function(tf.TensorSpec([None], tf.int64)).graph
        return sum(len(node.input) for node in graph.as_graph_def().node)

    few, more, most = map(edges, (4, 8, 12))
    assert most - more == more - few


def lookups_of_every_kind(tables, rng):
    """The hot id has several pieces of uses, and a rest."""
    lengths = rng.integers(9, size=1500)
    flat = np.where(rng.random(lengths.sum()) < 0.5, 3, rng.integers(40, size=lengths.sum()))
    ragged, dense = (
        tf.RaggedTensor.from_row_lengths(flat, lengths),
        rng.integers(40, size=(5, 2, 3)),
    )
    weights = ragged.with_values(rng.random(len(flat), np.float32))
    alone, shared, twice, greatest, gathered = tables
    return lambda: [
        tf_ops.embedding_bag(alone, ragged, weights, combiner="sqrtn", padding_id=7),
        *tf_ops.grouped_embedding_bag(
            [shared, greatest, shared, shared],
            [ragged, ragged, dense.astype(np.int32), ragged.to_sparse()],
            [None, None, None, weights.to_sparse()],
            combiner=["mean", "max", "sum", "sum"],
            padding_id=[None, None, 5, 3],
        ),
        tf_ops.embedding_bag(twice, dense, combiner=None),
        tf_ops.embedding_bag(twice, ragged, combiner="mean"),
        tf_ops.embedding_bag(gathered, dense),
        tf.gather(gathered, flat),
    ]


@pytest.mark.parametrize(
    ("dtype", "dim", "tolerance"),
    [(tf.float32, 117, 1e-4), (tf.float64, 3, 1e-11), (tf.bfloat16, 20, 0.1)],
)
def test_a_joint_step_equals_the_step_on_dense_gradients(dtype, dim, tolerance, rng):
    tables = [tf.Variable(tf.constant(rng.random((40, dim)), dtype)) for _ in range(5)]
    pooled = lookups_of_every_kind(tables, rng)
    with tf.GradientTape() as tape:
        loss = uneven_sum(pooled())
    expected = []
    for table, gradient in zip(tables, tape.gradient(loss, tables), strict=True):
        expected.append(table.numpy().astype(float))
        np.add.at(expected[-1], gradient.indices, -RATE * gradient.values.numpy().astype(float))

    step = tf.function(stepper(optimizers.SGD(RATE), tables, lambda: uneven_sum(pooled())))
    step()
    for table, wanted in zip(tables, expected, strict=True):
        np.testing.assert_allclose(table.numpy().astype(float), wanted, 0, tolerance)
    assert ops_that_run(step)["TfOpsUpdateTables"] == 1


@pytest.mark.parametrize("concatenate", [False, True])
def test_a_traced_step_equals_an_eager_one_whose_rule_needs_whole_sums(concatenate, rng):
    ids, results = tf.constant(rng.integers(9, size=(50, 5))), []
    for wrap in (lambda f: f, tf.function):
        keras.utils.set_random_seed(1)
        layer, optimizer = grouped(4, concatenate=concatenate), optimizers.LazyAdam(0.1)
        step = wrap(stepper(optimizer, layer.weights, lambda f=layer: uneven_sum(f(ids))))
        step(), step()
        results.append([x.numpy() for x in (*layer.weights, *optimizer.variables)])
    for eager, traced in zip(*results, strict=True):
        np.testing.assert_allclose(traced, eager, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda g: tf.IndexedSlices(g.values, g.indices), [-1, -2, 0]),
        (lambda g: tf.IndexedSlices(3 * g.values, g.indices, g.dense_shape), [-3, -6, 0]),
        (lambda g: tf.IndexedSlices(g.values, g.indices + 1, g.dense_shape), [0, -1, -2]),
        (
            lambda g: tf.IndexedSlices(
                tf.concat([g.values] * 2, 0), tf.concat([g.indices, g.indices + 1], 0)
            ),
            [-1, -3, -2],
        ),
    ],
)
def test_a_gradient_that_its_user_changed_is_applied_as_changed(change, expected):
    table = tf.Variable(tf.zeros([3, 1]))
    loss = lambda: tf_ops.embedding_bag(table, [[1, 0, 1]])  # noqa: E731
    tf.function(stepper(optimizers.SGD(1.0), [table], loss, change))()
    assert table.numpy()[:, 0].tolist() == expected


def test_a_gradient_of_another_table_is_checked_against_the_one_that_gets_it():
    large, small, optimizer = tf.Variable(tf.ones([9, 1])), tf.Variable([[1.0]]), optimizers.SGD()
    optimizer.build([small])

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            pooled = tf_ops.embedding_bag(large, [[5]])
        optimizer.apply([tape.gradient(pooled, large)])

    with refuses("indices[0] = 5 is not in [0, 1)"):
        step()


@pytest.mark.parametrize("options", [{}, {"weight_decay": 0.5}, {"use_ema": True}])
@pytest.mark.filterwarnings("ignore:Each step walks")
def test_a_bad_id_in_the_last_table_leaves_every_variable_as_it_was(options):
    layer, bias = grouped(3, concatenate=True), tf.Variable([1.0])
    optimizer, variables = optimizers.LazyAdam(0.1, **options), [bias, *layer.weights]
    # The bias has a gradient that waits for no lookup.
    loss = lambda x: tf.reduce_sum(layer(x)) + bias  # noqa: E731
    step = tf.function(stepper(optimizer, variables, loss))
    step(tf.constant([[1, 2, 3, 4]]))
    before = [x.numpy().copy() for x in (*variables, *optimizer.variables)]
    for _ in range(20):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"\] = 9 is not in \[0, 9\)"):
            step(tf.constant([[1, 2, 9, 4]]))
    np.testing.assert_equal([x.numpy() for x in (*variables, *optimizer.variables)], before)


def test_a_subclass_still_sees_each_variable_and_each_row_once():
    seen = []

    class Watching(optimizers.SGD):
        def update_step(self, gradient, variable, learning_rate):
            seen.append(gradient.indices.numpy().tolist())
            super().update_step(gradient, variable, learning_rate)

    tables = [tf.Variable(tf.zeros([3, 1])) for _ in range(2)]
    Watching(1.0).apply([tf.IndexedSlices(tf.ones([3, 1]), tf.constant([2, 0, 2]))] * 2, tables)
    assert seen == [[0, 2]] * 2 and tables[1].numpy()[:, 0].tolist() == [-1, 0, -2]


@pytest.mark.parametrize("make", [optimizers.SGD, keras.optimizers.SGD])
@pytest.mark.parametrize("lookups", [1, 2])
def test_the_gradient_of_weights_reads_the_rows_from_before_the_step(make, lookups):
    table, weights, optimizer = tf.Variable(tf.ones([2, 64])), tf.ones([2000, 1]), make(1.0)
    optimizer.build([table])

    def pool(w):
        ids = [tf.zeros([2000, 1], tf.int64)] * lookups
        if lookups == 1:
            return tf_ops.embedding_bag(table, ids[0], w)
        return tf.add_n(tf_ops.grouped_embedding_bag([table] * 2, ids, [None, w]))

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            tape.watch(weights)
            pooled = tf.recompute_grad(pool)(weights)
        of_table, of_weights = tape.gradient(pooled, [table, weights])
        optimizer.apply([of_table])
        return of_weights

    for _ in range(100):
        table.assign(tf.ones([2, 64]))
        np.testing.assert_array_equal(step(), 64)
