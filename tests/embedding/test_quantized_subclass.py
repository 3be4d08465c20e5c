"""Quantized weights that come without a config: alone, or in a subclassed model."""

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.helpers import raises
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
    with pytest.warns(UserWarning, match="now quantized to int4.* call compile again"):
        other.load_weights(tmp_path / "model.weights.h5")
    np.testing.assert_allclose(other.predict_on_batch(IDS), model(IDS), atol=1e-6)

    longer = built(rows=20)
    with raises(ValueError, "could not be loaded"):
        longer.load_weights(tmp_path / "model.weights.h5")
    assert longer.bag.quantization_mode is None


def bag_model(dim, mode, rows=9, **options):
    bag = EmbeddingBag(rows, dim, name="bag", **options)
    model = keras.Sequential([keras.Input((2,), dtype="int64"), bag])
    if mode:
        model.layers[0].quantize(mode)
    return model


@pytest.mark.parametrize(
    ("saved", "loading", "message"),
    [
        ((16, "int8"), (32, None), "width 32, but the file has quantized rows of 16 codes of 8"),
        ((16, "int8"), (32, "int4"), "rows of 16 codes of 8 bits"),
        ((8, "int8"), (16, None), "rows of 8 codes of 8 bits"),
        ((16, "int4"), (15, "int4"), "rows of 16 codes of 4 bits"),
        ((16, "int4"), (16, "int8"), "quantized to int8, but the stored table is int4"),
        ((16, None), (16, "int4"), "quantized to int4, but the stored table is of floats"),
    ],
)
def test_rows_of_another_format_are_refused_even_at_the_same_size(
    saved, loading, message, tmp_path
):
    bag_model(*saved).save_weights(tmp_path / "model.weights.h5")
    model = bag_model(*loading)
    before = model.get_weights()
    with raises(ValueError, message):
        model.load_weights(tmp_path / "model.weights.h5")
    np.testing.assert_array_equal(model.get_weights(), before)


@pytest.mark.filterwarnings("ignore:.*quantiz")
@pytest.mark.parametrize("mode", ["int8", "int4"])
def test_rows_stored_without_their_format_still_load(mode, tmp_path):
    model, other, path = bag_model(6, mode), bag_model(6, None), tmp_path / "model.weights.h5"
    model.save_weights(path)
    with h5py.File(path, "a") as file:
        del file["layers/embedding_bag/vars/row_format"]
    other.load_weights(path)
    assert other.layers[0].quantization_mode == mode
    np.testing.assert_array_equal(other(IDS), model(IDS))


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_weights_in_several_files_load(tmp_path):
    model, other = built(rows=200), built(rows=200)
    model.quantize("int8")
    model.save_weights(tmp_path / "model.weights.json", max_shard_size=1510 / 2**30)
    assert len(list(tmp_path.glob("*.h5"))) > 2
    other.load_weights(tmp_path / "model.weights.json")
    np.testing.assert_array_equal(other(IDS), model(IDS))


@pytest.mark.parametrize("mode", [None, "int8"])
def test_a_sharded_table_of_other_rows_changes_nothing(mode, tmp_path):
    for stored_rows in range(9, 13):
        bag_model(8, mode, stored_rows, num_shards=3).save_weights(tmp_path / "model.weights.h5")
        for rows in set(range(9, 13)) - {stored_rows}:
            model = bag_model(8, None, rows, num_shards=3)
            before = np.concatenate(model.get_weights())
            with pytest.warns(UserWarning, match="needs [34] rows in shard"):
                model.load_weights(tmp_path / "model.weights.h5", skip_mismatch=True)
            np.testing.assert_array_equal(np.concatenate(model.get_weights()), before)


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_quantized_rows_load_into_a_table_that_they_do_not_shrink(tmp_path):
    model, half = bag_model(4, "int8"), bag_model(4, None, dtype="float16")
    model.save_weights(tmp_path / "model.weights.h5")
    half.load_weights(tmp_path / "model.weights.h5")
    np.testing.assert_allclose(half(IDS), model(IDS), atol=1e-4)
