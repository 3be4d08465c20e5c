import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tf_ops
from tests.reference import tagging as reference
from tests.sequence.crf_helpers import draw, rows_of
from tests.support.helpers import raises, refuses
from tf_ops import crf, tagging

BIO = ["O", "B-X", "I-X"]
ZEROS = np.zeros((3, 3), np.float32)
every_scheme = pytest.mark.parametrize("scheme", reference.PATTERNS)


def labels_of(scheme, types=2):
    return ["O", *(f"{x}-{kind}" for kind in range(types) for x in reference.prefixes(scheme))]


def problem(rng, labels, rows, steps, **options):
    """The arguments of `draw`, with tags of any form at the steps that count."""
    scores, transitions, limits = draw(rng, rows, steps, len(labels), **options)
    limits.pop("allowed_tags", None)
    kept = np.array([x for x, _, _ in rows_of(scores, transitions, limits)])
    # Neighbours often have neighbouring labels, and so the same type.
    moves = rng.choice([0, 0, 1, 1, -1, 3], kept.shape)
    tags = (moves.cumsum(1) + rng.integers(len(labels), size=(rows, 1))) % len(labels)
    return scores, np.where(kept, tags, -1), transitions, limits


@every_scheme
@pytest.mark.parametrize("scale", [1, pytest.param(60, marks=pytest.mark.ci)])
def test_probabilities_equal_the_enumeration_of_all_paths(rng, scheme, scale):
    """The larger scores take the pass in log space."""
    labels = labels_of(scheme)[:6] + ["S-1"] * (scheme in ("BIOES", "BMES"))
    labels += ["U-1"] * (scheme == "BILOU")
    scores, tags, transitions, limits = problem(rng, labels, 12, 4, scale=scale)
    if scale > 1:
        tags[:6] = crf.decode(scores, transitions, **limits).tags[:6]
    found = crf.span_probabilities(scores, tags, transitions, labels, scheme, **limits)
    assert found.row_splits.numpy().tolist() == list(
        tagging.spans(tags, labels, scheme)[0].row_splits
    )
    for row, (kept, steps, matrix) in enumerate(rows_of(scores, transitions, limits)):
        expected = reference.span_probabilities(steps, matrix, tags[row, kept], labels, scheme)
        assert_allclose(found[row], expected, rtol=1e-9, atol=1e-200 if scale == 1 else 1e-12)


