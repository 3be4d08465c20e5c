import importlib.util

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.converted.runtimes import FORMATS, converted
from tf_ops._export._converted import _litert, _onnx, _refusals
from tf_ops.layers import CRF, EmbeddingBag, FeatureCross


def chain(*layers, shape=(None,), dtype="int64", **options):
    x = y = keras.Input(shape, dtype=dtype, name="x", **options)
    for layer in layers:
        y = layer(y)
    return keras.Model(x, y)


def bag(name="bag"):
    return EmbeddingBag(10, 4, name=name)


def hashing():
    return keras.layers.Hashing(10, name="cause")


REFUSED = {
    "ragged or sparse": lambda: chain(bag("cause"), ragged=True),
    "give padded": lambda: chain(bag("cause"), sparse=True),
    "cross_hashed": lambda: chain(lambda x: FeatureCross(10, name="cause")([x, x]), bag()),
    "vocabulary": lambda: chain(keras.layers.IntegerLookup(vocabulary=[3], name="cause"), bag()),
    "not dense numbers": lambda: chain(hashing(), bag(), dtype="string"),
    "AsString|StringToHash": lambda: chain(hashing(), bag()),
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_names_the_layer_and_keeps_the_old_file(format, reason, tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(ValueError, match=f"'{format}' because of layer 'cause' .*({reason})"):
        tf_ops.export(REFUSED[reason](), path, format=format)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


@pytest.mark.ci
def test_litert_has_no_marginals(tmp_path):
    model = chain(CRF(name="cause").marginals, shape=(None, 3), dtype="float32")
    with pytest.raises(ValueError, match="because of layer 'cause'"):
        tf_ops.export(model, tmp_path / "model", format="litert")


@pytest.mark.parametrize(("format", "target"), [("onnx", _onnx), ("litert", _litert)])
def test_a_file_that_gives_other_results_is_not_written(format, target, tmp_path, monkeypatch):
    model, convert = chain(bag()), target.convert

    def convert_other_weights(graph):
        for op in graph.ops_of_type("Sum"):
            graph.replace(op, lambda x: tf.reduce_sum(x, 1) * 1.01, op.inputs[0])
        return convert(graph)

    monkeypatch.setattr(target, "convert", convert_other_weights)
    with pytest.raises(ValueError, match="gives other values of 'output_0' than the model"):
        tf_ops.export(model, tmp_path / "model", format=format)
    assert not any(tmp_path.iterdir())


def test_weights_beyond_the_size_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(_refusals, "_LARGEST_FILE", 160)
    with pytest.raises(ValueError, match="take 160 bytes.*quantize .*cause/embeddings"):
        tf_ops.export(chain(bag("cause")), tmp_path / "model", format="onnx")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"tf_ops\[litert\].*pip install ai-edge-litert"):
        tf_ops.export(chain(bag()), tmp_path / "model", format="litert")


class OnlyLargeIds(keras.Layer):
    def call(self, ids):
        return tf.gather(tf.range(5.0), ids - 1000)


def test_a_file_that_could_not_be_tried_is_written_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="has not been run"):
        run = converted(chain(OnlyLargeIds()), tmp_path, "onnx")
    assert run(x=np.array([[1003]]))["output_0"] == 3


def test_a_type_that_the_converter_changes_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot be converted"):
        tf_ops.export(chain(EmbeddingBag(9, 2, dtype="bfloat16")), tmp_path / "x", format="onnx")
