import itertools

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from tests.helpers import ragged, raises, refuses, to_lists
from tests.reference import crf as reference
from tests.reference.sequence import fold, path_score
from tf_ops import crf

INF = np.inf
# Scores of the second size underflow as probabilities, and need log space.
SCALES = [1, 1000]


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


def test_a_nan_in_the_gradient_is_passed_on():
    weights = np.where(np.arange(32) == 5, np.nan, 1)
    found = gradients(crf.log_partition, np.zeros((32, 3, 2)), np.zeros((2, 2)), weights)
    assert_array_equal(np.isnan(found[1]).any((1, 2)), np.isnan(weights))
    assert np.isnan(found[2]).all()


def test_a_thousand_states(rng):
    check_against_forward_backward(*draw(rng, 2, 3, 1000, limited=False, dtype=np.float32), 1e-6)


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


def test_top_k_with_ties_gives_each_path_once(rng):
    scores, transitions = rng.integers(2, size=(5, 3)) * 1.0, rng.integers(2, size=(4, 4)) * 1.0
    paths = reference.every_path(scores, transitions)
    for k in (1, 2, 50, 243, 300):
        tags, found = to_lists(crf.decode_top_k(scores, transitions, tf.constant(k)))
        assert found == ([score for _, score in paths] + [-INF] * 57)[:k]
        assert len(set(map(tuple, tags[:243]))) == min(k, 243)
        assert [path_score(scores, transitions, path) for path in tags[:243]] == found[:243]
        assert tags[0] == crf.decode(scores, transitions).tags.numpy().tolist()


def test_rounding_never_puts_top_k_out_of_order(rng):
    # Many paths tie but for rounding, which differs between ranking them and scoring them.
    scores = np.float32(rng.integers(4, size=(20, 30, 3)) * 0.1 + 1e-7 * rng.random((20, 30, 3)))
    score = crf.decode_top_k(scores - scores.mean(), np.full((3, 3), 0.01), 30).score.numpy()
    assert (np.diff(score) <= 0).all()


def test_rounding_never_makes_a_likelihood_positive(rng):
    scores = np.float32(rng.standard_normal((200, 9, 1)))
    likelihood = crf.log_likelihood(scores, np.zeros((200, 9), int), [[0.3]]).numpy()
    assert -1e-5 < likelihood.min() <= likelihood.max() <= 0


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
