import keras
import numpy as np
import pytest

import tf_ops
from tests.converted.runtimes import FORMATS, assert_same, converted, inputs
from tests.export.test_keyed_exports import ABSENT, HELD, holding, model_of
from tests.support.helpers import raises
from tf_ops.layers import GroupedEmbeddingBag, KeyedEmbeddingBag

pytestmark = [pytest.mark.ci, pytest.mark.parametrize("format", FORMATS)]


def test_integer_keys_are_found_with_all_their_bits(format, tmp_path):
    many = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 2**16)
    x = inputs(keys=((None,), "int64"), small=((None,), "int32"))
    packed = holding(width=16)
    packed.quantize("int4")
    tables = {"k": {"capacity": 8, "output_dim": 2}, "r": {"input_dim": 9, "output_dim": 2}}
    grouped = GroupedEmbeddingBag(tables, {"keys": "k", "small": "k"}, concatenate=True)
    grouped.tables["k"].assign(HELD, np.arange(14).reshape(7, 2))
    outputs = {
        "empty": KeyedEmbeddingBag(1, 4, combiner="mean")(x["keys"]),
        "one": holding(HELD[2:3], capacity=1)(x["keys"]),
        "full": holding(capacity=7, combiner=None)(x["keys"]),
        "without_the_extremes": holding(HELD[3:], capacity=4, combiner="max")(x["keys"]),
        "padded": holding(padding_key=2**40, combiner="mean")(x["keys"]),
        "large": holding(many, capacity=2**16, combiner=None)(x["keys"]),
        "packed": packed(x["keys"]),
        "grouped": grouped(x),
    }
    model = keras.Model(x, outputs)
    run = converted(model, tmp_path, format)
    ends = np.sort(many)[[0, 1, 2, 3, -3, -2, -1]]
    keys = np.array([HELD, ABSENT, ends, ends + 1, ends - 1, *many[:700].reshape(-1, 7)], np.int64)
    assert_same(run, model, {"keys": keys, "small": keys.astype(np.int32)})


@pytest.mark.parametrize(("dtype", "num_shards"), [("string", 1), ("int64", 2)])
def test_strings_and_shards_are_refused_by_name(dtype, num_shards, format, tmp_path):
    model = model_of(KeyedEmbeddingBag(8, 2, num_shards=num_shards, name="users"), dtype=dtype)
    with raises(ValueError, "because of layer 'users'"):
        tf_ops.export(model, tmp_path / "model", format=format)
