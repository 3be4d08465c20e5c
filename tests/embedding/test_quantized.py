import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.reference import embedding as reference
from tests.support.helpers import ragged, raises, refuses
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

both_sizes = pytest.mark.parametrize("bits", [8, 4])
both_modes = pytest.mark.parametrize("mode", ["int8", "int4"])
BAGS = [[1, 1, 4], [], [0, 5, 3, 2], [0]]


def test_the_stored_format():
    row = [[-1.0, 0.0, 6.5, 2.0, 1.25]]
    ends = list(np.array([0.5, -1], "<f4").tobytes())
    assert tf_ops.quantize_table(row, 4).data.numpy().tolist() == [[0x60, 0x42, 0x0F, *ends]]
    row[0][2] = 126.5
    assert tf_ops.quantize_table(row).data.numpy().tolist() == [[0, 2, 255, 6, 4, *ends]]


@both_sizes
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
@pytest.mark.parametrize("dim", [1, 2, 7, 16, 85])
def test_each_value_gets_its_nearest_code(bits, dtype, dim, rng):
    values = rng.standard_normal((3000, dim)) * 10.0 ** rng.integers(-2, 3, (3000, 1))
    values[0] = 0.3
    params = tf.constant(values, dtype)
    table, values = tf_ops.quantize_table(params, bits), params.numpy().astype(np.float64)
    assert (table.shape, table.bits) == (params.shape, bits)
    half_step = np.ptp(values, axis=1, keepdims=True) / (2**bits - 1) / 2
    assert np.all(
        abs(reference.dequantize(table) - values) <= half_step * 1.001 + abs(values) * 1e-7
    )


@both_sizes
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn", "max"])
def test_pooling_equals_that_of_the_unpacked_table(bits, combiner, rng):
    for dim in [*range(1, 36), 63, 64, 65, 127, 128, 129, 130, 163, 257, 515]:
        table = tf_ops.quantize_table(rng.standard_normal((6, dim)), bits)
        for weights in [None, [list(rng.random(len(bag))) for bag in BAGS]][
            : 1 + (combiner != "max")
        ]:
            pooled = tf_ops.embedding_bag(table, BAGS, weights, combiner=combiner, padding_id=0)
            expected = reference.pool(reference.dequantize(table), BAGS, weights, combiner, 0)
            assert pooled.dtype == tf.float32
            np.testing.assert_allclose(pooled, expected, 1e-5, 1e-5)


@both_sizes
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_weights_train_on_a_quantized_table(bits, combiner, rng):
    table = tf_ops.quantize_table(rng.standard_normal((6, 5)), bits)
    ids, weights = ragged([[1, -1, 4], [], [0, 5]]), tf.Variable(rng.random(5, np.float32))
    gradients = []
    for params in (table, np.float32(reference.dequantize(table))):
        with tf.GradientTape() as tape:
            given = ids.with_values(weights + 0)
            loss = tf_ops.embedding_bag(params, ids, given, combiner=combiner, padding_id=-1) ** 2
        gradients.append(tape.gradient(loss, weights))
    np.testing.assert_allclose(*gradients, 1e-4, 1e-5)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
@pytest.mark.parametrize(("value", "column"), [(np.nan, 3), (np.inf, 18), (-np.inf, 0)])
def test_the_first_row_that_is_not_finite_is_named(dtype, value, column):
    values = np.zeros((20_000, 19))
    values[[7, 19_000], column] = value
    with refuses(f"row 7 cannot be quantized: params[7, {column}] = {value} is not finite"):
        tf_ops.quantize_table(tf.constant(values, dtype))


