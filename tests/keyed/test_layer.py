import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tf_ops
from tests.keyed.helpers import held
from tests.support.helpers import (
    assert_close,
    our_warnings,
    ragged,
    raises,
    refuses,
    to_lists,
    with_gradients,
)
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag, KeyedEmbeddingBag
from tf_ops.models import CRFTagger

TABLE = np.random.default_rng(0).random((6, 16), np.float32)
KEYS = np.array([0, -1, 2**63 - 1, -(2**63), 1 << 40, 2 << 40, 77])  # The last is never held.
ROWS = ragged([[0, 1, 1, 6], [], [6], [5, 2, 3, 4]])
SHARDS = pytest.mark.parametrize("num_shards", [1, 3])


def filled(**options):
    layer = KeyedEmbeddingBag(30, 16, **options)
    layer.assign(KEYS[:6], TABLE)
    return layer


def fingerprints(strings):
    return tf.bitcast(tf.fingerprint(strings), tf.int64).numpy().tolist()


@SHARDS
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn", "max", None])
def test_it_pools_as_a_bag_does_for_which_unknown_keys_are_padding(combiner, num_shards):
    keyed = filled(combiner=combiner, num_shards=num_shards)
    plain = EmbeddingBag(6, 16, combiner=combiner, padding_id=6, weights=[TABLE])
    weights = tf.range(1.0, 10.0)
    for layout in (lambda x: x, tf.RaggedTensor.to_sparse):

        def run(layer, ids, layout=layout):
            def call(values):
                given = None if combiner == "max" else layout(ROWS.with_values(values))
                result = layer(layout(ids), given)
                return getattr(result, "flat_values", result)

            return with_gradients(call)(weights)

        keys = ROWS.with_values(tf.gather(KEYS, ROWS.values))
        assert_close(run(keyed, keys), run(plain, ROWS))

    for layer, ids in ((keyed, keys), (plain, ROWS)):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(ids, training=False) ** 2)
        tf_ops.optimizers.SGD(0.5).apply(
            tape.gradient(loss, layer.trainable_weights), layer.trainable_weights
        )
    assert_close(keyed.lookup(KEYS[:6])[0], plain.embeddings.numpy())


def test_keys_of_every_type_and_form():
    layer = KeyedEmbeddingBag(20, 2)
    for dtype in (np.int8, np.uint8, np.int32, np.uint32, np.int64):
        layer(np.array([[5, 100]], dtype), training=True)
    layer(np.array([[2**64 - 1, 2**63]], np.uint64), training=True)
    layer([[2**40], []], training=True)
    assert held(layer) == [-(2**63), -1, 5, 100, 2**40]
    assert layer.expire(0) == 5

    words = ["", "a", "é" * 40]
    for given in ([words], np.array([words]), pd.Series([words[:1], words[1:]])):
        layer(given, training=True)
    assert held(layer) == sorted(fingerprints(words))
    assert to_lists(layer.lookup(fingerprints(words))) == to_lists(layer.lookup(words))
    assert layer(tf.zeros([0, 3], tf.string), training=True).shape == (0, 2)


@SHARDS
def test_lookup_keeps_the_layout_of_its_keys(num_shards):
    layer = filled(num_shards=num_shards)
    keys = ragged([[0, 77], [], [-1]])
    expected = ragged([[True, False], [], [True]], tf.bool)
    for lookup in (layer.lookup, tf.function(layer.lookup)):
        vectors, found = lookup(keys)
        assert found.to_list() == expected.to_list()
        assert to_lists(vectors.values) == [[TABLE[0].tolist(), [0] * 16, TABLE[1].tolist()]]
        assert to_lists(lookup(keys.to_sparse())) == to_lists(
            [vectors.to_tensor(), found.to_tensor()]
        )
        assert to_lists(lookup(tf.constant(-1, tf.int64))) == [TABLE[1].tolist(), True]
    anything = tf.function(layer.lookup, input_signature=[tf.TensorSpec(None, tf.int64)])
    assert anything(np.zeros((2, 0, 3), np.int64))[0].shape == (2, 0, 3, 16)


@SHARDS
@pytest.mark.parametrize(("padding", "keys"), [(0, [[0, 5, 0]]), ("", [["", "a", ""]])])
def test_the_padding_key_is_never_admitted(padding, keys, num_shards):
    layer = KeyedEmbeddingBag(
        9, 2, "ones", combiner="mean", padding_key=padding, num_shards=num_shards
    )
    assert to_lists(layer(keys, training=True)) == [[[1, 1]]]
    layer.assign(keys[0][:1], [[3, 3]])
    assert (layer.stats()["size"], layer.stats()["refused"]) == (1, 0)


@SHARDS
def test_keys_that_a_mask_hides_are_neither_pooled_nor_counted(num_shards):
    layer = KeyedEmbeddingBag(30, 1, "ones", min_count=2, num_shards=num_shards)
    keys = tf.constant([[1, 1, 1, 2, 2, 3, 3]])
    keys._keras_mask = tf.constant([[True, True, False, True, False, False, False]])
    assert to_lists(layer(keys, training=True)) == [[[2]]]
    layer([[2, 3]], training=True)
    assert held(layer) == [1, 2]


