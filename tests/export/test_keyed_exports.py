"""Exports of keyed tables hold what serving needs, find every key, and change nothing."""

import contextlib
import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.devices import nodes_of
from tests.support.helpers import assert_close, raises
from tests.support.processes import python
from tf_ops.layers import GroupedEmbeddingBag, KeyedEmbeddingBag

HELD = [0, -(2**63), 2**63 - 1, -1, 7, 2**40, 2**40 + 2**32]
ABSENT = [1, 1 - 2**63, 2**63 - 2, -2, 8, 2**32, 2**41]
KEYS = tf.constant([HELD, ABSENT, HELD[:3] + ABSENT[:4]], tf.int64)
SPEC = tf.TensorSpec([None, None], tf.int64)
both_kinds = pytest.mark.parametrize("portable", [False, True], ids=["kernels", "portable"])


def holding(keys=HELD, capacity=32, width=4, **options):
    layer = KeyedEmbeddingBag(capacity, width, **options)
    layer.assign(keys, np.random.default_rng(len(keys)).normal(size=(len(keys), width)))
    return layer


def model_of(layer, **options):
    x = keras.Input((None,), **{"dtype": "int64", "name": "keys", **options})
    return keras.Model(x, layer(x))


def exported(model, folder, **options):
    tf_ops.export(model, folder, **options)
    return tf.saved_model.load(folder)


def stored_arrays(folder):
    reader = tf.train.load_checkpoint(str(folder / "variables/variables"))
    names = reader.get_variable_to_shape_map().keys() - {"_CHECKPOINTABLE_OBJECT_GRAPH"}
    return sorted((x.dtype.name, x.shape) for x in map(np.asarray, map(reader.get_tensor, names)))


@both_kinds
def test_an_export_holds_only_what_serving_needs_and_changes_nothing(portable, tmp_path):
    layer = holding(min_count=3)
    model = model_of(layer)
    model.compile(tf_ops.optimizers.LazyAdam(use_ema=True))
    model.optimizer.build(model.trainable_variables)
    before = model.get_weights()
    loaded = exported(model, tmp_path, portable=portable)
    searched = (
        [("int32", (8,)), ("int64", (8,))] if portable else [("int64", (8,)), ("int64", (32,))]
    )
    assert stored_arrays(tmp_path) == [("float32", (32, 4)), *searched]

    served = [x.numpy() for x in (*loaded.variables, *loaded._all_variables)]
    for _ in range(4):
        assert_close(loaded.serve(KEYS), model(KEYS))
    assert_close(loaded.signatures["serving_default"](keys=KEYS)["output_0"], model(KEYS))
    np.testing.assert_equal(
        [x.numpy() for x in (*loaded.variables, *loaded._all_variables)], served
    )
    np.testing.assert_equal(model.get_weights(), before)


def test_a_portable_request_reads_no_whole_array(tmp_path):
    loaded = exported(model_of(holding()), tmp_path, portable=True)
    ops = {x.op for x in nodes_of(loaded.serve.concrete_functions[0].graph)}
    assert "LowerBound" in ops and ops.isdisjoint({"Unique", "Where", "TopKV2"})


def test_a_second_export_has_the_keys_of_its_own_time(tmp_path):
    layer = holding(HELD[:2], capacity=4)
    pool = tf.function(lambda keys: layer(keys), input_signature=[SPEC], autograph=False)
    # Both of these traces are kept from the first export.
    lookup = tf.function(lambda keys: layer.lookup(keys), input_signature=[SPEC], autograph=False)
    model = keras.Sequential([keras.Input((None,), dtype="int64"), keras.layers.Lambda(pool, (4,))])
    for more in ([], HELD[2:6]):
        layer(tf.constant([more], tf.int64), training=True)
        loaded = exported(model, tmp_path, portable=True, endpoints={"lookup": lookup})
        assert_close(loaded.serve(KEYS), layer(KEYS))
        assert_close(loaded.lookup(KEYS), layer.lookup(KEYS))
        assert_close(lookup(KEYS), layer.lookup(KEYS))
        assert tf.size(layer._table.shards[0].sorted_keys.keys) == 0
    assert layer.stats()["evicted"] == 2


