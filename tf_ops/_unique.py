"""Distinct values in order of first occurrence."""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._runtime._library import ops
from tf_ops._tensors import TensorLike, _arguments, _inputs

tf.no_gradient("TfOpsUnique")
tf.no_gradient("TfOpsUniquePerRow")

_COMPARABLE = frozenset(
    (tf.bool, tf.string, tf.float16, tf.bfloat16, tf.float32, tf.float64)
    + (tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64)
)


class Unique(NamedTuple):
    y: tf.Tensor
    idx: tf.Tensor


class UniqueWithCounts(NamedTuple):
    y: tf.Tensor
    idx: tf.Tensor
    count: tf.Tensor


class UniqueAll(NamedTuple):
    values: tf.Tensor
    indices: tf.Tensor
    inverse_indices: tf.Tensor
    counts: tf.Tensor


class UniquePerRow(NamedTuple):
    values: tf.RaggedTensor
    counts: tf.RaggedTensor


def unique(
    x: TensorLike, out_idx: Any = tf.int32, name: str | None = None, *, axis: int | None = None
) -> Unique:
    """Finds the distinct values of `x`, in order of first occurrence, as `tf.unique`.

    >>> y, idx = tf_ops.unique([7, 3, 7, 9])
    >>> y.numpy().tolist(), idx.numpy().tolist()
    ([7, 3, 9], [0, 1, 0, 2])

    Args:
        x: Integers, floats, booleans or strings, of any rank. Each NaN is distinct; -0.0 is 0.0.
        out_idx: tf.int32 or tf.int64, for indices and counts.
        name: A name for the op.
        axis: Compares the slices along this axis instead of the elements.

    Returns:
        `y`, and `idx` such that `tf.gather(y, idx, axis=axis)` equals `x`.
    """
    result = _unique(x, out_idx, name, axis)
    return Unique(result.values, result.inverse_indices)


def unique_with_counts(
    x: TensorLike,
    out_idx: Any = tf.int32,
    name: str | None = None,
    *,
    axis: int | None = None,
    counts: TensorLike = None,
) -> UniqueWithCounts:
    """`unique`, and how often each value occurs.

    With `counts`, shaped like `idx`, each element adds its own count instead of 1. That merges
    partial results:

    >>> tf_ops.unique_with_counts(["a", "b", "a"], counts=[5, 1, 2]).count.numpy().tolist()
    [7, 1]
    """
    result = _unique(x, out_idx, name, axis, counts, with_counts=True)
    return UniqueWithCounts(result.values, result.inverse_indices, result.counts)


def unique_all(
    x: TensorLike, out_idx: Any = tf.int32, name: str | None = None, *, axis: int | None = None
) -> UniqueAll:
    """`unique` with everything: `(values, indices, inverse_indices, counts)`.

    `indices` are the first positions, along `axis` or in the flattened `x`.

    >>> tf_ops.unique_all([7, 7, 3]).indices.numpy().tolist()
    [0, 2]
    """
    return _unique(x, out_idx, name, axis, with_indices=True, with_counts=True)


def unique_per_row(x: TensorLike, name: str | None = None) -> UniquePerRow:
    """The distinct values along the last axis of `x`, dense, ragged or sparse, and their counts.

    >>> values, counts = tf_ops.unique_per_row([[4, 4, 2], [], [5]])
    >>> values.to_list(), counts.to_list()
    ([[4, 2], [], [5]], [[2, 1], [], [1]])
    """
    x = _inputs.with_known_rank(_comparable(x), 2)
    outputs = ops.tf_ops_unique_per_row(
        *_inputs.rows("x", x), out_splits_type=_inputs.splits_type(x), name=name
    )
    return UniquePerRow(*_inputs.ragged_results(outputs, x, x.shape.rank - 1))


def _comparable(x: TensorLike) -> TensorLike:
    x = _arguments.tensor("x", x)
    if x.dtype not in _COMPARABLE:
        raise TypeError(
            f"x must hold integers, floats, booleans or strings, but has dtype {x.dtype.name}"
        )
    return x


def _unique(
    x: TensorLike,
    out_idx: Any,
    name: str | None,
    axis: int | None,
    counts: TensorLike = None,
    **wanted: bool,
) -> UniqueAll:
    if out_idx not in (tf.int32, tf.int64):
        raise TypeError(f"out_idx must be tf.int32 or tf.int64, but is {out_idx!r}")
    x = _comparable(x)
    axes = []
    if axis is not None:
        rank = _arguments.dense("x with an axis", x).shape.rank
        axes = [_arguments.integer("axis", axis, *(() if rank is None else (-rank, rank - 1)))]
    amounts = []
    if counts is not None:
        counts = _arguments.integers("counts", counts)
        if axes:
            length = x.shape[axes[0]] if x.shape.rank else None
            _arguments.check_shape("counts", _arguments.dense("counts", counts), [length])
        else:
            x, counts = _inputs.aligned("counts", counts, "x", x)
        amounts = [counts]
    y, indices, inverse, totals = ops.tf_ops_unique(
        _arguments.flat_values(x), amounts, out_idx=out_idx, axis=axes, name=name, **wanted
    )
    return UniqueAll(y, indices, _arguments.with_flat_values(x, inverse), totals)
