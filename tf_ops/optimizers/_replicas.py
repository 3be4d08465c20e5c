"""Adds up the gradients of the replicas of a distribution strategy."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def sum_over_replicas(grads: list[Any], variables: Sequence[Any]) -> list[Any]:
    """Sums gradients whose ids were checked. Sparse ones are only joined, so rows may repeat."""
    shared = {
        i: _with_filler(gradient)
        for i, gradient in enumerate(grads)
        if gradient is not None and not getattr(variables[i], "overwrite_with_gradient", False)
    }
    totals = tf.distribute.get_replica_context().all_reduce("SUM", shared) if shared else {}
    return [
        _without_fillers(totals[i]) if i in totals else gradient for i, gradient in enumerate(grads)
    ]


def _with_filler(gradient: Any) -> Any:
    """Adds a row -1. TensorFlow's all-reduce crashes the process if no worker has any rows."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    padding = [[1, 0]] + [[0, 0]] * (gradient.values.shape.rank - 1)
    ids = tf.concat([[-1], gradient.indices], 0)  # A GPU cannot pad int64.
    return tf.IndexedSlices(tf.pad(gradient.values, padding), ids, gradient.dense_shape)


def _without_fillers(gradient: Any) -> Any:
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    real = tf.where(gradient.indices >= 0)[:, 0]
    values, ids = (tf.gather(x, real) for x in (gradient.values, gradient.indices))
    return tf.IndexedSlices(values, ids, gradient.dense_shape)
