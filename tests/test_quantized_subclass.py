"""Quantized layers that are in no config, because a subclassed model makes them itself."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import raises
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

IDS = tf.constant([[1, 8], [0, 4]], tf.int64)


class Towers(keras.Model):
    def __init__(self, rows=9, **kwargs):
        super().__init__(**kwargs)
        self.bag = EmbeddingBag(rows, 7, num_shards=2)
        tables = {"deep": {"input_dim": 9, "output_dim": 8}}
        tables["wide"] = {"input_dim": 9, "output_dim": 1}
        self.grouped = GroupedEmbeddingBag(tables, {"a": "deep", "b": "wide"})

    def call(self, ids):
        return tf.concat([self.bag(ids), *self.grouped({"a": ids, "b": ids}).values()], 1)


def built(**options):
    model = Towers(**options)
    model(IDS)
    return model


@pytest.mark.filterwarnings("ignore:.*quantiz")
@pytest.mark.parametrize("mode", ["int8", "int4"])
def test_it_reloads_from_a_keras_file(mode, tmp_path):
    model = built()
    model.quantize(mode)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Towers": Towers})
    assert sorted(w.dtype for w in loaded.weights) == ["float32", *["uint8"] * 3]
    assert loaded.bag.quantization_mode == mode
    np.testing.assert_array_equal(loaded(IDS), model(IDS))


def test_its_weights_reach_a_model_that_has_already_predicted(tmp_path):
    model, other = built(), built()
    other.predict_on_batch(IDS)
    model.bag.quantize("int4")
    model.save_weights(tmp_path / "model.weights.h5")
    other.load_weights(tmp_path / "model.weights.h5")
    np.testing.assert_allclose(other.predict_on_batch(IDS), model(IDS), atol=1e-6)

    longer = built(rows=20)
    with raises(ValueError, "could not be loaded"):
        longer.load_weights(tmp_path / "model.weights.h5")
    assert longer.bag.quantization_mode is None
