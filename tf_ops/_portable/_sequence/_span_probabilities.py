"""The probabilities of spans: see cc/lib/sequence/span_probabilities.h and span_chain-inl.h."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._portable._sequence._batch import Steps, split_transitions
from tf_ops._portable._sequence._crf import (
    _IMPOSSIBLE,
    _centred,
    _Crf,
    _filled,
    _log_sum_exp,
    _summable,
)
from tf_ops._portable._sequence._spans import (
    _BEGINS,
    _CONTINUES,
    _ENDS,
    _EXTENDS,
    _PARTS,
    span_lengths,
)
from tf_ops._portable._tensors._rows import Rows, previous
from tf_ops._tensors._checks import checked, flat


def crf_span_probabilities(*inputs: Any) -> tuple[tf.Tensor, tf.Tensor]:
    *shared, given, roles, types = inputs
    crf = _Crf(*shared)
    steps, rows, labels = crf.steps, crf.steps.rows, len(roles)
    crf.scores = checked(
        crf.scores,
        (steps.states > 0) & (steps.states != labels),
        lambda _: (f"labels has {labels} entries, but scores has ", steps.states, " states"),
    )
    with tf.control_dependencies([crf.scores]):
        given = tf.identity(given)
    tags = tf.cast(rows.aligned("tags", given), tf.int64)
    tag_rows = Rows("tags", tf.reshape(tags, rows.shape), shared[2])
    lengths = tf.cast(span_lengths(tag_rows, roles, types)[0], tf.int64)
    counts = flat(steps.as_given(steps.kept))
    with tf.control_dependencies([lengths]):
        tags = _checked_steps(steps, tf.identity(tags), counts, roles)

    # From here on, positions go by the steps that count.
    places, starts = tf.where(counts)[:, 0], tf.where(lengths > 0)[:, 0]
    number = tf.cumsum(tf.cast(counts, tf.int64)) - 1
    first, last = (tf.gather(number, x) for x in (starts, starts + tf.gather(lengths, starts) - 1))
    spans = _Spans(crf, places, tf.gather(tags, places), first, last, roles, types)
    row = tf.gather(rows.ids, starts)
    total = tf.gather(spans.totals, row)
    share = tf.exp(tf.minimum(spans.log_sums() - _filled(total == -math.inf, 0, total), 0))
    result = tf.cast(share + tf.gather(crf._poison(crf.scores), row), crf.scores.dtype)
    reason = "span_probabilities has no gradient; pass its result to tf.stop_gradient"
    return tf.raw_ops.PreventGradient(input=result, message=reason), rows.splits_of_ids(row)


def _checked_steps(
    steps: Steps, tags: tf.Tensor, counts: tf.Tensor, roles: np.ndarray
) -> tf.Tensor:
    rows = steps.rows
    has_role = tf.gather(np.append(0, roles) != 0, tf.clip_by_value(tags, -1, len(roles) - 1) + 1)
    has_path = tf.gather(rows.counts(counts & (tags >= 0)) > 0, rows.ids)

    def describe(i: tf.Tensor) -> tuple[Any, ...]:
        reason = tf.where(
            counts[i],
            " is negative at a step that counts; hide it with mask or lengths",
            " must be negative or that of 'O', since its step does not count",
        )
        return "tags", rows.locate(i), " = ", tags[i], reason

    return checked(tags, tf.where(counts, has_path & (tags < 0), has_role), describe)


class _Spans:
    """Sums over the paths that have each span, in log space.

    `places` are the flat positions of the steps that count. The `tags` are at those steps, and each
    span runs from the `first` to the `last` of them.
    """

    def __init__(
        self,
        crf: _Crf,
        places: tf.Tensor,
        tags: tf.Tensor,
        first: tf.Tensor,
        last: tf.Tensor,
        roles: np.ndarray,
        types: np.ndarray,
    ) -> None:
        steps, labels, scores = crf.steps, len(roles), _centred(_summable(crf.scores))
        forward, backward = crf._arrivals(scores), crf._arrivals(scores, reverse=True)
        self.totals = crf._totals(forward)

        def counted(x: tf.Tensor, *item_shape: int) -> tf.Tensor:
            return tf.gather(tf.reshape(steps.as_given(x), [steps.rows.size, *item_shape]), places)

        self._scores, self._forward, self._backward = (
            counted(x, labels) for x in (scores, forward, backward)
        )
        self._is_first, self._is_last = counted(steps.is_first), counted(steps.is_last)
        # Scores without steps may have no states, and then their weights are too few.
        missing = tf.maximum(labels - steps.states, 0)
        weights = tf.pad(_summable(crf.weights), [[0, missing]] * 2)
        self._start, self._weights, self._end = split_transitions(weights)

        self._tags, self._first, self._last = tf.maximum(tags, 0), first, last
        self._roles = roles
        self._type = tf.gather(types, tf.gather(self._tags, first))
        self._own = (self._type[:, None] == types) & (roles != 0)

    def log_sums(self) -> tf.Tensor:
        """A span fixes its tags, but for the first, which may be a parting one."""
        single, second = self._first == self._last, tf.minimum(self._first + 1, self._last)
        inside, later = self._inside(), tf.gather(self._tags, second)

        def starting_with(tag: tf.Tensor, entry: tf.Tensor) -> tf.Tensor:
            link = _filled(single, 0, self._weight(tag, later))
            last_tag = tf.where(single, tag, tf.gather(self._tags, self._last))
            return entry + link + inside + self._exit(last_tag)

        needs = tf.where(single, np.int64(_BEGINS | _ENDS), np.int64(_BEGINS | _EXTENDS))[:, None]
        plain, exists = self._own_tag(tf.bitwise.bitwise_and(self._roles, needs | _PARTS) == needs)
        joins = self._own & tf.gather(self._has(_CONTINUES), plain)[:, None]
        entry = self._arrival(self._first, plain, ~joins)
        if not self._has(_PARTS).any():
            return starting_with(plain, entry)

        # A stray parting tag has begun no span that the tag after it could join.
        parting, can_part = self._own_tag(self._has(_PARTS))
        stray = self._arrival(tf.maximum(self._first - 1, 0), parting, ~self._own)
        stray += self._weight(parting, plain) + self._score(self._first, plain)
        is_inside_row = can_part & ~tf.gather(self._is_first, self._first)
        entry = _either(entry, _only(is_inside_row, stray))
        parted = _only(is_inside_row, self._arrival(self._first, parting, self._own))
        return _either(_only(exists, starting_with(plain, entry)), starting_with(parting, parted))

    def _has(self, bit: int) -> np.ndarray:
        return self._roles & bit != 0

    def _own_tag(self, fits: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """For each span, the tag of its type that `fits`, and whether there is one."""
        found = self._own & fits
        tag = tf.reduce_sum(tf.cast(found, tf.int64) * np.arange(len(self._roles)), 1)
        return tag, tf.reduce_any(found, 1)

    def _weight(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        return tf.gather(flat(self._weights), before * len(self._roles) + after)

    def _score(self, step: tf.Tensor, tag: tf.Tensor) -> tf.Tensor:
        return tf.gather(flat(self._scores), step * len(self._roles) + tag)

    def _arrival(self, step: tf.Tensor, tag: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        """The paths up to `tag` at `step`, from the start or from a tag that `after` admits."""
        ways = tf.gather(self._forward, tf.maximum(step - 1, 0))
        ways += tf.gather(tf.transpose(self._weights), tag)
        before = _log_sum_exp(_only(after, ways), 1)
        before = tf.where(tf.gather(self._is_first, step), tf.gather(self._start, tag), before)
        return before + self._score(step, tag)

    def _inside(self) -> tf.Tensor:
        """The scores after the first step, and the weights after the second.

        A running sum would lose them behind one huge score, so each span has its own.
        """
        tags, first = self._tags, self._first
        size, count = tf.size(tags, tf.int64), tf.size(first, tf.int64)
        step = tf.range(size)
        begun = tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(first), first, size))
        start, end = (tf.gather(tf.pad(x, [[1, 0]]), begun) for x in (first, self._last))
        weights = self._weight(tf.maximum(previous(tags), 0), tags)
        terms = self._score(step, tags) + _filled(step == start + 1, 0, weights)
        span = tf.where((start < step) & (step <= end), begun, 0)
        return tf.math.unsorted_segment_sum(terms, span, count + 1)[1:]

    def _exit(self, tag: tf.Tensor) -> tf.Tensor:
        """The paths after `tag` at the last step, which neither extend the span nor drop it."""
        extends, parts = (tf.gather(self._has(x), tag)[:, None] for x in (_EXTENDS, _PARTS))
        spoils = tf.where(self._own, extends & self._has(_CONTINUES), parts & self._has(_PARTS))
        is_last = tf.gather(self._is_last, self._last)
        ways = tf.gather(self._backward, tf.where(is_last, self._last, self._last + 1))
        after = _log_sum_exp(_only(~spoils, ways + tf.gather(self._weights, tag)), 1)
        return tf.where(is_last, tf.gather(self._end, tag), after)


def _only(possible: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return _filled(~possible, _IMPOSSIBLE, x)


def _either(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return _log_sum_exp(tf.stack([a, b]), 0)
