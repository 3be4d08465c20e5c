"""Crosses, by the stock ops that the kernels equal, with the checks that those ops lack."""

from typing import Any

import tensorflow as tf

from tf_ops._portable._tensors._layout import row_splits_to_sparse
from tf_ops._portable._tensors._rows import Rows, spread
from tf_ops._tensors._checks import checked, flat, limited, shape_of, with_rank


def cross(separator: Any, **columns: Any) -> tuple[tf.Tensor, tf.Tensor]:
    values, splits, cross_splits = _columns(**columns, separator=separator)
    indices, shapes = zip(*map(row_splits_to_sparse, splits), strict=True)
    joined = tf.raw_ops.SparseCrossV2(
        indices=indices, values=values, shapes=shapes, dense_inputs=[], sep=separator
    )
    return joined.output_values, cross_splits


def cross_hashed(num_buckets: int, hash_key: int, **columns: Any) -> tuple[tf.Tensor, tf.Tensor]:
    values, splits, cross_splits = _columns(**columns)
    hashed = tf.raw_ops.RaggedCross(
        ragged_values=values,
        ragged_row_splits=splits,
        sparse_indices=[],
        sparse_values=[],
        sparse_shape=[],
        dense_inputs=[],
        input_order="R" * len(values),
        hashed_output=True,
        num_buckets=num_buckets,
        hash_key=hash_key,
        out_values_type=tf.int64,
        out_row_splits_type=tf.int64,
    )
    return hashed.output_values, cross_splits


def _columns(
    values: list[tf.Tensor],
    row_splits: list[tf.Tensor],
    is_ragged: list[bool],
    dense_last: bool,
    out_splits_type: tf.DType,
    separator: Any = None,
) -> tuple[list[tf.Tensor], list[tf.Tensor], tf.Tensor]:
    """Each column's values and row splits, in the order of crossing, and the result's splits."""
    columns = []
    for i, (x, splits) in enumerate(zip(values, spread(row_splits, is_ragged), strict=True)):
        name, x = f"inputs[{i}]", x if x.dtype == tf.string else tf.cast(x, tf.int64)
        columns.append(Rows(name, x if splits else _matrix(name, x), splits))
    counts = tf.stack([column.count for column in columns])
    count = checked(
        counts[0],
        counts != counts[0],
        lambda i: ("inputs[", i, "] has ", counts[i], " rows, but inputs[0] has ", counts[0]),
        rule="inputs must all have the same number of rows",
    )

    # The counts are doubles, which cannot wrap. They stay finite, so an empty column gives 0.
    lengths = tf.ones([count], tf.float64)
    with tf.control_dependencies([count]):
        for column in columns:
            lengths = tf.minimum(lengths, 1e280) * tf.cast(column.lengths, tf.float64)
    total = tf.reduce_sum(lengths)
    lengths = limited(lengths, "TF_OPS_MAX_CROSSES", ["inputs have"], total, "crosses")
    if out_splits_type == tf.int32:
        reason = " crosses, more than int32 row_splits can index"
        is_beyond, rule = total > tf.int32.max, f"inputs have too many{reason}"
        lengths = checked(lengths, is_beyond, lambda _: ("inputs have ", total, reason), rule=rule)
    if separator is not None:
        before = ["the crosses of inputs would take up to"]
        size = _joined_bytes(columns, lengths, separator)
        lengths = limited(lengths, "TF_OPS_MAX_CROSS_BYTES", before, size, "bytes")
    best_known = min(columns, key=lambda column: column.static_outer[0] is None)
    if dense_last:
        columns.sort(key=lambda column: not column.is_ragged)
    with tf.control_dependencies([lengths]):
        splits = [tf.identity(column.splits) for column in columns]
    return [x.values for x in columns], splits, best_known.splits_of(lengths, out_splits_type)


def _joined_bytes(columns: list[Rows], crosses: tf.Tensor, separator: Any) -> tf.Tensor:
    """The result's size as the kernel counts it. `crosses` holds their number in each row."""
    string_object, longest_integer = 24, 20
    each = string_object + (len(columns) - 1) * tf.cast(tf.strings.length(separator), tf.float64)
    for column in columns:
        if column.values.dtype != tf.string:
            each += longest_integer
            continue
        sizes = column.reduce("sum", tf.cast(tf.strings.length(column.values), tf.float64))
        each += tf.math.divide_no_nan(sizes, tf.cast(column.lengths, tf.float64))
    return tf.round(tf.reduce_sum(crosses * each))


def _matrix(name: str, x: tf.Tensor) -> tf.Tensor:
    if x.shape.rank is not None:
        return x if x.shape.rank == 2 else x[:, None]
    shape = flat(shape_of(with_rank(f"{name} must have rank 1 or 2", x, 1, 2)))
    return tf.reshape(x, [shape[0], tf.reduce_prod(shape[1:])])
