"""Reads and packs the rows of tables. cc/lib/embedding/quantize.h has the format."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._runtime import _internals
from tf_ops._runtime._library import is_tracing
from tf_ops._tensors._arguments import wide_type
from tf_ops._tensors._checks import checked, shape_of, text


def row_count(table: tf.Tensor) -> tf.Tensor:
    is_handle = table.dtype == tf.resource
    shape = _internals.variable_shape(table, tf.int64) if is_handle else shape_of(table)
    known = tf.get_static_value(shape)  # A slice would add four nodes for each feature.
    return shape[0] if known is None else tf.constant(known[0])


def gather(table: tf.Tensor, ids: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Rows of a tensor, or of the variable of `dtype` behind a handle."""
    if table.dtype == tf.resource:
        return tf.raw_ops.ResourceGather(resource=table, indices=ids, dtype=dtype)
    if not table.shape[:1].num_elements():  # Padding reads row 0, even of an empty table.
        table = tf.pad(table, [[0, tf.cast(shape_of(table)[0] == 0, tf.int32)], [0, 0]])
    return tf.gather(table, ids)


def unpack(packed: tf.Tensor, bits: int, dim: int) -> tf.Tensor:
    codes = tf.cast(packed[:, :-8], tf.float32)  # A GPU would send int32 to the host to work on it.
    if bits == 4:
        high = tf.floor(codes / 16)
        codes = tf.concat([codes - 16 * high, high], 1)[:, :dim]
    scale, offset = (_floats(x) for x in (packed[:, -8:-4], packed[:, -4:]))
    return tf.ensure_shape(codes * scale + offset, [None, dim])


def _floats(quads: tf.Tensor) -> tf.Tensor:
    """A column of the finite float32 in each row of four bytes. Subnormals may become zero."""
    if not is_tracing("converted"):
        return tf.bitcast(quads, tf.float32)[:, None]
    # ONNX has no bitcast. Each step here is exact, and the top nine bits index a power of two.
    low, middle, high, top = tf.split(tf.cast(quads, tf.float32), 4, axis=1)
    exponent_bit = tf.floor(high / 128)
    leading = tf.cast(2 * top + exponent_bit, tf.int32)
    units = (np.arange(512, dtype=np.uint32) << 23).view(np.float32)
    units = np.nan_to_num(units, posinf=0, neginf=0)
    fraction = (low * 2.0**-16 + middle * 2.0**-8 + (high - 128 * exponent_bit)) * 2.0**-7
    return tf.gather(units, leading) * (1 + fraction)


def quantize_table(params: tf.Tensor, dtype: tf.DType, bits: int) -> tf.Tensor:
    if params.dtype == tf.resource:
        params = tf.raw_ops.ReadVariableOp(resource=params, dtype=dtype)
    values, top_code = tf.stop_gradient(tf.cast(params, wide_type(dtype))), 2**bits - 1
    least, greatest = (tf.cast(f(values, 1), tf.float64) for f in (tf.reduce_min, tf.reduce_max))
    reach = tf.reduce_max([greatest - least, tf.abs(least), tf.abs(greatest)], 0)
    is_finite = tf.reduce_all(tf.math.is_finite(values), 1)

    def describe(row: tf.Tensor) -> tuple[Any, ...]:
        column = tf.argmin(tf.cast(tf.math.is_finite(values[row]), tf.int32))
        endless = text(", ", column, "] = ", values[row, column], " is not finite")
        span = text("] runs from ", least[row], " to ", greatest[row])
        reason = tf.where(is_finite[row], span + ", which is too far for float32", endless)
        return "row ", row, " cannot be quantized: params[", row, reason

    scale = tf.cast((greatest - least) / top_code, tf.float32)
    scale = checked(scale, ~is_finite | (reach > float(np.finfo(np.float32).max)), describe)
    # The kernel never stores an offset of -0.0.
    offset = tf.cast(tf.where(least == 0, tf.zeros_like(least), least), tf.float32)
    step = tf.cast(tf.where(scale > 0, scale, np.inf), values.dtype)
    rise = values - tf.cast(offset, values.dtype)[:, None]
    codes = tf.cast(tf.round(tf.clip_by_value(rise / step[:, None], 0, top_code)), tf.int32)
    if bits == 4:
        low, high = tf.split(tf.pad(codes, [[0, 0], [0, tf.shape(codes)[1] % 2]]), 2, axis=1)
        codes = low + 16 * high
    ends = [tf.bitcast(x, tf.uint8) for x in (scale, offset)]
    return tf.concat([tf.cast(codes, tf.uint8), *ends], 1)
