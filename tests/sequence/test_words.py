"""Taggers on word pieces."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from numpy.testing import assert_array_equal

import tf_ops
from tests.sequence.encoders import ALLOWED, LABELS, embedding
from tests.support.helpers import our_warnings, ragged, raises, refuses, to_lists
from tf_ops.tagging import to_words

# Piece 1 opens a row and 2 closes it. Piece 8 goes on a word.
X = {
    "pieces": np.int32([[1, 3, 8, 4, 5, 2], [1, 5, 8, 8, 2, 0], [1, 2, 0, 0, 0, 0]]),
    "word_ids": np.int32([[-1, 0, 0, 1, 2, -1], [-1, 0, 0, 0, -1, -1], [-1] * 6]),
}
TAGS = np.int32([[1, 2, 0], [0, -1, -1], [-1, -1, -1]])


def test_the_first_piece_of_each_word_has_the_gradient():
    values = tf.Variable([[1.0, 2.0, 3.0, np.nan]])
    with tf.GradientTape() as tape:
        words = to_words(values, [[2, 2, 0, -100]])
    assert to_lists(words) == [[[3, 0, 1]], [[True, False, True]]]
    assert words.values._keras_mask is words.mask
    assert tape.gradient(words.values, values).numpy().tolist() == [[1, 0, 1, 0]]


def test_pieces_may_be_ragged_strings_or_absent():
    found = to_words([["a", "b"], ["c"]], [[0, 1], [0]])
    assert to_lists(found) == [[[b"a", b"b"], [b"c", b""]], [[True, True], [True, False]]]
    assert to_words(tf.zeros([2, 0, 5]), [[], []]).values.shape == (2, 0, 5)
    assert to_words(tf.zeros([2, 0, 5]), [[], []], num_words=1).values.shape == (2, 1, 5)
    assert to_words(tf.zeros([0, 3]), tf.zeros([0, 3], tf.int32)).mask.shape == (0, 0)


def test_bad_word_ids_are_refused():
    values = tf.zeros([1, 2, 3])
    with refuses("word_ids[0, 1] = 2 is not below num_words = 2"):
        to_words(values, [[0, 2]], num_words=2)
    with refuses("TF_OPS_MAX_EMPTY_ROWS"):
        to_words(values, [[0, 2**63 - 1]])
    with refuses("word_ids[0, 1] = 0.5 is not a whole number"):
        to_words(values, [[0, 0.5]])
    with raises(ValueError, "word_ids must have shape (1, 2), but has shape (1, 3)"):
        to_words(values, [[0, 1, 2]])
    with refuses("word_ids must have an id for each piece, but its row_lengths[0] = 1, not 2"):
        to_words(ragged([[1, 2], [3]]), ragged([[0], [0, 1]]))
    with raises(ValueError, "num_words = -1 is not in"):
        to_words(values, [[0, 1]], num_words=-1)


def piece_tagger(num_words):
    x = {name: keras.Input((None,), dtype="int32", name=name) for name in X}
    vectors = embedding()(x["pieces"])
    vectors += layers.MultiHeadAttention(1, 2)(vectors, vectors)
    words = to_words(layers.Dense(3)(vectors), x["word_ids"], num_words=num_words)
    return tf_ops.models.CRFTagger(keras.Model(x, words), allowed_transitions=ALLOWED)


@pytest.mark.parametrize(
    "num_words", [pytest.param(None, marks=pytest.mark.ci), pytest.param(6, marks=pytest.mark.long)]
)
def test_a_tagger_of_pieces_trains_on_and_predicts_words(num_words, tmp_path):
    keras.utils.set_random_seed(0)
    tagger = piece_tagger(num_words)
    assert all(x.supports_jit for x in tagger.encoder.layers) == bool(num_words)
    metrics = [tf_ops.metrics.SpanF1(LABELS)]
    tagger.compile(keras.optimizers.Adam(0.1), metrics=metrics, jit_compile=bool(num_words))
    # In the batches of one row, the tags are wider than the words.
    assert our_warnings(lambda: tagger.fit(X, TAGS, batch_size=1, epochs=30, verbose=0)) == []
    expected = np.pad(TAGS, [[0, 0], [0, (num_words or 3) - 3]], constant_values=-1)
    assert_array_equal(tagger.predict(X, batch_size=1, verbose=0), expected)
    assert tagger.evaluate(X, TAGS, verbose=0)[1] == 1
    tagger.save(tmp_path / "tagger.keras")
    assert_array_equal(keras.saving.load_model(tmp_path / "tagger.keras")(X), expected)
    tf_ops.export(tagger, tmp_path / "exported", portable=True)
    exported = tf.saved_model.load(tmp_path / "exported")
    assert_array_equal(exported.serve(X), expected)


def test_layers_after_to_words_get_the_mask_of_the_words():
    x = {name: keras.Input((None,), dtype="int32", name=name) for name in X}
    # With as many words as pieces, the mask of the pieces would fit too.
    vectors, _ = to_words(embedding()(x["pieces"]), x["word_ids"], num_words=6)
    scores = layers.Conv1D(3, 3, padding="same")(vectors * 2)
    _, mask = tf_ops.models.CRFTagger(keras.Model(x, scores)).encode(X)
    assert mask.numpy().sum(1).tolist() == [3, 1, 0]
