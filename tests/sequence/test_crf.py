"""The CRF's results and gradients against its oracles."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference import crf as reference
from tests.reference.sequence import path_score
from tests.sequence.crf_helpers import INF, check_against_forward_backward, draw, gradients, rows_of
from tests.support.helpers import to_lists
from tf_ops import crf

# Scores of the second size underflow as probabilities, and need log space.
SCALES = [1, 1000]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("bounded", "limited"), list(itertools.product([False, True], repeat=2)))
def test_every_function_equals_the_enumeration_of_all_paths(rng, bounded, limited, dtype, scale):
    precision = np.finfo(dtype).eps
    near = {"rtol": 50 * precision, "atol": (50 + 8 * scale) * precision}
    for states in (1, 2, 3, 3, 4):
        scores, transitions, limits = draw(rng, 7, 4, states, scale, bounded, limited, dtype)
        unlabelled = {key: value for key, value in limits.items() if key != "allowed_tags"}
        within = limits.get("allowed_tags", np.ones(scores.shape, bool))
        log_sums = crf.log_partition(scores, transitions, **limits)
        marginals = crf.marginals(scores, transitions, **limits).numpy()
        partial = crf.partial_log_likelihood(scores, within, transitions, **unlabelled)
        best = crf.decode(scores, transitions, **limits)
        top = crf.decode_top_k(scores, transitions, 30, **limits)
        assert to_lists(best) == to_lists([top.tags[:, 0], top.score[:, 0]])

        for row, (kept, steps, matrix) in enumerate(rows_of(scores, transitions, limits)):
            log_sum, expected = reference.by_enumeration(steps, matrix)
            assert_allclose(log_sums[row], log_sum, **near)
            assert_allclose(marginals[row, kept], expected, **near)
            assert not marginals[row, ~kept].any()
            whole, _ = reference.by_enumeration(*rows_of(scores, transitions, unlabelled)[row][1:])
            assert_allclose(partial[row], log_sum - whole if whole > -INF else -INF, **near)

            paths = reference.every_path(steps, matrix)[:30]
            tags, path_scores = np.full((30, 4), -1), np.full(30, -INF)
            for rank, (path, score) in enumerate(paths):
                tags[rank, kept], path_scores[rank] = path, score
            assert_array_equal(top.tags[row], tags)
            assert_allclose(top.score[row], path_scores, **near)
            if paths:
                one = {k: v if k == "allowed_transitions" else v[row] for k, v in limits.items()}
                gold = np.where(kept, tags[len(paths) // 2], -100)
                found = crf.log_likelihood(scores[row], gold, transitions, **one)
                assert_allclose(found, path_scores[len(paths) // 2] - log_sum, **near)


@pytest.mark.parametrize("forced", [False, True], ids=["scaled", "log space"])
@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("name", ["likelihood", "partial", "partition", "marginals", "decode"])
def test_gradients_equal_finite_differences(rng, name, bounded, forced):
    scores, transitions, limits = draw(rng, rows=6, steps=5, states=4, bounded=bounded)
    limits["allowed_transitions"][0] = limits["allowed_transitions"][:, 0] = True
    limits["allowed_tags"][..., 0], scores[..., 0] = True, 0.5  # A path is always legal.
    if forced:  # State 3 is reached only from itself, and falls too far behind for probabilities.
        transitions[:3, 3], transitions[3, 3], scores[..., 3] = -800, 0, -800
        limits["allowed_transitions"][:, 3] = True
    within = limits.pop("allowed_tags") if name == "partial" else None
    tags = crf.decode(rng.random(scores.shape), transitions * 0, **limits).tags
    tags = np.where(np.isinf(scores).any((1, 2))[:, None], 0, tags)
    function = {
        "likelihood": lambda x, w: crf.log_likelihood(x, tags, w, **limits),
        "partial": lambda x, w: crf.partial_log_likelihood(x, within, w, **limits),
        "partition": lambda x, w: crf.log_partition(x, w, **limits),
        "marginals": lambda x, w: crf.marginals(x, w, **limits),
        "decode": lambda x, w: crf.decode(x, w, **limits).score,
    }[name]
    cotangent = rng.standard_normal(function(scores, transitions).shape)
    _, *found = gradients(function, scores, transitions, cotangent)
    for which, gradient in enumerate(found):
        for index in np.ndindex(gradient.shape):
            sides = []
            for step in (1e-5, -1e-5):
                moved = [scores.copy(), transitions.copy()]
                moved[which][index] += step
                sides.append(function(*moved).numpy())
            expected = np.sum((sides[0] - sides[1]) * cotangent) / 2e-5
            assert abs(gradient[index] - expected) < 1e-6, (which, index)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-5), (np.float64, 1e-9)])
@pytest.mark.parametrize("scale", SCALES)
def test_any_number_of_states(rng, dtype, atol, scale):
    for states in (1, 2, 4, 5, 8, 9, 15, 16, 17, 24, 25, 33, 48, 49, 65, 130):
        scores, transitions, _ = draw(rng, 11, 9, states, scale, limited=False, dtype=dtype)
        limits = {"lengths": rng.integers(10, size=11)}
        check_against_forward_backward(scores, transitions, limits, atol * (1 + scale / 10))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("states", [1, 2, 5, 8, 11, 16, 17, 24, 25, 33, 48])
def test_a_row_among_many_equals_that_row_alone(rng, dtype, states):
    """Many rows with few states go into the lanes of a vector. One row never does."""
    scores, transitions, _ = draw(rng, 37, 140, states, limited=False, dtype=dtype)
    scores = np.round(scores * 2)  # For ties.
    scores[1] *= 1000
    scores[2, 9], scores[3, 9, 0], scores[4, 9, 0], scores[5, :, 0] = -INF, np.nan, INF, -INF
    allowed = rng.random((states + 1,) * 2) < 0.7
    allowed[0] = allowed[:, 0] = allowed[-2] = allowed[:, -2] = True
    mask = np.arange(140) < rng.choice([0, 1, 2, 100, 129, 139, 140, 140], (37, 1))
    mask[:6], mask[7::3] = True, mask[7::3] & (rng.random((10, 140)) < 0.8)
    scores[~mask] = np.nan
    weights = rng.standard_normal(37)
    weights[[3, 4, 8]] = 0

    def results(rows):
        arguments = scores[rows], np.round(transitions)
        limits = {"mask": mask[rows], "allowed_transitions": allowed}
        *by_row, by_transitions = gradients(
            lambda x, w: crf.log_partition(x, w, **limits), *arguments, weights[rows]
        )
        others = crf.marginals(*arguments, **limits), *crf.decode(*arguments, **limits)
        return by_transitions, *by_row, *others

    by_transitions, *together = results(slice(None))
    parts, *alone = zip(*map(results, range(37)), strict=True)
    near = dict.fromkeys(["rtol", "atol"], 500 * np.finfo(dtype).eps)
    assert_allclose(by_transitions / 100, sum(parts) / 100, equal_nan=False, **near)
    for found, expected in zip(together, alone, strict=True):
        assert_allclose(found, expected, **near)


def test_a_thousand_states(rng):
    check_against_forward_backward(*draw(rng, 2, 3, 1000, limited=False, dtype=np.float32), 1e-6)


def test_top_k_with_ties_gives_each_path_once(rng):
    scores, transitions = rng.integers(2, size=(5, 3)) * 1.0, rng.integers(2, size=(4, 4)) * 1.0
    paths = reference.every_path(scores, transitions)
    for k in (1, 2, 50, 243, 300):
        tags, found = to_lists(crf.decode_top_k(scores, transitions, tf.constant(k)))
        assert found == ([score for _, score in paths] + [-INF] * 57)[:k]
        assert len(set(map(tuple, tags[:243]))) == min(k, 243)
        assert [path_score(scores, transitions, path) for path in tags[:243]] == found[:243]
        assert tags[0] == crf.decode(scores, transitions).tags.numpy().tolist()
