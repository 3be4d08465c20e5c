"""Lookups that pool nothing: `combiner=None`, and one id for each example."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import our_warnings, ragged, raises, refuses, rows_in, to_lists
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

TABLE = np.arange(1, 11, dtype=np.float32).reshape(5, 2)
ARGUMENTS = {"input_dim": 5, "output_dim": 2, "weights": [TABLE]}


def rows(ids, *arguments, **options):
    return tf_ops.embedding_bag(TABLE, ids, *arguments, combiner=None, **options)


def mask_of(x):
    return getattr(x, "_keras_mask", None)


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 0), (2, 1, 3)])
def test_each_id_gives_its_row(rng, shape):
    ids, weights = rng.integers(5, size=shape), rng.integers(4, size=shape)
    assert mask_of(rows(ids)) is None
    np.testing.assert_array_equal(rows(ids), TABLE[ids])
    np.testing.assert_array_equal(rows(ids, weights), TABLE[ids] * weights[..., None])


def test_ids_of_unknown_rank_give_their_rows():
    traced = tf.function(rows, input_signature=[tf.TensorSpec(None, tf.int32)])
    np.testing.assert_array_equal(traced([[4, 0]]), TABLE[None, [4, 0]])


def test_padding_gives_zeros_and_a_mask_in_each_layout():
    dense = rows([[1, -1], [-1, 0]], padding_id=-1)
    assert to_lists([dense, mask_of(dense)]) == [
        [[[3, 4], [0, 0]], [[0, 0], [1, 2]]],
        [[True, False], [False, True]],
    ]
    sparse = rows(tf.SparseTensor([[0, 0], [0, 1], [1, 1]], [1, -1, 0], [2, 2]), padding_id=-1)
    assert to_lists([sparse, mask_of(sparse)]) == to_lists([dense, mask_of(dense)])
    uneven = rows([[1, -1], [], [0]], [[2, 2], [], [3]], padding_id=-1)
    assert uneven.shape == (3, None, 2)
    assert uneven.to_list() == [[[6, 8], [0, 0]], [], [[3, 6]]]
    assert mask_of(uneven).to_list() == [[True, False], [], [True]]


def test_a_mask_never_hides_a_whole_example_from_the_loss():
    model = keras.Sequential(
        [keras.Input((), dtype="int64"), EmbeddingBag(**ARGUMENTS, mask_zero=True, combiner=None)]
    )
    model.compile(loss="mae")
    assert model.evaluate(np.array([0, 1]), np.full((2, 2), 4.0), verbose=0) == (4 + 0.5) / 2


@pytest.mark.parametrize(
    ("ids", "place"),
    [
        (7, "ids"),
        ([0, 7], "ids[1]"),
        ([[0, 1], [7, 0]], "ids[1, 0]"),
        ([[0], [1, 7]], "ids.flat_values[2]"),
        (tf.SparseTensor([[1, 1]], [7], [2, 2]), "ids.values[0]"),
    ],
)
def test_a_bad_id_is_named_where_the_user_has_it(ids, place):
    with refuses(f"{place} = 7 is not in [0, 5)"):
        rows(ids)


@pytest.mark.parametrize("num_shards", [1, 2])
def test_one_table_serves_three_combiners_with_one_sparse_gradient(num_shards):
    features = {"pooled": "t", "steps": {"table": "t", "combiner": None}}
    features["top"] = {"table": "t", "combiner": "max"}
    table = {**ARGUMENTS, "combiner": "mean", "mask_zero": True, "num_shards": num_shards}
    layer = GroupedEmbeddingBag({"t": table}, features)
    assert layer.get_config()["features"] == features
    with tf.GradientTape() as tape:
        found = layer(dict.fromkeys(features, tf.constant([[1, 0, 2]])))
    assert to_lists(found) == [[[4, 5]], [[[3, 4], [0, 0], [5, 6]]], [[5, 6]]]
    masks = list(map(mask_of, found.values()))
    assert masks[::2] == [None, None] and to_lists(masks[1]) == [[[True, False, True]]]
    gradient = tape.gradient(found, layer.weights[0])
    assert rows_in(gradient) == [1, 2]
    assert to_lists(tf.convert_to_tensor(gradient)[1:3]) == [[[1.5, 1.5], [2.5, 2.5]]]


def test_the_layer_takes_the_place_of_a_stock_embedding(tmp_path):
    def model_of(table):
        ids = keras.Input((None,), dtype="int64")
        model = keras.Model(ids, keras.layers.GlobalAveragePooling1D()(table(ids)))
        model.compile("sgd", "mse")
        return model

    ours = model_of(EmbeddingBag(**ARGUMENTS, mask_zero=True, combiner=None))
    stock = model_of(keras.layers.Embedding(**ARGUMENTS, mask_zero=True))
    ids = np.array([[1, 1, 0], [4, 0, 2]])
    for model in (ours, stock):
        model.train_on_batch(ids, np.ones((2, 2)))
    ours.save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(ids), stock(ids))


def test_a_mask_of_bags_hides_each_of_their_ids():
    ids = tf.constant([[[1, 0], [2, 3]]])
    ids._keras_mask = tf.constant([[True, False]])
    found = EmbeddingBag(**ARGUMENTS, mask_zero=True, combiner=None)(ids)
    assert to_lists(mask_of(found)) == [[[[True, False], [False, False]]]]
    assert np.count_nonzero(found) == 2


def test_a_wrong_feature_is_named():
    for entry, message in [
        ({"combiner": "sum"}, "features['a']['table'] = None is not one of 't'"),
        ({"table": "t", "combiner": "min"}, "features['a']['combiner'] = 'min' is not one of"),
        ({"table": "t", "pool": None}, "a key of features['a'] = 'pool' is not one of"),
    ]:
        with raises(ValueError, message):
            GroupedEmbeddingBag({"t": ARGUMENTS}, {"a": entry})


def in_a_group(ids):
    return GroupedEmbeddingBag({"t": ARGUMENTS}, {"x": "t"})({"x": ids})["x"]


@pytest.mark.parametrize(
    "look_up",
    [
        lambda ids: EmbeddingBag(**ARGUMENTS)(ids),
        lambda ids: EmbeddingBag(**ARGUMENTS, combiner="mean")(ids, ids + 3),
        lambda ids: keras.Sequential([EmbeddingBag(**ARGUMENTS, combiner="max")])(ids),
        lambda ids: keras.layers.Pipeline([keras.layers.Identity(), EmbeddingBag(**ARGUMENTS)])(
            ids
        ),
        in_a_group,
        lambda ids: tf_ops.embedding_bag(TABLE, ids),
        lambda ids: tf_ops.embedding_bag(TABLE, ids, combiner=None),
        lambda ids: tf_ops.grouped_embedding_bag([TABLE] * 2, [[1, 2], ids])[1],
    ],
)
def test_in_a_model_a_vector_has_one_id_for_each_example(look_up, tmp_path):
    def run():
        ids = keras.Input((), dtype="int64")
        model = keras.Model(ids, look_up(ids))
        assert model.output.shape == (None, 2)
        model.save(tmp_path / "model.keras")
        for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
            np.testing.assert_array_equal(each(np.array([4, 0, 4])), TABLE[[4, 0, 4]])

    assert our_warnings(run) == []


def test_one_id_for_each_example_is_traced_exported_and_named_in_errors(tmp_path):
    model = keras.Sequential([keras.Input((), dtype="int64"), EmbeddingBag(**ARGUMENTS)])
    tf_ops.export(model, tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export")

    def stateless(ids):
        return model.stateless_call([TABLE], [], ids)[0]

    for run in (
        model.predict_on_batch,
        served.serve,
        model.call,
        tf.function(model.call),
        stateless,
    ):
        np.testing.assert_array_equal(run(tf.constant([3, 1], tf.int64)), TABLE[[3, 1]])
    with refuses("ids[1] = 5 is not in [0, 5)"):
        model(np.array([0, 5]))


def test_a_constant_vector_in_a_model_is_still_one_bag():
    table = keras.Input(batch_shape=(5, 2))
    model = keras.Model(table, tf_ops.embedding_bag(table, np.array([0, 1])))
    assert to_lists(model(TABLE)) == [[4, 6]]


def test_elsewhere_a_vector_is_one_bag_and_warns_once():
    bag, ids = EmbeddingBag(**ARGUMENTS, name="users"), tf.constant([0, 1])
    keras.Sequential([keras.Input((), dtype="int32"), bag])
    (message,) = our_warnings(lambda: [bag(ids), tf.function(bag)(ids)])
    assert "'users'" in message and "ids[:, None]" in message
    assert to_lists(bag(ids)) == [[4, 6]]
    group = GroupedEmbeddingBag({"t": ARGUMENTS}, {"a": "t", "b": "t"})
    (message,) = our_warnings(lambda: group({"a": ids, "b": ids}))
    assert "ids['a']" in message
    assert our_warnings(lambda: group({"a": ragged([[0], []])})) == []


def test_in_a_model_unique_takes_a_vector_as_one_value_for_each_example():
    x = keras.Input((), dtype="int64")
    model = keras.Model(x, [tf_ops.layers.Unique()(x).values, tf_ops.unique_per_row(x).values])
    assert to_lists(model(np.array([4, 4, 2]))) == [[[4], [4], [2]]] * 2
