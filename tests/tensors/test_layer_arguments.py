"""A layer takes whatever its function takes."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import ragged, raises, to_lists
from tf_ops import crf, layers

TABLE = np.float32([[1], [10], [100]])
FILL = keras.initializers.Constant(TABLE)
IDS, WEIGHTS = [[1], [], [0, 2]], [[2.0], [], [3.0, 4.0]]
SCORES = [[[0.0, 1.0]], [[1.0, 0.0], [0.0, 1.0]]]

each_form = pytest.mark.parametrize(
    "form",
    [
        pytest.param(list, id="lists"),
        pytest.param(lambda rows: tuple(map(tuple, rows)), id="tuples"),
        pytest.param(lambda rows: list(map(np.array, rows)), id="arrays"),
        pytest.param(pd.Series, id="column of lists"),
        pytest.param(lambda rows: pd.Series(map(np.array, rows)), id="column of arrays"),
        pytest.param(lambda rows: pd.Series(rows).to_numpy(), id="array of lists"),
    ],
)


def group():
    table = {"input_dim": 3, "output_dim": 1, "embeddings_initializer": FILL}
    return layers.GroupedEmbeddingBag({"t": table}, {"a": "t", "b": "t"})


@each_form
def test_bags_take_uneven_rows(form):
    bag, bags, ids, weights = layers.EmbeddingBag(3, 1, FILL), group(), form(IDS), form(WEIGHTS)
    plain, weighted = [[10], [0], [101]], [[20], [0], [403]]
    assert to_lists([bag(ids), bag(ids=ids)]) == [plain] * 2
    assert to_lists([bag(ids, weights), bag(ragged(IDS), weights=weights)]) == [weighted] * 2
    both = {"a": ids, "b": ragged(IDS)}
    bags.build()  # Keras 3.12 cannot build a layer from arguments that hold None.
    assert to_lists(bags(both, {"a": weights, "b": None})) == [weighted, plain]
    assert to_lists(bags(weights={"b": weights}, ids=both)) == [plain, weighted]


@each_form
def test_the_other_layers_take_uneven_rows(form):
    assert to_lists(layers.Unique()(form(IDS))) == to_lists(tf_ops.unique_per_row(IDS))
    columns = [form(IDS), tf.constant(["a", "b", "c"]), form([["x"], ["y"], ["y", "z"]])]
    assert to_lists(layers.FeatureCross(99)(columns)) == to_lists(tf_ops.cross_hashed(columns, 99))
    tokens = layers.LogitsTokenizer()(pd.Series(["a", "bc"]), form(SCORES)).tokens
    assert tokens.to_list() == [[b"a"], [b"bc"]]
    scores, mask = form(SCORES), form([[True], [False, True]])
    for decoder in (layers.CRF(), layers.ConstrainedDecoder()):
        assert decoder(scores, mask=mask).to_list() == [[1], [-1, 1]]
    assert layers.ConstrainedDecoder()(scores, [0, 1]).to_list() == [[-1], [0, -1]]
    tags = form([[1], [0, 1]])
    expected = crf.log_likelihood(SCORES, tags, np.zeros((3, 3)))
    assert to_lists(layers.CRF().log_likelihood(scores, tags)) == to_lists(expected)


def test_columns_are_taken_in_a_graph():
    bag, tagger = layers.EmbeddingBag(3, 1, FILL), layers.CRF()
    traced = tf.function(lambda: (bag(pd.Series(IDS), WEIGHTS), tagger(pd.Series(SCORES))))
    assert to_lists(traced()) == [[[20], [0], [403]], [[1], [0, 1]]]


def test_decoders_take_rows_that_are_tensors():
    for decoder in (layers.CRF(), layers.ConstrainedDecoder()):
        assert decoder(list(map(tf.constant, SCORES))).to_list() == [[1], [0, 1]]


def test_lists_without_values_fit_any_last_axes():
    assert layers.LogitsTokenizer()(["", ""], [[], []]).tokens.to_list() == [[], []]
    assert to_lists(layers.EmbeddingBag(3, 1)([[], []], [[], []])) == [[[0], [0]]]


def test_listed_weights_keep_the_precision_of_the_table():
    assert to_lists(layers.EmbeddingBag(3, 1, "ones", dtype="float64")([[0]], [[0.1]])) == [[[0.1]]]


def test_each_row_of_a_frame_is_an_example():
    ids = pd.DataFrame({"a": IDS, "b": [2, 1, 0]})
    weights = pd.DataFrame({"b": [1, 2, 3]})
    assert to_lists(group()(ids, weights)) == [[[10], [0], [101]], [[100], [20], [3]]]
    table = {"input_dim": 3, "output_dim": 1, "embeddings_initializer": FILL, "combiner": None}
    unpooled = layers.GroupedEmbeddingBag({"t": table}, {"b": "t"})
    assert to_lists(unpooled(ids[["b"]], {"b": [1, 2, 3]})) == [[[100], [20], [3]]]
    assert to_lists(layers.EmbeddingBag(3, 1, FILL)(ids[["b", "b"]])) == [[[200], [20], [2]]]


@pytest.mark.parametrize(
    "pair",
    [
        [tf.constant([[1]]), tf.constant([[1]])],
        [tf.constant([[1]]), [[1.0]]],
        (np.array([[1]]), np.ones((1, 1))),
        [pd.Series(IDS), pd.Series(WEIGHTS)],
    ],
)
def test_ids_and_weights_in_one_list_are_refused(pair):
    with raises(TypeError, "call layer(ids, weights)"):
        layers.EmbeddingBag(3, 1)(pair)


def test_a_subclass_keeps_the_arguments_of_its_own_call():
    class Paired(layers.EmbeddingBag):
        def call(self, ids):
            return super().call(*ids)

    class Scaled(layers.EmbeddingBag):
        @tf.function(autograph=False)
        def call(self, ids, factors=()):
            return layers.EmbeddingBag.call(self, ids) * len(factors)

    assert to_lists(Paired(3, 1, FILL)([np.array([[1]]), np.array([[2]])])) == [[[20]]]
    assert to_lists(Scaled(3, 1, FILL)([[1], [0, 1]], factors=["x", None])) == [[[20], [22]]]


@pytest.mark.parametrize(
    "columns",
    [
        ["a", 1],
        (3, 1),
        [np.int64(3), np.array("a")],
        [tf.constant(3), tf.constant("a")],
        [["a", "b"], [1, 2]],
        [[["a"], ["b"]], [[1], [2]]],
        [pd.Series(["a", "b"]), pd.Series([1, 2])],
    ],
)
def test_feature_cross_takes_what_hashed_crossing_takes(columns):
    expected = np.reshape(keras.layers.HashedCrossing(10**6)(columns), [-1, 1])
    assert layers.FeatureCross(10**6)(columns).to_list() == expected.tolist()


def test_feature_cross_refuses_what_its_function_refuses():
    with raises(TypeError, "inputs must be a list of columns, but is a DataFrame"):
        layers.FeatureCross(9)(pd.DataFrame({"a": ["x"], "b": [1]}))
    with raises(ValueError, "the same number of rows, but have {'inputs[0]': 1, 'inputs[1]': 2}"):
        layers.FeatureCross(9)(["a", [1, 2]])


def test_columns_beside_symbolic_tensors_are_stored(tmp_path):
    x = keras.Input((1,), dtype="int64")
    outputs = [
        tf_ops.cross([pd.Series(["a"]), x, pd.Series([[1, 2]])]),
        layers.EmbeddingBag(3, 1, FILL)(x, weights=[[2.0]]),
    ]
    keras.Model(x, outputs).save(tmp_path / "model.keras")
    found = keras.saving.load_model(tmp_path / "model.keras")(np.array([[1]]))
    assert to_lists(found) == [[[b"a_X_1_X_1", b"a_X_1_X_2"]], [[20]]]
