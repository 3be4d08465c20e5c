"""The CRF on unusual and on bad input."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from tests.sequence.crf_helpers import INF, draw, gradients
from tests.support.helpers import ragged, raises, refuses, to_lists
from tf_ops import crf


def every_function(scores, transitions, tags, **limits):
    within = tf.cast(scores, tf.float32) > -1
    return [
        crf.log_likelihood(scores, tags, transitions, **limits),
        crf.partial_log_likelihood(scores, within, transitions, **limits),
        crf.log_partition(scores, transitions, **limits),
        crf.marginals(scores, transitions, **limits),
        *crf.decode(scores, transitions, **limits),
        *crf.decode_top_k(scores, transitions, 3, **limits),
    ]


@pytest.mark.parametrize("splits", [tf.int32, tf.int64])
def test_ragged_equals_dense(rng, splits):
    scores, transitions, _ = draw(rng, 40, 30, 5, limited=False)
    tags, lengths = rng.integers(5, size=(40, 30)), rng.integers(31, size=40)
    mask = rng.random((40, 30)) < 0.9

    def cut(x):
        return tf.RaggedTensor.from_tensor(x, lengths, row_splits_dtype=splits)

    found = every_function(cut(scores), transitions, cut(tags), mask=cut(mask))
    expected = every_function(scores, transitions, tags, lengths=lengths, mask=mask)
    for a, b in zip(found, expected, strict=True):
        if isinstance(a, tf.RaggedTensor):
            assert a.row_splits.dtype == splits
            a = a.to_tensor(-1 if a.dtype == tf.int32 else 0, shape=b.shape)
        assert_array_equal(a, b)
    by_ragged = gradients(
        lambda x, w: crf.log_likelihood(cut(x), cut(tags), w), scores, transitions
    )
    by_dense = gradients(
        lambda x, w: crf.log_likelihood(x, tags, w, lengths=lengths), scores, transitions
    )
    assert to_lists(by_ragged) == to_lists(by_dense)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_half_types_are_computed_in_float32(rng, dtype):
    scores, transitions, _ = draw(rng, 2, 200, 3, limited=False)
    scores, tags = tf.cast(scores + 1000, dtype), rng.integers(3, size=(2, 200))
    expected = every_function(tf.cast(scores, tf.float32), transitions, tags)
    expected[3] = tf.cast(expected[3], dtype)
    for a, b in zip(every_function(scores, transitions, tags), expected, strict=True):
        assert a.dtype == b.dtype and to_lists(a) == to_lists(b)
    assert gradients(crf.log_partition, scores, transitions)[1].dtype == dtype.as_numpy_dtype


def test_empty_input():
    transitions = tf.ones([3, 3])
    empty, zeros, top = [[], []], [0, 0], [[0, -INF, -INF]] * 2
    found = to_lists(every_function(tf.zeros([2, 0, 2]), transitions, empty))
    assert found == [zeros, zeros, zeros, empty, empty, zeros, [[[]] * 3] * 2, top]
    for function in (crf.log_likelihood, crf.partial_log_likelihood):
        assert to_lists(function(empty, empty, transitions)) == [zeros]
    assert (
        to_lists(every_function(tf.zeros([0, 4, 2]), transitions, np.zeros((0, 4), int)))
        == [[]] * 8
    )
    for shape in ((0, 4, 2), (2, 0, 2), (2, 0, 0)):
        assert not gradients(crf.log_partition, tf.zeros(shape), transitions)[2].any()
    assert crf.decode_top_k(tf.zeros([2, 4, 2]), transitions, 0).tags.shape == (2, 0, 4)


@pytest.mark.parametrize("states", [2, 17])
@pytest.mark.parametrize("step", [0, 2, 3])
def test_nan_spoils_only_its_row(rng, states, step):
    scores, transitions, _ = draw(rng, 3, 5, states, limited=False, dtype=np.float32)
    tags, lengths = np.zeros((3, 5), int), [4, 4, 4]
    clean = every_function(np.abs(scores), transitions, tags, lengths=lengths)
    scores = np.abs(scores)
    scores[:, 4], scores[1, step, -1] = np.nan, np.nan
    for a, b in zip(every_function(scores, transitions, tags, lengths=lengths), clean, strict=True):
        assert_array_equal(a[::2], b[::2])
        assert (
            np.all(a[1] == -1)
            if a.dtype == tf.int32
            else np.isnan(a[1][:4] if a.ndim > 1 else a[1]).all()
        )

    def likelihood(x, w):
        return crf.log_likelihood(x, tags, w, lengths=lengths)

    _, by_scores, by_transitions = gradients(likelihood, scores, transitions)
    assert np.isnan(by_scores).any((1, 2)).tolist() == [False, True, False]
    assert np.isnan(by_transitions).all()
    assert all(
        np.isfinite(x).all() for x in gradients(likelihood, scores, transitions, [1, 0, 1])[1:]
    )


def test_infinite_scores():
    scores, zeros = (
        np.float32([[[0, INF], [0, 0]], [[-INF, -INF], [0, 0]]]),
        np.zeros((2, 2), np.float32),
    )
    assert_array_equal(crf.log_partition(scores, zeros), [np.nan, -INF])
    assert_array_equal(crf.log_likelihood(scores, [[0, 0]] * 2, zeros), [np.nan, -INF])
    assert to_lists(crf.decode(scores, zeros)) == [[[1, 1], [-1, -1]], [INF, -INF]]
    for function in (crf.log_partition, crf.marginals, lambda *x: crf.decode(*x).score):
        assert not any(x.any() for x in gradients(function, scores[1:], zeros)[1:])


def test_a_nan_in_the_gradient_is_passed_on():
    weights = np.where(np.arange(32) == 5, np.nan, 1)
    found = gradients(crf.log_partition, np.zeros((32, 3, 2)), np.zeros((2, 2)), weights)
    assert_array_equal(np.isnan(found[1]).any((1, 2)), np.isnan(weights))
    assert np.isnan(found[2]).all()


def test_of_several_bad_rows_the_first_is_named():
    # The longest rows are worked on first.
    for lengths in ([1, 2, 3], [3, 2, 1]):
        with refuses("tags[0, 0] = 7 is not in [0, 2)"):
            crf.log_likelihood(np.zeros((3, 3, 2)), np.full((3, 3), 7), np.eye(2), lengths=lengths)


def test_a_gold_path_is_checked():
    scores, zeros = np.zeros((2, 3, 2)), np.zeros((2, 2))

    def likelihood(row, **limits):
        return crf.log_likelihood(scores, [[0, 0, 0], row], zeros, **limits)

    for tag in (2, -1, 2**40):
        with refuses(f"tags[1, 2] = {tag} is not in [0, 2)"):
            likelihood([0, 0, tag])
    for index, row, message in [
        ((0, 1), [0, 0, 1], "tags[1, 2] = 1 is forbidden after 0 by allowed_transitions"),
        ((2, 1), [1, 0, 0], "tags[1, 0] = 1 is forbidden at the start by allowed_transitions"),
        ((1, 2), [0, 0, 1], "tags[1, 2] = 1 is forbidden at the end by allowed_transitions"),
    ]:
        allowed = np.ones((3, 3), bool)
        allowed[index] = False
        with refuses(message):
            likelihood(row, allowed_transitions=allowed)
    with refuses("tags[1, 2] = 1 is forbidden after 0"):
        likelihood([0, 7, 1], mask=[[1, 0, 1]] * 2, allowed_transitions=np.eye(2, dtype=bool))
    with refuses("tags[1, 1] = 1 is forbidden there by allowed_tags"):
        likelihood([0, 1, 0], allowed_tags=[[[True, False]] * 3] * 2)
    many = np.zeros((500, 100), int)
    many[123:, 45] = 9
    with refuses("tags[123, 45] = 9 is not in [0, 2)"):
        crf.log_likelihood(np.zeros((500, 100, 2)), many, zeros)


def test_bad_input():
    scores, zeros = np.zeros((2, 3, 2)), np.zeros((2, 2))
    with refuses("lengths[1] = 4 is not in [0, 3]"):
        crf.log_partition(scores, zeros, lengths=[1, 4])
    with refuses("transitions[0, 1] = nan must be a number"):
        crf.marginals(scores, [[0, np.nan], [0, 0]])
    with refuses("transitions[1, 0] = inf must be finite or -inf"):
        crf.decode(scores, [[0, 0], [INF, 0]])
    with refuses("scores must have a state, but has shape [2, 3, 0]"):
        crf.decode(scores[..., :0], [[0]])
    with refuses("tags must have the layout of scores, but tags.row_splits"):
        crf.log_likelihood([[[0.0, 0.0]], []], ragged([[], [0]]), zeros)
    with raises(ValueError, "transitions has shape (4, 4), but 2 states need (2, 2) or (3, 3)"):
        crf.decode(scores, np.zeros((4, 4)))
    with raises(ValueError, "tags must have shape (2, 3), but has shape (2, 2)"):
        crf.log_likelihood(scores, [[0, 0]] * 2, zeros)
    with raises(TypeError, "tags must hold integers, but has dtype float64"):
        crf.log_likelihood(scores, np.zeros((2, 3)), zeros)
    with raises(ValueError, "allowed_tags must have shape (2, 3, 2), but has shape (2, 3)"):
        crf.partial_log_likelihood(scores, np.ones((2, 3), bool), zeros)
    for k in (-1, 2**40):
        with raises(ValueError, f"k = {k} is not in [0, 2147483647]"):
            crf.decode_top_k(scores, zeros, k)
        with refuses(f"k = {k} is not in [0, 2147483647]"):
            crf.decode_top_k(scores, zeros, tf.constant(k))


def test_second_derivatives_are_refused():
    scores = tf.Variable(tf.zeros([1, 2, 2]))
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            log_sum = crf.log_partition(scores, tf.zeros([2, 2]))
        gradient = inner.gradient(log_sum, scores)
    with raises(LookupError, "tf_ops.crf has no second derivatives"):
        outer.gradient(gradient, scores)