@SHARDS
@pytest.mark.parametrize("combiner", [None, "sum"])
def test_steps_without_a_held_key_are_masked_for_later_layers(combiner, num_shards):
    keys = keras.Input((None,) if combiner is None else (None, 1), dtype="int64")
    steps = filled(combiner=combiner, num_shards=num_shards, padding_key=9)(keys)
    model = keras.Model(keys, keras.layers.GlobalAveragePooling1D()(steps))
    batch = np.reshape([0, 77, -1, 9], (1, -1, *keys.shape[2:]))
    for mean in (model(batch), model.predict(batch, verbose=0)):
        assert_close(np.asarray(mean), TABLE[None, :2].mean(1))


@SHARDS
@pytest.mark.parametrize("mask_unknown", [True, False])
def test_a_mask_hides_padding_but_never_all_real_steps(mask_unknown, num_shards):
    layer = filled(combiner=None, num_shards=num_shards, padding_key=9, mask_unknown=mask_unknown)
    keys = tf.constant([[0, 77, 9, 0], [77, 78, 9, 0], [9, 9, 9, 0]], tf.int64)
    keys._keras_mask = tf.constant([[True, True, True, False]] * 3)
    expected = [[1, not mask_unknown, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]]
    assert layer(keys)._keras_mask.numpy().tolist() == expected
    assert type(layer).from_config(layer.get_config()).mask_unknown == mask_unknown


def test_a_tagger_reads_and_tags_unknown_words():
    words, layer = keras.Input((None,), dtype="int64"), filled(combiner=None, padding_key=9)
    steps = keras.layers.SimpleRNN(3, return_sequences=True)
    tagger, batch = CRFTagger(keras.Model(words, steps(layer(words)))), tf.constant([[0, 77, 9]])
    assert (tagger.predict(batch, verbose=0) >= 0).tolist() == [[True, True, False]]
    assert_close(tagger.encode(batch)[0][:, :2], steps(layer.lookup([[0, 77]])[0]))


def test_keys_may_be_a_set_or_those_of_a_dict():
    layer = KeyedEmbeddingBag(4, 1)
    layer.assign({5: 0, 6: 0, 7: 0}.keys(), [[1], [2], [3]])
    assert int(layer.remove({5, 7})) == 2
    assert to_lists(layer.items()) == [[6], [[2]]]


def test_only_training_changes_anything():
    layer = filled(min_count=2)
    model = keras.Sequential([keras.Input((2,), dtype="int64"), layer, keras.layers.Dense(1)])
    model.compile(tf_ops.optimizers.Adagrad(), "mse")
    x, y, before = np.array([[0, 5], [5, 6]]), np.ones(2), layer.get_weights()
    model.evaluate(x, y, verbose=0)
    model.predict(x, verbose=0)
    layer.lookup(x)
    layer.trainable = False
    model.compile(tf_ops.optimizers.Adagrad(), "mse")
    assert our_warnings(lambda: model.fit(x, y, verbose=0)) == []
    assert to_lists(layer.get_weights()) == to_lists(before)


def test_a_count_is_never_too_low_and_seldom_too_high():
    layer = KeyedEmbeddingBag(20_000, 1, min_count=5)
    keys = np.arange(10_000)[None] << 32
    for _ in range(4):
        layer(keys, training=True)
    assert layer.stats()["size"] < 10
    layer(keys, training=True)
    assert layer.stats()["size"] == 10_000


@pytest.mark.parametrize(
    ("initializer", "mean", "deviation", "bound"),
    [
        (keras.initializers.RandomUniform(1, 4), 2.5, 3 / 12**0.5, 1.5),
        (keras.initializers.RandomNormal(1, 2), 1, 2, np.inf),
        (keras.initializers.TruncatedNormal(-1, 2), -1, 2 * 0.8796, 4),
        (keras.initializers.Constant(0.25), 0.25, 0, 0),
        ("zeros", 0, 0, 0),
    ],
)
def test_first_vectors_follow_the_initializer(initializer, mean, deviation, bound):
    layer = KeyedEmbeddingBag(20_000, 5, initializer, combiner=None, seed=0)
    vectors = layer(np.arange(20_000), training=True).numpy().astype(float)
    np.testing.assert_allclose([vectors.mean(), vectors.std()], [mean, deviation], 0.02)
    assert np.abs(vectors - mean).max() <= bound
    if deviation:  # Neither columns nor neighbouring keys go together.
        correlations = np.corrcoef(np.hstack([vectors[1:], vectors[:-1]]).T)
        assert np.abs(correlations - np.eye(10)).max() < 0.03


def test_a_first_vector_depends_on_the_seed_and_the_key_alone():
    def first(keys, **options):
        layer = KeyedEmbeddingBag(50, 3, **options)
        layer([keys], training=True)
        return layer.lookup(7)[0].numpy()

    expected = first([7], seed=1)
    assert np.array_equal(first([3, 9, 7], seed=1, num_shards=2), expected)
    for dtype in ("float16", "bfloat16", "float64"):
        np.testing.assert_allclose(first([7], seed=1, dtype=dtype).astype(float), expected, 0.01)
    assert len({x.tobytes() for x in (expected, first([7], seed=2), first([7]), first([7]))}) == 4

    drawn, loaded = KeyedEmbeddingBag(5, 3), KeyedEmbeddingBag(5, 3)
    drawn.build()
    loaded.build()
    loaded.set_weights(drawn.get_weights())
    assert to_lists(loaded([[7]], training=True)) == to_lists(drawn([[7]], training=True))


