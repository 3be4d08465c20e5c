"""`serve_examples` gives what the model gives on the same values."""

import keras
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import assert_close, ragged, raises, refuses, to_lists
from tf_ops._export._examples import parser
from tf_ops._export._padding import WeightsOf, padding_of
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

KINDS = {str: "bytes_list", int: "int64_list", float: "float_list"}


def examples(**columns):
    """A serialized Example for each row. An empty list leaves the feature out."""
    result = []
    for row in zip(*columns.values(), strict=True):
        example = tf.train.Example()
        for name, values in zip(columns, row, strict=True):
            for x in values:
                kind = getattr(example.features.feature[name], KINDS[type(x)])
                kind.value.append(x.encode() if isinstance(x, str) else x)
        result.append(example.SerializeToString())
    return tf.constant(result, tf.string)


def parsed(spec, rows, feature=True, layer=None):
    features = True if feature is True else {"x": feature}
    parse = parser(layer or keras.layers.Identity(), spec, ["x"], features)
    serialized = examples(x=rows)
    return tf.function(parse, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)(
        serialized
    )


@pytest.mark.parametrize("portable", [False, pytest.param(True, marks=pytest.mark.ci)])
def test_a_model_with_lookup_layers(tmp_path, portable):
    inputs = {
        "words": keras.Input((None,), dtype="string", ragged=True, name="words"),
        "ids": keras.Input((None,), dtype="int32", ragged=True, name="ids"),
        "tags": keras.Input((None,), dtype="int64", sparse=True, name="tags"),
        "text": keras.Input((), dtype="string", name="text"),
        "user": {"age": keras.Input((1,), dtype="float64")},
    }
    vectorize = keras.layers.TextVectorization()
    vectorize.adapt(["red shoe", "blue shoe"])
    pooled = [
        EmbeddingBag(3, 2)(keras.layers.StringLookup(vocabulary=["a", "b"])(inputs["words"])),
        EmbeddingBag(3, 2)(keras.layers.IntegerLookup(vocabulary=[70, 80])(inputs["ids"])),
        EmbeddingBag(5, 2, mask_zero=True)(vectorize(inputs["text"])),
        EmbeddingBag(90, 2)(inputs["tags"]),
        keras.layers.Dense(2)(inputs["user"]["age"]),
    ]
    model = keras.Model(inputs, {"score": keras.layers.Concatenate()(pooled)})
    tf_ops.export(model, tmp_path, examples=True, portable=portable)

    words, ids = [["a", "z", "b"], []], [[80], [70, 1]]
    text, ages = [["Red shoe"], ["x"]], [[0.5], [2.0]]
    request = examples(words=words, ids=ids, tags=ids, text=text, user_age=ages)
    batch = {"words": ragged(words, tf.string), "ids": ragged(ids, tf.int32)}
    batch |= {"tags": ragged(ids).to_sparse()}
    batch |= {
        "text": tf.constant(["Red shoe", "x"]),
        "user": {"age": tf.constant(ages, tf.float64)},
    }
    loaded, expected = tf.saved_model.load(tmp_path), model(batch)
    assert_close(loaded.serve_examples(request), expected)
    assert_close(loaded.signatures["serve_examples"](examples=request), expected)
    assert loaded.serve_examples(request[:0])["score"].shape == (0, 10)


def test_a_tagger_gets_its_own_padding(tmp_path):
    lookup = keras.layers.StringLookup(vocabulary=["a", "b"], mask_token="[PAD]")
    words = keras.Input((None,), dtype="string", name="words")
    encoder = keras.Sequential([words, lookup, keras.layers.Embedding(4, 3, mask_zero=True)])
    tagger = tf_ops.models.CRFTagger(encoder)
    tf_ops.export(tagger, tmp_path, examples=True)
    loaded = tf.saved_model.load(tmp_path)
    tags = loaded.signatures["serve_examples"](examples=examples(words=[["a", "b"], ["b"]]))
    assert to_lists(tags["output_0"]) == to_lists(tagger(tf.constant([["a", "b"], ["b", "[PAD]"]])))
    assert tags["output_0"][1, 1] == -1


def dense(*shape, dtype=tf.int64):
    return tf.TensorSpec([None, *shape], dtype)


