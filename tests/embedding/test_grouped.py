import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import ragged, raises, refuses, to_lists
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

TABLES = {
    "items": {"input_dim": 20, "output_dim": 4, "combiner": "mean", "mask_zero": True},
    "user/id": {"input_dim": 10, "output_dim": 3},
}
FEATURES = {"history": "items", "candidate": "items", "user": "user/id"}


def random_ids(rng, rows, bags, longest):
    lengths = rng.integers(longest + 1, size=bags)
    return tf.RaggedTensor.from_row_lengths(rng.integers(rows, size=lengths.sum()), lengths)


def one_by_one(tables, ids, weights, combiner, padding_id):
    arguments = zip(tables, ids, weights, combiner, padding_id, strict=True)
    return [tf_ops.embedding_bag(*x, combiner=c, padding_id=p) for *x, c, p in arguments]


@pytest.mark.parametrize("bags", [0, 5, 3000])
@pytest.mark.parametrize("traced", [False, True])
def test_results_and_gradients_equal_those_of_single_bags(bags, traced, rng):
    kinds = [
        (1, tf.float32),
        (85, tf.float16),
        (16, tf.bfloat16),
        (7, tf.float64),
        (300, tf.float32),
    ]
    tables = [tf.Variable(tf.constant(rng.random((50, dim)), dtype)) for dim, dtype in kinds]
    tables += [tf.constant(rng.random((50, 3))), tf_ops.quantize_table(tables[4], 4)]
    ids = [random_ids(rng, 50, bags, longest) for longest in (3, 9, 1, 4, 40, 2, 5)]
    weights = [None] * len(tables)
    ids[1], ids[2] = ids[1].to_sparse(), tf.cast(ids[2].to_tensor(-1), tf.int32)
    trained = [tf.Variable(rng.random(ids[i].values.shape, np.float32)) for i in (1, 3, 6)]
    options = {
        "combiner": ["sum", "mean", "max", "sqrtn", "sum", "max", "mean"],
        "padding_id": [None, 0, -1, None, 7, None, 3],
    }

    def run(function):
        with tf.GradientTape() as tape:
            tape.watch(tables[5])
            for i, values in zip((1, 3, 6), trained, strict=True):
                weights[i] = ids[i].with_values(values + 0)
            pooled = function(tables, ids, weights, **options)
        gradients = tape.gradient(pooled, tables[:6] + trained, pooled)
        assert all(isinstance(g, tf.IndexedSlices) for g in gradients[:6])
        return pooled, [(g.indices, g.values) for g in gradients[:6]], gradients[6:]

    actual = (tf.function(run) if traced else run)(tf_ops.grouped_embedding_bag)
    assert to_lists(actual) == to_lists(run(one_by_one))


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("make", [tf.Variable, keras.Variable, tf.constant])
def test_a_table_used_twice_gets_each_row_once(traced, make):
    table = make(np.ones((5, 1), np.float32))

    def gradient():
        with tf.GradientTape() as tape:
            tape.watch(table.value if make is keras.Variable else table)
            a, b, _ = tf_ops.grouped_embedding_bag([table] * 3, [[[3, 1]], [[1, 1, 4]], [[1]]])
            loss = a + 10 * b
        return tape.gradient(loss, table)

    rows = (tf.function(gradient) if traced else gradient)()
    assert to_lists([rows.indices, rows.values]) == [[1, 3, 4], [[21], [1], [10]]]


def test_second_derivatives_equal_those_of_single_bags(rng):
    shared, other = (tf.Variable(rng.standard_normal((6, 3))) for _ in range(2))
    ids = [random_ids(rng, 6, 5, 4) for _ in range(3)]
    values = tf.Variable(rng.random(ids[2].values.shape))

    def second(function):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                weights = [None, None, ids[2].with_values(values + 0)]
                pooled = function(
                    [shared, other, shared],
                    ids,
                    weights,
                    combiner=["sqrtn", "max", "mean"],
                    padding_id=[None, 1, 2],
                )
                loss = tf.add_n([x**3 for x in pooled])
            first = inner.gradient(loss, [shared, other, values])
            size = sum(tf.reduce_sum(tf.convert_to_tensor(g) ** 2) for g in first)
        return map(tf.convert_to_tensor, outer.gradient(size, [shared, other, values]))

    for a, b in zip(second(tf_ops.grouped_embedding_bag), second(one_by_one), strict=True):
        np.testing.assert_allclose(a, b, 1e-10)


def test_it_is_one_op_forward_and_one_backward():
    tables = [tf.Variable(tf.ones([5, dim])) for dim in (1, 2, 3)]

    @tf.function
    def step(ids):
        with tf.GradientTape() as tape:
            pooled = tf_ops.grouped_embedding_bag(tables, [ids] * 3)
        return tape.gradient(pooled, tables)

    graph = step.get_concrete_function(ragged([[1]])).graph
    used = [op.type for op in graph.get_operations() if op.type.startswith(("TfOps", "Read"))]
    assert used == ["TfOpsGroupedEmbeddingBag", "TfOpsGroupedEmbeddingBagGrad"]


