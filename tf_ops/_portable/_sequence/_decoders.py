"""Viterbi and greedy decoding: see cc/lib/sequence/paths.h.

The arithmetic is that of the kernels, in the same type and order, so that near ties fall alike.
"""

import math
from typing import Any

import tensorflow as tf

from tf_ops._portable._sequence._batch import Steps, optional_matrix, split_transitions, swapped
from tf_ops._portable._tensors._floats import chosen, greatest
from tf_ops._tensors._checks import checked, flat

_CENTRING_INTERVAL = 8


def constrained_decode(
    scores: tf.Tensor,
    row_splits: list[tf.Tensor],
    lengths: list[tf.Tensor],
    mask: list[tf.Tensor],
    allowed_transitions: list[tf.Tensor],
    transition_weights: list[tf.Tensor],
    *,
    method: str,
    use_log_space: bool,
    start_and_end: str,
    lengths_name: str,
    packed: bool = True,
) -> tuple[tf.Tensor, tf.Tensor]:
    steps = Steps(tf.stop_gradient(scores), row_splits, lengths, mask, lengths_name)
    neutral, impossible = (0, -math.inf) if use_log_space else (1, -1)
    weights, allowed = optional_matrix(transition_weights), optional_matrix(allowed_transitions)
    folded = tf.constant(neutral, scores.dtype, [2, 2])
    if weights is not None:
        name = "transition_weights"
        weights = steps.bounded(name, tf.stop_gradient(weights), neutral, start_and_end)
        steps.check_weights(name, weights, -math.inf if use_log_space else 0)
        folded = _finite(weights)
    if allowed is not None:
        allowed = steps.bounded("allowed_transitions", allowed, True, start_and_end)
        kept = folded[0, 0] if weights is None else folded
        folded = chosen(allowed, kept, tf.constant(impossible, scores.dtype))

    decoder = Decoder(steps, folded, use_log_space)
    if method == "greedy":
        tags = decoder.greedy()
    else:
        if not use_log_space:
            _refuse_negative_scores(steps)
        tags, _ = decoder.trace_back(decoder.forward())
    tags = swapped(tags)[swapped(steps.kept)] if packed else steps.as_given(tags)
    return tags, steps.rows.splits_of(steps.lengths)


