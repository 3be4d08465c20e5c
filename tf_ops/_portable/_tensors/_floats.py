"""Choices and maxima of floats that keep their infinities when a graph is converted."""

import math
from typing import Any

import tensorflow as tf

from tf_ops._runtime._library import is_tracing


def chosen(condition: tf.Tensor, x: Any, y: Any) -> tf.Tensor:
    """`tf.where`, for floats that may be infinite or NaN on the side that is not chosen.

    tf2onnx writes a choice as `condition * x + ~condition * y`, and zero times infinity is NaN. It
    spares one whose condition is a test for NaN. Our own conversion tells it to spare them all.
    """
    is_float = any(tf.is_tensor(side) and side.dtype.is_floating for side in (x, y))
    if is_float and is_tracing("portable", "exported"):
        condition = tf.math.is_nan(tf.where(condition, math.nan, 0.0))
    return tf.where(condition, x, y)


def greatest(x: tf.Tensor, axis: int, keepdims: bool = False) -> tf.Tensor:
    """`tf.reduce_max`. LiteRT starts from the least finite float, and so never gives -infinity."""
    top = tf.reduce_max(x, axis, keepdims)
    if not is_tracing("converted"):
        return top
    return tf.where(tf.reduce_any(x > -math.inf, axis, keepdims), top, -math.inf)
