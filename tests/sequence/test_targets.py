"""Gold tags and weights as Keras hands them to the tagger and the metric."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.helpers import ragged, raises, refuses
from tf_ops.metrics import SpanF1
from tf_ops.models import CRFTagger

LABELS = ["O", "B-X", "I-X"]
WORDS = np.int32([[1, 2, 0]])


def tagger(encoder=None, **options):
    model = CRFTagger(encoder or keras.layers.Embedding(3, 3, "zeros", mask_zero=True))
    model.compile(keras.optimizers.SGD(1.0), metrics=[SpanF1(LABELS)], **options)
    return model


def test_a_tag_that_is_no_whole_number_is_refused_where_it_is_read():
    model, compiled = tagger(), tagger(jit_compile=True)  # Each takes seconds to trace.
    for tag in (np.nan, np.inf, 1.5):
        bad, hidden = np.float32([[1, tag, 0]]), np.float32([[1, -1, tag]])
        with refuses(f"y[0, 1] = {tag} is not a whole number"):
            model.train_on_batch(WORDS, bad)
        assert not any(np.any(x) for x in model.get_weights())
        model.reset_metrics()  # Keras 3.12 has counted the failed batch.
        assert model.test_on_batch(WORDS, hidden)[0] == pytest.approx(np.log(3))
        compiled.reset_metrics()
        assert np.isnan(compiled.test_on_batch(WORDS, bad)[0])

        with refuses(f"y_true[0, 1] = {tag} is not a whole number"):
            SpanF1(LABELS)(bad, [[1, 0, 0]])
        with refuses(f"y_pred[0, 1] = {tag} is not a whole number"):
            SpanF1(LABELS)([[1, 0, 0]], bad)
        assert SpanF1(LABELS)([[1, -1, 0]], bad) == 1


def test_the_greatest_uint64_does_not_hide_its_step():
    with refuses("y_true holds 18446744073709551615"):
        SpanF1(LABELS)(np.uint64([[1, 2**64 - 1]]), [[1, 0]])


def test_ragged_tags_must_fit_ragged_rows():
    words = keras.Input((None,), dtype="int64", ragged=True)
    lookup = keras.layers.Lambda(lambda x: tf.gather(tf.zeros((3, 3)), x), output_shape=(None, 3))
    model, x = tagger(keras.Model(words, lookup(words))), ragged([[1, 2, 0], [1]])
    assert model.test_on_batch(x, x)[0] == pytest.approx(2 * np.log(3))
    with refuses("y must have a tag for each step, but its row_lengths[0] = 1, not 3"):
        model.test_on_batch(x, x[::-1])
    with refuses("y_true must have a tag for each step, but its row_lengths[0] = 1, not 3"):
        SpanF1(LABELS)(x[::-1], x)


def test_the_metric_takes_uneven_lists_of_scores():
    scores = [[[0, 1.0, 0]], [[0, 1.0, 0], [1.0, 0, 0]]]
    for form in (scores, tf.ragged.constant(scores), list(map(np.array, scores))):
        assert SpanF1(LABELS)([[1], [1, 2]], form) == 0.5


def test_class_weights_are_refused():
    model, message = tagger(), "class_weight = {0: 2.0} has no meaning"
    with raises(ValueError, message):
        model.fit(WORDS, WORDS, class_weight={0: 2.0})
    with raises(ValueError, message):
        model.train_on_batch(WORDS, WORDS, None, {0: 2.0})
