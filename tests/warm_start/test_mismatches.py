"""What would change the meaning of a weight is refused, and nothing else is."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers as stock

import tf_ops
from tests.support.helpers import raises
from tests.warm_start.models import assert_same_state, chain, ids_input, saved_in, state_of
from tests.warm_start.test_models import Towers, subclassed
from tf_ops.layers import EmbeddingBag, FeatureCross, GroupedEmbeddingBag


def table(rows=20, width=16, **options):
    return chain(EmbeddingBag(rows, width, name="items", **options), stock.Dense(1))


def quantized(mode):
    model = table()
    model.layers[0].quantize(mode)
    return model


def behind(step, dtype="int64"):
    """A table whose ids come from `step`."""
    x = keras.Input((1,), dtype=dtype)
    return keras.Model(x, EmbeddingBag(20, 2)(step(x)))


def crossed(layer, dtype="int64"):
    return behind(lambda x: layer([x, x]), dtype)


def words(vocabulary, layer=stock.StringLookup, **options):
    return behind(layer(vocabulary=vocabulary and list(vocabulary), **options), "string")


def binned(boundaries):
    return behind(stock.Discretization(boundaries), "float32")


def group(**features):
    ids, tables = ids_input(), {x: {"input_dim": 5, "output_dim": 2} for x in "ab"}
    return keras.Model(ids, GroupedEmbeddingBag(tables, features)({"x": ids, "y": ids}))


def twice(first, second=None):
    ids = ids_input()
    return keras.Model(ids, first(ids) - (second or first)(ids))


class Hasher(keras.Layer):
    def __init__(self, num_bins, **kwargs):
        super().__init__(**kwargs)
        self.num_bins = num_bins

    def call(self, x):
        return x % self.num_bins


class Own(keras.Layer):
    def __init__(self, rows, weight, **kwargs):
        super().__init__(**kwargs)
        self._table = self.add_weight((rows, 2), name=weight)

    def call(self, ids):
        return tf.gather(self._table, ids)


# Each case has a function that builds a model, its old argument and its new one.
REFUSED = {
    "layer 'items': weight 'embeddings' has shape (19, 16), but (20, 16)": (table, 20, 19),
    "has shape (18, 16), but (20, 16)": (lambda x: table(x, num_shards=2), 20, 18),
    "layer 'items' has output_dim = 8, but 16 in source": (lambda x: table(width=x), 16, 8),
    "is float16, but float32 in source": (lambda x: table(dtype=x), "float32", "float16"),
    "holds int4, but int8 in source": (quantized, "int8", "int4"),
    "holds floats, but int8": (lambda x: quantized(x) if x else table(), "int8", None),
    "padding_id = 30, but 20": (lambda x: table(x, padding_id=x), 20, 30),
    "padding_id = 0, but None": (lambda x: table(mask_zero=x), False, True),
    "mask_zero = True": (lambda x: chain(stock.Embedding(5, 2, mask_zero=x)), False, True),
    "combiner = 'mean', but 'sum'": (lambda x: table(combiner=x), "sum", "mean"),
    "has features = {'x': {": (lambda x: group(x=x, y="b"), "a", {"table": "a", "combiner": None}),
    "has features = {": (lambda x: group(x=x[0], y=x[1]), "ab", "ba"),
    "num_bins = 20, but 10": (lambda x: crossed(FeatureCross(x)), 10, 20),
    "hash_key = 1, but None": (lambda x: crossed(FeatureCross(9, hash_key=x)), None, 1),
    "dtype = 'string', but 'a number'": (lambda x: crossed(FeatureCross(9), x), "int64", "string"),
    "num_bins = 19, but 10": (lambda x: crossed(stock.HashedCrossing(x)), 10, 19),
    "num_bins = 18, but 10": (lambda x: behind(stock.Hashing(x)), 10, 18),
    "num_bins = 17, but 10": (lambda x: behind(Hasher(x)), 10, 17),
    "salt = [2, 2], but [1, 1]": (lambda x: behind(stock.Hashing(9, salt=x)), 1, 2),
    "num_buckets = 20, but 10": (lambda n: crossed(lambda x: tf_ops.cross_hashed(x, n)), 10, 20),
    "hash_key = 3, but None": (lambda k: crossed(lambda x: tf_ops.cross_hashed(x, 9, k)), None, 3),
    "x2 = 20, but 10": (lambda n: behind(lambda x: x % n), 10, 20),
    "bin_boundaries = [0.0, 2.0], but [0.0, 1.0]": (binned, [0.0, 1.0], [0.0, 2.0]),
    "id 1 is 'c', but is 'a' in source": (words, "ab", "cab"),
    "id 2 is missing, but is 'b' in source": (words, "ab", "a"),
    "id 1 is missing, but is 'a' in source": (words, "ab", None),
    "id 2 is 'b', but is 'a'": (lambda x: words(x, stock.TextVectorization), "ab", "bac"),
    "id 2 is 7, but is 6": (lambda x: behind(stock.IntegerLookup(vocabulary=x)), [5, 6], [5, 7, 6]),
    "num_oov_indices = 2, but 1": (lambda x: words("ab", num_oov_indices=x), 1, 2),
    "mask_token = '', but None": (lambda x: words("ab", mask_token=x), None, ""),
    "standardize = None, but 'lower'": (
        lambda x: words("ab", stock.TextVectorization, standardize=x),
        "lower",
        None,
    ),
    "idf_weights = [3.0], but [2.0]": (
        lambda x: words("a", output_mode="tf_idf", idf_weights=[x]),
        2.0,
        3.0,
    ),
    "activation = 'relu'": (lambda x: chain(stock.Dense(1, x)), None, "relu"),
    "class Dense, but in its place source has": (lambda x: chain(x(1)), stock.Hashing, stock.Dense),
    "model has the layers": (lambda n: chain(*(stock.Dense(3) for _ in range(n))), 1, 2),
    "is shared in model, but not in source": (
        lambda n: twice(*(EmbeddingBag(5, 2) for _ in range(n))),
        2,
        1,
    ),
    'name ends in "embeddings", can gain rows': (lambda x: chain(Own(x, "kernel")), 5, 6),
    "model is not built; first call model": (lambda kind: kind(5), subclassed, Towers),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_mismatch_is_refused_and_nothing_changes(message):
    build, old, new = REFUSED[message]
    source, model = build(old), build(new)
    before = state_of(model)
    with raises(ValueError, message):
        tf_ops.warm_start(model, source)
    assert_same_state(state_of(model), before)


@pytest.mark.long
@pytest.mark.parametrize("message", REFUSED)
def test_saving_alone_makes_no_mismatch(message, tmp_path):
    build, old, _ = REFUSED[message]
    source, model = build(old), build(old)
    tf_ops.warm_start(model, saved_in(tmp_path)(source))
    assert_same_state(model.get_weights(), source.get_weights())


def recurrent(rows, dropout):
    lstm = stock.Bidirectional(stock.LSTM(2, dropout=dropout))
    return chain(stock.Embedding(rows, 2, mask_zero=True), lstm, stock.Dropout(dropout))


ALLOWED = {
    "training": (table, lambda: table(30, embeddings_initializer="ones", trainable=False)),
    "the place": (table, lambda: table(on_host=True, weights=[np.ones((20, 16))])),
    "regularizer": (table, lambda: table(embeddings_regularizer="l2")),
    "mixed precision": (table, lambda: table(dtype="mixed_bfloat16")),
    "the same padding": (lambda: table(mask_zero=True), lambda: table(padding_id=0)),
    "dropout": (lambda: recurrent(5, 0.0), lambda: recurrent(6, 0.5)),
    "more words": (lambda: words("ab", max_tokens=3), lambda: words("abc")),
    "more text": tuple(lambda x=x: words(x, stock.TextVectorization) for x in ("ab", "abc")),
    "a named table": (lambda: chain(Own(5, "embeddings")), lambda: chain(Own(6, "embeddings"))),
    "a default": (
        lambda: crossed(lambda x: tf_ops.cross_hashed(x, 9)),
        lambda: crossed(lambda x: tf_ops.cross_hashed(x, num_buckets=9, hash_key=None)),
    ),
}


@pytest.mark.parametrize("change", ALLOWED)
def test_a_harmless_change_is_allowed(change):
    source, model = (build() for build in ALLOWED[change])
    tf_ops.warm_start(model, source)
    for new, old in zip(model.get_weights(), source.get_weights(), strict=True):
        np.testing.assert_array_equal(new[: len(old)], old)


def test_adapted_layers_are_rebuilt_as_the_messages_say():
    lookup, bins = stock.StringLookup(mask_token=""), stock.Discretization(num_bins=3)
    lookup.adapt(["a", "b", "b"])
    bins.adapt(np.arange(10.0))
    longer = stock.StringLookup(mask_token="", vocabulary=lookup.get_vocabulary() + ["c"])
    for source, model, x in [
        (behind(lookup, "string"), behind(longer, "string"), tf.constant([["a"], ["b"]])),
        (behind(bins, "float32"), binned(bins.bin_boundaries), tf.constant([[1.0], [8.0]])),
    ]:
        tf_ops.warm_start(model, source)
        np.testing.assert_array_equal(model(x), source(x))


def test_arguments_of_the_wrong_kind():
    with raises(TypeError, "model must be a Keras model, but is <EmbeddingBag"):
        tf_ops.warm_start(EmbeddingBag(5, 2), table())
    with raises(TypeError, "source must be a Keras model or the path of a .keras file, but is 3"):
        tf_ops.warm_start(table(), 3)
    with raises(ValueError, "source = 'old.weights.h5' is no .keras file"):
        tf_ops.warm_start(table(), "old.weights.h5")
