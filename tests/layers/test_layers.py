import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.reference import sequence
from tests.support.helpers import ragged, raises, refuses, to_lists
from tf_ops import layers

TABLE = np.arange(10, dtype=np.float32).reshape(5, 2)


def bag_layer(**options):
    return layers.EmbeddingBag(5, 2, keras.initializers.Constant(TABLE), **options)


def masked(x, mask):
    x = tf.identity(x)
    x._keras_mask = tf.cast(mask, tf.bool)
    return x


@pytest.mark.parametrize("layout", ["dense", "ragged", "sparse"])
def test_fit_equals_keras_embedding(rng, layout):
    ids, labels = rng.integers(1, 5, (32, 3)), rng.random((32, 2))
    x = {"dense": tf.constant, "ragged": ragged, "sparse": tf.sparse.from_dense}[layout](ids)
    spec = keras.Input((None,), dtype="int64", ragged=layout == "ragged", sparse=layout == "sparse")
    ours = keras.Sequential([spec, bag_layer(combiner="mean")])
    stock = keras.layers.Embedding(5, 2, keras.initializers.Constant(TABLE))
    theirs = keras.Sequential([stock, keras.layers.GlobalAveragePooling1D()])
    for model, data in ((ours, x), (theirs, ids)):
        model.compile(keras.optimizers.SGD(0.1), "mse")
        model.fit(data, labels, batch_size=8, epochs=2, shuffle=False, verbose=0)
    assert not np.allclose(stock.embeddings.numpy(), TABLE)
    np.testing.assert_allclose(ours.layers[0].embeddings.numpy(), stock.embeddings.numpy(), 1e-5)
    np.testing.assert_allclose(ours.predict(x, verbose=0), theirs.predict(ids, verbose=0), 1e-5)


def test_mask_zero_makes_id_zero_padding():
    ids = tf.constant([[0, 1, 0], [0, 0, 0]])
    result = bag_layer(mask_zero=True, combiner="mean")(ids)
    assert to_lists(result) == [[[2, 3], [0, 0]]]
    assert getattr(result, "_keras_mask", None) is None
    assert to_lists(bag_layer(mask_zero=True)(ids[None])._keras_mask) == [[[True, False]]]


def test_a_sequence_of_bags_passes_its_mask_on():
    model = keras.Sequential(
        [
            keras.Input((None, 2), dtype="int32"),
            bag_layer(padding_id=-1),
            keras.layers.GlobalAveragePooling1D(),
        ]
    )
    assert to_lists(model(np.array([[[1, -1], [-1, -1]]]))) == [[[2, 3]]]


def test_masked_entries_are_left_out():
    ids = masked([[1, 99, 1], [2, 3, 99]], [[1, 0, 1], [1, 1, 0]])
    assert to_lists(bag_layer(combiner="mean")(ids, tf.ones([2, 3]))) == [[[2, 3], [5, 6]]]
    assert to_lists(layers.Unique()(ids)) == [[[1], [2, 3]], [[2], [1, 1]]]
    crossed = layers.FeatureCross(100)([ids, ids])
    assert crossed.to_list() == tf_ops.cross_hashed([[[1, 1], [2, 3]]] * 2, 100).to_list()
    with refuses("ids[0, 0] = -1 is not in"):
        bag_layer()(masked([[-1, 1]], [[1, 0]]))


def test_float_ids_work_while_they_are_exact():
    assert to_lists(keras.Sequential([bag_layer()])(np.array([[1, 2]]))) == [[[6, 8]]]
    with refuses("ids[0, 0] = 1.5 is not a whole number"):
        bag_layer()(tf.constant([[1.5]]))
    with raises(TypeError, "ids of dtype float16 cannot tell 5000 rows apart"):
        layers.EmbeddingBag(5000, 1)(keras.Input((2,), dtype="float16"))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "bfloat16", "float64"])
def test_dtype_policies_never_cast_the_table(policy):
    layer = bag_layer(dtype=policy)
    result = layer(tf.constant([[1, 2]]), tf.constant([[1.0, 0.5]]))
    assert (result.dtype.name, to_lists(result)) == (layer.compute_dtype, [[[4, 5.5]]])
    assert layer.embeddings.dtype == layer.variable_dtype
    graph = tf.function(layer).get_concrete_function(tf.constant([[1]])).graph
    assert "ReadVariableOp" not in {op.type for op in graph.get_operations()}


