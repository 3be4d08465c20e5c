"""`model.quantize` on subclasses and groups, and a group's table in use on its own."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

IDS = tf.constant([[1, 8], [0, 4]], tf.int64)
TABLE = {"input_dim": 9, "output_dim": 16}
pytestmark = pytest.mark.filterwarnings("ignore:.*quantiz")


def grouped(names=("items", "users"), kind=GroupedEmbeddingBag, **options):
    tables = dict.fromkeys(names, TABLE | options)
    bags, ids = kind(tables, {x: x for x in names}, name="bags"), keras.Input((2,), dtype="int64")
    return keras.Model(ids, bags(dict.fromkeys(names, ids))), bags


def modes(bags):
    return [x.quantization_mode for x in bags.tables.values()]


class Doubled(EmbeddingBag):
    def call(self, ids):
        return 2 * super().call(ids)


class DoubledGroup(GroupedEmbeddingBag):
    def call(self, ids):
        return {key: 2 * x for key, x in super().call(ids).items()}


def test_a_subclass_keeps_its_call(tmp_path):
    single = keras.Sequential([keras.Input((2,), dtype="int64"), Doubled(**TABLE)])
    for model in (single, grouped(kind=DoubledGroup)[0]):
        before = keras.tree.flatten(model(IDS))
        model.quantize("int8")
        assert {x.dtype for x in model.weights} == {"uint8"}
        model.save(tmp_path / "model.keras")
        classes = {"Doubled": Doubled, "DoubledGroup": DoubledGroup}
        for each in (model, keras.saving.load_model(tmp_path / "model.keras", classes)):
            np.testing.assert_allclose(keras.tree.flatten(each(IDS)), before, atol=1e-3)
    bags = DoubledGroup({"t": TABLE}, {"x": "t"}, dtype="int8_from_float32")
    bags.build()
    bags.weights[0].assign(np.ones(bags.weights[0].shape, np.uint8))
    np.testing.assert_array_equal(bags({"x": IDS})["x"], 2 * bags.tables["t"](IDS))


class Scaled(EmbeddingBag):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.width = self.output_dim

    def build(self, input_shape):
        super().build(input_shape)
        self.scale = self.add_weight(shape=(self.width,))
        self.shift = self.add_weight(shape=(self.width,), initializer="uniform", trainable=False)

    def call(self, ids):
        return super().call(ids) * self.scale + self.shift


@pytest.mark.parametrize("num_shards", [1, 2])
def test_a_subclass_with_weights_of_its_own_reloads_quantized(num_shards, tmp_path):
    def model_of(**options):
        layer = Scaled(**TABLE, num_shards=num_shards, **options)
        return keras.Sequential([keras.Input((2,), dtype="int64"), layer])

    model = model_of(weights=[np.ones((9, 16))])
    layer = model.layers[0]
    model.quantize("int8")
    model.save(tmp_path / "model.keras")
    model.save_weights(tmp_path / "model.weights.h5")
    of_floats = model_of()
    of_floats.load_weights(tmp_path / "model.weights.h5")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Scaled": Scaled})
    for each in (model, of_floats, loaded):
        np.testing.assert_allclose(each(IDS)[0], 2 * layer.scale + layer.shift, 1e-6)


def test_a_quantized_group_is_treated_as_a_quantized_bag_is():
    def outcome(layer, inputs):
        ids = keras.Input((2,), dtype="int64")
        first, last = keras.layers.Dense(2), keras.layers.Dense(2)
        model = keras.Model(ids, [first(ids), last(keras.tree.flatten(layer(inputs(ids)))[0])])
        layer.quantize("int4")
        try:
            model.quantize("int8")
        except ValueError:  # Older Keras refuses any layer that is quantized already.
            return None
        return first.quantization_mode, last.quantization_mode, layer.weights[0].shape

    group = GroupedEmbeddingBag({"t": TABLE}, {"x": "t"})
    assert outcome(group, lambda x: {"x": x}) == outcome(EmbeddingBag(**TABLE), lambda x: x)


@pytest.mark.skipif(
    "filters" not in inspect.signature(keras.Model.quantize).parameters,
    reason="this Keras has no filters",
)
@pytest.mark.parametrize(
    ("filters", "names", "expected"),
    [
        ("items", ["items", "users"], ["int8", None]),
        ("^(?!users)", ["items", "users"], ["int8", None]),
        (lambda x: x.name != "users", ["items", "users"], ["int8", None]),
        (lambda x: x.name != "users", ["users"], [None]),
        (lambda x: x.name not in ("bags", "users"), ["items", "users"], ["int8", None]),
        (lambda x: "Bag" in type(x).__name__ and x.name != "users", ["users"], [None]),
        (lambda x: x.name in ("bags", "items"), ["items", "users"], ["int8", "int8"]),
        (lambda x: x.count_params() > 200, ["items", "users"], ["int8", "int8"]),
        (["bags"], ["items", "users"], ["int8", "int8"]),
        ("bag", ["bag_a", "users"], ["int8", "int8"]),
        (lambda x: isinstance(x, GroupedEmbeddingBag), ["items", "users"], ["int8", "int8"]),
    ],
)
def test_filters_choose_tables_or_their_group(filters, names, expected):
    model, bags = grouped(names)
    report = model.quantize("int8", filters=filters)
    assert modes(bags) == expected
    if report is not None:
        left_out = report.skipped_by_reason(report.SKIP_FILTERED)
        assert [x.path in left_out for x in bags.tables.values()] == [not x for x in expected]


@pytest.mark.skipif(
    not hasattr(keras.Model, "quantization_summary"), reason="this Keras has no summary"
)
def test_the_summary_counts_all_shards():
    model, _ = grouped(["t"], num_shards=3)
    model.quantize("int4")
    summary = model.quantization_summary(verbose=False)
    assert "int4_from_float32" in summary
    assert f"Quantized params : {9 * 16}" in summary
    assert f"{9 * (8 + 8)} bytes quantized vs {9 * 16 * 4} bytes float32" in summary


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("alone_first", [False, True])
def test_a_groups_table_in_use_on_its_own_is_one_table_after_loading(alone_first, nested, tmp_path):
    bags = GroupedEmbeddingBag({"t": TABLE}, {"x": "t"})
    ids = keras.Input((2,), dtype="int64")
    uses = [lambda x: bags({"x": x})["x"], bags.tables["t"]][:: -1 if alone_first else 1]
    if nested:
        uses = [keras.Model(x := keras.Input((2,), dtype="int64"), use(x)) for use in uses]
    model = keras.Model(ids, keras.layers.Multiply()([use(ids) for use in uses]))
    for _ in range(2):
        model.save(tmp_path / "model.keras")
        loaded = keras.saving.load_model(tmp_path / "model.keras")
        assert len(loaded.weights) == 1 and loaded.weights[0] is not model.weights[0]
        np.testing.assert_array_equal(loaded(IDS), model(IDS))
        model = loaded
