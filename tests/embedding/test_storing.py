"""Tables on their way to files and back: in blocks, and while training goes on."""

import threading

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.embedding.test_shards import built, table_of
from tests.support.processes import python
from tf_ops import optimizers
from tf_ops._embedding import _blocks
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_VALUES", 300)


def model_of(rows=103, dim=12, **options):
    model = keras.Sequential([EmbeddingBag(rows, dim, name="bag", **options)], name="model")
    model.layers[0].build()
    model.built = True
    return model


def entries_of(path):
    with h5py.File(path) as file:
        entries = file["layers/embedding_bag/vars"].items()
        return {k: (x.shape, x.dtype, dict(x.attrs), x[...].tobytes()) for k, x in entries}


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int8"])
@pytest.mark.parametrize("num_shards", [1, 3])
@pytest.mark.filterwarnings("ignore:layer 'bag' is now quantized")
def test_blocks_make_the_file_that_keras_makes(dtype, num_shards, tmp_path):
    options = {"num_shards": num_shards, "dtype": "float32" if dtype == "int8" else dtype}
    model, loaded = model_of(**options), model_of(**options)
    (layer,), floats = model.layers, loaded.weights
    if dtype == "int8":
        layer.quantize(dtype)
    model.save_weights(path := tmp_path / "ours.weights.h5")
    layer.save_own_variables = super(
        tf_ops.layers._table_layer.TableLayer, layer
    ).save_own_variables
    model.save_weights(tmp_path / "stock.weights.h5")
    ours = entries_of(path)
    assert (ours.pop("row_format", None) is None) == (dtype != "int8")
    assert ours == entries_of(tmp_path / "stock.weights.h5")

    earlier = tf.convert_to_tensor(floats[0])
    kept = earlier.numpy()
    loaded.load_weights(path)
    for rows in (table_of(loaded.layers[0]), np.concatenate([x.numpy() for x in floats])):
        assert rows.tobytes() == table_of(layer).tobytes()
    assert earlier.numpy().tobytes() == kept.tobytes()


@pytest.mark.parametrize(("saved", "loaded"), [("bfloat16", "float32"), ("float64", "float16")])
def test_rows_load_into_another_type(saved, loaded, tmp_path):
    model, other = model_of(dtype=saved), model_of(dtype=loaded)
    model.save_weights(tmp_path / "m.weights.h5")
    other.load_weights(tmp_path / "m.weights.h5")
    np.testing.assert_array_equal(other.get_weights()[0], model.get_weights()[0].astype(loaded))


def test_other_stores_get_whole_arrays(tmp_path):
    model, from_files, from_dict = (model_of(num_shards=3) for _ in range(3))
    model.save_weights(tmp_path / "m.weights.json", max_shard_size=2e-6)
    assert len(list(tmp_path.glob("*.h5"))) == 3
    from_files.load_weights(tmp_path / "m.weights.json")
    model.layers[0].save_own_variables(store := {})
    from_dict.layers[0].load_own_variables(store)
    for other in (from_files, from_dict):
        np.testing.assert_array_equal(table_of(other.layers[0]), table_of(model.layers[0]))


def test_another_width_changes_no_row(tmp_path):
    model_of(dim=13).save_weights(tmp_path / "m.weights.h5")
    before = (model := model_of()).get_weights()
    with pytest.raises(ValueError, match=r"\(103, 12\).*\(103, 13\)"):
        model.load_weights(tmp_path / "m.weights.h5")
    np.testing.assert_array_equal(model.get_weights(), before)


def check_replicas(folder):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    _blocks._BLOCK_VALUES = 300
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model, loaded = (model_of(num_shards=2, on_host=True) for _ in range(2))
    model.save_weights(f"{folder}/m.weights.h5")
    loaded.load_weights(f"{folder}/m.weights.h5")
    for shard, saved in zip(loaded.weights, model.weights, strict=True):
        np.testing.assert_array_equal(shard.value.values, [saved.numpy()] * 2)
    checkpoint = tf.train.Checkpoint(layer=model.layers[0])
    path = checkpoint.write(f"{folder}/c", tf.train.CheckpointOptions(enable_async=True))
    checkpoint.sync()
    assert np.array_equal(*stored_arrays(path).values(), table_of(model.layers[0]))


@pytest.mark.ci
def test_every_replica_is_loaded(tmp_path):
    program = f"import {__name__} as tests; tests.check_replicas({str(tmp_path)!r})"
    python("-c", program)


