"""Distinct values in order of first occurrence: see cc/lib/unique/unique.h."""

import tensorflow as tf

from tf_ops._portable._tensors._rows import Rows
from tf_ops._tensors._checks import checked, flat, shape_of, with_few_empty_rows, with_shape

# Each float type has an integer type of its size, and these bits for its infinity.
_FLOAT_BITS = {
    tf.float16: (tf.int16, 0x7C00),
    tf.bfloat16: (tf.int16, 0x7F80),
    tf.float32: (tf.int32, 0x7F80 << 16),
    tf.float64: (tf.int64, 0x7FF0 << 48),
}


def unique(
    x: tf.Tensor,
    amounts: list[tf.Tensor],
    *,
    out_idx: tf.DType,
    axis: list[int],
    with_indices: bool = False,
    with_counts: bool = False,
) -> tuple[tf.Tensor, ...]:
    x, out_idx = tf.stop_gradient(x), tf.as_dtype(out_idx)
    shape = shape_of(x)
    size = shape[axis[0]] if axis else tf.reduce_prod(shape)
    advice = " items, more than int32 can index; pass out_idx=tf.int64"
    size = checked(size, size > out_idx.max, lambda _: ("x has ", size, advice))
    if axis:
        size = with_few_empty_rows(size, "x", tf.where(tf.size(x, tf.int64) == 0, size, 0))
    with tf.control_dependencies([size]):
        count, numbers = _numbered(_keys(flat(x)))
        if axis:
            count, numbers = _numbered_slices(numbers, shape, axis[0])
    firsts = _firsts(numbers, count)
    y = tf.gather(x, firsts, axis=axis[0]) if axis else tf.gather(flat(x), firsts)
    inverse = tf.cast(numbers if axis else tf.reshape(numbers, shape), out_idx)
    inverse.set_shape([x.shape[axis[0]] if x.shape.rank else None] if axis else x.shape)

    counts = indices = tf.zeros([0], out_idx)
    if with_indices:
        indices = tf.cast(firsts, out_idx)
    if amounts:
        given = flat(with_shape("counts", amounts[0], "x", shape_of(inverse)))
        counts = _totals(given, numbers, count, out_idx)
    elif with_counts:
        counts = tf.math.unsorted_segment_sum(tf.ones_like(numbers, out_idx), numbers, count)
    return y, indices, inverse, counts


def unique_per_row(
    x: tf.Tensor, row_splits: list[tf.Tensor], out_splits_type: tf.DType
) -> tuple[tf.Tensor, ...]:
    rows = Rows("x", tf.stop_gradient(x), row_splits)
    count, numbers = _numbered(_keys(rows.values))
    count, numbers = _numbered(rows.ids * count + numbers)
    firsts = _firsts(numbers, count)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(numbers, tf.int32), numbers, count)
    splits = rows.splits_of_ids(tf.gather(rows.ids, firsts), out_splits_type)
    return tf.gather(rows.values, firsts), counts, splits


def _keys(x: tf.Tensor) -> tf.Tensor:
    """Floats are compared by their bits, since TensorFlow takes subnormal numbers for zero."""
    if not x.dtype.is_floating:
        return x if x.dtype == tf.string else tf.cast(x, tf.int64)
    integer, infinity = _FLOAT_BITS[x.dtype]
    bits = tf.cast(tf.bitcast(x, integer), tf.int64)
    size = bits & integer.max
    own_nan = tf.range(tf.size(x, tf.int64)) + (infinity + 1)
    return tf.where(size > infinity, own_nan, tf.where(size == 0, size, bits))


def _numbered(keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """How many keys are distinct, and the number of each."""
    distinct, numbers = tf.unique(keys, tf.int64)
    return tf.size(distinct, tf.int64), numbers


def _numbered_slices(numbers: tf.Tensor, shape: tf.Tensor, axis: int) -> tuple[tf.Tensor, ...]:
    outer, inner = tf.reduce_prod(shape[:axis]), tf.reduce_prod(shape[axis:][1:])
    slices = tf.transpose(tf.reshape(numbers, [outer, shape[axis], inner]), [1, 0, 2])
    slices = tf.reshape(slices, [shape[axis], outer * inner])
    # The added column gives UniqueV2 something to compare where the slices are empty.
    distinct, numbers = tf.raw_ops.UniqueV2(
        x=tf.pad(slices, [[0, 0], [0, 1]]), axis=[0], out_idx=tf.int64
    )
    return shape_of(distinct)[0], flat(numbers)


def _firsts(numbers: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return tf.math.unsorted_segment_min(tf.range(tf.size(numbers, tf.int64)), numbers, count)


def _totals(amounts: tf.Tensor, numbers: tf.Tensor, count: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    wrapped, rough = (
        tf.math.unsorted_segment_sum(tf.cast(amounts, wide), numbers, count)
        for wide in (tf.int64, tf.float64)
    )
    totals, reason = tf.cast(wrapped, dtype), f"], which does not fit in out_idx, {dtype.name}"
    overflows = tf.abs(rough - tf.cast(totals, tf.float64)) > float(dtype.max)
    return checked(
        totals, overflows, lambda i: ("counts add up to ", rough[i], " for y[", i, reason)
    )
