"""The grouped layer with one matrix in, or one out."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import ragged, raises, refuses
from tf_ops.layers import GroupedEmbeddingBag

TABLES = {
    "items": {"input_dim": 20, "output_dim": 4, "combiner": "mean", "mask_zero": True},
    "users": {"input_dim": 10, "output_dim": 3},
}
FEATURES = {"user": "users", "history": "items", "candidate": "items"}  # These are not sorted.
MATRIX = np.array([[1, 5, 19], [9, 0, 2]])


def layer_of(concatenate=True, tables=TABLES, **options):
    layer = GroupedEmbeddingBag(tables, FEATURES, concatenate=concatenate, **options)
    layer.build()
    return layer


def rows_of(layer, matrix):
    users, items = (layer.tables[x].embeddings.numpy() for x in ("users", "items"))
    items = items * (np.arange(20) > 0)[:, None]
    return np.hstack([users[matrix[:, 0]], items[matrix[:, 1]], items[matrix[:, 2]]])


@pytest.mark.parametrize(
    "form",
    [
        tf.constant,
        np.ndarray.tolist,
        lambda x: x.astype(np.int32),
        lambda x: x.astype(np.float32),
        lambda x: dict(sorted(zip(FEATURES, x.T, strict=True))),
        lambda x: dict(zip(FEATURES, x.T[..., None], strict=True)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_columns_are_in_the_order_of_the_features(form):
    layer = layer_of()
    np.testing.assert_array_equal(layer(form(MATRIX)), rows_of(layer, MATRIX))


@pytest.mark.parametrize("shape", [None, [None, None], [None, 3]])
@pytest.mark.parametrize("rows", [0, 2])
def test_a_traced_call_knows_its_width(shape, rows):
    layer = layer_of()
    call = tf.function(layer.call).get_concrete_function(tf.TensorSpec(shape, tf.int64))
    assert call.structured_outputs.shape.as_list() == [None, 11]
    np.testing.assert_array_equal(call(tf.constant(MATRIX[:rows])), rows_of(layer, MATRIX[:rows]))
    if shape != [None, 3]:  # Six columns could be split in three.
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[2,6\]"):
            call(tf.constant(np.tile(MATRIX, 2)))


def test_a_matrix_may_give_a_dict_and_may_have_weights_and_a_mask():
    layer, weights = layer_of(False), np.float32([[2, 3, 4], [5, 6, 7]])
    pooled = layer(MATRIX, weights)
    factors = np.repeat([[2, 1, 1], [5, 1, 1]], [3, 4, 4], 1)  # A mean divides by the weight.
    expected = rows_of(layer, MATRIX) * factors
    np.testing.assert_allclose(np.hstack([pooled[x] for x in FEATURES]), expected, 1e-6)
    masked = tf.constant(MATRIX)
    masked._keras_mask = tf.constant([[False, True, True], [True] * 3])
    assert np.any(layer(masked)["user"], 1).tolist() == [False, True]


@pytest.mark.parametrize(
    "kind", ["plain", "sharded", "quantized", "two types", "mixed", "portable", "compiled"]
)
def test_results_and_gradients_equal_those_of_a_dict(kind):
    items = {"sharded": {"num_shards": 3}, "two types": {"dtype": "float64"}}.get(kind, {})
    tables = {**TABLES, "items": TABLES["items"] | items}
    options = {"tables": tables, "dtype": "mixed_bfloat16" if kind == "mixed" else None}
    joined, apart = layer_of(**options), layer_of(False, **options)
    apart.set_weights(joined.get_weights())
    for layer in (joined, apart) if kind == "quantized" else ():
        layer.tables["items"].quantize("int8")
    ids = {"user": ragged([[1], []]).to_sparse(), "history": ragged([[3, 0, 3], [7]])}
    ids["candidate"] = tf.constant([[3], [4]])
    if kind == "compiled":
        ids |= {"user": tf.constant([[1], [2]]), "history": ids["history"].to_tensor()}
    weights = tf.Variable([[2.0], [3.0]])

    def run(layer):
        with tf.GradientTape() as tape:
            pooled = layer(ids, {"user": None, "candidate": weights * 1})
            pooled = pooled if layer is joined else tf.concat([pooled[x] for x in FEATURES], 1)
            loss = tf.cast(pooled, tf.float32) * np.arange(22).reshape(2, 11)
        gradients = tape.gradient(loss, [*layer.trainable_weights, weights])
        assert all(isinstance(x, tf.IndexedSlices) for x in gradients[:-1])
        return [pooled, *map(tf.convert_to_tensor, gradients)]

    wrap = {"portable": tf_ops.portable(), "compiled": tf.function(jit_compile=True)}
    for actual, expected in zip(wrap.get(kind, lambda f: f)(run)(joined), run(apart), strict=True):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(np.float64(actual), np.float64(expected), 1e-5, 1e-5)


def test_the_order_survives_saving_and_a_config_whose_keys_were_sorted(tmp_path):
    model = keras.Sequential([keras.Input((3,), dtype="int64"), layer := layer_of()])
    model.save(tmp_path / "m.keras")
    tf_ops.export(model, tmp_path / "export")
    config = json.loads(json.dumps(layer.get_config(), sort_keys=True))
    remade = GroupedEmbeddingBag.from_config(config)
    remade.build()
    remade.set_weights(layer.get_weights())
    loaded = tf.saved_model.load(tmp_path / "export")
    for call in (keras.saving.load_model(tmp_path / "m.keras"), loaded.serve, remade):
        np.testing.assert_array_equal(call(tf.constant(MATRIX)), rows_of(layer, MATRIX))


def test_a_stock_optimizer_trains_it():
    model = keras.Sequential([keras.Input((3,), dtype="int64"), layer := layer_of()])
    model.compile(keras.optimizers.SGD(1.0), lambda _, pooled: tf.reduce_sum(pooled, 1))
    before = rows_of(layer, MATRIX[:1])
    model.fit(MATRIX[:1], np.zeros(1), verbose=0)
    np.testing.assert_allclose(rows_of(layer, MATRIX[:1]), before - 1, 1e-6)


def test_what_is_wrong_is_named():
    with raises(ValueError, "concatenate = True needs pooled features, but 'a' has the combiner"):
        GroupedEmbeddingBag(TABLES, {"a": {"table": "items", "combiner": None}}, concatenate=True)
    with raises(ValueError, "concatenate = True needs a feature"):
        GroupedEmbeddingBag(TABLES, {}, concatenate=True)
    with raises(TypeError, "concatenate must be True or False, but is 'yes'"):
        layer_of("yes")
    layer, ids = layer_of(), dict.fromkeys(FEATURES, tf.constant([[1]]))
    with refuses("ids[1, 0] = 10 is not in [0, 10)"):
        layer(MATRIX + [1, 0, 0])
    with raises(ValueError, "[batch, 3] with a column for each feature, but has shape (2, 2)"):
        layer(MATRIX[:, :2])
    with raises(TypeError, "a column for each feature, but is a list"):
        layer([np.arange(3)] * 3)
    with raises(TypeError, "weights must be a dense matrix like ids"):
        layer(MATRIX, {"user": tf.ones([2, 1])})
    with raises(ValueError, "needs every feature, but ids lacks ['history', 'candidate']"):
        layer({"user": ids["user"]})
    with raises(ValueError, "ids['user'] must have rank 2, but has shape (1, 1, 1)"):
        layer(ids | {"user": tf.constant([[[1]]])})
    large = {**TABLES, "users": {"input_dim": 2**11 + 1, "output_dim": 1}}
    with raises(TypeError, "ids of dtype float16 cannot tell 2049 rows apart"):
        layer_of(tables=large)(MATRIX.astype(np.float16))


def test_features_with_other_numbers_of_examples_are_named():
    ids = dict.fromkeys(FEATURES, tf.constant([[1]])) | {"history": ragged([[1], []])}
    with refuses("ids['history'] has 2 examples, but ids['user'] has 1"):
        layer_of()(ids)