def stored_arrays(path):
    keys = dict(tf.train.list_variables(path))
    ours = [x for x in keys if not x.startswith(("_CHECKPOINTABLE", "save_counter"))]
    return {key: tf.train.load_variable(path, key) for key in ours}


class Gate(tf.Module):
    """Holds a checkpoint's background thread up, before that has read any variable."""

    def __init__(self):
        self.is_open = threading.Event()

    def _trackable_children(self, *args, **kwargs):
        if threading.current_thread() is not threading.main_thread():
            assert self.is_open.wait(60)
        return {}


def assert_one_moment(folder, change, saves=1, **objects):
    checkpoint = tf.train.Checkpoint(gate=(gate := Gate()), **objects)
    for _ in range(saves):
        expected = stored_arrays(tf.train.Checkpoint(**objects).write(folder / "at_once"))
        gate.is_open.clear()
        path = checkpoint.write(folder / "late", tf.train.CheckpointOptions(enable_async=True))
        try:
            change()
        finally:
            gate.is_open.set()
            checkpoint.sync()
        np.testing.assert_equal(stored_arrays(path), expected)
    later = stored_arrays(tf.train.Checkpoint(**objects).write(folder / "later"))
    assert all(not np.array_equal(x, later[key]) for key, x in expected.items() if x.ndim)


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (optimizers.LazyAdam, "float32"),
        (optimizers.RowwiseAdagrad, "float16"),
        (keras.optimizers.Adagrad, "float32"),
    ],
)
def test_an_asynchronous_checkpoint_holds_one_step(make, dtype, tmp_path):
    tables = {str(n): {"input_dim": 9, "output_dim": 2, "num_shards": n} for n in (1, 3)}
    bags, optimizer = GroupedEmbeddingBag(tables, {x: x for x in tables}, dtype=dtype), make(0.1)

    def step():
        with tf.GradientTape() as tape:
            pooled = bags(dict.fromkeys(tables, tf.constant([[0, 4, 8]])))
        optimizer.apply(tape.gradient(pooled, bags.weights), bags.weights)

    step()
    assert_one_moment(tmp_path, step, bags=bags, optimizer=optimizer)


def test_so_does_one_of_quantized_rows(tmp_path):
    whole, sharded = (built(9, 16, dtype="int8_from_float32", num_shards=n) for n in (1, 3))
    table = tf_ops.quantize_table(np.ones((2, 2)))

    def change():
        for variable in (*whole.weights, *sharded.weights, table.data):
            variable.assign(variable.numpy() + 1)

    assert_one_moment(tmp_path, change, whole=whole, sharded=sharded, table=table)


def test_a_further_asynchronous_checkpoint_is_right_or_refused(tmp_path):
    sharded, whole = built(9, 2, num_shards=3), built(9, 2)

    def change():
        for variable in (*sharded.weights, *whole.weights):
            variable.assign_add(1.0)

    assert_one_moment(tmp_path, change, 3, layer=sharded)
    try:
        assert_one_moment(tmp_path, change, 3, layer=whole)
    except ValueError as error:  # Keras' own variables can be copied only once.
        assert "singleton tf.Variables" in str(error)


WHOLE = {"build": 1.15, "save_weights": 0.15, "load_weights": 0.15}
SHARDED = {"build": 1.15, "build_from_matrix": 1.15, "quantize": 0.45}
WITH_MALLOC = {"env": {"TF_ENABLE_ONEDNN_OPTS": "0"}, "fresh": True}


@pytest.mark.parametrize(
    ("shards", "limits", "process"),
    [
        pytest.param(1, WHOLE, {}, marks=pytest.mark.ci),
        pytest.param(3, SHARDED, {}, marks=pytest.mark.ci),
        pytest.param(1, WHOLE, WITH_MALLOC, marks=pytest.mark.long),
    ],
)
def test_memory_holds_no_second_table(shards, limits, process):
    arguments = ["--rows", 1_500_000, "--optimizer", "SGD", "--shards", shards, "--only", *limits]
    lines = python("-m", "benchmarks.table_memory", *arguments, **process).stdout.splitlines()[1:]
    rises = {name: float(peak) - float(before) for name, before, peak, _ in map(str.split, lines)}
    assert rises.keys() == limits.keys()
    assert all(rises[name] <= limits[name] for name in limits), rises