def _refuse_negative_scores(steps: Steps) -> None:
    rows, states = steps.rows, steps.states
    bad = steps.as_given((steps.scores < 0) & steps.kept[..., None])
    reason = " must not be negative in product space; "
    advice = "for logits or log-probabilities, pass use_log_space=True"

    def describe(i: tf.Tensor) -> tuple[Any, ...]:
        index = tf.concat([rows.locate(i // states), [i % states]], 0)
        return "scores", index, " = ", flat(rows.values)[i], reason, advice

    steps.scores = checked(steps.scores, bad, describe)


def _finite(x: tf.Tensor) -> tf.Tensor:
    """Keeps +infinity away from -infinity and from zero, with which it would give NaN."""
    return tf.minimum(x, x.dtype.max)


def _best_state(values: tf.Tensor, legal: Any = True) -> tf.Tensor:
    """The highest legal state with the greatest value, or -1. NaN and -infinity never win."""
    legal = (values > -math.inf) & legal
    values = chosen(legal, values, tf.constant(-math.inf, values.dtype))
    wins = legal & (values == tf.reduce_max(values, -1, keepdims=True))
    return tf.maximum(tf.reduce_max(tf.where(wins, tf.range(tf.shape(values)[-1]), -1), -1), -1)


def _rows(matrix: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
    """The row of each state, in a matrix that has a spare row first, for -1."""
    return tf.gather(matrix, tf.minimum(states + 1, tf.shape(matrix)[0] - 1))


class Decoder:
    """`weights` is `[S + 1, S + 1]`, constraints included, or `[2, 2]` and neutral for any `S`."""

    def __init__(self, steps: Steps, weights: tf.Tensor, in_log_space: bool = True) -> None:
        self._steps, self._in_log_space = steps, in_log_space
        self._transitions = split_transitions(weights)

    def _times(self, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        if self._in_log_space:
            return a + b
        return chosen(tf.minimum(a, b) < 0, tf.constant(-1, a.dtype), a * b)

    def forward(self, centring: bool = False) -> tf.Tensor:
        """`[T, B, S]`: the score of the best path to each state, less a constant at each step."""
        steps, (start, matrix, _) = self._steps, self._transitions

        def step(best: tf.Tensor, score: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
            arrivals = greatest(self._times(best[:, :, None], matrix), 1)
            best = _finite(self._times(_finite(chosen(index == 0, start, arrivals)), score))
            if self._in_log_space and not centring:
                return best
            top = greatest(best, 1, keepdims=True)
            if not self._in_log_space:
                return chosen((top > 0) & (best >= 0), best / top, best)
            is_due = (index % _CENTRING_INTERVAL == 0) & (tf.abs(top) < top.dtype.max)
            return chosen(is_due, best - top, best)

        scores = _finite(steps.scores)
        return steps.scan(step, tf.zeros_like(scores[0]), scores, steps.index[..., None])

    def trace_back(self, trellis: tf.Tensor, forced: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
        """The best path that has the states of `forced`, where those are given and not -1.

        It gives the tags `[T, B]`, and the weights `[T, B, S]` from each state to the path's next.
        """
        steps, (_, matrix, end) = self._steps, self._transitions
        into = tf.pad(tf.transpose(matrix), [[1, 0], [0, 0]])
        no_states = tf.fill(tf.shape(steps.kept), -1)

        def step(later: tuple[tf.Tensor, ...], *now: tf.Tensor) -> tuple[tf.Tensor, ...]:
            (state, _, next_is_zero), (best, score, is_last, given) = later, now
            onward = chosen(is_last[:, None], end, _rows(into, state))
            values = self._times(best, onward)
            if self._in_log_space:
                return tf.where(given < 0, _best_state(values), given), onward, next_is_zero
            # Ahead of a score of zero, all legal predecessors tie.
            tied = chosen(next_is_zero[:, None], tf.zeros_like(values), values)
            state = _best_state(tied, values >= 0)
            is_chosen = tf.range(tf.shape(score)[-1]) == state[:, None]
            return state, onward, tf.reduce_any(is_chosen & (score == 0), 1)

        last = (no_states[0], tf.zeros_like(trellis[0]), tf.zeros_like(steps.kept[0]))
        inputs = (trellis, steps.scores, steps.is_last, no_states if forced is None else forced)
        tags, onward, _ = steps.scan(step, last, *inputs, reverse=True)
        failed = steps.has(tf.math.is_nan(steps.scores)) | steps.has(tags[..., None] < 0)
        return tf.where(steps.kept & ~failed, tags, -1), onward

    def greedy(self) -> tf.Tensor:
        steps, (start, matrix, end) = self._steps, self._transitions
        after = tf.pad(matrix, [[1, 0], [0, 0]])

        def weighed(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
            if self._in_log_space:
                return values + weights
            return chosen(weights < 0, tf.constant(math.nan, values.dtype), values * weights)

        def step(state: tf.Tensor, *now: tf.Tensor) -> tf.Tensor:
            score, is_first, is_last = now
            values = weighed(score, chosen(is_first[:, None], start, _rows(after, state)))
            values = chosen(is_last[:, None], weighed(values, end), values)
            goes_on = (state >= 0) & ~tf.reduce_any(tf.math.is_nan(score), 1)
            return tf.where(goes_on, _best_state(values), -1)

        inputs = (steps.scores, steps.is_first, steps.is_last)
        return tf.where(steps.kept, steps.scan(step, tf.zeros_like(steps.lengths), *inputs), -1)
