"""Padding gets no tag and changes no score, whatever layers drop Keras' mask on the way."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from numpy.testing import assert_allclose, assert_array_equal

from tests.sequence import encoders
from tests.sequence.encoders import ENCODERS, bilstm, convolution, embedding, tagger_of
from tests.support.helpers import our_warnings, raises
from tf_ops.layers import CRF, ConstrainedDecoder
from tf_ops.models import CRFTagger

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
    assert "does not fit the encoder's scores" in message and "(Embedding)" in message
    traced = tf.function(lambda x: tagger(x), [tf.TensorSpec([None, None], tf.int32)])
    assert traced(PADDED).shape == (2, 3) and np.all(traced(PADDED) >= 0)


def test_each_of_two_sequences_keeps_its_own_mask():
    text, query = (keras.Input((None,), dtype="int32") for _ in range(2))
    x, other = (convolution()(embedding()(words)) for words in (text, query))
    scores = layers.Dense(3)(layers.MultiHeadAttention(1, 2)(x, other))
    tagger = encoders.randomized(CRFTagger(keras.Model([text, query], scores)))
    scores, mask = tagger.encode([PADDED[:1], PADDED[1:]])
    assert_array_equal(mask, PADDED[:1] > 0)
    assert_allclose(scores[:, :3], tagger.encode([ROW, ROW])[0], 1e-4)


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