LISTS, PAIRS = [[1, 2], [], [3]], [[1, 2], [3, 4]]
UNEVEN = tf.RaggedTensorSpec([None, None], tf.int64)
PADDED = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True, default_value=7)
VARIABLE = tf.io.VarLenFeature(tf.int64)


@pytest.mark.parametrize(
    ("spec", "rows", "feature", "expected"),
    [
        (dense(dtype=tf.bool), [[1], [0]], True, [True, False]),
        (dense(2, 1, dtype=tf.uint8), PAIRS, True, [[[1], [2]], [[3], [4]]]),
        (dense(1, dtype=tf.float16), [[0.5]], True, [[0.5]]),
        (dense(None), PAIRS, True, PAIRS),
        (dense(None, 2), PAIRS, True, [[[1, 2]], [[3, 4]]]),
        (tf.RaggedTensorSpec([None, None], tf.int32, 1, tf.int32), LISTS, True, LISTS),
        (tf.RaggedTensorSpec([None, None, 2], tf.int64, 1), [[], [1, 2]], True, [[], [[1, 2]]]),
        (tf.SparseTensorSpec([None, 5], tf.int64), [[], [8]], True, [[[1, 0]], [8], [2, 5]]),
        (dense(None), LISTS, PADDED, [[1, 2], [7, 7], [3, 7]]),
        (dense(1), [[1], []], tf.io.FixedLenFeature([], tf.int64, 9), [[1], [9]]),
        (dense(2), PAIRS, VARIABLE, PAIRS),
        (UNEVEN, LISTS, VARIABLE, LISTS),
        (UNEVEN, PAIRS, tf.io.FixedLenFeature([2], tf.int64), PAIRS),
        (dense(3), [[2]], tf.io.SparseFeature("x", "x", tf.int64, 3), [[0, 0, 2]]),
        (
            tf.RaggedTensorSpec([None, None, None], tf.int64),
            [[1, 1]],
            tf.io.RaggedFeature(tf.int64, partitions=[tf.io.RaggedFeature.RowLengths("x")]),
            [[[1], [1]]],
        ),
    ],
)
def test_features_take_the_form_of_the_input(spec, rows, feature, expected):
    x = parsed(spec, rows, feature)
    assert spec.is_compatible_with(x)
    assert to_lists(x) == [expected]


@pytest.mark.parametrize(
    ("spec", "rows", "feature", "message"),
    [
        (dense(dtype=tf.int32), [[2**32 + 1]], True, "feature x has a value that is no int32"),
        (dense(dtype=tf.bool), [[2]], True, "feature x has a value that is no bool"),
        (dense(1), [[]], True, "Feature: x (data type: int64) is required"),
        (dense(None), LISTS, True, "differ in the length of feature x"),
        (dense(None, 2), [[1], [2]], True, "must be a multiple of 2"),
        (dense(2), LISTS, VARIABLE, "must have a length of exactly 2"),
        (tf.RaggedTensorSpec([None, 2], tf.int64), LISTS, True, "a length of exactly 2"),
        (tf.SparseTensorSpec([None, 1], tf.int64), LISTS, True, "a length of at most 1"),
    ],
)
def test_a_request_that_does_not_fit_raises(spec, rows, feature, message):
    with refuses(message):
        parsed(spec, rows, feature)


def test_lists_are_padded_but_never_cut():
    bag = EmbeddingBag(5, 2, padding_id=-1)
    assert to_lists(parsed(dense(None), LISTS, layer=bag)) == [[[1, 2], [-1, -1], [3, -1]]]
    assert to_lists(parsed(dense(2), [[1]], VARIABLE, bag)) == [[[1, -1]]]
    with refuses("a length of at most 1"):
        parsed(dense(1), LISTS, VARIABLE, bag)


@pytest.mark.parametrize(
    ("spec", "features", "error", "message"),
    [
        (dense(None, None), True, ValueError, "each example's 'x' from one flat list"),
        (tf.TensorSpec([], tf.int64), True, ValueError, "each example's 'x' from one flat list"),
        (dense(), {"y": VARIABLE}, ValueError, "for each of the inputs ['x'], but has ['y']"),
        (dense(), {"x": tf.int64}, TypeError, "examples['x'] must be a feature spec"),
        (dense(2, dtype=tf.float32), {"x": VARIABLE}, ValueError, "but the model takes"),
        (dense(3), {"x": tf.io.FixedLenFeature([2], tf.int64)}, ValueError, "but the model takes"),
    ],
)
def test_features_that_do_not_fit_write_nothing(tmp_path, spec, features, error, message):
    layer = keras.layers.Identity()
    layer.build(None)
    with raises(error, message):
        tf_ops.export(layer, tmp_path, input_signature={"x": spec}, examples=features)
    assert not list(tmp_path.iterdir())


