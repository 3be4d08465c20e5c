import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.reference import sequence as reference
from tests.support.helpers import ragged, raises, refuses, unchecked
from tf_ops import greedy_constrained_sequence as greedy
from tf_ops import viterbi_constrained_sequence as viterbi

DECODERS = [(viterbi, reference.viterbi), (greedy, reference.greedy)]
STATES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 40, 47, 56, 64, 65, 100, 128, 129, 150]
MATRICES = list(itertools.product([False, True], repeat=3))


def problem(rng, states, start_and_end, constrained=True, weighted=True, rows=6, steps=9):
    """Small integers: sums are exact, and ties are common."""
    size = (states + start_and_end,) * 2
    return {
        "scores": rng.integers(-3, 4, (rows, steps, states)).astype(np.float32),
        "sequence_length": rng.integers(steps + 1, size=rows),
        "allowed_transitions": rng.random(size) < 0.6 if constrained else None,
        "transition_weights": rng.integers(-3, 4, size).astype(np.float32) if weighted else None,
        "use_log_space": True,
        "use_start_and_end_states": start_and_end,
    }


def solve(oracle, p):
    matrix = reference.fold(
        p["scores"].shape[-1], p["allowed_transitions"], p["transition_weights"]
    )
    return [
        oracle(row[:n], matrix) for row, n in zip(p["scores"], p["sequence_length"], strict=True)
    ]


@pytest.mark.parametrize(("start_and_end", "constrained", "weighted"), MATRICES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("decode", "oracle"), DECODERS)
def test_equals_the_oracle(rng, decode, oracle, dtype, start_and_end, constrained, weighted):
    for states in STATES:
        p = problem(rng, states, start_and_end, constrained, weighted)
        p["scores"] = np.where(p["scores"] == -3, -np.inf, p["scores"]).astype(dtype)
        assert decode(**p).to_list() == solve(oracle, p)


@pytest.mark.parametrize("start_and_end", [False, True])
def test_viterbi_finds_the_best_of_all_paths(rng, start_and_end):
    for _ in range(20):
        p = problem(rng, 3, start_and_end, rows=3) | {"sequence_length": [1, 2, 5]}
        assert viterbi(**p).to_list() == solve(reference.by_enumeration, p)


@pytest.mark.parametrize(("start_and_end", "constrained", "weighted"), MATRICES)
@pytest.mark.parametrize("values", ["log", "log ties", "product", "product ties and zeros"])
@pytest.mark.parametrize("name", ["viterbi_constrained_sequence", "greedy_constrained_sequence"])
def test_equals_tf_text(rng, text, name, values, start_and_end, constrained, weighted):
    draw = {
        "log": rng.standard_normal,
        "log ties": lambda shape: rng.integers(-2, 3, shape),
        "product": rng.random,
        "product ties and zeros": lambda shape: rng.choice([0, 0, 0.5, 1, 2], shape),
    }[values]
    for states in (1, 2, 3, 9, 17, 70):
        p = problem(rng, states, start_and_end, constrained, weighted, rows=20)
        p["use_log_space"] = values.startswith("log")
        for key in ("scores", "transition_weights")[: 1 + weighted]:
            p[key] = draw(p[key].shape).astype(np.float32)
        assert getattr(tf_ops, name)(**p).to_list() == getattr(text, name)(**p).to_list()


@pytest.mark.parametrize(("decode", "oracle"), DECODERS)
def test_a_large_batch_with_uneven_lengths(rng, decode, oracle):
    p = problem(rng, 17, True, rows=100, steps=300)
    expected = solve(oracle, p)
    assert decode(**p).to_list() == expected
    for splits in (tf.int32, tf.int64):
        scores = tf.RaggedTensor.from_tensor(
            p["scores"], p["sequence_length"], row_splits_dtype=splits
        )
        assert decode(**p | {"scores": scores, "sequence_length": None}).to_list() == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_products_do_not_underflow(rng, dtype):
    scores, weights = rng.random((1, 5000, 5)) / 1000, rng.random((6, 6))
    expected = reference.viterbi(np.log(scores[0]), np.log(weights))
    assert viterbi(scores.astype(dtype), transition_weights=weights).to_list() == [expected]


