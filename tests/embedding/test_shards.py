"""Sharded tables within one process."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.optimizers.test_training import IDS, bytes_of, fit, model_with, table_sized_ops
from tests.support.helpers import ragged, raises, refuses, to_lists
from tf_ops import optimizers
from tf_ops._embedding import _initial_values
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag


def table_of(layer):
    return np.concatenate([shard.numpy() for shard in layer.shards])


def built(*args, **options):
    layer = EmbeddingBag(*args, **options)
    layer.build()
    return layer


def pair(rng, rows=23, dim=5, num_shards=4, **options):
    start = keras.initializers.Constant(rng.standard_normal((rows, dim)))
    return [built(rows, dim, start, num_shards=count, **options) for count in (num_shards, 1)]


def results_and_gradients(layer, ids, weights):
    with tf.GradientTape() as tape:
        values = [] if weights is None else [tf_ops._tensors._arguments.flat_values(weights)]
        tape.watch(values)
        pooled = tf_ops._tensors._arguments.flat_values(layer(ids, weights))
        loss = tf.sin(pooled)
    for_shards, for_weights = tape.gradient(loss, [layer.weights, values])
    assert all(isinstance(gradient, tf.IndexedSlices) for gradient in for_shards)
    starts = itertools.accumulate((shard.shape[0] for shard in layer.weights), initial=0)
    rows = [g.indices + start for g, start in zip(for_shards, starts, strict=False)]
    return pooled, tf.concat(rows, 0), tf.concat([g.values for g in for_shards], 0), for_weights


LAYOUTS = {
    "dense": lambda ids: tf.constant(ids.reshape(2, 3, 4), tf.int32),
    "ragged": lambda ids: tf.RaggedTensor.from_row_lengths(ids, [0, 9, 1, 14, 0]),
    "nested": lambda ids: tf.RaggedTensor.from_nested_row_lengths(ids, [[2, 0, 1], [4, 0, 20]]),
    "sparse": lambda ids: tf.RaggedTensor.from_row_lengths(ids, [9, 0, 15]).to_sparse(),
    "empty": lambda ids: tf.zeros([0, 3], tf.int64),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn", "max"])
def test_results_and_gradients_equal_the_unsharded_bit_for_bit(layout, combiner, rng):
    for padding_id, dtype, traced in [(None, "float32", 1), (6, "bfloat16", 0), (-1, "float64", 0)]:
        ids = rng.integers(23, size=24)
        ids[::5] = ids[0] if padding_id is None else padding_id
        ids = LAYOUTS[layout](ids)
        shape = tf_ops._tensors._arguments.flat_values(ids).shape
        weights = tf_ops._tensors._arguments.with_flat_values(ids, tf.constant(rng.random(shape)))
        run = tf.function(results_and_gradients) if traced else results_and_gradients
        actual, expected = (
            run(layer, ids, None if combiner == "max" else weights)
            for layer in pair(rng, combiner=combiner, padding_id=padding_id, dtype=dtype)
        )
        assert to_lists(actual) == to_lists(expected)


def test_rows_divide_as_evenly_as_they_can():
    assert [shard.shape[0] for shard in built(11, 2, num_shards=4).shards] == [3, 3, 3, 2]
    layer = built(3, 1, keras.initializers.Constant(np.array([[1.0], [2], [4]])), num_shards=3)
    assert to_lists(layer(ragged([[2, 0], [], [1]]))) == [[[5], [0], [2]]]


def test_what_is_wrong_is_named():
    with raises(ValueError, "num_shards = 4 is not in [1, 3]"):
        EmbeddingBag(3, 2, num_shards=4)
    with raises(ValueError, "tables['t']: num_shards = 0 is not in [1, 3]"):
        GroupedEmbeddingBag({"t": {"input_dim": 3, "output_dim": 2, "num_shards": 0}}, {})
    layer = built(10, 2, num_shards=3)
    with raises(AttributeError, "num_shards = 3, so its table is not one variable; use .shards"):
        _ = layer.embeddings
    for bad, call in [(10, layer), (-1, tf.function(layer))]:
        with refuses(f"ids[1, 0] = {bad} is not in [0, 10)"):
            call(tf.constant([[9, 9], [bad, 0]]))


def test_a_group_fetches_each_row_once_and_mixes_with_whole_tables(rng):
    def group(num_shards):
        tables = {
            name: {"input_dim": 9, "output_dim": dim, "num_shards": count, "combiner": "mean"}
            for name, dim, count in [("a", 3, num_shards), ("b", 2, 1), ("c", 1, num_shards)]
        }
        keras.utils.set_random_seed(0)
        return GroupedEmbeddingBag(tables, {"a1": "a", "b": "b", "a2": "a", "c": "c"})

    ids = {"a1": ragged([[8, 1], []]), "b": [[2]], "a2": [[1], [0]], "c": [[4, 4]]}
    ids = {key: tf_ops._tensors._arguments.tensor(key, value) for key, value in ids.items()}
    layer = group(2)
    with tf.GradientTape() as tape:
        pooled = layer(ids)
    assert to_lists(pooled) == to_lists(group(1)(ids))
    gradients = tape.gradient(pooled, layer.weights)
    assert [g.indices.numpy().tolist() for g in gradients] == [[0, 1], [3], [2], [4], []]
    with refuses("ids['a2'][0, 0] = 9 is not in [0, 9)"):
        layer({**ids, "a2": tf.constant([[9]])})


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_initial_values, "_BLOCK_VALUES", 3000)


@pytest.mark.parametrize("name", ["uniform", "glorot_uniform", "he_normal", "random_normal"])
def test_initial_rows_are_distinct_and_spread_as_without_shards(name, small_blocks):
    initializer = keras.initializers.get(name)
    whole, two, seven = (table_of(built(2000, 10, initializer, num_shards=n)) for n in (1, 2, 7))
    np.testing.assert_array_equal(two, seven)
    assert len(np.unique(two, axis=0)) == 2000
    for part in (two[:300], two[-200:]):
        assert part.std() == pytest.approx(whole.std(), rel=0.05)


def test_the_width_counts_in_the_spread_of_a_wide_table(small_blocks):
    rows = table_of(built(100, 300, "glorot_uniform", num_shards=2))
    assert rows.std() == pytest.approx((2 / (100 + 300)) ** 0.5, rel=0.02)


def test_given_rows_are_cut_and_initializers_of_the_whole_are_refused(small_blocks, rng):
    rows = rng.standard_normal((1000, 10), np.float32)
    layer = built(1000, 10, keras.initializers.Constant(rows), num_shards=3)
    np.testing.assert_array_equal(table_of(layer), rows)
    with raises(ValueError, "asked for a block of shape (300, 10), but gave (1000, 10)"):
        built(1000, 10, lambda shape, dtype: rows, num_shards=3)
    with raises(ValueError, "Orthogonal needs the whole table at once"):
        built(1000, 10, "orthogonal", num_shards=3)
    np.testing.assert_array_equal(table_of(built(10, 10, "identity", num_shards=3)), np.eye(10))


def test_a_layer_built_while_tracing_has_the_same_rows():
    eager, traced = (
        EmbeddingBag(8, 2, keras.initializers.HeNormal(1), num_shards=n) for n in (1, 4)
    )
    ids = tf.range(8)[:, None]
    assert to_lists(tf.function(traced)(ids)) == to_lists(eager(ids))


def test_a_layer_built_symbolically_inside_a_model():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.bag = EmbeddingBag(8, 2, "ones", num_shards=3)

        def call(self, ids):
            return self.bag(ids)

    model = Model()
    assert model(keras.Input((2,), dtype="int64")).shape == (None, 2)
    data = tf.data.Dataset.from_tensors([[0, 7]]).map(model)
    assert to_lists(list(data)) == [[[2, 2]]]


def arrays_of(model):
    """The weights and the optimizer's state, with shards joined."""
    arrays = {}
    for variable in (*model.weights, *model.optimizer.variables):
        key = (tf_ops._embedding._shards.place_of(variable) or [variable])[0]
        arrays.setdefault(id(key), []).append(np.atleast_1d(variable.numpy()))
    return [np.concatenate(parts).astype(np.float64) for parts in arrays.values()]