def test_the_padding_is_what_every_reader_ignores():
    names = ["grouped", "weights", "nested", "disputed", "unmasked", "looked_up", "counted"]
    x = {name: keras.Input((None,), dtype="int64", name=name) for name in names}
    x["weights"] = keras.Input((None,), name="weights")
    table = {"input_dim": 5, "output_dim": 2, "padding_id": 4}
    inner = keras.Sequential([keras.Input((None,), dtype="int64"), EmbeddingBag(**table)])
    lookup = keras.layers.IntegerLookup(vocabulary=[1], mask_token=-2)
    outputs = [
        GroupedEmbeddingBag({"t": table}, {"f": "t"})({"f": x["grouped"]}, {"f": x["weights"]})[
            "f"
        ],
        *map(inner, (x["nested"], x["disputed"])),
        EmbeddingBag(5, 2, mask_zero=True)(x["disputed"]),
        keras.layers.Embedding(5, 2)(x["unmasked"]),
        EmbeddingBag(5, 2, mask_zero=True)(lookup(x["looked_up"])),
        EmbeddingBag(5, 2)(lookup(x["counted"])),
    ]
    model = keras.Model(x, outputs)
    found = [padding_of(model, x, (name,)) for name in names]
    assert found == [4, WeightsOf(("grouped",)), 4, None, None, -2, None]


def masked(*layers):
    ids = keras.Input((None,), dtype="int64", name="x")
    x = keras.layers.Embedding(9, 2, mask_zero=True)(ids)
    for layer in layers:
        x = layer(x)
    return keras.Model(ids, x)


@pytest.mark.filterwarnings("ignore:.*mask")
def test_padding_counts_only_if_every_later_layer_ignores_it():
    layers = keras.layers

    def padding(*after):
        return padding_of(masked(*after), None, ())

    assert padding(layers.Dense(2), layers.Dropout(0.1), layers.GlobalAveragePooling1D()) == 0
    assert padding(layers.LSTM(2), lambda x: x * 2) == 0
    assert padding(layers.GlobalMaxPooling1D()) is None
    assert padding(layers.Conv1D(2, 3, padding="same"), layers.GlobalAveragePooling1D()) is None
    assert padding(lambda x: keras.ops.mean(x, 1)) is None
    assert padding(keras.Sequential([layers.Dense(2), layers.GlobalMaxPooling1D()])) is None


@pytest.mark.parametrize("nested", [False, True])
def test_padded_weights_must_be_as_many_as_their_ids(nested):
    def inputs():
        return [keras.Input((None,), dtype=x) for x in ("int64", "float32")]

    x = inputs()
    model = keras.Model(x, EmbeddingBag(5, 2, mask_zero=True)(*x))
    if nested:
        x = inputs()
        model = keras.Model(x, model(x))
    specs = [tf.TensorSpec([None, None], y.dtype) for y in x]
    parse = parser(model, specs, ["ids", "weights"], True)
    _, weights = parse(examples(ids=[[1], [2, 3]], weights=[[2.0], [3.0, 4.0]]))
    assert weights.numpy().tolist() == [[2, 0], [3, 4]]
    for short in ([], [2.0, 2.0]):
        with raises(tf.errors.InvalidArgumentError, "weights must have a value for each of ids"):
            parse(examples(ids=[[1], [2, 3]], weights=[short, [3.0, 4.0]]))


def test_the_gaps_of_a_sparse_feature_are_padding():
    feature = {"x": tf.io.SparseFeature("places", "ids", tf.int64, 3)}
    parse = parser(
        EmbeddingBag(9, 2, padding_id=8), tf.TensorSpec([None, 3], tf.int64), ["x"], feature
    )
    assert parse(examples(places=[[1]], ids=[[5]])).numpy().tolist() == [[8, 5, 8]]