@pytest.mark.parametrize("decode", [viterbi, greedy])
def test_unusual_forms_just_work(decode):
    rows = [[[1.0, 2.0], [4.0, 3.0]], [], [[1.0, 1.0]]]
    others = [tf.cast(ragged(rows, tf.float32), t) for t in (tf.bfloat16, tf.float16, tf.int32)]
    for form in (rows, *others):
        assert decode(form, None, [], []).to_list() == [[1, 0], [], [1]]
    assert decode(rows[0]).to_list() == [[1, 0]]
    assert decode(rows[0], 1).to_list() == decode(rows[0], [1]).to_list() == [[1]]
    assert decode(rows[0]).dtype == tf.int32
    assert decode(np.zeros((0, 3, 2))).to_list() == []
    assert decode(np.zeros((2, 0, 2))).to_list() == [[], []]
    assert decode([[], []], None, np.ones((3, 3), bool)).to_list() == [[], []]
    assert decode([]).to_list() == []
    assert decode(np.zeros((1, 2, 0))).to_list() == [[-1, -1]]
    assert decode(tf.one_hot([[5, 999_999]], 10**6)).to_list() == [[5, 999_999]]


@pytest.mark.parametrize("log_space", [False, True])
@pytest.mark.parametrize("states", [2, 17, 70])
def test_nan_gives_no_state(log_space, states):
    for state in (0, states - 1):
        scores = np.ones((3, 3, states), np.float32)
        scores[1:, 1, state] = np.nan
        top, options = states - 1, {"sequence_length": [3, 3, 1], "use_log_space": log_space}
        assert viterbi(scores, **options).to_list() == [[top] * 3, [-1] * 3, [top]]
        assert greedy(scores, **options).to_list() == [[top] * 3, [top, -1, -1], [top]]


@pytest.mark.parametrize("log_space", [False, True])
@pytest.mark.parametrize("decode", [viterbi, greedy])
def test_an_infinite_score_wins_but_breaks_no_constraint(decode, log_space):
    scores, stay = [[np.inf, 1, 1], [1, 1, 1], [1, 1, 1]], np.eye(3, dtype=bool)
    assert decode(scores, None, stay, None, log_space, False).to_list() == [[0, 0, 0]]
    not_last = [[1, 1, 0]] * 3
    scores = [[1, 2, 1], [2, 1, np.inf]]
    assert decode(scores, None, not_last, None, log_space, False).to_list() == [[1, 0]]


def test_product_space_refuses_negative_numbers():
    with refuses("scores[0, 1] = -5 must not be negative in product space"):
        viterbi([[1, -5], [1, -5]])
    with refuses("pass use_log_space=True"):
        viterbi([[[np.nan, 1]], [[1, -5]]])
    assert viterbi([[1, 0], [1, -5]], 1).to_list() == [[0]]
    assert greedy([[-1, -5], [-7, -5]], None, [[1, 0], [1, 1]]).to_list() == [[0, 0]]
    with refuses("transition_weights[0, 1] = -2 must not be negative"):
        greedy([[1, 1]], transition_weights=[[1, -2], [1, 1]])


@pytest.mark.parametrize("decode", [viterbi, greedy])
def test_bad_input(decode):
    scores = np.ones((2, 3, 2), np.float32)
    for length in (4, -1):
        with refuses(f"sequence_length[1] = {length} is not in [0, 3]"):
            decode(scores, [1, length])
    with refuses("transition_weights[1, 0] = nan must be a number"):
        decode(scores, None, None, [[0, 0], [np.nan, 0]], True, False)
    with refuses("scores.row_splits[0] = 5 must be 0"):
        decode(unchecked(scores[0], [5, -2, 9, 1]))
    with raises(ValueError, "2 states need (3, 3) with use_start_and_end_states=True"):
        decode(scores, allowed_transitions=np.ones((2, 2), bool), use_start_and_end_states=True)
    with raises(ValueError, "sequence_length must have shape (2,), but has shape (1,)"):
        decode(scores, [1])
    with raises(ValueError, "scores must have rank 2 or 3"):
        decode([1.0])
    with raises(TypeError, "allowed_transitions must hold booleans, but has dtype float64"):
        decode(scores, None, np.ones((2, 2)))
    with raises(TypeError, "use_log_space must be True or False, but is 'yes'"):
        decode(scores, use_log_space="yes")