def test_an_autocast_variable_is_not_cast_either():
    class Custom(keras.layers.Layer):
        def build(self, shape):
            self.table = self.add_weight((5, 2))

        def call(self, ids):
            return tf_ops.embedding_bag(self.table, ids)

    traced = tf.function(Custom(dtype="mixed_float16")).get_concrete_function(tf.constant([[1]]))
    assert traced.structured_outputs.dtype == tf.float16
    assert "ReadVariableOp" not in {op.type for op in traced.graph.get_operations()}


def test_regularizer_and_constraint_apply():
    layer = bag_layer(
        embeddings_regularizer=keras.regularizers.L1(1.0), embeddings_constraint="non_neg"
    )
    model = keras.Sequential([keras.Input((1,), dtype="int32"), layer])
    assert to_lists(model.losses) == [TABLE.sum()]
    model.compile(keras.optimizers.SGD(100.0), "mse")
    model.fit(np.array([[1]]), np.zeros((1, 2)), verbose=0)
    assert not layer.embeddings.numpy().any()


@pytest.mark.parametrize("make", [keras.Variable, tf.Variable])
def test_a_variable_passed_to_the_function_trains_and_stays_tied(make, tmp_path):
    table, ids = make(TABLE), keras.Input((1,), dtype="int32")
    pooled = tf_ops.embedding_bag(table, ids) + tf_ops.embedding_bag(table, ids, combiner="max")
    model = keras.Model(ids, pooled)
    model.compile(keras.optimizers.SGD(0.25), "mse")
    model.fit(np.array([[1]]), np.zeros((1, 2)), verbose=0)
    assert table.numpy()[:2].tolist() == [[0, 1], [0, 0]]
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    assert to_lists(reloaded.trainable_weights) == to_lists(table.numpy())


def test_feature_cross_equals_hashed_crossing(rng):
    columns = [
        tf.constant(rng.integers(99, size=(50, 1))),
        tf.as_string(rng.integers(9, size=(50, 1))),
    ]
    ours = layers.FeatureCross(1000)(columns)
    assert to_lists(ours) == to_lists(keras.layers.HashedCrossing(1000)(columns))


@pytest.mark.parametrize("strings", [["a b"], [["a b"]]])
def test_logits_tokenizer_does_not_round_its_logits(strings):
    layer = layers.LogitsTokenizer(False, dtype="mixed_float16")
    logits = tf.constant([[[0, 0], [0, 0], [1.00001, 1]]])
    assert to_lists(layer(tf.constant(strings), logits)) == [[[b"a", b"b"]], [[0, 2]], [[1, 3]]]
    assert layer(tf.constant(strings), -logits).tokens.to_list() == [[b"ab"]]


@pytest.mark.parametrize("method", ["viterbi", "greedy"])
@pytest.mark.parametrize(("allowed_size", "weights_size"), [(4, 4), (5, 5), (5, 4), (4, 5)])
def test_the_decoder_links_steps_across_holes(rng, method, allowed_size, weights_size):
    allowed = rng.random((allowed_size,) * 2) < 0.7
    weights = rng.integers(-3, 4, (weights_size,) * 2)
    scores = rng.integers(-3, 4, (30, 7, 4)).astype(np.float32)
    mask, lengths = rng.random((30, 7)) < 0.7, rng.integers(8, size=30)
    kept = mask & (np.arange(7) < lengths[:, None])
    scores[~kept] = np.nan
    expected = np.full((30, 7), -1, np.int32)
    for row, steps, tags in zip(scores, kept, expected, strict=True):
        tags[steps] = getattr(sequence, method)(row[steps], sequence.fold(4, allowed, weights))

    decoder = layers.ConstrainedDecoder(allowed, weights, method=method)
    np.testing.assert_array_equal(decoder(scores, lengths, mask), expected, strict=True)
    np.testing.assert_array_equal(decoder(masked(scores, mask), lengths), expected)
    np.testing.assert_array_equal(decoder(masked(scores, kept)), expected)
    uneven = [tf.RaggedTensor.from_tensor(x, lengths) for x in (scores, mask, expected)]
    assert decoder(uneven[0], mask=uneven[1]).to_list() == uneven[2].to_list()


