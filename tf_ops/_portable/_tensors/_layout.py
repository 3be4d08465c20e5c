"""The ops of cc/ops/layout.cc."""

from typing import Any

import tensorflow as tf

from tf_ops._portable._tensors._rows import previous, row_ids, splits_of
from tf_ops._tensors._checks import (
    checked,
    coordinates,
    differs,
    flat,
    shape_of,
    text,
    with_few_empty_rows,
)


def sparse_to_row_splits(indices: tf.Tensor, dense_shape: tf.Tensor, argument: str) -> tf.Tensor:
    negative = (f"{argument}.dense_shape = ", dense_shape, " must not be negative")
    rule = f"{argument}.dense_shape must not be negative"
    outer = checked(dense_shape[:-1], dense_shape < 0, lambda _: negative, rule=rule)
    count, size = (tf.cast(x, tf.float64) for x in (outer, shape_of(indices)[0]))
    outer = with_few_empty_rows(outer, argument, tf.reduce_prod(count) - size)
    rows = tf.reduce_sum(indices[:, :-1] * tf.math.cumprod(outer, 0, True, reverse=True), 1)
    outside = tf.reduce_any((indices < 0) | (indices >= dense_shape), 1)

    def describe(i: tf.Tensor) -> tuple[Any, ...]:
        disorder = " is out of row order; call tf.sparse.reorder first"
        reason = tf.where(outside[i], text(" is outside the dense shape ", dense_shape), disorder)
        return f"{argument}.indices[", i, "] = ", indices[i], reason

    rule = f"{argument}.indices must be within the dense shape, and in row order"
    rows = checked(rows, outside | (rows < previous(rows)), describe, rule=rule)
    return splits_of(tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, tf.reduce_prod(outer)))


def row_splits_to_sparse(row_splits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    splits = tf.cast(row_splits, tf.int64)
    rows = row_ids(splits, splits[-1])
    places = tf.range(splits[-1]) - tf.gather(splits, rows)
    longest = tf.maximum(tf.reduce_max(splits[1:] - splits[:-1]), 0)
    return tf.stack([rows, places], 1), tf.stack([tf.size(splits, tf.int64) - 1, longest])


def match_layout(actual: Any, expected: Any, then: tf.Tensor, message: str) -> tf.Tensor:
    shape, wanted_shape = flat(shape_of(actual)), flat(shape_of(expected))
    given, wanted = (tf.cast(flat(x), tf.int64) for x in (actual, expected))
    size = tf.minimum(tf.size(given), tf.size(wanted))
    then = checked(
        then,
        differs(shape, wanted_shape),
        lambda _: (message, " has shape ", shape, ", not ", wanted_shape),
        rule=f"{message} has another shape",
    )
    return checked(
        tf.stop_gradient(then),
        (given[:size] != wanted[:size]) & ~differs(shape, wanted_shape),
        lambda i: (message, coordinates(i, shape), " = ", given[i], ", not ", wanted[i]),
        rule=f"{message} differs",
    )