@pytest.mark.parametrize("concatenate", [False, True])
def test_a_group_mixes_tables_and_its_features_protect_each_other(concatenate):
    tables = {
        "words": {"capacity": 3, "output_dim": 1, "embeddings_initializer": "ones"},
        "rows": {"input_dim": 6, "output_dim": 16, "weights": [TABLE]},
    }
    features = {"query": "words", "row": "rows", "title": {"table": "words", "combiner": "mean"}}
    group = GroupedEmbeddingBag(tables, features, concatenate=concatenate)
    ids = {"query": [["a", "b"], []], "row": [[1], [2]], "title": [["c", "d"], ["a"]]}
    pooled = group(ids, training=True)
    pooled = pooled if concatenate else tf.concat([pooled[x] for x in features], 1)
    assert_close(pooled, np.column_stack([[2, 0], TABLE[1:3], [1, 1]]).astype("float32"))
    assert group.tables["words"].stats()["refused"] == 1
    assert not group.supports_jit
    assert GroupedEmbeddingBag.from_config(group.get_config()).tables["words"].capacity == 3


def test_a_vector_is_one_key_for_each_example_in_a_model():
    model = keras.Sequential([keras.Input((), dtype="string"), KeyedEmbeddingBag(9, 2)])
    assert model(tf.constant(["a", "b", "c"]), training=True).shape == (3, 2)
    (message,) = our_warnings(lambda: KeyedEmbeddingBag(9, 2)(tf.constant([1, 2])))
    assert "pass keys[:, None]" in message


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"capacity": 0}, ValueError, "capacity = 0 is not in [1,"),
        ({"capacity": 1e6}, TypeError, "capacity must be an integer, but is 1000000.0"),
        ({"capacity": 2**32}, ValueError, "needs num_shards = 3 or more"),
        ({"min_count": 0}, ValueError, "min_count = 0 is not in [1,"),
        ({"num_shards": 6}, ValueError, "num_shards = 6 is not in [1, 5]"),
        ({"padding_key": 0.5}, TypeError, "padding_key must be an integer or a string, but is 0.5"),
        ({"seed": "a"}, TypeError, "seed must be an integer"),
        ({"mask_unknown": "no"}, TypeError, "mask_unknown must be True or False"),
        ({"mask_zero": True}, TypeError, "a keyed table takes no mask_zero"),
        ({"embeddings_initializer": "glorot_uniform"}, ValueError, "but it is GlorotUniform("),
        ({"embeddings_initializer": lambda shape, dtype: 0}, ValueError, "but it is <lambda>"),
        ({"embeddings_initializer": keras.initializers.Constant([1, 2])}, ValueError, "single"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with raises(error, message):
        KeyedEmbeddingBag(**{"capacity": 5, "output_dim": 2, **options})


def test_bad_input_is_named_and_changes_nothing():
    layer = filled(padding_key=9, num_shards=2)
    before = layer.get_weights()
    with raises(TypeError, "keys must hold integers or strings, but has dtype float32; floats"):
        layer([[1.0]], training=True)
    with raises(TypeError, "keys has dtype string, so none of it can be padding_key = 9"):
        layer([["a"]], training=True)
    with raises(ValueError, "weights must have shape (1, 2), but has shape (1, 1)"):
        layer([[4, 5]], [[1.0]], training=True)
    with raises(ValueError, "vectors must have shape (1, 16), but has shape (1, 3)"):
        layer.assign([4], [[1, 2, 3]])
    with refuses("distinct keys for shard"):
        layer.assign(np.arange(100, 131), np.ones((31, 16)))
    with raises(ValueError, "max_age = -1 is not in [0,"):
        layer.expire(-1)
    with raises(RuntimeError, "does not work in a tf.function"):
        tf.function(layer.stats)()
    with raises(ValueError, "has a keyed table, which does not compile under XLA"):
        tf.function(layer, jit_compile=True)(tf.constant([[1]]))
    with tf_ops.portable(), raises(ValueError, "which only the kernels can train"):
        tf.function(lambda: layer([[1]], training=True))()
    assert to_lists(layer.get_weights()) == to_lists(before)


def test_a_stateless_call_reads_the_given_table_and_cannot_train():
    layer, empty = filled(), KeyedEmbeddingBag(30, 16)
    empty.build()
    given = [
        [tf.constant(x.numpy()) for x in own]
        for own in (layer.trainable_variables, layer.non_trainable_variables)
    ]
    assert_close(empty.stateless_call(*given, tf.constant([[-1, 77]]))[0], TABLE[1:2])
    with raises(ValueError, "so stateless_call cannot train it"):
        empty.stateless_call(*given, tf.constant([[1]]), training=True)
