"""A portable export has a small graph, whose checks raise fixed text."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import assert_close
from tf_ops.layers import EmbeddingBag, FeatureCross, GroupedEmbeddingBag

FEATURES = [f"feature_{i}" for i in range(26)]


def ragged(name, dtype="int64"):
    return keras.Input((None,), dtype=dtype, ragged=True, name=name)


def apart(ids):
    bags = [EmbeddingBag(100, 4, combiner="mean")(x) for x in ids.values()]
    return keras.layers.Concatenate()(bags)


def grouped(ids):
    tables = {x: {"input_dim": 100, "output_dim": 4, "combiner": "mean"} for x in ids}
    return GroupedEmbeddingBag(tables, {x: x for x in ids}, concatenate=True)(ids)


@pytest.mark.parametrize("pool", [grouped, pytest.param(apart, marks=pytest.mark.ci)])
def test_a_ragged_feature_takes_30_kilobytes(pool, tmp_path):
    ids = {name: ragged(name) for name in FEATURES}
    model = keras.Model(ids, keras.layers.Dense(1)(pool(ids)))
    tf_ops.export(model, tmp_path, portable=True)
    assert (tmp_path / "saved_model.pb").stat().st_size < 30_000 * len(FEATURES)
    request = {x: tf.ragged.constant([[i, 2], [], [7]], tf.int64) for i, x in enumerate(FEATURES)}
    loaded = tf.saved_model.load(tmp_path)
    assert_close(loaded.serve(request), model(request))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    x = {"ids": ragged("ids"), "weights": ragged("weights", "float32"), "other": ragged("other")}
    x["sparse"] = keras.Input((None,), dtype="int64", sparse=True, name="sparse")
    outputs = {
        "weighted": EmbeddingBag(9, 2, combiner="sqrtn", padding_id=-1)(x["ids"], x["weights"]),
        "sparse": EmbeddingBag(9, 2, combiner="max")(x["sparse"]),
        "crossed": EmbeddingBag(9, 2)(FeatureCross(9)([x["ids"], x["other"]])),
    }
    model, folder = keras.Model(x, outputs), tmp_path_factory.mktemp("exported")
    tf_ops.export(model, folder, portable=True)
    return model, tf.saved_model.load(folder)


REQUEST = {
    "ids_values": [1, -1, 8],
    "ids_row_splits": [0, 2, 2, 3],
    "weights_values": np.float32([1, 2, 3]),
    "weights_row_splits": [0, 2, 2, 3],
    "other_values": [4, 5],
    "other_row_splits": [0, 1, 2, 2],
    "sparse_indices": [[0, 0], [2, 1]],
    "sparse_values": [3, 4],
    "sparse_dense_shape": [3, 2],
}


def served(loaded, **changes):
    request = {
        name: tf.constant(x, tf.float32 if name == "weights_values" else tf.int64)
        for name, x in (REQUEST | changes).items()
    }
    return loaded.signatures["serving_default"](**request)


def test_good_input_gives_what_the_model_gives(exported):
    model, loaded = exported
    request = {
        x: tf.RaggedTensor.from_row_splits(np.array(REQUEST[f"{x}_values"]), splits)
        for x in ("ids", "weights", "other")
        for splits in [np.array(REQUEST[f"{x}_row_splits"])]
    }
    request["sparse"] = tf.SparseTensor([[0, 0], [2, 1]], np.array([3, 4]), [3, 2])
    assert_close(served(loaded), model(request))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ids_values": [1, 9, 8]}, r"ids has an id that is not in \[0, 9\)"),
        ({"ids_values": [1, -2, 8]}, r"ids has an id that is not in \[0, 9\)"),
        ({"sparse_values": [3, -1]}, r"ids has an id that is not in \[0, 9\)"),
        ({"other_row_splits": [1, 1, 2, 2]}, "row_splits"),
        ({"other_row_splits": [0, 2, 1, 2]}, "row_splits"),
        ({"other_row_splits": [0, 2**40, 1, 2]}, "row_splits"),
        ({"other_row_splits": [0, -5, 1, 2]}, "row_splits"),
        ({"other_row_splits": [0, 1, 2, 3]}, "row_splits"),
        ({"other_row_splits": [0, 1, 1, 1]}, "row_splits"),
        ({"other_row_splits": []}, "row_splits"),
        ({"other_row_splits": [0, 1, 2]}, "same number of rows"),
        ({"weights_row_splits": [0, 1, 2, 3]}, "weights must have the layout of ids"),
        ({"weights_values": [1]}, "weights must have an entry for each of ids"),
        ({"sparse_indices": [[2, 0], [0, 1]]}, "in row order"),
        ({"sparse_dense_shape": [2**40, 2]}, "TF_OPS_MAX_EMPTY_ROWS"),
    ],
)
def test_bad_input_raises(exported, changes, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        served(exported[1], **changes)