def test_the_decoder_follows_the_mask_of_an_embedding():
    embedding = keras.layers.Embedding(5, 2, keras.initializers.Constant(TABLE), mask_zero=True)
    model = keras.Sequential([keras.Input((None,)), embedding, layers.ConstrainedDecoder()])
    assert model.predict(np.array([[3, 0, 1]]), verbose=0).tolist() == [[1, -1, 1]]


def test_the_decoder_masks_the_steps_past_the_lengths():
    tags = layers.ConstrainedDecoder()(tf.ones([1, 3, 2]), tf.constant([2]), np.array([[0, 1, 1]]))
    assert to_lists(layers.Unique()(tags)) == [[[1]], [[1]]]


def test_layers_take_lists_by_keyword():
    assert to_lists(bag_layer()(ids=[[1], [1, 2]])) == [[[2, 3], [6, 8]]]
    assert layers.LogitsTokenizer()(strings=["a"], logits=[[[0, 1]]]).tokens.to_list() == [[b"a"]]
    with raises(TypeError, "call layer(ids, weights)"):
        bag_layer()([tf.constant([[1]]), tf.constant([[1]])])


def test_constant_arguments_of_symbolic_calls_reload(tmp_path):
    x = keras.Input((1,), dtype="int64")
    crossed = tf_ops.cross([[["a"]], x, ragged([[7]])], separator=tf.constant("-"))
    keras.Model(x, [crossed, tf_ops.unique(x, np.int64).idx]).save(tmp_path / "model.keras")
    crossed, idx = keras.saving.load_model(tmp_path / "model.keras")(np.array([[5]]))
    assert (crossed.to_list(), idx.dtype) == ([[b"a-5-7"]], tf.int64)


def test_a_symbolic_call_keeps_the_type_of_its_variable_under_a_mixed_policy():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        ids = keras.Input((1,), dtype="int32")
        pooled = tf_ops.embedding_bag(keras.Variable(TABLE), ids)
        assert pooled.dtype == keras.Model(ids, pooled)(np.array([[1]])).dtype == "float32"
    finally:
        keras.config.set_dtype_policy("float32")


def test_saving_warns_of_a_table_that_will_come_untied(tmp_path):
    ids, layer = keras.Input((1,), dtype="int32"), bag_layer()
    model = keras.Model(ids, layer(ids) + tf_ops.embedding_bag(layer.embeddings, ids))
    with pytest.warns(UserWarning, match="a separate copy for each"):
        model.save(tmp_path / "model.keras")


def test_layers_whose_sizes_depend_on_the_data_do_not_claim_xla():
    ids = keras.Input((2,), dtype="int64")
    built = [layers.FeatureCross(2), layers.Unique(), layers.LogitsTokenizer()]
    built += [
        layers.EmbeddingBag(2, 1, num_shards=2),
        keras.Model(ids, tf_ops.unique(ids).idx).layers[1],
    ]
    assert not any(layer.supports_jit for layer in built)


def test_bad_arguments():
    with raises(ValueError, "input_dim = 0 is not in [1,"):
        layers.EmbeddingBag(0, 2)
    with raises(ValueError, "mask_zero=True makes 0 the padding, but padding_id = 3"):
        bag_layer(mask_zero=True, padding_id=3)
    with raises(ValueError, "num_bins = 0 is not in [1,"):
        layers.FeatureCross(0)
    with raises(ValueError, "method = 'beam' is not one of"):
        layers.ConstrainedDecoder(method="beam")
    with raises(ValueError, "transition_weights must be a square matrix, but has shape (2, 3)"):
        layers.ConstrainedDecoder(None, np.ones((2, 3)))
    with refuses("lengths[0] = 9 is not in [0, 1]"):
        layers.ConstrainedDecoder()(tf.ones([1, 1, 2]), tf.constant([9]))
    with raises(ValueError, "3 states need (3, 3) or (4, 4)"):
        layers.ConstrainedDecoder(np.ones((2, 2), bool))(keras.Input((None, 3)))
