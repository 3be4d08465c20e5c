"""Rewrites ops that a converter refuses or gets wrong, in any layer, as equals that it converts."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops._export._converted._frozen import Frozen


def _size_lists(graph: Frozen, loop: tf.Operation) -> None:
    """Lets the batch vary in a recurrent layer or a decoder in LiteRT.

    Their loops write lists whose element shape is a constant such as `[-1, units]`, but the
    converter needs it known or computed. A list that they read, `[time, batch, ...]`, has the size.
    """
    read = [x.op.inputs[0] for x in loop.inputs if x.op.type == "TensorListFromTensor"]
    steps = next((x for x in read if (x.shape.rank or 0) >= 2), None)
    for op in (x.op for x in loop.inputs if x.op.type == "TensorListReserve"):
        sizes = tf.get_static_value(op.inputs[0])
        if steps is not None and _lacks_only_the_batch(sizes):
            build = functools.partial(_sized_list, sizes[1:], op.get_attr("element_dtype"))
            graph.replace(op, build, steps, op.inputs[1])


def _lacks_only_the_batch(sizes: Any) -> bool:
    return sizes is not None and sizes.ndim == 1 and [*sizes[:1]] == [-1] and -1 not in sizes[1:]


def _sized_list(inner: Sequence[int], dtype: tf.DType, steps: tf.Tensor, count: tf.Tensor) -> Any:
    shape = tf.stack([tf.shape(steps)[1], *inner])
    return tf.raw_ops.TensorListReserve(
        element_shape=shape, num_elements=count, element_dtype=dtype
    )


def _expand_instead(graph: Frozen, op: tf.Operation) -> None:
    """LiteRT refuses a slice such as `x[..., None]` if two sizes of `x` may vary."""
    names = ("new_axis", "ellipsis", "begin", "end", "shrink_axis")
    new, ellipsis, begin, end, shrunk = (op.get_attr(f"{name}_mask") for name in names)
    strides = tf.get_static_value(op.inputs[3])
    if strides is None or (strides != 1).any() or shrunk or new.bit_count() != 1:
        return
    if (new | ellipsis | begin & end).bit_count() == len(strides):  # Each other axis stays whole.
        place = new.bit_length() - 1
        axis = place - len(strides) if 0 < ellipsis < new else place
        graph.replace(op, lambda x: tf.expand_dims(x, axis), op.inputs[0])


def _split_by_sizes(graph: Frozen, op: tf.Operation) -> None:
    """LiteRT splits int64 only into parts of given sizes."""
    axis, x = tf.get_static_value(op.inputs[0]), op.inputs[1]
    if x.dtype == tf.int64 and axis is not None and x.shape.rank and x.shape[axis]:
        sizes = [x.shape[axis] // len(op.outputs)] * len(op.outputs)
        graph.replace(op, lambda x: tf.split(x, sizes, axis), x)


def _softplus_without_overflow(graph: Frozen, op: tf.Operation) -> None:
    """LiteRT takes the logarithm of 1 + exp(x), which stops growing at 88."""
    graph.replace(op, lambda x: tf.nn.relu(x) + tf.math.log(1 + tf.exp(-tf.abs(x))), *op.inputs)


def _multiply_as_floats(graph: Frozen, op: tf.Operation) -> None:
    """LiteRT cannot multiply plain matrices of int8, as Keras' quantized `Dense` does."""

    def build(*matrices: tf.Tensor) -> tf.Tensor:
        a, b = (tf.cast(x, tf.float32) for x in matrices)
        product = tf.matmul(a, b, adjoint_a=op.get_attr("adj_x"), adjoint_b=op.get_attr("adj_y"))
        return tf.cast(product, tf.int32)

    if [x.dtype for x in (*op.inputs, *op.outputs)] == [tf.int8, tf.int8, tf.int32]:
        graph.replace(op, build, *op.inputs)


def _round_down(graph: Frozen, op: tf.Operation) -> None:
    """tf2onnx rounds the quotient of integers towards zero."""

    def build(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        quotient = a // b
        rest = a - quotient * b
        is_too_great = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
        quotient -= tf.cast(is_too_great, a.dtype)
        return quotient if op.type == "FloorDiv" else a - quotient * b

    if op.inputs[0].dtype in (tf.int32, tf.int64):
        graph.replace(op, build, *op.inputs)


def _no_class_if_negative(graph: Frozen, op: tf.Operation) -> None:
    """ONNX counts a negative index from the end."""

    def build(indices: tf.Tensor, depth: tf.Tensor, on: tf.Tensor, off: tf.Tensor) -> tf.Tensor:
        indices = tf.cast(indices, tf.int64)
        indices = tf.where(indices < 0, tf.cast(depth, tf.int64), indices)
        return tf.one_hot(indices, depth, on, off, op.get_attr("axis"))

    graph.replace(op, build, *op.inputs)


def _count_boundaries(graph: Frozen, op: tf.Operation) -> None:
    """tf2onnx lacks the op behind `Discretization`."""

    def build(x: tf.Tensor) -> tf.Tensor:
        x = x if x.dtype == tf.float64 else tf.cast(x, tf.float32)
        boundaries = tf.constant(op.get_attr("boundaries"), x.dtype)
        above = tf.cast(tf.expand_dims(x, -1) < boundaries, tf.int32)
        return boundaries.shape[0] - tf.reduce_sum(above, -1)

    graph.replace(op, build, *op.inputs)


def _log_of_sum(graph: Frozen, op: tf.Operation) -> None:
    """tf2onnx lacks `log1p`."""
    graph.replace(op, lambda x: tf.math.log(1 + x), *op.inputs)


def _sign_without_bits(graph: Frozen, op: tf.Operation) -> None:
    """Keras' `argmax` and `argmin` look for -0.0 by its sign bit, which neither format can read."""
    source, mask = op.inputs[0].op, tf.get_static_value(op.inputs[1])
    is_of_floats = source.type == "Bitcast" and source.inputs[0].dtype == tf.float32
    if is_of_floats and mask is not None and not mask.ndim and mask == tf.int32.min:
        graph.replace(op, lambda x: tf.where((x < 0) | (1 / x < 0), mask, 0), source.inputs[0])


FOR_ONNX = {
    "BitwiseAnd": _sign_without_bits,
    "Bucketize": _count_boundaries,
    "FloorDiv": _round_down,
    "FloorMod": _round_down,
    "Log1p": _log_of_sum,
    "OneHot": _no_class_if_negative,
}
FOR_LITERT = {
    "BatchMatMulV3": _multiply_as_floats,
    "BitwiseAnd": _sign_without_bits,
    "Softplus": _softplus_without_overflow,
    "Split": _split_by_sizes,
    "StatelessWhile": _size_lists,
    "StridedSlice": _expand_instead,
    "While": _size_lists,
}
