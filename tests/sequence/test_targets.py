"""Gold tags and weights as Keras hands them to the tagger and the metric."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.helpers import our_warnings, ragged, raises, refuses
from tf_ops import tagging
from tf_ops.metrics import SpanF1
from tf_ops.models import CRFTagger

LABELS = ["O", "B-X", "I-X"]
WORDS = np.int32([[1, 2, 0]])


def tagger(encoder=None, **options):
    model = CRFTagger(encoder or keras.layers.Embedding(3, 3, "zeros", mask_zero=True))
    model.compile(keras.optimizers.SGD(1.0), metrics=[SpanF1(LABELS)], **options)
    return model


@pytest.mark.ci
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


def tagger_that_gives(tags, mask_zero=True, **options):
    """Word `i` gets `tags[i]`."""
    weights = [5 * np.eye(3)[tags]]
    model = CRFTagger(keras.layers.Embedding(len(tags), 3, mask_zero=mask_zero, weights=weights))
    model.compile(keras.optimizers.SGD(0.0), **{"metrics": [SpanF1(LABELS)], **options})
    return model


def logs_of(model, x, y):
    model.reset_metrics()
    return model.test_on_batch(x, y, return_dict=True)


def test_metrics_see_the_tags_of_predict():
    # Without the middle step, the best path would be the gold one.
    model = tagger_that_gives([0, 1, 0, 0], metrics=[SpanF1(LABELS), "accuracy"], run_eagerly=True)
    words, gold = np.int32([[1, 2, 3]]), np.int32([[1, -100, 2]])
    model(words)
    model.crf.transitions.assign(10 * np.outer([0, 1, 0, 0], [0, 0, 1, 0]))
    model.encoder.embeddings.assign([[0, 0, 0], [0, 5, 0], [50, 0, 0], [1, 0, 0]])
    assert model(words).numpy().tolist() == [[1, 0, 0]]
    logs = logs_of(model, words, gold)
    assert (logs["span_f1"], logs["accuracy"]) == (0, 0.5) and logs["loss"] < 0.1


@pytest.mark.parametrize("jit_compile", [False, pytest.param(True, marks=pytest.mark.long)])
def test_fit_warns_once_of_hidden_steps_that_the_mask_keeps(jit_compile):
    model, words = (
        tagger_that_gives([0, 1, 0, 2], jit_compile=jit_compile),
        np.int32([[1, 2, 3, 0]]),
    )

    def fit(*tags):
        history = model.fit(words, np.int32([tags]), epochs=2, verbose=0).history
        assert list(history) == ["loss", "span_f1"]

    assert our_warnings(lambda: fit(1, 2, 2, -100)) == []
    (message,) = our_warnings(lambda: [fit(1, -100, 2, -100), fit(1, -100, 2, -100)])
    assert "tf_ops.tagging.to_words" in message


def test_evaluate_warns_once_of_tags_that_the_mask_hides():
    model, words = tagger_that_gives([0, 1], run_eagerly=True), np.int32([[1, 0, 1]])
    assert our_warnings(lambda: logs_of(model, words, np.int32([[1, 0, -1]]))) == []
    (message,) = our_warnings(lambda: [logs_of(model, words, words * 0 + 1) for _ in range(2)])
    assert "hides steps that have a tag above 0" in message


def test_a_row_with_a_tag_for_each_kept_step_goes_to_those_steps():
    model = tagger_that_gives([0, 1, 2, 0], run_eagerly=True)
    words, dense = np.int32([[0, 1, 2, 3], [1, 0, 2, 0]]), np.int32([[-1, 1, 2, 0], [1, -1, 2, -1]])
    expected = logs_of(model, words, dense)
    assert expected["span_f1"] == 1
    packed, by_position = ragged([[1, 2, 0], [1, 2]]), ragged([[0, 1, 2, 0], [1, -1, 2]])
    for gold in (packed, by_position, np.pad(dense, [[0, 0], [0, 2]], constant_values=-1)):
        assert logs_of(model, words, gold) == expected
        assert SpanF1(LABELS)(gold, model(words).numpy()) == 1
    with refuses("y must have a tag for each step, but y[0] has 2 tags for 3 steps that are not"):
        logs_of(model, words, ragged([[1, 2], [1, 2]]))
    with refuses("y[1] has 5 tags for only 4 steps"):
        logs_of(model, words, ragged([[1, 2, 0], [1, 0, 2, 0, 0]]))


def test_without_a_mask_short_rows_stay_positional():
    model, words = tagger_that_gives([0, 1, 2], False, run_eagerly=True), np.int32([[1, 2, 0]])
    assert logs_of(model, words, ragged([[1, 2]])) == logs_of(model, words, np.int32([[1, 2, -1]]))
    with raises(ValueError, "y must have shape (1, 3), but has shape (1, 2)"):
        logs_of(model, words, np.int32([[1, 2]]))


def test_the_weights_of_steps_move_with_their_tags():
    gold, weights = ragged([[1, 1]]), ragged([[3, 1]], tf.float32)
    assert float(SpanF1(LABELS)(gold, [[-1, 1, 0]], weights)) == pytest.approx(6 / 7)


def test_a_metric_for_scores_gives_the_right_number_or_is_refused():
    names = ["categorical_accuracy", keras.metrics.sparse_categorical_accuracy]
    iou = keras.metrics.MeanIoU(3, name="iou", ignore_class=-1)
    model = tagger_that_gives([0, 1, 2, 0], metrics=[*names, iou], run_eagerly=True)
    logs = logs_of(model, np.int32([[1, 2, 3, 3, 0]]), np.int32([[1, 2, 0, 1, 0]]))
    assert logs["categorical_accuracy"] == logs["sparse_categorical_accuracy"] == 0.75
    assert logs["iou"] == pytest.approx(2 / 3)
    for metric, name in [
        ("AUC", "AUC"),
        ("mse", "mse"),
        (keras.metrics.Precision(), "Precision"),
        (keras.metrics.MeanIoU(3), "MeanIoU"),
        (keras.metrics.SparseTopKCategoricalAccuracy(), "SparseTopKCategoricalAccuracy"),
    ]:
        with raises(ValueError, f"the metric {name!r} is made for scores"):
            model.compile(weighted_metrics=[metric])


def test_a_file_with_a_refused_metric_still_opens(tmp_path):
    model = tagger_that_gives([0, 1, 2])
    model(WORDS)
    keras.Model.compile(model, "sgd", metrics=["AUC", "accuracy"])
    model.save(tmp_path / "model.keras")
    with pytest.warns(UserWarning, match="the metric 'AUC' is made for scores"):
        reloaded = keras.saving.load_model(tmp_path / "model.keras")
    reloaded.run_eagerly = True
    assert logs_of(reloaded, WORDS, WORDS).keys() == {"loss", "accuracy"}


def test_the_report_is_eager_and_speaks_of_what_it_cannot_score():
    with raises(TypeError, "within a graph, use tf_ops.metrics.SpanF1"):
        tf.function(lambda x: tagging.report(x, x, LABELS))(WORDS)
    with raises(ValueError, "predicted has a NaN score"):
        tagging.report([[1]], [[[0, np.nan, 0]]], LABELS)
    with pytest.warns(UserWarning, match="1 gold spans begin where predicted has no tag"):
        assert tagging.report([[1, 1]], [[1, -1]], LABELS)["X"]["recall"] == 0.5
    empty = {"precision": 0, "recall": 0, "f1-score": 0, "support": 0}
    assert tagging.report([[0], []], [[0], []], LABELS) == {"micro avg": empty, "macro avg": empty}
