import keras
import numpy as np
import pytest

import tf_ops
from tests.converted.runtimes import (
    FORMATS,
    OUT_OF_BOUNDS,
    assert_same,
    converted,
    inputs,
    load,
    skip_if_empty_in_litert,
)
from tf_ops.layers import CRF, ConstrainedDecoder

LABELS = ["O", "B-X", "I-X", "E-X", "S-X"]
ALLOWED = tf_ops.tagging.allowed_transitions(LABELS, "BIOES")
SHAPES = [(1, 1), (6, 9), (2, 40)]


def transitions():
    return keras.initializers.RandomNormal(stddev=1, seed=0)


@pytest.fixture(scope="module", params=FORMATS)
def decoders(request, tmp_path_factory):
    x = inputs(scores=((None, 5), "float32"), mask=((None,), "bool"), lengths=((), "int32"))
    weights = np.random.default_rng(0).integers(-2, 3, (5, 5)).astype("f")
    weights[0, 4] = -np.inf
    crf = CRF(allowed_transitions=ALLOWED, transitions_initializer=transitions())
    outputs = {
        "free": ConstrainedDecoder()(x["scores"]),
        "viterbi": ConstrainedDecoder(ALLOWED, weights)(x["scores"], mask=x["mask"]),
        "greedy": ConstrainedDecoder(ALLOWED, weights, method="greedy")(x["scores"], x["lengths"]),
        "crf": crf(x["scores"], mask=x["mask"]),
    }
    model = keras.Model(x, outputs)
    return converted(model, tmp_path_factory.mktemp("decoders"), request.param), model


def request_of(rng, rows, length):
    return {
        "scores": rng.normal(size=(rows, length, 5)).astype("f"),
        "mask": rng.random((rows, length)) < 0.7,
        "lengths": rng.integers(0, length + 1, rows).astype("i"),
    }


@pytest.mark.parametrize("shape", [*SHAPES, (3, 0)])
def test_decoders_on_any_batch_and_length(decoders, rng, shape):
    skip_if_empty_in_litert(decoders[0], shape)
    assert_same(*decoders, request_of(rng, *shape))


@pytest.mark.parametrize("odd", [0, -np.inf, np.inf, np.nan, np.finfo("f").min])
@pytest.mark.parametrize("share", [0.03, 0.6])
def test_ties_infinities_and_rows_without_a_path(decoders, rng, odd, share):
    request = request_of(rng, 300, 5)
    scores = request["scores"].round()
    request["scores"] = np.where(rng.random(scores.shape) < share, odd, scores).astype("f")
    assert_same(*decoders, request)


def test_a_length_beyond_the_steps_raises(decoders, rng):
    with pytest.raises(Exception, match=OUT_OF_BOUNDS):
        decoders[0](**request_of(rng, 2, 4) | {"lengths": np.array([2, 5], np.int32)})


@pytest.mark.parametrize("shape", [(4, 2), (1, 8)])
def test_a_mask_of_another_shape_raises(decoders, rng, shape):
    with pytest.raises(Exception, match=OUT_OF_BOUNDS):
        decoders[0](**request_of(rng, 2, 4) | {"mask": np.ones(shape, bool)})


ENCODERS = {
    "dense": list,
    "bilstm": lambda: [keras.layers.Bidirectional(keras.layers.LSTM(6, return_sequences=True))],
    "gru": lambda: [keras.layers.GRU(6, return_sequences=True)],
    "convolution": lambda: [keras.layers.Conv1D(6, 3, padding="same", activation="relu")],
}


def tagger_of(encoder):
    keras.utils.set_random_seed(0)
    x = words = keras.Input((None,), dtype="int32", name="words")
    embedding = tf_ops.layers.EmbeddingBag(30, 8, transitions(), mask_zero=True, combiner=None)
    for layer in [embedding, *ENCODERS[encoder](), keras.layers.Dense(5)]:
        x = layer(x)
    tagger = tf_ops.models.CRFTagger(keras.Model(words, x * 8), allowed_transitions=ALLOWED)
    tagger(np.ones((1, 2), np.int32))
    tagger.crf.transitions.assign(transitions()((6, 6)))
    return tagger


def assert_same_tags(run, tagger, rng):
    for shape in SHAPES:
        words = np.where(rng.random(shape) < 0.25, 0, rng.integers(1, 30, shape)).astype("i")
        (tags,) = run(words=words).values()
        np.testing.assert_array_equal(tags, tagger(words))
    assert set(np.unique(tags)) > {-1, 0}


@pytest.mark.filterwarnings("ignore:.*mask")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "encoder", ["bilstm", *(pytest.param(x, marks=pytest.mark.ci) for x in ("gru", "convolution"))]
)
def test_a_tagger_with_masks_and_constraints(format, encoder, tmp_path, rng):
    tagger = tagger_of(encoder)
    assert_same_tags(converted(tagger, tmp_path, format), tagger, rng)


@pytest.mark.ci
@pytest.mark.parametrize("encoder", ["dense", "bilstm"])
def test_a_tagger_through_the_exporter_of_keras(encoder, tmp_path, rng):
    tagger = tagger_of(encoder)
    with tf_ops.portable():
        tagger.export(str(tmp_path / "tagger.onnx"), format="onnx", verbose=False)
    assert_same_tags(load(tmp_path / "tagger.onnx", "onnx"), tagger, rng)


@pytest.mark.ci
@pytest.mark.parametrize("format", FORMATS)
def test_a_transformer_that_tags_words_of_pieces(format, tmp_path, rng):
    keras.utils.set_random_seed(0)
    x = inputs(pieces=((None,), "int32"), word_ids=((None,), "int32"))
    vectors = keras.layers.Embedding(30, 8, transitions(), mask_zero=True)(x["pieces"])
    attended = keras.layers.MultiHeadAttention(2, 4)(vectors, vectors)
    scores = keras.layers.Dense(5)(keras.layers.LayerNormalization()(vectors + attended))
    encoder = keras.Model(x, tuple(tf_ops.tagging.to_words(scores, x["word_ids"])))
    tagger = tf_ops.models.CRFTagger(encoder, allowed_transitions=ALLOWED)
    word_ids = np.array([[-1, 0, 0, 1, 3, -1], [-1, 0, 1, 1, -1, -1]], np.int32)
    request = {"pieces": rng.integers(1, 30, (2, 6)).astype("i"), "word_ids": word_ids}
    request["pieces"][1, -1] = 0
    tagger(request)
    assert_same(converted(tagger, tmp_path, format), tagger, request)


@pytest.mark.ci
def test_marginals_and_scores_in_onnx(tmp_path, rng):
    x = inputs(scores=((None, 5), "float32"), mask=((None,), "bool"))
    crf = CRF(allowed_transitions=ALLOWED, transitions_initializer=transitions())
    matrix = transitions()((6, 6))
    outputs = {
        "marginals": crf.marginals(x["scores"], x["mask"]),
        "partition": tf_ops.crf.log_partition(x["scores"], matrix, mask=x["mask"]),
        "score": tf_ops.crf.decode(x["scores"], matrix, mask=x["mask"]).score,
    }
    model = keras.Model(x, outputs)
    run = converted(model, tmp_path, "onnx")
    for shape in SHAPES:
        request = request_of(rng, *shape)
        assert_same(run, model, {"scores": request["scores"], "mask": request["mask"]})