def test_other_bad_input():
    table = tf_ops.quantize_table([[1.0, 2.0]])
    with refuses("params[0] runs from -3e+38 to 3e+38, which is too far for float32"):
        tf_ops.quantize_table([[-3e38, 3e38]])
    with refuses("ids[0, 1] = 1 is not in [0, 1)"):
        tf_ops.embedding_bag(table, [[0, 1]])
    with raises(ValueError, "bits = 2 is not 8 or 4"):
        tf_ops.quantize_table([[1.0]], 2)
    with raises(ValueError, "params must have a known width above 0, but has shape (2, 0)"):
        tf_ops.quantize_table(tf.zeros([2, 0]))
    with raises(TypeError, "params is already quantized"):
        tf_ops.quantize_table(table)
    with raises(ValueError, "data must have shape (None, 11), but has shape (1, 10)"):
        tf_ops.QuantizedTable(table.data, 3)
    assert tf_ops.quantize_table(tf.zeros([0, 3])).shape == [0, 3]


@both_sizes
def test_a_table_passes_through_functions_and_is_saved(bits, rng, tmp_path):
    params, ids = tf.constant(rng.random((6, 5), np.float32)), ragged(BAGS)
    module = tf.Module()
    module.table = table = tf_ops.quantize_table(params, bits)
    module.own = tf.function(lambda ids: tf_ops.embedding_bag(table, ids))
    module.given = tf.function(lambda table, ids: tf_ops.embedding_bag(table, ids))
    module.made = tf.function(lambda params: tf_ops.quantize_table(params, bits))
    expected = tf_ops.embedding_bag(table, ids)

    def check(module):
        for pooled in (module.own(ids), module.given(module.made(params), ids)):
            np.testing.assert_array_equal(pooled, expected)

    check(module)
    module.given(tf_ops.quantize_table(params * 2, bits), ids)
    assert module.given.experimental_get_tracing_count() == 1
    tf.saved_model.save(module, tmp_path / "model")
    check(tf.saved_model.load(tmp_path / "model"))

    other = tf_ops.quantize_table(tf.zeros_like(params), bits)
    tf.train.Checkpoint(t=other).read(tf.train.Checkpoint(t=table).write(tmp_path / "checkpoint"))
    np.testing.assert_array_equal(other.data, table.data)


def two_tower_model(dtype=None):
    inputs = {name: keras.Input((None,), dtype="int64", ragged=True, name=name) for name in "ab"}
    tables = {"wide": {"input_dim": 5000, "output_dim": 1}}
    tables["deep"] = {"input_dim": 5000, "output_dim": 64, "combiner": "mean"}
    grouped = GroupedEmbeddingBag(tables, {"a": "deep", "b": "wide"}, dtype=dtype)(inputs)
    single = EmbeddingBag(5000, 64, dtype=dtype)(inputs["b"])
    return keras.Model(inputs, keras.layers.Concatenate()([*grouped.values(), single]))


def size_of(path):
    return sum(file.stat().st_size for file in (path, *path.rglob("*")))


@both_modes
@pytest.mark.filterwarnings("ignore:.*quantiz")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "mixed_bfloat16", "float16"])
def test_a_quantized_model_is_saved_and_exported(mode, dtype, tmp_path):
    model, x = two_tower_model(dtype), {"a": ragged(BAGS), "b": ragged(BAGS[::-1])}
    before = np.float32(model.predict(x, verbose=0))
    if (mode, dtype) == ("int8", "float16") and keras.__version__.startswith("3.12."):
        pytest.skip("this Keras refuses int8 for any float16 layer, before the layer is asked")
    model.quantize(mode)
    after = np.float32(model.predict(x, verbose=0))
    assert 0 < abs(after - before).max() < (0.003 if mode == "int8" else 0.02)
    assert [w.dtype == "uint8" for w in model.weights].count(True) == 2
    assert [w.shape[1] for w in model.trainable_weights] == [1]  # It would have grown.

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(np.float32(loaded(x)), after)
    tf_ops.export(loaded, tmp_path / "reloaded")
    tf_ops.export(model, tmp_path / "export")
    for folder in ("export", "reloaded"):
        served = tf.saved_model.load(tmp_path / folder)
        np.testing.assert_allclose(np.float32(served.serve(x)), after, 1e-6)
    packed = sum(w.numpy().nbytes for w in model.weights)
    for name in ("model.keras", "export"):
        assert size_of(tmp_path / name) < packed + 100_000


