"""Padding gets no tag and changes no score, whatever layers drop Keras' mask on the way."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from numpy.testing import assert_allclose, assert_array_equal

from tests.sequence import encoders
from tests.sequence.encoders import (
    ENCODERS,
    bilstm,
    convolution,
    embedding,
    tagger_of,
    written_by_hand,
)
from tests.support.helpers import our_warnings, raises
from tf_ops.layers import CRF, ConstrainedDecoder
from tf_ops.models import CRFTagger
from tf_ops.tagging import to_words

pytestmark = pytest.mark.filterwarnings("ignore:Layer '.* was passed an input with a mask")

ROW = tf.constant([[5, 6, 1]])
PADDED = tf.constant([[5, 6, 1, 0, 0], [0, 0, 5, 6, 1]])
DECODERS = [CRF, ConstrainedDecoder]


def check_padding_is_ignored(encode):
    scores, mask = encode(PADDED)
    assert_array_equal(mask, PADDED > 0)
    assert_allclose(scores[mask], np.tile(encode(ROW)[0][0], [2, 1]), 1e-4, 1e-5)


@pytest.mark.parametrize(
    "kind",
    [
        x if x in ("bilstm", "concatenated") else pytest.param(x, marks=pytest.mark.ci)
        for x in ENCODERS
    ],
)
def test_padding_changes_nothing_eagerly_or_in_a_graph(kind):
    def check():
        tagger = tagger_of(ENCODERS[kind]())
        check_padding_is_ignored(tagger.encode)
        spec = tf.TensorSpec([None, None], tf.int32)
        check_padding_is_ignored(tf.function(lambda x: tagger.encode(x), input_signature=[spec]))
        assert_array_equal(tagger(PADDED) >= 0, PADDED > 0)

    assert our_warnings(check) == []


@pytest.mark.ci
@pytest.mark.parametrize("how", ["xla", "mixed_bfloat16"])
def test_the_mask_is_found_under_xla_and_mixed_precision(how):
    keras.config.set_dtype_policy("float32" if how == "xla" else how)
    try:
        tagger = tagger_of(ENCODERS["pooled"]())
    finally:
        keras.config.set_dtype_policy("float32")
    spec = tf.TensorSpec([None, None], tf.int32)
    encode = tf.function(lambda x: tagger.encode(x), [spec], jit_compile=how == "xla")
    check_padding_is_ignored(lambda x: (tf.cast(encode(x)[0], tf.float32), encode(x)[1]))


def test_other_models_run_as_keras_has_them():
    encoder = ENCODERS["convolutions"]()
    tagger = tagger_of(encoder)
    by_hand = PADDED
    for layer in encoder.layers:
        by_hand = layer.call(by_hand)
    assert_allclose(encoder(PADDED), by_hand, 1e-6)
    assert not np.allclose(tagger.encode(PADDED)[0][0, :3], by_hand[0, :3])


def test_a_mask_of_other_steps_is_not_used():
    tagger = CRFTagger(keras.Sequential([embedding(), layers.Cropping1D(1), layers.Dense(3)]))
    (message,) = our_warnings(lambda: [tagger(PADDED), tagger(PADDED)])
    assert "does not reach the encoder's scores" in message and "(Embedding)" in message
    traced = tf.function(lambda x: tagger(x), [tf.TensorSpec([None, None], tf.int32)])
    assert traced(PADDED).shape == (2, 3) and np.all(traced(PADDED) >= 0)


def in_both_modes(tagger):
    def traced(x):
        specs = tf.nest.map_structure(lambda y: tf.TensorSpec([None] * y.ndim, y.dtype), x)
        return tf.function(lambda x: tagger.encode(x)).get_concrete_function(specs)(x)

    return [tagger.encode, traced]


def test_each_of_two_sequences_keeps_its_own_mask():
    def call(self, inputs):
        x, query = (self.words(words) * 2 for words in inputs)
        keys = tf.tile(tf.eye(5, 4)[None], [tf.shape(x)[0], 1, 1])  # As many as the padded steps.
        summary = self.pool(query)[:, None]
        return self.scores(summary * x + self.attention(x, query) + self.attention(x, keys))

    parts = {"attention": layers.MultiHeadAttention(1, 2), "pool": layers.GlobalMaxPooling1D()}
    tagger = CRFTagger(written_by_hand(call, words=embedding(), scores=layers.Dense(3), **parts))
    expected = tagger.encode([ROW, ROW])[0]
    for encode in in_both_modes(tagger):
        scores, mask = encode([PADDED[:1], PADDED[1:]])
        assert_array_equal(mask, PADDED[:1] > 0)
        assert_allclose(scores[:, :3], expected, 1e-4, 1e-6)


def test_pieces_keep_their_mask_beside_that_of_as_many_words():
    def call(self, pieces):
        x = self.pieces(pieces) * 2
        words, _ = to_words(x, tf.where(pieces > 0, 0, -1), num_words=5)
        return {"tags": words, "pooled": self.pool(x)}

    encoder = written_by_hand(call, pieces=embedding(), pool=layers.GlobalAveragePooling1D())
    tagger = CRFTagger(encoder, heads={"tags": None})
    assert_allclose(tagger(PADDED)["pooled"], np.tile(tagger(ROW)["pooled"], [2, 1]), 1e-5)


def each_word(*inner):
    return [layers.TimeDistributed(layer) for layer in inner]


SPELLINGS = {
    "outside": lambda: [embedding(), *each_word(convolution(), layers.GlobalMaxPooling1D())],
    "apart": lambda: each_word(embedding(), layers.GRU(2, go_backwards=True), layers.Dense(2)),
    "within": lambda: each_word(keras.Sequential([embedding(), bilstm(), layers.GRU(2)])),
}


@pytest.mark.parametrize(
    "kind", [x if x == "outside" else pytest.param(x, marks=pytest.mark.ci) for x in SPELLINGS]
)
def test_the_padding_of_characters_changes_nothing(kind):
    words, letters = keras.Input((None,), dtype="int32"), keras.Input((None, None), dtype="int32")
    x = letters
    for layer in SPELLINGS[kind]():
        x = layer(x)
    scores = convolution()(layers.Concatenate()([x, embedding()(words)]))
    tagger = encoders.randomized(CRFTagger(keras.Model([words, letters], scores)))
    spelt = tf.constant([[[1, 2], [3, 0], [4, 5]]])
    expected = tagger.encode([ROW, spelt])[0]
    for encode in in_both_modes(tagger):
        scores, mask = encode([PADDED[:1], tf.pad(spelt, [[0, 0], [0, 2], [0, 3]])])
        assert_array_equal(mask, PADDED[:1] > 0)
        assert_allclose(scores[:, :3], expected, 1e-4, 1e-6)


def test_a_layer_of_ones_own_gets_only_a_mask_that_keras_could_give():
    class Listener(layers.Layer):
        def call(self, x, mask=None):
            masks.append(mask)
            return x

    def call(self, words):
        return self.second(self.first(self.gru(self.words(words))) * 2)

    masks, gru = [], layers.GRU(3, return_sequences=True)
    parts = {"first": Listener(), "second": Listener(name="second")}
    tagger = CRFTagger(written_by_hand(call, words=embedding(), gru=gru, **parts))
    (message,) = our_warnings(lambda: tagger(PADDED))
    assert_array_equal(masks[-2], PADDED > 0)
    assert masks[-1] is None and "layer 'second' (Listener) runs without a mask" in message


@pytest.mark.parametrize(
    ("make", "mask_zero", "expected"),
    [
        (lambda: layers.AveragePooling1D(2, 1, "same"), True, "cannot skip padding"),
        (convolution, False, "runs without a mask"),
        (lambda: layers.GRU(4, return_sequences=True), False, "runs without a mask"),
    ],
)
def test_a_leak_that_cannot_be_closed_is_named_once(make, mask_zero, expected):
    layer, words = make(), keras.Input((None,), dtype="int32")
    scores = layers.Dense(3)(layer(embedding(mask_zero=mask_zero)(words)))
    tagger = CRFTagger(keras.Model(words, (scores, keras.ops.not_equal(words, 0))))
    (message,) = our_warnings(lambda: [tagger(PADDED), tagger(PADDED)])
    assert expected in message and repr(layer.name) in message


def test_padding_that_is_zeroed_by_hand_gives_no_warning():
    words = keras.Input((None,), dtype="int32")
    mask = keras.ops.not_equal(words, 0)
    x = embedding(mask_zero=False)(words) * keras.ops.cast(mask, "float32")[..., None]
    scores = layers.Dense(3)(convolution()(layers.Dropout(0.1)(x)))
    tagger = CRFTagger(keras.Model(words, (scores, mask)))
    assert our_warnings(lambda: check_padding_is_ignored(tagger.encode)) == []


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("nested", [False, pytest.param(True, marks=pytest.mark.ci)])
def test_a_decoding_layer_gets_the_mask_from_behind_recurrent_layers(decoder, nested, tmp_path):
    words = keras.Input((None,), dtype="int32")
    body = [embedding(), *(layers.GRU(2, return_sequences=True) for _ in range(2))]
    body.append(layers.TimeDistributed(layers.Dense(3)))
    model = keras.Sequential([words, *([keras.Sequential(body)] if nested else body)])
    assert our_warnings(lambda: model.add(decoder())) == []
    encoders.randomized(model).save(tmp_path / "model.keras")
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        tags = each(PADDED)
        assert_array_equal(tags >= 0, PADDED > 0)
        assert_array_equal(tags[PADDED > 0], np.tile(each(ROW)[0], 2))


@pytest.mark.parametrize(
    ("make", "expected"),
    [(convolution, "mixes padding into"), (lambda: layers.Lambda(lambda x: x), "drops the mask")],
)
def test_a_decoding_layer_names_what_loses_its_mask(make, expected):
    layer, words = make(), keras.Input((None,), dtype="int32")
    scores = layers.Dense(3)(bilstm()(layer(embedding()(words))))
    (message,) = our_warnings(lambda: CRF()(scores))
    assert expected in message and repr(layer.name) in message
    assert our_warnings(lambda: CRF()(scores, mask=keras.ops.not_equal(words, 0))) == []


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_decoding_layer_in_a_subclass_warns_of_a_lost_mask(decoder):
    def model(step):
        return written_by_hand(lambda m, x: m.tags(step(m.x(x))), x=embedding(), tags=decoder())

    assert our_warnings(lambda: model(lambda x: x)(PADDED)) == []
    (message,) = our_warnings(lambda: model(lambda x: x * 2)(PADDED))
    assert "(Embedding) does not reach" in message


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("sentences", [2, None])
def test_time_distributed_decodes_each_sentence_of_a_document(rng, decoder, sentences):
    layer, scores = decoder(), keras.Input((sentences, None, 3))
    model = keras.Model(scores, layers.TimeDistributed(layer)(layers.Masking()(scores)))
    x = np.float32(rng.standard_normal((3, 2, 4, 3)))
    x[:, 1, 2:] = 0
    expected = layer(x.reshape(6, 4, 3), mask=x.any(-1).reshape(6, 4)).numpy().reshape(3, 2, 4)
    spec = tf.TensorSpec(scores.shape)
    assert_array_equal(model(x), expected)
    assert_array_equal(tf.function(lambda x: model(x), [spec])(x), expected)


@pytest.mark.parametrize("decoder", DECODERS)
def test_time_distributed_over_the_steps_is_refused(decoder):
    with raises(ValueError, "reads whole rows"):
        layers.TimeDistributed(decoder())(tf.ones([2, 4, 3]))


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize(
    "loss", ["sparse_categorical_crossentropy", keras.losses.MeanSquaredError()]
)
def test_a_stock_loss_on_tags_is_refused_in_training(decoder, loss):
    model = keras.Sequential([keras.Input((None,), dtype="int32"), embedding(), layers.Dense(3)])
    model.add(decoder())
    model.compile("sgd", loss)
    with raises(ValueError, "wrap the rest in tf_ops.models.CRFTagger"):
        model.fit(ROW, ROW % 2, verbose=0)
    if not isinstance(loss, str):  # Keras cannot evaluate without a loss.
        assert model.evaluate(ROW, model(ROW).numpy(), verbose=0) == 0
