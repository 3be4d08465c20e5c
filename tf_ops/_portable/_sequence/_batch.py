"""What the decoders and the CRF share: see cc/lib/sequence/batch.h and transitions.h."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._portable._sequence._scan import scan
from tf_ops._portable._tensors._floats import chosen
from tf_ops._portable._tensors._rows import Rows
from tf_ops._runtime._library import is_compiling
from tf_ops._tensors import _checks
from tf_ops._tensors._checks import checked, flat, shape_of


class Steps:
    """A batch with time first: `scores` is `[T, B, S]`, and the others are `[T, B]`.

    There is one step more than was given. It does not count, and it keeps loops from being empty.
    """

    def __init__(
        self,
        scores: tf.Tensor,
        row_splits: list[tf.Tensor],
        lengths: list[tf.Tensor],
        mask: list[tf.Tensor],
        lengths_name: str = "lengths",
    ) -> None:
        if scores.shape.rank is None:
            wanted = "scores must be [batch, steps, states] or [steps, states]"
            scores = _checks.with_rank(wanted, scores, 2, 3)
        # The gradient of a compiled function is compiled too, but may be traced outside of it.
        self._for_xla = is_compiling()
        self.rows = rows = Rows("scores", scores, row_splits, 1)
        if not scores.shape.num_elements():
            rows.values = _with_few_unfilled_places(rows)
        known = rows.values.shape[-1]  # With that, a converter folds the matrices into constants.
        self.states = shape_of(scores)[-1] if known is None else tf.constant(known, tf.int64)
        self.scores = self.by_time(rows.values)
        counts = rows.aligned("mask", mask[0]) if mask else tf.ones([rows.size], tf.bool)
        self.kept = self.by_time(counts)
        if lengths:
            self._limit(lengths_name, tf.cast(flat(lengths[0]), tf.int64))
        number = tf.cumsum(tf.cast(self.kept, tf.int32))
        self.lengths, self.index = number[-1], number - 1  # Both go by the steps that count.
        self.is_first = self.kept & (self.index == 0)
        self.is_last = self.kept & (number == self.lengths)

    def _limit(self, name: str, given: tf.Tensor) -> None:
        size, count, room = tf.size(given, tf.int64), self.rows.count, self.rows.lengths
        lengths = checked(
            given,
            size != count,
            lambda _: (name, " has ", size, " entries, but scores has ", count, " rows"),
        )
        bad = (lengths < 0) | (lengths > room)
        self.scores = checked(
            self.scores,
            bad,
            lambda i: (name, "[", i, "] = ", given[i], " is not in [0, ", room[i], "]"),
            bad[:, None],
        )
        # Under XLA a bad row counts in full, so that its NaN is seen.
        within = bad | (tf.range(shape_of(self.kept)[0])[:, None] < lengths)
        self.kept = tf.ensure_shape(self.kept & within, self.kept.shape)

    def by_time(self, x: tf.Tensor) -> tf.Tensor:
        """Turns a flat axis of steps into `[T, B]`."""
        x = swapped(self.rows.padded(x))
        return tf.concat([x, tf.zeros(tf.concat([[1], shape_of(x)[1:]], 0), x.dtype)], 0)

    def as_given(self, x: tf.Tensor) -> tf.Tensor:
        """Turns `[T, B]` back into the axes in which the scores were given."""
        return self.rows.unpadded(swapped(x[:-1]))

    def has(self, condition: tf.Tensor) -> tf.Tensor:
        """For each row, whether `condition`, `[T, B, S]`, holds at a step that counts."""
        return tf.reduce_any(tf.reduce_any(condition, 2) & self.kept, 0)

    def scan(
        self, step: Callable[..., Any], start: Any, *inputs: tf.Tensor, reverse: bool = False
    ) -> Any:
        """The values of `state = step(state, *inputs[t])`, which skips steps that do not count."""

        def advance(state: Any, kept: tf.Tensor, *arguments: tf.Tensor) -> Any:
            def choose(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
                result = chosen(kept if old.shape.rank == 1 else kept[:, None], new, old)
                result.set_shape(old.shape)
                return result

            return tf.nest.map_structure(choose, step(state, *arguments), state)

        return scan(advance, start, (self.kept, *inputs), reverse, self._for_xla)

    def bounded(
        self, name: str, matrix: tf.Tensor, fill: Any, start_and_end: str = "by_shape"
    ) -> tf.Tensor:
        """`matrix` as `[S + 1, S + 1]`, with `fill` where it says nothing and in the corner."""
        if matrix.dtype.is_bool:  # ONNX Runtime cannot pad booleans.
            return self.bounded(name, tf.cast(matrix, tf.float32), float(fill), start_and_end) > 0
        states, known = self.states, self.scores.shape[-1]
        if not (known and matrix.shape.num_elements()):  # Otherwise it was checked while tracing.
            shape, plain = flat(shape_of(matrix)), tf.stack([states] * 2)
            larger = plain + 1
            choices = {"no": [plain], "yes": [larger], "by_shape": [plain, larger]}[start_and_end]
            is_needed = (tf.size(matrix) > 0) & ((states > 0) | (self.rows.size > 0))
            bad = is_needed & tf.reduce_all([_checks.differs(shape, choice) for choice in choices])
            has = name, " has shape ", shape, ", but ", states, " states need "
            needs = plain, " without start and end states, or ", larger, " with them"
            flag = "" if start_and_end == "by_shape" else " (use_start_and_end_states)"
            matrix = checked(matrix, bad, lambda _: (*has, *needs, flag))
            size = tf.where(tf.size(matrix) > 0, tf.reduce_max(shape), 0)
            matrix = tf.reshape(matrix, [size, size])[: states + 1, : states + 1]
        missing, fill = states + 1 - shape_of(matrix)[0], tf.constant(fill, matrix.dtype)
        matrix = tf.pad(matrix, [[0, missing]] * 2, constant_values=fill)
        is_state = tf.range(states + 1) < states
        matrix = chosen(is_state[:, None] | is_state, matrix, fill)
        matrix.set_shape([None if known is None else known + 1] * 2)
        return matrix

    def check_weights(
        self, name: str, weights: tf.Tensor, least: float, greatest: float = math.inf
    ) -> None:
        """Ties the check to the scores, on which every result depends. XLA spoils them instead."""
        negative = " must not be negative in product space; for logarithms, pass use_log_space=True"

        def describe(i: tf.Tensor) -> tuple[Any, ...]:
            weight = flat(weights)[i]
            reason = tf.where(weight < least, negative, " must be finite or -inf")
            reason = tf.where(tf.math.is_nan(weight), " must be a number", reason)
            return name, _checks.coordinates(i, shape_of(weights)), " = ", weight, reason

        self.scores = checked(self.scores, ~((weights >= least) & (weights <= greatest)), describe)


def _with_few_unfilled_places(rows: Rows) -> tf.Tensor:
    """Limits empty scores. Unlike a kernel, `Steps` pays for an axis even if another is empty."""
    values = rows.values
    sizes = tf.stack([rows.count, rows.shape[-1], shape_of(values)[-1]])
    places = tf.reduce_prod(tf.cast(tf.maximum(sizes, 1), tf.float64))
    claimed = tf.where(tf.size(values, tf.int64) == 0, places, 0)
    before = ["empty scores would take"]
    return _checks.limited(values, "TF_OPS_MAX_EMPTY_ROWS", before, claimed, "places")


def swapped(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])


def split_transitions(bounded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The weights from the start, between the states, and to the end."""
    return bounded[-1, :-1], bounded[:-1, :-1], bounded[:-1, -1]


def optional_matrix(given: list[Any]) -> tf.Tensor | None:
    matrix = tf.convert_to_tensor(given[0]) if given else None
    return None if matrix is None or matrix.shape.num_elements() == 0 else matrix
