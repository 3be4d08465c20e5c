"""Distinct values in order of first occurrence."""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._runtime import _direct
from tf_ops._runtime._internals import EagerTensor, type_number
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
        x: Tensor of integers, floats, booleans or strings, of any rank. Without `axis` it may be
            ragged or sparse. Each NaN is distinct, and -0.0 equals 0.0.
        out_idx: `tf.int32` or `tf.int64`. The type of indices and counts. Defaults to `tf.int32`.
        name: String. A name for the op. Defaults to None.
        axis: Integer. Compares the slices along this axis. Defaults to None, which compares
            elements.

    Returns:
        A named tuple of the distinct values `y`, and `idx` such that `tf.gather(y, idx, axis=axis)`
        equals `x`.

    Raises:
        TypeError: If `x` or `out_idx` has another type, or `axis` is given and `x` is not dense.
        ValueError: If `axis` is not an axis of `x`.
        tf.errors.InvalidArgumentError: If `out_idx` cannot hold an index.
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
    """Finds the distinct values of `x`, in order of first occurrence, and how often each occurs.

    >>> tf_ops.unique_with_counts(["a", "b", "a"], counts=[5, 1, 2]).count.numpy().tolist()
    [7, 1]

    Args:
        x: Tensor of integers, floats, booleans or strings, of any rank. Without `axis` it may be
            ragged or sparse. Each NaN is distinct, and -0.0 equals 0.0.
        out_idx: `tf.int32` or `tf.int64`. The type of indices and counts. Defaults to `tf.int32`.
        name: String. A name for the op. Defaults to None.
        axis: Integer. Compares the slices along this axis. Defaults to None, which compares
            elements.
        counts: Integer tensor, shaped like `idx`. What each element adds to its value's count,
            which serves to merge partial results. Defaults to None, for 1 each.

    Returns:
        A named tuple of the distinct values `y`, `idx` such that `tf.gather(y, idx, axis=axis)`
        equals `x`, and a `count` for each of `y`.

    Raises:
        TypeError: If `x`, `out_idx` or `counts` has another type, or `axis` is given and `x` is not
            dense.
        ValueError: If `axis` is not an axis of `x`, or `counts` has another shape.
        tf.errors.InvalidArgumentError: If `out_idx` cannot hold an index or a count, or `counts`
            has other rows than `x`.
    """
    result = _unique(x, out_idx, name, axis, counts, with_counts=True)
    return UniqueWithCounts(result.values, result.inverse_indices, result.counts)


def unique_all(
    x: TensorLike, out_idx: Any = tf.int32, name: str | None = None, *, axis: int | None = None
) -> UniqueAll:
    """Finds the distinct values of `x`, in order of first occurrence, with positions and counts.

    >>> tf_ops.unique_all([7, 7, 3]).indices.numpy().tolist()
    [0, 2]

    Args:
        x: Tensor of integers, floats, booleans or strings, of any rank. Without `axis` it may be
            ragged or sparse. Each NaN is distinct, and -0.0 equals 0.0.
        out_idx: `tf.int32` or `tf.int64`. The type of indices and counts. Defaults to `tf.int32`.
        name: String. A name for the op. Defaults to None.
        axis: Integer. Compares the slices along this axis. Defaults to None, which compares
            elements.

    Returns:
        A named tuple `(values, indices, inverse_indices, counts)`. `indices` are the values' first
        positions, along `axis` or in the flattened `x`.
        `tf.gather(values, inverse_indices, axis=axis)` equals `x`.

    Raises:
        TypeError: If `x` or `out_idx` has another type, or `axis` is given and `x` is not dense.
        ValueError: If `axis` is not an axis of `x`.
        tf.errors.InvalidArgumentError: If `out_idx` cannot hold an index.
    """
    return _unique(x, out_idx, name, axis, with_indices=True, with_counts=True)


def unique_per_row(x: TensorLike, name: str | None = None) -> UniquePerRow:
    """Finds the distinct values of each row, in order of first occurrence, and their counts.

    >>> values, counts = tf_ops.unique_per_row([[4, 4, 2], [], [5]])
    >>> values.to_list(), counts.to_list()
    ([[4, 2], [], [5]], [[2, 1], [], [1]])

    Args:
        x: Tensor of integers, floats, booleans or strings: dense, ragged or sparse. Rows run along
            its last axis. Each NaN is distinct, and -0.0 equals 0.0.
        name: String. A name for the op. Defaults to None.

    Returns:
        A named tuple of ragged `values` and int32 `counts`, with the leading axes of `x`.

    Raises:
        TypeError: If `x` has another dtype.
        ValueError: If `x` is a scalar.
        tf.errors.InvalidArgumentError: If the row splits or sparse indices of `x` are out of order
            or out of range.
    """
    x = _inputs.in_rows_of_one(x.values) if isinstance(x, _inputs.OneEach) else x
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
    if type(x) is EagerTensor and type(out_idx) is tf.DType and axis is None and counts is None:
        attributes: tuple[Any, ...] = ("T", type_number(x), "Tamounts", ())
        attributes += ("out_idx", out_idx.as_datatype_enum)
        if outputs := _direct.run("TfOpsUnique", [x], sum(wanted.items(), attributes), 4):
            return UniqueAll(*outputs)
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