def copies_in_export(folder, shape):
    return [x for _, x in tf.train.list_variables(folder / "variables" / "variables")].count(shape)


def restore(model, path, built_first):
    """Reads all of a checkpoint, after the optimizer is built or before."""
    if built_first:
        model.optimizer.build(model.trainable_variables)
    status = tf.train.Checkpoint(model=model).read(path)
    if not built_first:
        model.optimizer.build(model.trainable_variables)
    status.assert_consumed()


def assert_same_state(model, other, tolerance=0):
    for a, b in zip(arrays_of(model), arrays_of(other), strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "clipnorm": 0.01}),
        ("SGD", {"gradient_accumulation_steps": 2, "clipnorm": 0.01}),
        ("Adagrad", {"global_clipnorm": 0.1}),
        ("RowwiseAdagrad", {"weight_decay": 0.1}),
        ("LazyAdam", {}),
        ("Ftrl", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Each step walks")
def test_training_gives_the_unsharded_weights(name, options):
    models = [model_with(getattr(optimizers, name)(0.1, **options), num_shards=n) for n in (3, 1)]
    for model in models:
        fit(model, 2)
    assert_same_state(*models, 1e-6)


def test_no_step_reads_a_whole_shard():
    model = model_with(optimizers.Adagrad(clipnorm=1.0), rows=2 * 977, num_shards=2)
    # The one dense gradient is that of the fetched rows. The table without columns holds nothing.
    assert table_sized_ops(model, 977) == {"UnsortedSegmentSum"}


OPTIMIZERS = {
    "adam": lambda: optimizers.LazyAdam(0.1, amsgrad=True),
    "rowwise": lambda: optimizers.RowwiseAdagrad(0.1),
    "scaled": lambda: keras.optimizers.LossScaleOptimizer(optimizers.Ftrl(0.1), 8.0),
    "averaged": lambda: optimizers.SGD(0.1, use_ema=True, gradient_accumulation_steps=3),
}


@pytest.mark.filterwarnings("ignore:Each step walks")
@pytest.mark.parametrize(
    ("optimizer", "dtype", "before", "after"),
    [
        ("adam", "float32", 3, (1, 2, 3, 7)),
        ("rowwise", "bfloat16", 1, (3,)),
        ("rowwise", "float16", 4, (3,)),
        ("scaled", "float32", 2, (1, 3)),
        ("averaged", "float64", 2, (3,)),
    ],
)
def test_a_checkpoint_restores_under_other_shards(optimizer, dtype, before, after, tmp_path):
    model = model_with(OPTIMIZERS[optimizer](), num_shards=before, dtype=dtype)
    fit(model)
    path = tf.train.Checkpoint(model=model).write(tmp_path / "checkpoint")
    stored = [shape for _, shape in tf.train.list_variables(path)]
    assert len(stored) == len(arrays_of(model)) + 1  # Each array once, and the graph of objects.
    for num_shards, built_first in itertools.product(after, (False, True)):
        resumed = model_with(OPTIMIZERS[optimizer](), num_shards=num_shards, dtype=dtype)
        restore(resumed, path, built_first)
        assert_same_state(resumed, model)


def test_a_checkpoint_is_read_before_the_layer_is_built(tmp_path):
    layer, other = built(10, 2, num_shards=3), EmbeddingBag(10, 2, num_shards=2)
    status = tf.train.Checkpoint(layer=other).read(
        path := tf.train.Checkpoint(layer=layer).write(tmp_path / "checkpoint")
    )
    other.build()
    status.assert_consumed()
    np.testing.assert_array_equal(table_of(other), table_of(layer))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[11,2\] does not match.*\[10,2\]"):
        tf.train.Checkpoint(layer=built(11, 2, num_shards=2)).read(path)


def test_a_checkpoint_of_keras_own_optimizer_restores(tmp_path):
    model, ours = model_with(keras.optimizers.Adagrad()), model_with(optimizers.Adagrad(), 40)
    sharded = model_with(optimizers.Adagrad(), num_shards=3)
    fit(model)
    path = tf.train.Checkpoint(model=model).write(tmp_path / "checkpoint")
    for resumed in (ours, sharded):
        resumed.optimizer.build(resumed.trainable_variables)
        tf.train.Checkpoint(model=resumed).read(path).assert_consumed()
        assert_same_state(resumed, model)


def test_a_config_from_before_shards_loads():
    config = EmbeddingBag(5, 2).get_config()
    del config["num_shards"]
    layer = EmbeddingBag.from_config(config)
    layer.build()
    assert [weight.name for weight in layer.weights] == ["embeddings"]


def test_training_resumes_exactly_from_a_keras_file(tmp_path):
    model = model_with(optimizers.RowwiseAdagrad(0.1), num_shards=3)
    fit(model)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert fit(loaded) == fit(model)
    assert bytes_of(loaded) == bytes_of(model)


@pytest.mark.parametrize("mode", [None, "int8", "int4"])
def test_quantizing_saving_and_exporting_give_the_unsharded_results(mode, tmp_path):
    model, whole = (model_with("sgd", num_shards=n) for n in (3, 1))
    model = keras.Model(model.inputs[0], model.outputs[0])  # Without the optimizer.
    for each in (model, whole) if mode else ():
        each.quantize(mode)
    expected = whole(IDS)
    model.save(tmp_path / "model.keras")
    tf_ops.export(model, tmp_path / "exported")
    tf.saved_model.save(model, tmp_path / "plain")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert [v.dtype for v in loaded.layers[1].weights] == ["uint8" if mode else "float32"] * 3
    for folder in () if mode else (tmp_path / "exported", tmp_path / "plain"):
        # Older Keras exports each variable twice. The last shape is that of its Dense layer.
        shard, table, kernel = (copies_in_export(folder, x) for x in ([14, 8], [40, 8], [8, 1]))
        assert (shard, table) == (kernel, 0) and kernel > 0
    served, plain = (tf.saved_model.load(tmp_path / name) for name in ("exported", "plain"))
    signature = plain.signatures["serving_default"]
    for call in (model, loaded, served.serve, lambda ids: signature(tf.constant(ids))["output_0"]):
        np.testing.assert_allclose(call(IDS), expected, 1e-5, 1e-7)


def test_a_shard_that_cannot_be_quantized_is_named_and_none_changes():
    layer = built(10, 8, num_shards=3)
    layer.shards[2].value[1, 5].assign(np.nan)
    with refuses("counting from row 7, the first of shard 2"):
        layer.quantize("int8")
    assert {weight.dtype for weight in layer.weights} == {"float32"}


def test_what_would_differ_between_shards_is_refused():
    with raises(ValueError, "embeddings_constraint = UnitNorm({'axis': 0}) works across rows"):
        EmbeddingBag(4, 2, embeddings_constraint="unit_norm", num_shards=2)
    with raises(ValueError, "embeddings_regularizer = OrthogonalRegularizer("):
        EmbeddingBag(4, 2, embeddings_regularizer="orthogonal_regularizer", num_shards=2)
    layer = built(4, 2, "ones", None, keras.constraints.MaxNorm(1, axis=1), num_shards=2)
    assert not layer.supports_jit
    with raises(ValueError, "num_shards above 1 does not compile under XLA"):
        tf.function(layer, jit_compile=True)(tf.constant([[1]]))


def test_a_portable_export_serves_a_batch_of_only_padding(tmp_path):
    layer = EmbeddingBag(10, 2, "ones", mask_zero=True, num_shards=3)
    model = keras.Sequential([keras.Input((2,), dtype="int64"), layer])
    tf_ops.export(model, tmp_path, portable=True)
    exported = tf.saved_model.load(tmp_path)
    assert to_lists([exported.serve([ids]) for ids in ([0, 0], [0, 9])]) == [[[0, 0]], [[1, 1]]]
