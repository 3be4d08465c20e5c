"""A table's first values, and the device that they go to."""

import json
import weakref

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import initializers

from tests.embedding.test_shards import built, table_of
from tests.support.devices import STAND_IN, STAND_IN_ENV
from tests.support.helpers import raises, refuses
from tests.support.processes import python
from tf_ops._embedding import _blocks, _initial_values
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

SHAPE = (103, 7)
MATRIX = np.random.default_rng(0).standard_normal(SHAPE)
FLOATS = ["float32", "float64", "float16", "bfloat16"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_VALUES", 300)


IN_BLOCKS = {
    "uniform": lambda: initializers.RandomUniform(-0.3, 0.1, seed=1),
    "normal": lambda: initializers.RandomNormal(0.1, 0.7, seed=-2),
    "truncated": lambda: initializers.TruncatedNormal(0.1, 0.7, seed=2**31 + 3),
    "columns": lambda: initializers.RandomNormal(stddev=[*map(float, range(7))], seed=0),
    "glorot": lambda: initializers.GlorotUniform(4),
    "he": lambda: initializers.HeNormal(5),
    "fan_out": lambda: initializers.VarianceScaling(3.0, "fan_out", "untruncated_normal", 6),
    "generator": lambda: initializers.RandomUniform(seed=keras.random.SeedGenerator(2**31 + 7)),
    "constant": lambda: initializers.Constant(0.3),
    "constant row": lambda: initializers.Constant(np.arange(7.0)),
}


@pytest.mark.parametrize("name", IN_BLOCKS)
def test_blocks_give_the_values_of_the_initializer_bit_for_bit(name):
    for dtype in FLOATS:
        initializer, twin = IN_BLOCKS[name](), IN_BLOCKS[name]()
        assert _initial_values.whole_initializer(initializer, SHAPE) is not initializer
        for _ in range(2):  # A generator of seeds must have moved on by one.
            rows = table_of(built(*SHAPE, initializer, dtype=dtype))
            assert rows.tobytes() == twin(SHAPE, dtype).numpy().tobytes()


@pytest.mark.parametrize("name", ["uniform", "he", "generator"])
def test_the_values_of_shards_do_not_depend_on_the_size_of_the_pieces(name, monkeypatch):
    monkeypatch.setattr(_initial_values, "_BLOCK_VALUES", 500)
    in_pieces = table_of(built(*SHAPE, IN_BLOCKS[name](), num_shards=4))
    monkeypatch.setattr(_blocks, "_BLOCK_VALUES", 500)
    assert in_pieces.tobytes() == table_of(built(*SHAPE, IN_BLOCKS[name](), num_shards=4)).tobytes()


class Sorted(initializers.RandomUniform):
    def __call__(self, shape, dtype=None):
        return tf.sort(super().__call__(shape, dtype), 0)


@pytest.mark.parametrize(
    "initializer",
    [
        initializers.Orthogonal(seed=1),
        initializers.Identity(),
        initializers.Constant(MATRIX),
        initializers.RandomNormal(MATRIX, seed=1),
        Sorted(seed=1),
        lambda shape, dtype: MATRIX.astype(dtype),
    ],
)
def test_any_other_initializer_is_asked_for_the_whole(initializer):
    np.testing.assert_array_equal(
        table_of(built(*SHAPE, initializer)), initializer(SHAPE, "float32")
    )


class Wraps(keras.Model):
    def __init__(self, make):
        super().__init__()
        self.make = make

    def build(self, shape):
        self.bag = self.make()

    def call(self, ids):
        return self.bag(ids)


def test_a_traced_or_symbolic_first_call_gives_the_same_rows():
    initializer, ids = IN_BLOCKS["he"](), tf.zeros([1, 1], tf.int64)
    for options, rows in [({}, initializer(SHAPE)), ({"weights": MATRIX}, np.float32(MATRIX))]:
        for call in (lambda x: tf.function(x)(ids), lambda x: x(keras.Input((1,), dtype="int64"))):
            model = Wraps(lambda options=options: EmbeddingBag(*SHAPE, initializer, **options))
            call(model)
            np.testing.assert_array_equal(table_of(model.bag), rows)


def never(shape, dtype):
    raise AssertionError("the initializer was called")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("num_shards", [1, 3])
def test_weights_are_the_table_at_once(dtype, num_shards):
    layer = EmbeddingBag(*SHAPE, never, weights=[MATRIX], dtype=dtype, num_shards=num_shards)
    expected = MATRIX.astype(tf.as_dtype(dtype).as_numpy_dtype)
    assert table_of(layer).tobytes() == expected.tobytes()


def test_every_form_of_a_matrix_is_taken(tmp_path):
    whole = np.arange(14).reshape(2, 7)
    np.save(tmp_path / "rows.npy", whole)
    frame, mapped = pd.DataFrame(whole, index=["b", "a"]), np.load(tmp_path / "rows.npy", "r")
    forms = [whole, whole.tolist(), mapped, frame, frame.astype("Float32"), whole.astype(">f8")]
    forms += [tf.constant(whole, tf.bfloat16), tf.Variable(whole), keras.Variable(whole)]
    for form in forms:
        for weights in (form, [form]):
            np.testing.assert_array_equal(table_of(EmbeddingBag(2, 7, weights=weights)), whole)
    assert table_of(EmbeddingBag(1, 2, weights=[[3, 4]])).tolist() == [[3, 4]]


@pytest.mark.parametrize("mode", ["int8", "int4"])
def test_weights_are_packed_under_a_quantized_policy(mode):
    policy, wide = f"{mode}_from_float32", np.tile(MATRIX, 3)
    packed = EmbeddingBag(*wide.shape, weights=wide, dtype=policy, num_shards=2)
    layer = EmbeddingBag(*wide.shape, weights=wide)
    layer.quantize(mode)
    np.testing.assert_array_equal(table_of(packed), table_of(layer))
    wide[13, 0] = np.nan
    with refuses("counting from row 12, the first of a block of weights"):
        EmbeddingBag(*wide.shape, weights=wide, dtype=policy)


def test_the_matrix_is_not_kept_shared_or_stored(tmp_path):
    source = tf.constant(MATRIX, tf.float32)  # Its memory is aligned, so TensorFlow could share it.
    matrix = np.asarray(memoryview(source))
    watch = weakref.ref(matrix)
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        table = {"input_dim": 103, "output_dim": 7, "weights": [matrix]}
        group = GroupedEmbeddingBag({"t": table}, {"f": "t"})
    assert isinstance(group.weights[0].value, tf.distribute.DistributedValues)
    layer = EmbeddingBag(*SHAPE, weights=[matrix])
    assert not np.shares_memory(matrix, memoryview(layer.embeddings.value.read_value_no_copy()))
    del matrix, table
    assert watch() is None
    assert not any(x in json.dumps(group.get_config()) for x in ("weights", "on_host"))
    keras.Sequential([keras.Input((1,), dtype="int64"), layer]).save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras").layers[0]
    for each in (group.tables["t"], loaded):
        np.testing.assert_array_equal(table_of(each), source)


def test_wrong_arguments_are_named():
    shapes = "weights must have shape (7, 103), which is (input_dim, output_dim), but has shape"
    with raises(ValueError, f"{shapes} (103, 7)"):
        EmbeddingBag(7, 103, weights=[MATRIX])
    with raises(ValueError, f"{shapes} (2, 103, 7)"):
        EmbeddingBag(7, 103, weights=[MATRIX, MATRIX])
    for wrong in ([["a"]], [[1j]], [[None]]):
        with raises(TypeError, "weights must hold real numbers, but has dtype"):
            EmbeddingBag(1, 1, weights=wrong)
    with raises(TypeError, "weights must be a matrix, or a list of one matrix"):
        EmbeddingBag(2, 2, weights=[[1, 2], [3]])
    with raises(TypeError, "on_host must be True or False, but is 'cpu'"):
        EmbeddingBag(2, 2, on_host="cpu")


def test_a_table_on_the_host_keeps_xla_off():
    assert [EmbeddingBag(2, 2, on_host=x).supports_jit for x in (True, False)] == [False, True]


def devices_of(layer):
    return {tf.DeviceSpec.from_string(x.value.device).device_type for x in layer.weights}


def check_placement(folder):
    """Runs in a process that has the stand-in for a GPU."""
    _blocks._BLOCK_VALUES, wide = 300, np.float32(np.tile(MATRIX, 3))
    drawn_on = set()

    def draw(shape, dtype):
        drawn_on.add((rows := tf.ones(shape, dtype)).device.split(":")[-2])
        return rows

    for on_host, num_shards in [(True, 1), (True, 3), (False, 1), (False, 3)]:
        options = {"on_host": on_host, "num_shards": num_shards}
        expected = {"CPU" if on_host else "XLA_CPU"}
        with tf.device(STAND_IN):
            given = EmbeddingBag(*wide.shape, weights=wide, **options)
            model = keras.Sequential([keras.Input((1,), dtype="int64"), given])
            model.save(f"{folder}/m.keras")
            loaded = keras.saving.load_model(f"{folder}/m.keras").layers[0]
            np.testing.assert_array_equal(table_of(loaded), wide)
            loaded.quantize("int8")
        given.quantize("int8")
        assert devices_of(given) == devices_of(loaded) == expected
        np.testing.assert_allclose(table_of(given), wide, atol=0.02)

    symbolic, spec = keras.Input((1,), dtype="int64"), tf.TensorSpec([1, 1], tf.int64)
    for call in (lambda x: x(symbolic), lambda x: tf.function(x).get_concrete_function(spec)):
        with tf.device(STAND_IN):
            call(model := Wraps(lambda: EmbeddingBag(*SHAPE, draw, on_host=True)))
        assert devices_of(model) == drawn_on == {"CPU"}

    for strategy in (
        tf.distribute.MirroredStrategy([STAND_IN]),
        tf.distribute.OneDeviceStrategy(STAND_IN),
    ):
        with strategy.scope(), raises(ValueError, f"but {type(strategy).__name__} puts its var"):
            built(2, 2, on_host=True)


@pytest.mark.ci
def test_a_table_is_made_and_stays_where_it_is_asked_to(tmp_path):
    program = f"import {__name__} as tests; tests.check_placement({str(tmp_path)!r})"
    python("-c", program, env=STAND_IN_ENV)
