"""Random problems for the tests of the CRF, and what they are compared with."""

import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.reference import crf as reference
from tests.reference.sequence import fold
from tf_ops import crf

INF = np.inf


def draw(rng, rows=7, steps=4, states=3, scale=1, bounded=True, limited=True, dtype=np.float64):
    """Scores, transitions, and keywords with every kind of limit."""
    scores = (rng.standard_normal((rows, steps, states)) * scale).astype(dtype)
    transitions = (rng.standard_normal((states + bounded,) * 2) * scale).astype(dtype)
    if not limited:
        return scores, transitions, {}
    scores[rng.random(scores.shape) < 0.05] = -INF
    limits = {
        "lengths": np.where(np.arange(rows) < 3, steps, rng.integers(steps + 1, size=rows)),
        "mask": rng.random((rows, steps)) < 0.8,
        "allowed_transitions": rng.random((states + rng.integers(2),) * 2) < 0.8,
        "allowed_tags": rng.random(scores.shape) < 0.85,
    }
    return scores, transitions, limits


def rows_of(scores, transitions, limits):
    """For each row: the steps that count, their scores, and the matrix."""
    matrix = fold(scores.shape[-1], limits.get("allowed_transitions"), transitions)
    scores = np.where(limits.get("allowed_tags", True), scores, -INF).astype(float)
    steps = np.arange(scores.shape[1])
    kept = limits.get("mask", True) & (
        steps < limits.get("lengths", np.full(len(scores), INF))[:, None]
    )
    return [(keep, row[keep], matrix) for keep, row in zip(kept, scores, strict=True)]


def gradients(function, scores, transitions, cotangent=None):
    inputs = [tf.constant(scores), tf.constant(transitions)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = function(*inputs)
    cotangent = None if cotangent is None else tf.constant(cotangent, result.dtype)
    return [x.numpy() for x in (result, *tape.gradient(result, inputs, cotangent))]


def check_against_forward_backward(scores, transitions, limits, atol):
    weights = np.linspace(0.5, 1.5, len(scores))
    log_sums, by_scores, by_transitions = gradients(
        lambda x, w: crf.log_partition(x, w, **limits), scores, transitions, weights
    )
    marginals, links = crf.marginals(scores, transitions, **limits).numpy(), 0
    for row, (kept, steps, matrix) in enumerate(rows_of(scores, transitions, limits)):
        if kept.any():
            log_sum, expected, row_links = reference.forward_backward(steps, matrix)
            assert_allclose(log_sums[row], log_sum, rtol=1e-6, atol=1e-5)
            assert_allclose(marginals[row, kept], expected, rtol=0, atol=atol)
            assert_allclose(by_scores[row, kept], weights[row] * expected, rtol=0, atol=2 * atol)
            links += weights[row] * row_links
    size = len(transitions)
    assert_allclose(by_transitions, links[:size, :size], rtol=1e-4, atol=10 * atol)
