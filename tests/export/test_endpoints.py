"""What a SavedModel holds: the model on its true specs, and further endpoints."""

import shutil

import keras
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import assert_close, ragged, raises, to_lists
from tests.support.processes import python
from tf_ops.layers import EmbeddingBag

IDS = ragged([[1, 2], [], [4]])
SPEC = tf.RaggedTensorSpec([None, None], tf.int64)


class Padded(keras.layers.Layer):
    def call(self, x):
        return x.to_tensor()

    def compute_output_spec(self, x):
        return keras.KerasTensor(x.shape, x.dtype)

    @tf.function(input_signature=[])
    def unused(self):
        raise AssertionError("this is no part of the export")


def bags(*first):
    ids = keras.Input((None,), dtype="int64", ragged=True, name="ids")
    return keras.Sequential([ids, *first, EmbeddingBag(5, 2, mask_zero=True)])


def test_a_model_and_those_within_it_are_traced_on_their_true_specs_only(tmp_path):
    ids = keras.Input((None,), dtype="int64", ragged=True)
    model = keras.Model(ids, keras.layers.BatchNormalization()(bags(Padded())(ids)))
    tf_ops.export(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert_close(loaded.serve(IDS), model(IDS))
    assert sorted(loaded.signatures) == ["serve", "serving_default"]
    for name in ("variables", "trainable_variables", "non_trainable_variables"):
        assert to_lists(list(getattr(loaded, name))) == to_lists(list(getattr(model, name)))
    stored = tf.train.list_variables(str(tmp_path / "variables" / "variables"))
    assert sum("VARIABLE_VALUE" in name for name, _ in stored) == len(model.variables)


def test_endpoints_are_saved_with_all_that_they_capture(tmp_path):
    model, outside, count = bags(), EmbeddingBag(3, 2), tf.Variable(0)
    lookup = keras.layers.StringLookup(vocabulary=["a", "b"])
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, "?")
    table.insert(tf.constant([1], tf.int64), ["one"])
    (tmp_path / "text").write_text("kept")
    asset = tf.saved_model.Asset(tmp_path / "text")

    @tf.function(input_signature=[SPEC, tf.TensorSpec([None, None], tf.string)])
    def similarity(ids, words):
        return {"score": tf.reduce_sum(model(ids) * outside(lookup(words)), 1)}

    def tick():
        count.assign_add(1)

    endpoints = {
        "similarity": similarity,
        "name": tf.function(table.lookup, input_signature=[tf.TensorSpec([], tf.int64, "id")]),
        "read": tf.function(lambda: tf.io.read_file(asset), input_signature=[]),
        "tick": tf.function(tick, input_signature=[]),
        "count": tf.function(lambda: count + 0, input_signature=[]),
    }
    tf_ops.export(model, tmp_path / "model", endpoints=endpoints)
    (tmp_path / "text").unlink()
    loaded, words = tf.saved_model.load(tmp_path / "model"), tf.constant([["a"], ["b"], ["z"]])
    expected = similarity(IDS, words)
    assert_close(loaded.similarity(IDS, words=words), expected)
    parts = {"ids_values": IDS.values, "ids_row_splits": IDS.row_splits}
    assert_close(loaded.signatures["similarity"](**parts, words=words), expected)
    assert loaded.signatures["name"](id=tf.constant(1, tf.int64))["output_0"] == "one"
    assert loaded.read() == "kept"
    loaded.signatures["tick"]()
    assert (loaded.count(), count) == (1, 0)
    assert len(loaded.variables) == 1


def test_a_loaded_model_within_a_model_keeps_its_tables_and_assets(tmp_path):
    (tmp_path / "words").write_text("a\nb")
    words = keras.Input((None,), dtype="string")
    lookup = keras.layers.StringLookup(vocabulary=str(tmp_path / "words"))
    inner = keras.Model(words, EmbeddingBag(3, 2)(lookup(words)))
    tf_ops.export(inner, tmp_path / "inner")
    layer, request = keras.layers.TFSMLayer(tmp_path / "inner"), tf.constant([["b", "z"]])
    expected = layer(request)
    tf_ops.export(layer, tmp_path / "outer", input_signature=tf.TensorSpec([None, None], tf.string))
    (tmp_path / "words").unlink()
    shutil.rmtree(tmp_path / "inner")
    loaded = tf.saved_model.load(tmp_path / "outer")
    assert_close([loaded.serve(request), inner(request)], [expected] * 2)


WITHOUT_THE_PACKAGE = """
import sys, tensorflow as tf
sys.modules["tf_ops"] = None
loaded, example = tf.saved_model.load(sys.argv[1]), tf.train.Example()
example.features.feature["ids"].int64_list.value.extend([1, 2])
ids = tf.ragged.constant([[1, 2]], tf.int64)
for x in (loaded.twice(ids) / 2, loaded.serve_examples([example.SerializeToString()])):
    print(*x.numpy()[0])
"""


@pytest.mark.ci
def test_a_portable_export_has_portable_endpoints(tmp_path):
    model = bags()
    twice = tf.function(lambda ids: 2 * model(ids), input_signature=[SPEC])
    expected = twice(IDS)[0].numpy() / 2
    tf_ops.export(model, tmp_path, portable=True, examples=True, endpoints={"twice": twice})
    printed = python("-c", WITHOUT_THE_PACKAGE, tmp_path).stdout.split()
    assert list(map(float, printed)) == pytest.approx([*expected, *expected], abs=1e-6)


def test_an_endpoint_that_holds_the_kernels_is_not_portable(tmp_path):
    concrete = tf.function(lambda x: tf_ops.unique(x).y).get_concrete_function(tf.TensorSpec([2]))
    fixed = tf.function(lambda x: concrete(x), input_signature=[tf.TensorSpec([2])])
    model = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
    with raises(ValueError, "endpoints['fixed'] cannot be made portable"):
        tf_ops.export(model, tmp_path, portable=True, endpoints={"fixed": fixed})


ONE = tf.function(lambda: 1, input_signature=[])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"endpoints": [ONE]}, TypeError, "endpoints must be a dict"),
        ({"endpoints": {1: ONE}}, TypeError, "must have strings as keys, but has 1"),
        ({"endpoints": {"serve": ONE}}, ValueError, "cannot have the name 'serve'"),
        ({"endpoints": {"variables": ONE}}, ValueError, "cannot have the name 'variables'"),
        ({"endpoints": {"_x": ONE}}, ValueError, "cannot have the name '_x'"),
        ({"endpoints": {"f": len}}, TypeError, "endpoints['f'] must be a tf.function"),
        ({"endpoints": {"f": tf.function(abs)}}, ValueError, "['f'] has no input signature"),
        ({"examples": "yes"}, TypeError, "must be True or False, but is 'yes'"),
        ({"format": "tflite"}, ValueError, "format = 'tflite' is not one of 'tf_saved_model', "),
        ({"format": "onnx", "examples": True}, ValueError, "so it takes no examples"),
        ({"format": "litert", "endpoints": {"f": ONE}}, ValueError, "so it takes no endpoints"),
    ],
)
def test_wrong_arguments_write_nothing(tmp_path, arguments, error, message):
    with raises(error, message):
        tf_ops.export(bags(), tmp_path / "model", **arguments)
    assert not list(tmp_path.iterdir())
