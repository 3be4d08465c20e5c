"""The linear-chain CRF: see cc/lib/sequence/crf.h and top_paths.cc."""

import math
from typing import Any

import tensorflow as tf

from tf_ops._portable._sequence._batch import Steps, optional_matrix, split_transitions
from tf_ops._portable._sequence._decoders import Decoder
from tf_ops._portable._tensors._floats import chosen
from tf_ops._runtime._library import is_compiling, is_tracing
from tf_ops._tensors._checks import checked, flat, limited, shape_of, text, with_shape

# Sums over paths are taken in log space and in float64, where they need no rescaling. This stands
# for -infinity in them, which would make gradients NaN.
_IMPOSSIBLE = -1e200


def crf_score(*inputs: Any, normalize: bool) -> tf.Tensor:
    *shared, tags = inputs
    crf = _Crf(*shared)
    score = crf.gold_score(tags[0]) if tags else crf.log_sums(crf.scores)
    if normalize:
        total = crf.log_sums(crf.scores if tags else crf.steps.scores)
        score -= _filled(total == -math.inf, 0, total)  # -inf less -inf would be NaN.
        # Only rounding makes a log-probability positive. Cap it at 0, but keep its gradient.
        score -= tf.stop_gradient(_filled(score <= 0, 0, score))
    return crf.steps.rows.arranged(tf.cast(score, crf.scores.dtype))


def crf_marginals(*inputs: Any) -> tf.Tensor:
    crf = _Crf(*inputs)
    return crf.steps.as_given(tf.cast(crf.marginals(), crf.scores.dtype))


def crf_decode(*inputs: Any) -> tuple[tf.Tensor, tf.Tensor]:
    *shared, k = inputs
    crf = _Crf(*shared)
    steps, rows = crf.steps, crf.steps.rows
    if k and is_tracing("converted"):
        raise ValueError(f"{tf.get_current_name_scope()}: the k best paths do not convert")
    steps.scores = tf.stop_gradient(crf.scores)
    decoder = Decoder(steps, tf.stop_gradient(crf.weights))
    trellis = decoder.forward(centring=True)
    if not k:
        tags, _ = decoder.trace_back(trellis)
        return steps.as_given(tags), rows.arranged(crf.decoded_score(tags))

    asked, most = k[0], tf.int32.max
    outside = f" is not in [0, {most}]"
    count = checked(asked, (asked < 0) | (asked > most), lambda _: ("k = ", asked, outside))
    each = tf.cast(rows.size + rows.count, tf.float64)
    size = tf.cast(tf.where(count > 1, count, 0), tf.float64) * each
    before = ["k = ", count, " asks for"]
    count = limited(count, "TF_OPS_MAX_TOP_K_TAGS", before, size, "tags and scores")
    if rows.has_int32_splits:
        longest = tf.cast(count, tf.int64) * tf.maximum(rows.size, rows.count)
        reason = " values, more than int32 row_splits can index; give the inputs int64 row_splits"
        count = checked(count, longest > most, lambda _: ("the result has ", longest, reason))
    tags, scores = _top_paths(crf, decoder, trellis, tf.cast(count, tf.int32))
    known = tf.get_static_value(asked)
    tags.set_shape([None, None, known if known is None or 0 <= known <= most else None])
    scores.set_shape([None, tags.shape[2]])
    if rows.is_ragged:  # The flat tags hold all paths of one row, then those of the next.
        inside = tf.sequence_mask(rows.lengths, shape_of(tags)[0])[:, None]
        tags = tf.transpose(tags, [1, 2, 0])
        tags = tf.boolean_mask(flat(tags), flat(tf.broadcast_to(inside, tf.shape(tags))))
        return tags, rows.arranged(scores)
    return rows.arranged(tf.transpose(tags[:-1], [1, 2, 0])), rows.arranged(scores)


def _filled(condition: tf.Tensor, value: float, x: tf.Tensor) -> tf.Tensor:
    return chosen(condition, tf.constant(value, x.dtype), x)


def _log_sum_exp(x: tf.Tensor, axis: int) -> tf.Tensor:
    top = tf.stop_gradient(tf.reduce_max(x, axis, keepdims=True))
    return tf.math.log(tf.reduce_sum(tf.exp(x - top), axis)) + tf.squeeze(top, axis)