def test_a_refused_layer_stays_as_it_was():
    layer = GroupedEmbeddingBag(dict.fromkeys("ab", {"input_dim": 3, "output_dim": 8}), {})
    # Keras 3.12 makes these checks first, in its own words.
    with pytest.raises(ValueError, match="layer 'a' must be built|isn't yet built"):
        layer.quantize("int8")
    layer.build()
    layer.tables["b"].embeddings.value[2, 1].assign(np.nan)
    with refuses("row 2 cannot be quantized") as error:
        layer.quantize("int8")
    assert error.value.message.startswith("layer 'b'")
    with raises(NotImplementedError, "mode = 'float8' is not one of 'int8', 'int4'"):
        layer.quantize("float8")
    assert [w.dtype for w in layer.trainable_weights] == ["float32"] * 2
    layer.tables["a"].dtype_policy = "int4_from_float32"
    assert layer.tables["a"].embeddings.bits == 4
    with pytest.raises(ValueError, match="[Ll]ayer 'a' is already quantized"):
        layer.tables["a"].quantize("int8")


def test_tables_in_a_symbolic_call_become_weights(rng, tmp_path):
    table = keras.Variable(rng.random((9, 4), np.float32))
    packed = tf_ops.quantize_table(table)
    ids = keras.Input((2,), dtype="int64")
    model = keras.Model(ids, tf_ops.grouped_embedding_bag([table, packed, table], [ids] * 3))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert sorted((w.dtype, w.trainable) for w in loaded.weights) == [
        ("float32", True),
        ("uint8", False),
    ]
    batch = tf.constant([[1, 8]], tf.int64)
    expected = [tf_ops.embedding_bag(x, batch) for x in (table, packed, table)]
    np.testing.assert_array_equal(loaded(batch), expected)


@both_sizes
@pytest.mark.parametrize("rows", [0, 1, 203])
def test_numpy_gives_the_rows_that_a_lookup_gives(bits, rows, rng, monkeypatch):
    monkeypatch.setattr(tf_ops._embedding._blocks, "_BLOCK_VALUES", 300)
    values = rng.standard_normal((rows, 7))
    table = tf_ops.quantize_table(values, bits)
    looked_up = tf_ops.embedding_bag(table, np.arange(rows)[:, None]).numpy()
    for each in (table, tf_ops.QuantizedTable(table.data.numpy(), 7, bits)):
        np.testing.assert_array_equal(each.numpy(), looked_up, strict=True)
    np.testing.assert_allclose(table.numpy(), values, atol=4 / 2**bits)


def test_the_shards_of_any_table_join_into_one_array(rng):
    values = rng.random((10, 16))
    layer = EmbeddingBag(10, 16, weights=[values], num_shards=3)
    np.testing.assert_allclose(np.concatenate([x.numpy() for x in layer.shards]), values, 1e-6)
    layer.quantize("int8")
    np.testing.assert_allclose(np.concatenate([x.numpy() for x in layer.shards]), values, atol=0.01)
    with raises(TypeError, "is packed; call its numpy()"):
        np.concatenate(layer.shards)


def test_nothing_unpacks_a_table_unasked():
    table = tf_ops.quantize_table(np.ones((3, 4)))
    for convert in (np.asarray, np.array, np.ones((3, 4)).__add__):
        with raises(TypeError, "<QuantizedTable shape=(3, 4) bits=8> is packed; call its numpy()"):
            convert(table)
    for convert in (tf.constant, tf.convert_to_tensor, keras.ops.convert_to_tensor):
        with pytest.raises((TypeError, ValueError), match="QuantizedTable"):
            convert(table)
    with raises(RuntimeError, "has no values while a tf.function is being traced"):
        tf.function(lambda x: x.numpy(), autograph=False)(table)

    class Passes(keras.Layer):
        def call(self, ids, table):
            return table

    assert Passes()(tf.zeros(1), table=table) is table