def test_the_sorted_keys_are_dropped_after_a_failure_and_go_with_their_layer(tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        assert tf.size(layer._table.shards[0].sorted_keys.keys) == 8
        raise OSError("the disk is full")

    layer = holding()
    monkeypatch.setattr(tf.saved_model, "save", fail)
    with raises(OSError, "the disk is full"):
        tf_ops.export(model_of(layer), tmp_path, portable=True)
    keys = weakref.ref(layer._table.shards[0].sorted_keys.keys)
    assert tf.size(keys()) == 0
    layer = None
    gc.collect()
    assert keys() is None


@pytest.mark.ci
def test_an_endpoint_may_pass_the_state_to_stateless_call(tmp_path):
    model = model_of(holding())

    @tf.function(input_signature=[SPEC], autograph=False)
    def pool(keys):
        lists = model.trainable_variables, model.non_trainable_variables
        values = ([tf.convert_to_tensor(x) for x in own] for own in lists)
        return model.stateless_call(*values, keys)[0]

    loaded = exported(model, tmp_path, portable=True, endpoints={"pool": pool})
    assert_close(loaded.pool(KEYS), model(KEYS))


def every_table():
    x = {
        "dense": keras.Input((None,), dtype="int64", name="dense"),
        "ragged": keras.Input((None,), dtype="int64", ragged=True, name="ragged"),
        "sparse": keras.Input((None,), dtype="int64", sparse=True, name="sparse"),
        "words": keras.Input((None,), dtype="string", name="words"),
    }
    packed, packed_shards = holding(width=16), holding(width=16, num_shards=2)
    packed.quantize("int4")
    packed_shards.quantize("int8")
    tables = {"k": {"capacity": 9, "output_dim": 2}, "s": {"capacity": 30, "output_dim": 2}}
    tables["s"]["num_shards"] = 2
    grouped = GroupedEmbeddingBag(tables, {"dense": "k", "ragged": "k", "sparse": "s"})
    for layer in grouped.tables.values():
        layer.assign(HELD, np.arange(14).reshape(7, 2))
    outputs = {
        "empty": KeyedEmbeddingBag(1, 4, combiner="mean")(x["dense"]),
        "full": holding(capacity=7, combiner=None)(x["dense"]),
        "without the extremes": holding(HELD[3:], combiner="max")(x["ragged"]),
        "padded": holding(padding_key=0, combiner="mean")(x["sparse"]),
        "shards": holding(num_shards=3, combiner="sqrtn", padding_key=-1)(x["ragged"]),
        "half": holding(dtype="float16", combiner=None)(x["ragged"]),
        "packed": packed(x["dense"]),
        "packed shards": packed_shards(x["dense"]),
        "words": holding(["a", "", "né"], padding_key="pad", combiner="mean")(x["words"]),
        **grouped({name: x[name] for name in ("dense", "ragged", "sparse")}),
    }
    return keras.Model(x, outputs)


def request_of(keys, words):
    ragged = tf.RaggedTensor.from_tensor(
        keys, tf.range(len(keys)) * 5 % 8 if keys.shape[1] else None
    )
    sparse = tf.RaggedTensor.from_tensor(keys).to_sparse()
    return {"dense": keys, "ragged": ragged[::-1], "sparse": sparse, "words": words}


@pytest.mark.ci
@both_kinds
def test_every_kind_of_table_and_input(portable, tmp_path):
    model, words = every_table(), tf.constant([["a", "pad"], ["", "b"], ["né", "a"]])
    loaded = exported(model, tmp_path, portable=portable)
    for part in (np.s_[:], np.s_[::-1], np.s_[:0], np.s_[:, :0]):
        request = request_of(KEYS[part], words[part])
        assert_close(loaded.serve(request), model(request))


@pytest.mark.ci
@both_kinds
@pytest.mark.parametrize(("held", "padding"), [([0, 5, 6], -1), ([b"", b"a", b"b"], "pad")])
def test_examples_of_different_lengths_are_padded_with_the_padding_key(
    held, padding, portable, tmp_path
):
    layer, is_text = holding(held, padding_key=padding, combiner="mean"), isinstance(padding, str)
    model = model_of(layer, dtype="string" if is_text else "int64")
    lists, examples = [held[1:], held[1:2], []], []
    for keys in lists:
        feature = (example := tf.train.Example()).features.feature["keys"]
        (feature.bytes_list if is_text else feature.int64_list).value.extend(keys)
        examples.append(example.SerializeToString())
    loaded = exported(model, tmp_path, portable=portable, examples=True)
    assert_close(loaded.serve_examples(examples), layer(tf.ragged.constant(lists)))


@pytest.mark.ci
def test_examples_are_padded_for_a_layer_that_reads_the_mask_of_keys(tmp_path):
    keys = keras.Input((None,), dtype="int64", name="keys")
    steps = keras.layers.Dense(2)(holding(combiner=None, padding_key=-9)(keys))
    model = keras.Model(keys, keras.layers.GlobalAveragePooling1D()(steps))
    lists, examples = [HELD[1:2], HELD[1:3] + ABSENT[:1]], [tf.train.Example(), tf.train.Example()]
    for example, own in zip(examples, lists, strict=True):
        example.features.feature["keys"].int64_list.value.extend(own)
    loaded = exported(model, tmp_path, examples=True)
    served = loaded.serve_examples([x.SerializeToString() for x in examples])
    assert_close(served, tf.concat([model(tf.constant([x], tf.int64)) for x in lists], 0))


@pytest.mark.ci
@pytest.mark.parametrize("is_keyed", [False, True])
def test_examples_are_not_padded_where_a_layer_has_dropped_the_mask(is_keyed, tmp_path):
    keys, other = keras.Input((None,), dtype="int64", name="keys"), keras.Input((1, 4), name="x")
    rows = tf_ops.layers.EmbeddingBag(9, 4, combiner=None, mask_zero=True)
    steps = (holding(combiner=None, padding_key=0) if is_keyed else rows)(keys)
    steps = keras.layers.Add()([steps, other])  # A sum has a mask only if all its terms do.
    model = keras.Model([keys, other], keras.layers.GlobalAveragePooling1D()(steps))
    examples = [tf.train.Example(), tf.train.Example()]
    for example, own in zip(examples, [[1], [1, 2]], strict=True):
        example.features.feature["keys"].int64_list.value.extend(own)
        example.features.feature["x"].float_list.value.extend([1] * 4)
    loaded = exported(model, tmp_path, examples=True)
    with raises(tf.errors.InvalidArgumentError, "padding is not known"):
        loaded.serve_examples([x.SerializeToString() for x in examples])


@pytest.mark.ci
def test_without_a_padding_key_examples_are_not_padded_with_a_real_key(tmp_path):
    example = tf.train.Example()
    example.features.feature["keys"].int64_list.value.append(7)
    loaded = exported(model_of(holding()), tmp_path, examples=True)
    with raises(tf.errors.InvalidArgumentError, "padding is not known"):
        loaded.serve_examples([example.SerializeToString(), b""])


@pytest.mark.parametrize("num_shards", [1, pytest.param(2, marks=pytest.mark.ci)])
def test_endpoints_bring_the_state_that_they_use(num_shards, tmp_path):
    layer, other = (holding(num_shards=num_shards) for _ in range(2))

    @tf.function(input_signature=[SPEC], autograph=False)
    def replace(keys):
        layer.assign(keys, tf.ones([*tf.unstack(tf.shape(keys)), 4]))
        return other.remove(keys)

    lookup = tf.function(lambda keys: other.lookup(keys), input_signature=[SPEC], autograph=False)
    model = model_of(layer)
    loaded = exported(model, tmp_path, endpoints={"replace": replace, "lookup": lookup})
    assert loaded.replace(KEYS[2:]) == replace(KEYS[2:]) == 3
    assert_close([loaded.serve(KEYS), loaded.lookup(KEYS)], [model(KEYS), other.lookup(KEYS)])
    with raises(ValueError, "endpoints['replace'] cannot be made portable: it assigns, removes"):
        tf_ops.export(model, tmp_path, portable=True, endpoints={"replace": replace})


@pytest.mark.ci
def test_an_endpoint_may_admit_keys_only_if_its_steps_end(tmp_path):
    layer, optimizer = KeyedEmbeddingBag(2, 4), tf_ops.optimizers.SGD()
    model = model_of(layer)

    @tf.function(input_signature=[SPEC], autograph=False)
    def admit(keys):
        return layer(keys, training=True)

    @tf.function(input_signature=[SPEC], autograph=False)
    def train(keys):
        with tf.GradientTape() as tape:
            pooled = admit(keys)
        optimizer.apply(tape.gradient(pooled, layer.trainable_weights), layer.trainable_weights)
        return pooled

    def check_evicts(endpoint):
        loaded = exported(model, tmp_path, endpoints={"step": endpoint})
        assert all(np.any(loaded.step(KEYS[:1, i : i + 1])) for i in range(4))

    check_evicts(admit)
    optimizer.build(layer.trainable_weights)
    with raises(ValueError, "the endpoint 'step' admits keys into a table whose steps"):
        check_evicts(admit)
    check_evicts(train)


WITHOUT_THE_PACKAGE = """
import sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
assert "tf_ops" not in sys.modules
print(model.serve(tf.constant([["a", "b", "c"]])).numpy().tolist())
"""


@pytest.mark.ci
def test_a_portable_export_serves_without_the_package(tmp_path):
    layer = KeyedEmbeddingBag(8, 1, num_shards=2)
    layer.assign(["a", "c", "d"], [[1], [2], [4]])
    tf_ops.export(model_of(layer, dtype="string"), tmp_path, portable=True)
    assert python("-c", WITHOUT_THE_PACKAGE, tmp_path).stdout.strip() == "[[3.0]]"


@pytest.mark.ci
@both_kinds
@pytest.mark.parametrize("num_shards", [1, 2])
def test_keras_and_tensorflow_export_keyed_tables_too(num_shards, portable, tmp_path):
    model = model_of(holding(num_shards=num_shards, min_count=2))
    before = model.get_weights()
    with tf_ops.portable() if portable else contextlib.nullcontext():
        model.export(tmp_path / "keras", verbose=False)
        tf.saved_model.save(model, tmp_path / "whole")
    loaded, whole = (tf.saved_model.load(tmp_path / x) for x in ("keras", "whole"))
    assert_close(loaded.serve(KEYS), model(KEYS))
    assert_close(*whole.signatures["serving_default"](KEYS).values(), model(KEYS))
    np.testing.assert_equal(model.get_weights(), before)
    for path in tmp_path.glob("*/saved_model.pb"):
        assert (b"TfOpsFindKeys" in path.read_bytes()) != portable


MIRRORED = """
import sys, pathlib, tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.export.test_keyed_exports import *
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = model_of(holding(min_count=2))
    tf_ops.export(model, sys.argv[1], portable=True)
loaded = tf.saved_model.load(sys.argv[1])
assert_close(loaded.serve(KEYS), model(KEYS))
for portable in (False, True):
    loaded = exported(model, sys.argv[1], portable=portable)
    assert_close(loaded.serve(KEYS), model(KEYS))
    assert len(stored_arrays(pathlib.Path(sys.argv[1]))) == 3
"""


@pytest.mark.ci
def test_a_mirrored_table_is_exported_once(tmp_path):
    python("-c", MIRRORED, tmp_path)
