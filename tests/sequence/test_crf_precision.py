"""Long sequences and large scores, where the CRF's float32 could underflow or drift."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from tests.sequence.crf_helpers import INF, check_against_forward_backward, draw, gradients
from tf_ops import crf


@pytest.mark.parametrize(("score_size", "transition_size"), [(1, 1), (1000, 1), (1000, 1000)])
def test_ten_thousand_steps_in_float32(rng, score_size, transition_size):
    scores, transitions, _ = draw(rng, 1, 10_000, 5, limited=False, dtype=np.float32)
    scores, transitions = scores * score_size, transitions * transition_size
    check_against_forward_backward(scores, transitions, {}, 1e-3)
    exact = crf.decode(np.float64(scores), transitions)
    assert_array_equal(crf.decode(scores, transitions).tags, exact.tags)
    many = np.repeat(scores, 16, 0)
    assert_array_equal(crf.decode(many, transitions).tags[-1:], exact.tags)
    for a, b in zip(
        *(gradients(crf.log_partition, x, transitions) for x in (many, np.float64(many))),
        strict=True,
    ):
        assert_allclose(a, b, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("limited", [False, True])
def test_close_scores_of_size_1000_in_float32(rng, limited):
    scores, transitions, _ = draw(rng, 6, 300, 9, limited=False, dtype=np.float32)
    scores += rng.choice([-1000, 1000], scores.shape)
    limits = {"allowed_transitions": rng.random((10, 10)) < 0.5} if limited else {}
    check_against_forward_backward(scores, transitions, limits, 1e-3)


def test_a_state_that_underflows_and_then_wins():
    scores, stay = [[0.0, -10.0]] * 10 + [[-10.0, 0.0]] * 20, np.eye(2, dtype=bool)
    for transitions, allowed in ((np.zeros((2, 2)), stay), (np.where(stay, 0, -1e4), None)):
        options = {"transitions": transitions, "allowed_transitions": allowed}
        assert_allclose(crf.log_partition(scores, **options), -100, rtol=1e-6)
        assert_allclose(crf.marginals(scores, **options), [[0, 1]] * 30, atol=1e-6)


@pytest.mark.parametrize("low", [-1e4, -1e9, np.finfo(np.float32).min])
def test_very_low_numbers_act_as_constraints(rng, low):
    scores, transitions, _ = draw(rng, 5, 20, 6, limited=False, dtype=np.float32)
    allowed, within = rng.random((7, 7)) < 0.6, rng.random(scores.shape) < 0.6
    allowed[0] = allowed[:, 0] = within[..., 0] = True
    expected = crf.marginals(scores, transitions, allowed_transitions=allowed, allowed_tags=within)
    found = crf.marginals(
        np.where(within, scores, np.float32(low)), np.where(allowed, transitions, low)
    )
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 30])
def test_the_gradient_of_long_marginals_in_float32(rng, scale):
    scores, transitions, _ = draw(rng, 3, 2000, 11, scale, limited=False, dtype=np.float32)
    cotangent = np.float32(rng.standard_normal(scores.shape) + 10)
    found = gradients(crf.marginals, scores, transitions, cotangent)
    exact = gradients(
        crf.marginals, np.float64(scores), np.float64(transitions), np.float64(cotangent)
    )
    for a, b in zip(found, exact, strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=2e-4)


def test_a_logarithm_of_marginals_has_a_finite_gradient(rng):
    scores, transitions, _ = draw(rng, limited=False)
    scores[:, 1, 2] = -INF
    _, *found = gradients(
        lambda x, w: tf.math.log(crf.marginals(x, w))[..., 0], scores, transitions
    )
    assert all(np.isfinite(x).all() and x.any() for x in found)


def test_a_confident_likelihood_keeps_its_precision(rng):
    tags = rng.integers(4, size=(2, 5000))
    scores, transitions = np.float32(1000 + 12 * np.eye(4)[tags]), np.zeros((4, 4))
    expected = [-5000 * np.log1p(3 * np.exp(-12))] * 2
    assert_allclose(crf.log_likelihood(scores, tags, transitions), expected, atol=1e-3)
    assert_allclose(
        crf.partial_log_likelihood(scores, scores > 1001, transitions), expected, atol=1e-3
    )


def test_rounding_never_puts_top_k_out_of_order(rng):
    # Many paths tie but for rounding, which differs between ranking them and scoring them.
    scores = np.float32(rng.integers(4, size=(20, 30, 3)) * 0.1 + 1e-7 * rng.random((20, 30, 3)))
    score = crf.decode_top_k(scores - scores.mean(), np.full((3, 3), 0.01), 30).score.numpy()
    assert (np.diff(score) <= 0).all()


def test_rounding_never_makes_a_likelihood_positive(rng):
    scores = np.float32(rng.standard_normal((200, 9, 1)))
    likelihood = crf.log_likelihood(scores, np.zeros((200, 9), int), [[0.3]]).numpy()
    assert -1e-5 < likelihood.min() <= likelihood.max() <= 0


def test_one_huge_score_does_not_swamp_the_marginals_of_other_steps():
    found = crf.marginals([[[0, 1e30, 0], [0, 0, 0]]], np.zeros((3, 3), np.float32))
    assert_allclose(found, [[[0, 1, 0], [1 / 3] * 3]], 1e-6)
