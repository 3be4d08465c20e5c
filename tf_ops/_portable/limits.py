"""The limits of cc/base/limits.h. A graph keeps those that were in force when it was traced."""

from typing import Any

import tensorflow as tf

from tf_ops._build_facts import limits
from tf_ops._portable.checks import checked
from tf_ops._runtime._library import is_compiling


def limited(x: tf.Tensor, variable: str, before: list[Any], size: Any, after: str) -> tf.Tensor:
    """`x`, once `size` is seen to be within the limit."""
    if is_compiling():  # There every size is fixed before any input is read.
        return x
    size, most = tf.cast(size, tf.float64), limits[variable]
    advice = f"to raise it, set {variable} in the environment before tf_ops loads, and trace again"

    def describe(_: tf.Tensor) -> list[Any]:
        written = tf.as_string(size, shortest=True, precision=16)
        return [*before, " ", written, f" {after}, more than the limit of {most}; {advice}"]

    return checked(x, size > most, describe)


def with_few_empty_rows(x: tf.Tensor, name: str, count: tf.Tensor) -> tf.Tensor:
    before = [f"the shape of {name} claims"]
    return limited(x, "TF_OPS_MAX_EMPTY_ROWS", before, count, "rows without values")