def _summable(x: tf.Tensor) -> tf.Tensor:
    x = tf.cast(x, tf.float64)
    return _filled(~((x > _IMPOSSIBLE) & (x < math.inf)), _IMPOSSIBLE, x)


def _centred(scores: tf.Tensor) -> tf.Tensor:
    """A shift changes no probability, and keeps one huge score from swamping all later ones."""
    top = tf.stop_gradient(tf.reduce_max(scores, 2, keepdims=True))
    return scores - _filled(top <= _IMPOSSIBLE, 0, top)


class _Crf:
    """`scores` and `weights` are -infinity where a constraint forbids them."""

    def __init__(
        self,
        scores: tf.Tensor,
        transitions: tf.Tensor,
        row_splits: list[tf.Tensor],
        lengths: list[tf.Tensor],
        mask: list[tf.Tensor],
        allowed_transitions: list[tf.Tensor],
        allowed_tags: list[tf.Tensor],
    ) -> None:
        self.steps = steps = Steps(scores, row_splits, lengths, mask)
        shape = flat(shape_of(scores))
        if not steps.scores.shape[-1]:
            steps.scores = checked(
                steps.scores,
                (steps.states == 0) & (steps.rows.size > 0),
                lambda _: ("scores must have a state, but has shape ", shape),
            )
        self._transitions = transitions
        self.weights = steps.bounded("transitions", transitions, 0)
        steps.check_weights("transitions", self.weights, -math.inf, scores.dtype.max)

        self._allowed = tf.ones_like(self.weights, tf.bool)
        if (allowed := optional_matrix(allowed_transitions)) is not None:
            self._allowed = steps.bounded("allowed_transitions", allowed, True)
            self.weights = _filled(~self._allowed, -math.inf, self.weights)
        self.scores, self._allowed_tags = steps.scores, tf.ones_like(steps.scores, tf.bool)
        if allowed_tags:
            within = with_shape("allowed_tags", allowed_tags[0], "scores", shape)
            self._allowed_tags = steps.by_time(tf.reshape(within, shape_of(steps.rows.values)))
            forbidden = ~self._allowed_tags & ~tf.math.is_nan(self.scores)
            self.scores = _filled(forbidden, -math.inf, self.scores)

    def _arrivals(self, scores: tf.Tensor, reverse: bool = False) -> tf.Tensor:
        """`[T, B, S]`: the sum over the paths up to each state, its own score included."""
        steps = self.steps
        begins = (steps.is_last if reverse else steps.is_first)[..., None]

        def sweep(scores: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
            start, matrix, _ = split_transitions(tf.transpose(weights) if reverse else weights)

            def step(sums: tf.Tensor, score: tf.Tensor, begins: tf.Tensor) -> tf.Tensor:
                return chosen(begins, start, _log_sum_exp(sums[:, :, None] + matrix, 1)) + score

            return steps.scan(step, tf.zeros_like(scores[0]), scores, begins, reverse=reverse)

        # A tape outside XLA cannot get the values that a loop keeps, so they are recomputed.
        run = tf.recompute_grad(sweep) if is_compiling() else sweep
        return run(scores, _summable(self.weights))

    def _totals(self, arrivals: tf.Tensor) -> tf.Tensor:
        ends = arrivals[-1] + split_transitions(_summable(self.weights))[2]
        total = _log_sum_exp(tf.pad(ends, [[0, 0], [0, 1]], constant_values=_IMPOSSIBLE), 1)
        total = _filled(total < _IMPOSSIBLE / 2, -math.inf, total)
        return _filled(self.steps.lengths == 0, 0, total)

    def _poison(self, scores: tf.Tensor) -> tf.Tensor:
        """`[B]`: NaN for a row with a score of NaN or +infinity, and otherwise 0.

        Such a row's gradients are NaN too, unless it has no part in the loss.
        """
        spoiled = self.steps.has(tf.math.is_nan(scores) | (scores == math.inf))
        factor = _filled(spoiled, math.nan, tf.zeros_like(spoiled, tf.float64))
        if is_tracing("converted"):  # The rest is for gradients, and has an op that ONNX lacks.
            return factor
        counted = tf.cast(_filled(~self.steps.kept[..., None], 0, scores), tf.float64)
        transitions = tf.cast(tf.reduce_sum(self._transitions), tf.float64)
        inputs = tf.reduce_sum(counted, [0, 2]) + transitions
        return tf.math.multiply_no_nan(factor, _filled(~spoiled, 0, inputs)) + factor

    def log_sums(self, scores: tf.Tensor) -> tf.Tensor:
        return self._totals(self._arrivals(_summable(scores))) + self._poison(scores)

    def marginals(self) -> tf.Tensor:
        scores = _centred(_summable(self.scores))
        forward, backward = self._arrivals(scores), self._arrivals(scores, reverse=True)
        sums = forward + backward - scores
        marginals = tf.exp(sums - _log_sum_exp(sums, 2)[..., None])
        # The logarithm of a zero would send back a gradient of infinity.
        is_zero = (marginals == 0) | (self._totals(forward) == -math.inf)[:, None]
        marginals = _filled(is_zero, 0, marginals) + self._poison(self.scores)[:, None]
        return _filled(~self.steps.kept[..., None], 0, marginals)

    def _links(self, tags: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Flat positions in `weights`, `[T, B]`: into each tag, and from it to the end."""
        states = self.steps.states
        before = tf.where(self.steps.index > 0, self._tags_before(tags), states)
        return before * (states + 1) + tags, tags * (states + 1) + states

    def _tags_before(self, tags: tf.Tensor) -> tf.Tensor:
        """The tag of the step before each, across any holes."""
        steps = self.steps
        if is_tracing("converted"):  # Other runtimes have no segment sums.
            latest = steps.scan(lambda _, tag: tag, tags[0], tags)
            return tf.concat([latest[:1], latest[:-1]], 0)
        width, rows = shape_of(tags)[0], tf.range(shape_of(tags)[1])
        slots = rows * (width + 1) + tf.cast(steps.index, tf.int64) + 1
        packed = tf.math.unsorted_segment_sum(
            _filled(~steps.kept, 0, tags), slots, tf.size(rows, tf.int64) * (width + 1)
        )
        return tf.gather(packed, tf.maximum(slots - 1, 0))

    def _path_score(self, tags: tf.Tensor, links: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        steps, weights = self.steps, flat(tf.cast(self.weights, tf.float64))
        is_tag = (tags[..., None] == tf.range(steps.states)) & steps.kept[..., None]
        scores = tf.reduce_sum(tf.cast(_filled(~is_tag, 0, self.scores), tf.float64), 2)
        into, out = (tf.gather_nd(weights, x[..., None]) for x in links)
        parts = scores + _filled(~steps.kept, 0, into) + _filled(~steps.is_last, 0, out)
        return tf.reduce_sum(parts, 0)

    def decoded_score(self, tags: tf.Tensor) -> tf.Tensor:
        path = tf.cast(tf.maximum(tags, 0), tf.int64)
        score = self._path_score(path, self._links(path))
        score = _filled(self.steps.has(tags[..., None] < 0), -math.inf, score)
        score = _filled(self.steps.has(tf.math.is_nan(self.scores)), math.nan, score)
        return tf.cast(score, self.scores.dtype)

    def gold_score(self, given: tf.Tensor) -> tf.Tensor:
        steps, states = self.steps, self.steps.states
        given = tf.cast(steps.rows.aligned("tags", given), tf.int64)
        tags = steps.by_time(given)
        outside = (tags < 0) | (tags >= states)
        tags = _filled(outside, 0, tags)
        links = into, out = self._links(tags)
        is_tag = tags[..., None] == tf.range(states)
        faults = [
            outside,
            tf.reduce_any(is_tag & ~self._allowed_tags, 2),
            ~tf.gather(flat(self._allowed), into),
            ~tf.gather(flat(self._allowed), out) & steps.is_last,
        ]
        bad = tf.reduce_any(faults, 0) & steps.kept
        found, before = flat(steps.as_given(tf.stack(faults, 2))), flat(steps.as_given(into))

        def describe(i: tf.Tensor) -> tuple[Any, ...]:
            previous, by = before[i] // (states + 1), " by allowed_transitions"
            where = tf.where(previous == states, "at the start", text("after ", previous))
            reasons = [
                text(" is not in [0, ", states, ")"),
                " is forbidden there by allowed_tags",
                text(" is forbidden ", where, by),
                f" is forbidden at the end{by}",
            ]
            reason = tf.stack(reasons)[tf.argmax(tf.cast(found[4 * i : 4 * i + 4], tf.int32))]
            return "tags", steps.rows.locate(i), " = ", given[i], reason

        score = self._path_score(tags, links)
        return checked(score, steps.as_given(bad), describe, tf.reduce_any(bad, 0))


def _top_paths(
    crf: _Crf, decoder: Decoder, trellis: tf.Tensor, k: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Tags `[T, B, k]` and scores `[B, k]`. Each path is a detour from a better one."""
    length, rows, states = tf.unstack(tf.shape(trellis), 3)
    times, ranks = tf.range(length)[:, None], tf.range(k)
    # Each detour has a loss, and one number that packs its parent, its step and its state. States
    # count downwards, so that ties go to the highest.
    per_path, width = tf.cast(length * states, tf.int64), tf.cast(tf.maximum(states, 1), tf.int64)
    per_path = tf.maximum(per_path, 1)

    def add_path(rank: tf.Tensor, *found: tf.Tensor) -> tuple[tf.Tensor, ...]:
        paths, scores, losses, detours = found
        loss, detour = losses[:, 0], detours[:, 0]
        parent, turn, state = (
            tf.cast(x, tf.int32)
            for x in (detour // per_path, detour % per_path // width, detour % width)
        )
        turn = tf.where(rank == 0, length, turn)
        followed = tf.reduce_max(tf.where(ranks == parent[:, None], paths, -1), 2)
        forced = tf.where(times > turn, followed, tf.where(times == turn, states - 1 - state, -1))
        tags, onward = decoder.trace_back(trellis, forced)
        exists = loss < math.inf
        tags = tf.where(exists, tags, -1)
        score = crf.decoded_score(tags)
        score = _filled(~exists & ~tf.math.is_nan(score), -math.inf, score)
        # These scores round otherwise than the losses that ranked the paths, so keep them in order.
        previous = tf.reduce_min(scores, 1)
        score = tf.where(previous < score, previous, score)

        values = tf.cast(trellis + onward, tf.float64)
        is_tag = tags[..., None] == tf.range(states)
        taken = tf.reduce_sum(_filled(~is_tag, 0, values), 2, keepdims=True)
        new = loss[:, None] + _filled(values == taken, 0, taken - values)
        is_open = ((tags >= 0) & (times < turn))[..., None] & ~is_tag & (new < math.inf)
        new = tf.transpose(_filled(~is_open, math.inf, new)[..., ::-1], [1, 0, 2])
        numbers = tf.cast(rank, tf.int64) * per_path + tf.range(tf.cast(length * states, tf.int64))
        losses = _requeued(losses, math.inf, tf.reshape(new, [rows, length * states]))
        detours = _requeued(detours, 0, tf.broadcast_to(numbers, [rows, length * states]))
        gains, best = tf.math.top_k(-losses, k)
        return (
            rank + 1,
            tf.where(ranks == rank, tags[..., None], paths),
            tf.where(ranks == rank, score[:, None], scores),
            -gains,
            tf.gather(detours, best, batch_dims=1),
        )

    start = (
        tf.constant(0),
        tf.fill([length, rows, k], -1),
        tf.fill([rows, k], tf.constant(math.inf, trellis.dtype)),
        _filled(ranks > 0, math.inf, tf.zeros([rows, k], tf.float64)),
        tf.zeros([rows, k], tf.int64),
    )
    shapes = tuple(tf.TensorShape([None] * x.shape.rank) for x in start)
    _, paths, scores, _, _ = tf.while_loop(lambda rank, *_: rank < k, add_path, start, shapes)
    paths.set_shape([*trellis.shape[:2], None])
    return paths, tf.stop_gradient(scores)


def _requeued(queue: tf.Tensor, fill: float, new: tf.Tensor) -> tf.Tensor:
    """Drops the first of each row, and appends `fill` and `new`."""
    return tf.concat([tf.pad(queue[:, 1:], [[0, 0], [0, 1]], constant_values=fill), new], 1)