@pytest.mark.ci
@every_scheme
def test_every_span_of_a_row_under_the_constraints_of_its_scheme(rng, scheme):
    labels = labels_of(scheme)
    scores, transitions, _ = draw(rng, 1, 4, len(labels), limited=False)
    tags = np.indices([len(labels)] * 4).reshape(4, -1).T[:: 1 + len(labels) // 6 * 10]
    for limits in (
        {},
        {"allowed_transitions": tagging.allowed_transitions(labels, scheme).numpy()},
    ):
        many = np.repeat(scores, len(tags), 0)
        found = crf.span_probabilities(many, tags, transitions, labels, scheme, **limits)
        ((_, steps, matrix),) = rows_of(scores, transitions, limits)
        shares = reference.shares_of_spans(steps, matrix, labels, scheme)
        expected = [shares[x] for row in tags for x in reference.spans(row, labels, scheme)]
        assert_allclose(found.values, expected, rtol=1e-9)


@pytest.mark.ci
@pytest.mark.parametrize("scheme", ["BIO", "BIOES", "IOB1"])
@pytest.mark.parametrize(("types", "scale"), [(9, 2), (9, 40), (30, 2)])
def test_many_states_agree_with_stock_ops(rng, scheme, types, scale):
    labels = labels_of(scheme, types)
    scores, tags, transitions, limits = problem(rng, labels, 21, 30, scale=scale, dtype=np.float32)
    tags[:10] = crf.decode(scores, transitions, **limits).tags[:10]
    found = crf.span_probabilities(scores, tags, transitions, labels, scheme, **limits)
    with tf_ops.portable():
        expected = crf.span_probabilities(scores, tags, transitions, labels, scheme, **limits)
    assert_allclose(found.values, expected.values, rtol=1e-4, atol=1e-6)


@pytest.mark.ci
@pytest.mark.parametrize(("scale", "offset"), [(3, 0), (3, 1e4), (1000, 0)])
def test_long_rows_and_huge_scores_in_float32(rng, scale, offset):
    scores, transitions, _ = draw(rng, 2, 10_000, 3, scale, limited=False, dtype=np.float32)
    scores[1, 1:, 2] += 6 * scale  # This row is nearly one span.
    scores[1, 0, 1] += 6 * scale
    scores += np.float32(offset)
    tags = crf.decode(scores, transitions).tags
    found, expected = (
        crf.span_probabilities(scores.astype(dtype), tags, transitions.astype(dtype), BIO).values
        for dtype in (np.float32, np.float64)
    )
    assert found.dtype == tf.float32 and np.mean(expected) > 0.5
    assert_allclose(found, expected, rtol=0, atol=1e-3)


def test_spoiled_rows_give_nan_and_impossible_spans_give_zero():
    scores = np.zeros((5, 3, 3), np.float32)
    scores[0, 2, 0], scores[1, 2, 0], scores[2, 2], scores[3, 1, 2] = (
        np.nan,
        np.inf,
        -np.inf,
        -np.inf,
    )
    found = crf.span_probabilities(scores, [[1, 2, 0]] * 5, ZEROS, BIO)
    assert_allclose(found.to_list(), [[np.nan], [np.nan], [0], [0], [2 / 27]], rtol=1e-6)
    decoded = crf.span_probabilities(scores[[0, 2]], [[-1] * 3] * 2, ZEROS, BIO)
    assert decoded.to_list() == [[], []]


def test_one_huge_score_leaves_the_other_spans_their_precision():
    scores = np.zeros((2, 4, 3), np.float32)
    scores[:, 0, 1] = 1e30, -1e30
    found = crf.span_probabilities(scores, [[1, 0, 1, 2]] * 2, ZEROS, BIO)
    assert_allclose(found.to_list(), [[2 / 3, 1 / 9], [0, 1 / 9]], rtol=1e-6)


def test_the_tag_o_may_stand_at_a_step_that_does_not_count():
    tags, mask = [1, 0, 2, 0], [True, False, True, False]
    found = crf.span_probabilities(tf.zeros([4, 3]), tags, ZEROS, BIO, mask=mask)
    assert tagging.spans(tags, BIO).ends.numpy().tolist() == [1]
    assert_allclose(found, [2 / 9], rtol=1e-6)


def test_tags_must_fit_the_steps_that_count():
    scores = tf.zeros([2, 2, 3])
    with refuses("tags[1, 1] = -1 is negative at a step that counts; hide it with mask or lengths"):
        crf.span_probabilities(scores, [[1, 0], [1, -1]], ZEROS, BIO)
    with refuses("tags[1, 1] = 2 must be negative or that of 'O', since its step does not count"):
        crf.span_probabilities(scores, [[1, 0], [1, 2]], ZEROS, BIO, lengths=[2, 1])
    with refuses("tags[0, 1] = 3 is not below the 3 labels"):
        crf.span_probabilities(scores, [[1, 3], [1, 2]], ZEROS, BIO)
    with raises(ValueError, "tags must have shape (2, 2), but has shape (2, 1)"):
        crf.span_probabilities(scores, [[1], [1]], ZEROS, BIO)


def test_labels_must_name_each_state_once():
    def call(scores, labels=BIO[:2]):
        return crf.span_probabilities(scores, [1], ZEROS, labels)

    scores, message = tf.zeros([1, 3]), "labels has 2 entries, but scores has 3 states"
    with raises(ValueError, message):
        call(scores)
    with refuses(message):
        tf.function(call, input_signature=[tf.TensorSpec([None, None])], autograph=False)(scores)
    with raises(ValueError, "labels[2] = 'B-X' repeats labels[0], but only 'O' may repeat"):
        call(scores, ["B-X", "O", "B-X"])
    assert_allclose(call(scores, ["O", "B-X", "O"]), [1 / 3], rtol=1e-6)


def test_a_gradient_is_refused_unless_it_is_stopped():
    scores = tf.Variable(tf.zeros([2, 3]))
    with tf.GradientTape(persistent=True) as tape:
        found = crf.span_probabilities(scores, [1, 0], ZEROS, BIO)
        losses = [scores[0, 0] + x for x in (found, tf.stop_gradient(found))]
    with raises(LookupError, "span_probabilities has no gradient"):
        tape.gradient(losses[0], scores)
    assert tape.gradient(losses[1], scores).numpy().tolist() == [[1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "portable",
    [pytest.param(False, marks=pytest.mark.ci), pytest.param(True, marks=pytest.mark.long)],
)
def test_a_model_that_decodes_and_weighs_its_spans_is_exported(rng, tmp_path, portable):
    labels = labels_of("IOB1")
    batch, transitions, _ = draw(rng, 3, 6, len(labels), limited=False, dtype=np.float32)
    scores = keras.Input([None, len(labels)])
    tags = crf.decode(scores, transitions).tags
    model = keras.Model(scores, crf.span_probabilities(scores, tags, transitions, labels, "IOB1"))
    tf_ops.export(model, tmp_path, portable=portable)
    found, expected = tf.saved_model.load(tmp_path).serve(batch), model(batch)
    assert_allclose(found.row_splits, expected.row_splits)
    assert_allclose(found.values, expected.values, rtol=1e-5)