def test_errors_name_the_table():
    tables, ids = [[[1.0]], [[1.0], [2.0]]], [[[0]], [[0, 1]]]
    assert tf_ops.grouped_embedding_bag([], []) == []
    with refuses("ids[1][0, 1] = 2 is not in [0, 2)"):
        tf_ops.grouped_embedding_bag(tables, [[[0]], [[0, 2]]])
    with raises(ValueError, "ids has 1 entries, for 2 tables"):
        tf_ops.grouped_embedding_bag(tables, ids[:1])
    with raises(ValueError, "combiner[1] = 'min' is not one of"):
        tf_ops.grouped_embedding_bag(tables, ids, combiner=["sum", "min"])
    with raises(ValueError, "weights[1] must have shape (1, 2), but has shape (1, 1)"):
        tf_ops.grouped_embedding_bag(tables, ids, [None, [[1.0]]])
    with raises(ValueError, "tables[1] must have rank 2"):
        tf_ops.grouped_embedding_bag([[[1.0]], [1.0]], ids)
    with raises(TypeError, "tables must be a list, but is a dict"):
        tf_ops.grouped_embedding_bag({}, ids)


def test_the_layer_trains_as_single_layers_do_and_reloads(rng, tmp_path):
    x = {"history": random_ids(rng, 20, 32, 5), "user": tf.constant(rng.integers(10, size=(32, 1)))}
    x["candidate"] = random_ids(rng, 20, 32, 2)
    x["recency"] = x["history"].with_values(rng.random(x["history"].values.shape, np.float32))
    y = rng.random(32)

    def model_of(pool):
        inputs = {
            name: keras.Input((None,), dtype=value.dtype.name, ragged=name != "user", name=name)
            for name, value in x.items()
        }
        pooled = pool({name: inputs[name] for name in FEATURES}, {"history": inputs["recency"]})
        joined = keras.layers.Concatenate()([pooled[name] for name in FEATURES])
        model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="ones")(joined))
        model.compile(tf_ops.optimizers.Adagrad(0.1), "mse")
        return model

    grouped, singles = GroupedEmbeddingBag(TABLES, FEATURES), {}
    model = model_of(grouped)
    for name, arguments in TABLES.items():
        start = keras.initializers.Constant(grouped.tables[name].embeddings.numpy())
        singles[name] = EmbeddingBag(embeddings_initializer=start, **arguments)
    expected = model_of(lambda ids, w: {k: singles[FEATURES[k]](ids[k], w.get(k)) for k in ids})
    for each in (model, expected):
        each.fit(x, y, 8, 2, verbose=0, shuffle=False)
    np.testing.assert_allclose(model(x), expected(x), 1e-5, 1e-6)

    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(x), model(x))
    tf_ops.export(model, tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export")
    np.testing.assert_allclose(served.serve(x), model(x), 1e-6)


def test_the_layer_follows_masks_and_policies():
    tables = {**TABLES, "half": {"input_dim": 5, "output_dim": 2, "dtype": "bfloat16"}}
    layer = GroupedEmbeddingBag(tables, {**FEATURES, "h": "half"}, dtype="mixed_float16")
    hidden = tf.constant([[1, 2]])
    hidden._keras_mask = tf.constant([[True, False]])
    pooled = layer({"history": tf.constant([[[1, 0], [0, 0]]]), "user": hidden, "h": hidden})
    assert {x.dtype for x in pooled.values()} == {tf.float16}
    assert [w.dtype for w in layer.weights] == ["bfloat16", "float32", "float32"]
    assert pooled["history"]._keras_mask.numpy().tolist() == [[True, False]]
    assert getattr(pooled["user"], "_keras_mask", None) is None
    np.testing.assert_array_equal(pooled["user"], layer({"user": tf.constant([[1]])})["user"])


def test_the_layer_names_what_is_wrong():
    with raises(ValueError, "features['a'] = 'x' is not one of 'items', 'user/id'"):
        GroupedEmbeddingBag(TABLES, {"a": "x"})
    with raises(ValueError, "tables['t']: input_dim = 0 is not in"):
        GroupedEmbeddingBag({"t": {"input_dim": 0, "output_dim": 1}}, {})
    layer, ids = GroupedEmbeddingBag(TABLES, FEATURES), tf.constant([[15]])
    with refuses("ids['user'][0, 0] = 15 is not in [0, 10)"):
        layer({"history": ids, "user": ids})
    with raises(ValueError, "a key of ids = 'usr' is not one of"):
        layer({"usr": ids})
    with raises(ValueError, "a key of weights = 'user' is not one of 'history'"):
        layer({"history": ids}, {"user": ids})
    with raises(TypeError, "ids must be a dict, or a dense matrix with a column for each feature"):
        layer([ids])


def test_an_activity_regularizer_belongs_to_the_layer():
    table = {"input_dim": 2, "output_dim": 1, "embeddings_initializer": "ones"}
    with raises(ValueError, "tables['t']: give activity_regularizer to the grouped layer"):
        GroupedEmbeddingBag({"t": {**table, "activity_regularizer": "l1"}}, {})
    penalty = keras.regularizers.L1(1.0)
    layer = GroupedEmbeddingBag({"t": table}, {"x": "t"}, activity_regularizer=penalty)
    layer({"x": tf.constant([[0, 1]])})
    assert to_lists(layer.losses) == [2]


def test_a_table_with_given_rows_has_the_path_that_it_has_after_loading():
    table = {"input_dim": 2, "output_dim": 1, "weights": [np.ones((2, 1))]}
    layer = GroupedEmbeddingBag({"t": table}, {"x": "t"}, name="bags")
    copy = GroupedEmbeddingBag.from_config(layer.get_config())
    copy.build()
    assert [x.weights[0].path for x in (layer, copy)] == ["bags/t/embeddings"] * 2
