"""Checks the contents of tensors in stock ops. XLA cannot raise, so there a result is spoiled."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tensorflow as tf

from tf_ops._build_facts import limits
from tf_ops._runtime._library import is_compiling, is_tracing


def text(*parts: Any) -> tf.Tensor:
    """Joins strings, numbers and vectors, which are written as `[1, 2]`."""

    def written(part: Any) -> tf.Tensor:
        x = tf.convert_to_tensor(part)
        if x.dtype.is_floating:
            return tf.as_string(tf.cast(x, tf.float64), shortest=True)
        if x.dtype == tf.string:
            return x
        if not x.shape.rank:
            return tf.as_string(x)
        return tf.strings.join(["[", tf.strings.reduce_join(tf.as_string(x), separator=", "), "]"])

    return tf.strings.join(list(map(written, parts)))


def flat(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 1 else tf.reshape(x, [-1])


def shape_of(x: tf.Tensor) -> tf.Tensor:
    return tf.shape(x, tf.int64)


def coordinates(position: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    return flat(position // tf.math.cumprod(shape, exclusive=True, reverse=True) % shape)


def checked(
    x: tf.Tensor,
    bad: tf.Tensor,
    describe: Callable[[tf.Tensor], Sequence[Any]],
    spoils: tf.Tensor | None = None,
    *,
    rule: str = "",
) -> tf.Tensor:
    """`x`, once nothing in `bad` is true.

    Otherwise it raises the `text` that `describe` gives for the first such flat position. Under XLA
    it spoils `x` instead: all of it, or where `spoils` is true.

    An export raises the fixed text `rule`, if there is one. Writing a message takes 30 kB of graph,
    so a check that a model may have for each feature must give a rule.
    """
    failed = tf.reduce_any(bad) if bad.shape.rank != 0 else bad
    if is_compiling():
        return _spoiled(x, failed if spoils is None else spoils)
    with _after_raising(failed, bad, describe, rule):
        if tf.executing_eagerly():
            return x
        if not (is_tracing("portable", "exported", "converted") and _can_depend(x)):
            return tf.identity(x)
        # Converters drop assertions, but every runtime refuses to read past the end of a list.
        # A NaN would not do, since their ReLU turns it into a plausible zero.
        with tf.name_scope("bad_input"), tf.device("CPU:0"):
            ones = tf.constant([1], tf.int32 if x.dtype.is_bool else x.dtype)
            one = tf.gather(ones, tf.cast(failed, tf.int32))
        return x & (one > 0) if x.dtype.is_bool else x * one


def _can_depend(x: tf.Tensor) -> bool:
    return x.dtype.is_floating or x.dtype in (tf.bool, tf.int32, tf.int64)


def _after_raising(
    failed: tf.Tensor, bad: tf.Tensor, describe: Callable[[tf.Tensor], Sequence[Any]], rule: str
) -> AbstractContextManager[Any]:
    """A context whose ops run only if `failed` is false."""

    def message() -> tf.Tensor:
        return text(*describe(tf.argmax(tf.cast(flat(bad), tf.int32))))

    def fail(failed: tf.Tensor) -> list[tf.Tensor]:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=~failed, data=[message()])]):
            return [~failed]

    if tf.executing_eagerly() and failed:
        raise tf.errors.InvalidArgumentError(None, None, message().numpy().decode())
    if tf.executing_eagerly() or is_tracing("converted"):
        return nullcontext()
    with tf.device("CPU:0"):  # Only the host can write a message.
        if rule and is_tracing("exported"):
            return tf.control_dependencies([tf.raw_ops.Assert(condition=~failed, data=[rule])])
        # A loop stands in for tf.cond, whose failing branch tf.vectorized_map would always run.
        passed = tf.while_loop(lambda x: x, fail, [failed], parallel_iterations=1)
    return tf.control_dependencies(passed)


def _spoiled(x: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    """Floats, and their gradients, become NaN. Integers become too great to be an index."""
    if x.dtype.is_floating:
        return x * tf.where(where, tf.constant(math.nan, x.dtype), 1)
    return tf.where(where, tf.constant(x.dtype.max, x.dtype), x) if x.dtype.is_integer else x


def differs(shape: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Whether two shapes differ. Padding to 32 axes lets their ranks differ too."""
    if not (shape.shape.is_fully_defined() and shape.shape == other.shape):
        # A GPU cannot pad int64.
        shape, other = (tf.concat([x, [-1] * 32], 0)[:32] for x in (shape, other))
    return tf.reduce_any(tf.not_equal(shape, other))


def with_rank(message: str, x: tf.Tensor, *ranks: int) -> tf.Tensor:
    """`x`, which must have one of `ranks`."""
    bad = tf.reduce_all(tf.not_equal(tf.rank(x), ranks))
    return checked(x, bad, lambda _: (message, ", but has shape ", flat(shape_of(x))), rule=message)


def with_shape(name: str, x: tf.Tensor, like: str, shape: tf.Tensor) -> tf.Tensor:
    """`x`, which must have `shape`, that of `like`. Broadcasting would hide a difference."""
    known = tf.get_static_value(shape)
    if known is not None and x.shape.is_fully_defined() and x.shape == known.tolist():
        return x
    return checked(
        x,
        differs(shape_of(x), shape),
        lambda _: (name, " must have shape ", shape, ", but has shape ", flat(shape_of(x))),
        rule=f"{name} must have an entry for each of {like}",
    )


def limited(x: tf.Tensor, variable: str, before: list[Any], size: Any, after: str) -> tf.Tensor:
    """`x`, once `size` is seen to be within a limit of cc/base/limits.h.

    A graph keeps the limit that was in force when it was traced.
    """
    # XLA fixes every size before it reads any input, and other runtimes have no assertions.
    if is_compiling() or is_tracing("converted"):
        return x
    size, most = tf.cast(size, tf.float64), limits[variable]
    advice = f"to raise it, set {variable} in the environment before tf_ops loads, and trace again"

    def describe(_: tf.Tensor) -> list[Any]:
        written = tf.as_string(size, shortest=True, precision=16)
        return [*before, " ", written, f" {after}, more than the limit of {most}; {advice}"]

    # A limit guards no result, so unlike `checked` it lets a converter drop it.
    failed, rule = size > most, f"the input is beyond the limit of {most}; {advice}"
    with _after_raising(failed, failed, describe, rule):
        return tf.identity(x)


def with_few_empty_rows(x: tf.Tensor, name: str, count: tf.Tensor) -> tf.Tensor:
    before = [f"the shape of {name} claims"]
    return limited(x, "TF_OPS_MAX_EMPTY_ROWS", before, count, "rows without values")
