"""The optimizers under `compile` and `fit`."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.processes import python
from tf_ops import optimizers
from tf_ops._runtime._library import _asked_for_mode
from tf_ops.layers import EmbeddingBag

IDS = np.random.default_rng(0).integers(30, size=(64, 3))
LABELS = (IDS % 2).mean(1)
every_optimizer = pytest.mark.parametrize("name", optimizers.__all__)


def model_with(optimizer, rows=40, **options):
    keras.utils.set_random_seed(0)
    layers = [keras.Input((3,), dtype="int64"), EmbeddingBag(rows, 8, **options)]
    model = keras.Sequential([*layers, keras.layers.Dense(1, dtype="float32")])
    model.compile(optimizer, "mse")
    return model


def fit(model, epochs=1):
    return model.fit(IDS, LABELS, 16, epochs, verbose=0, shuffle=False).history["loss"]


def bytes_of(model):
    return [np.array(v.numpy()).tobytes() for v in (*model.weights, *model.optimizer.variables)]


@every_optimizer
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_training_resumes_exactly_from_a_keras_file(name, dtype, tmp_path):
    rate = keras.optimizers.schedules.CosineDecay(0.1, 100)
    model = model_with(getattr(optimizers, name)(rate, weight_decay=0.01), dtype=dtype)
    unused = model.layers[0].embeddings.numpy()[30:]
    losses = fit(model, 10)
    assert losses[-1] < losses[0] / 2
    np.testing.assert_array_equal(model.layers[0].embeddings.numpy()[30:], unused)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert type(loaded.optimizer) is type(model.optimizer)
    assert fit(loaded) == fit(model)
    assert bytes_of(loaded) == bytes_of(model)


@keras.saving.register_keras_serializable("tests")
class FreeMatrix(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.matrix = keras.Variable(np.ones((3, 1), np.float32))

    def call(self, x):
        return x @ self.matrix


def test_a_slot_added_for_a_free_matrix_is_reloaded(tmp_path):
    model = keras.Sequential([keras.Input((3,)), FreeMatrix()])
    model.compile(optimizers.RowwiseAdagrad(0.1), "mse")
    fit(model)
    model.save(tmp_path / "model.keras")
    assert bytes_of(keras.saving.load_model(tmp_path / "model.keras")) == bytes_of(model)


@every_optimizer
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_loss_scaling_changes_nothing_but_rounding(name, dtype):
    inner, plain = (getattr(optimizers, name)(0.05) for _ in range(2))
    scaled = model_with(keras.optimizers.LossScaleOptimizer(inner, 256.0), dtype=dtype)
    np.testing.assert_allclose(fit(scaled, 2), fit(model_with(plain, dtype=dtype), 2), 0.02)


def test_loss_scaling_skips_a_step_with_an_infinite_row():
    table, optimizer = tf.Variable([[1.0]]), keras.optimizers.LossScaleOptimizer(optimizers.SGD())
    rows = tf.IndexedSlices(tf.constant([[np.inf]]), tf.constant([0]), tf.constant([1, 1]))
    optimizer.apply([rows], [table])
    assert (table[0, 0], optimizer.dynamic_scale.numpy()) == (1, 2**14)


def table_sized_ops(model, rows):
    """The ops of a training step that give a tensor with a row for each of the table's."""
    step = tf.function(model.train_step).get_concrete_function((IDS, LABELS))
    graph = step.graph.as_graph_def(add_shapes=True)
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    # The branches of a cond do not keep their shapes, so those are judged by their ops.
    makes_dense = ("UnsortedSegmentSum", "TensorScatterUpdate", "ScatterNd")
    return {node.op for node in nodes if node.op in makes_dense} | {
        node.op
        for node in nodes
        for shape in node.attr["_output_shapes"].list.shape
        if rows in [axis.size for axis in shape.dim]
    }


@every_optimizer
@pytest.mark.parametrize(
    ("policy", "options"),
    [
        ("float32", {"weight_decay": 0.1, "global_clipnorm": 1.0}),
        ("mixed_bfloat16", {"clipnorm": 1.0, "loss_scale_factor": 4.0}),
        ("mixed_float16", {"clipvalue": 1.0}),
    ],
)
def test_no_step_reads_or_casts_the_whole_table(name, policy, options):
    keras.config.set_dtype_policy(policy)
    try:
        model = model_with(getattr(optimizers, name)(**options), rows=977)
    finally:
        keras.config.set_dtype_policy("float32")
    is_wrapped = isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert is_wrapped == (policy == "mixed_float16")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert not table_sized_ops(model, 977)


@pytest.mark.parametrize(
    ("name", "is_wrapped", "reads_it"),
    [("Adagrad", False, True), ("SGD", True, True), ("SGD", False, False)],
)
def test_keras_own_optimizers_do_read_the_whole_table(name, is_wrapped, reads_it):
    """Plain SGD does not, which shows that the wrapper is the cause where it is wrapped."""
    optimizer = getattr(keras.optimizers, name)()
    optimizer = keras.optimizers.LossScaleOptimizer(optimizer) if is_wrapped else optimizer
    assert bool(table_sized_ops(model_with(optimizer, rows=977), 977)) == reads_it


@pytest.mark.parametrize(
    ("options", "layer_options", "cause"),
    [
        ({"use_ema": True}, {}, "use_ema"),
        ({}, {"embeddings_regularizer": "l2"}, "its gradient is dense"),
        ({}, {"embeddings_constraint": "non_neg"}, "its constraint"),
    ],
)
def test_options_that_walk_the_table_warn_once_and_equal_keras(options, layer_options, cause):
    model = model_with(optimizers.SGD(0.1, **options), **layer_options)
    model.run_eagerly = True
    with pytest.warns(UserWarning, match=f"whole of .*embeddings, because {cause}") as caught:
        fit(model)
    assert sum("whole of" in str(warning.message) for warning in caught) == 1
    expected = model_with(keras.optimizers.SGD(0.1, **options), **layer_options)
    fit(expected)
    for a, b in zip(model.get_weights(), expected.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, 1e-5, 1e-6)


@pytest.fixture
def mixed_float16():
    keras.config.set_dtype_policy("mixed_float16")
    yield
    keras.config.set_dtype_policy("float32")


def model_with_two_optimizers(**options):
    if not hasattr(keras.optimizers, "MultiOptimizer"):
        pytest.skip("this Keras has no MultiOptimizer")
    for_tables = {".*embeddings": optimizers.RowwiseAdagrad(0.1)}
    both = keras.optimizers.OptimizerMap(keras.optimizers.Adam(0.01), for_tables)
    return model_with(keras.optimizers.MultiOptimizer(both), **options)


@pytest.mark.usefixtures("mixed_float16")
def test_no_step_reads_the_whole_table_under_a_scaled_multi_optimizer():
    model = model_with_two_optimizers(rows=977)
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert table_sized_ops(model, 977) <= (
        {"UnsortedSegmentSum"} if _asked_for_mode.get() else set()
    )


@pytest.mark.long
@pytest.mark.usefixtures("mixed_float16")
def test_a_multi_optimizer_resumes_from_a_file_and_from_the_documented_checkpoint(tmp_path):
    def checkpoint(model):
        tables, rest = model.optimizer.inner_optimizer.optimizers
        return tf.train.Checkpoint(model=model, tables=tables, rest=rest)

    model = model_with_two_optimizers(num_shards=3)
    fit(model, 3)
    model.save(tmp_path / "model.keras")
    path = checkpoint(model).write(tmp_path / "checkpoint")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert bytes_of(loaded) == bytes_of(model)
    expected = fit(model)
    assert fit(loaded) == expected
    for num_shards in (3, 2, 1):
        resumed = model_with_two_optimizers(num_shards=num_shards)
        resumed.optimizer.build(resumed.trainable_variables)
        checkpoint(resumed).read(path).assert_consumed()
        np.testing.assert_allclose(fit(resumed), expected, 1e-5)
    assert not [x for _, x in tf.train.list_variables(path) if x == [14, 8]]  # No shard by itself.


def test_a_stock_embedding_trains_as_a_bag_does():
    bag = model_with(optimizers.RowwiseAdagrad(0.1))
    ids = keras.Input((3,), dtype="int64")
    pooled = keras.ops.sum(keras.layers.Embedding(40, 8)(ids), 1)
    model = keras.Model(ids, keras.layers.Dense(1)(pooled))
    model.set_weights(bag.get_weights())
    model.compile(optimizers.RowwiseAdagrad(0.1), "mse")
    np.testing.assert_allclose(fit(model, 2), fit(bag, 2), 1e-5)


def test_an_export_holds_no_slots(tmp_path):
    model = model_with(optimizers.LazyAdam(), rows=100_000)
    fit(model)
    tf_ops.export(model, tmp_path)
    size = sum(path.stat().st_size for path in tmp_path.rglob("*"))
    assert 1 < size / model.layers[0].embeddings.numpy().nbytes < 1.1


@pytest.mark.ci
def test_fit_needs_the_table_its_slots_and_little_more():
    script = """
import re
from tests.optimizers.test_training import *

def megabytes(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

fit(model_with(optimizers.Adagrad(global_clipnorm=1.0, weight_decay=0.1)))
open("/proc/self/clear_refs", "w").write("5")  # Resets the peak.
before = megabytes("VmRSS")
model = model_with(optimizers.Adagrad(global_clipnorm=1.0, weight_decay=0.1), rows=2**23)
fit(model, 2)
print(megabytes("VmHWM") - before)
"""
    assert 2 * 256 <= float(python("-c", script).stdout) < 2 * 256 + 64
