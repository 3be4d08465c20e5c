"""Turns dense, ragged or sparse tensors into the values and row splits of kernels, and back."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._runtime import _direct, _internals
from tf_ops._runtime._library import ops
from tf_ops._tensors import TensorLike, _arguments
from tf_ops._tensors._arguments import flat_values, rank_of, with_flat_values

for _op in ("TfOpsSparseToRowSplits", "TfOpsRowSplitsToSparse", "TfOpsMatchLayout"):
    tf.no_gradient(_op)

# At the end of a `values_name`, this tells the kernels that the user never saw the last axis.
ADDED_AXIS = "[..., None]"


@dataclasses.dataclass
class OneEach:
    """Marks a vector as a batch with one value for each example, and not as one row."""

    values: TensorLike


class Rows(NamedTuple):
    values: tf.Tensor
    splits: list[tf.Tensor]  # This is empty where the rows run along a dense axis of `values`.


def rows(name: str, x: TensorLike, item_rank: int = 0) -> Rows:
    """Views `x` as rows of items, which are its last `item_rank` axes. No values are copied."""
    rank = rank_of(x)
    if rank is not None and rank <= item_rank:
        raise ValueError(f"{name} must have rank {item_rank + 1} or more, but has shape {x.shape}")
    if isinstance(x, tf.SparseTensor):
        if direct := direct_splits(x):
            return Rows(x.values, direct)
        splits = ops.tf_ops_sparse_to_row_splits(x.indices, x.dense_shape, argument=name)
        if not tf.executing_eagerly() and x.shape[:-1].is_fully_defined():
            splits.set_shape([x.shape[:-1].num_elements() + 1])
        return Rows(x.values, [splits])
    if isinstance(x, tf.RaggedTensor):
        values = x.flat_values
        rows_are_dense = (values.shape.rank or 0) > item_rank + 1
        return Rows(values, [] if rows_are_dense else [x.nested_row_splits[-1]])
    return Rows(x, [])


def direct_splits(x: tf.SparseTensor) -> list[tf.Tensor] | None:
    """The row splits of an eager sparse tensor in a list, or None for the ordinary path."""
    return _direct.run("TfOpsSparseToRowSplits", [x.indices, x.dense_shape], (), 1)


def values_name(x: TensorLike, item_rank: int = 0) -> str:
    """The attribute of `x` that a kernel's error indexes, or "" if it indexes `x` itself."""
    if isinstance(x, tf.SparseTensor):
        return "values"
    nested = isinstance(x, tf.RaggedTensor) and (rank_of(x) or 0) > item_rank + 2
    return "flat_values" if nested else ""


def in_rows_of_one(x: TensorLike) -> TensorLike:
    """`x` with a further axis of length 1. A sparse tensor's rows are empty where it has gaps."""
    if not isinstance(x, tf.SparseTensor):
        return with_flat_values(x, tf.expand_dims(flat_values(x), -1))
    indices = tf.concat([x.indices, tf.zeros_like(x.indices[:, :1])], 1)
    result = tf.SparseTensor(indices, x.values, tf.concat([x.dense_shape, [1]], 0))
    result.set_shape(x.shape + [1])
    return result


def splits_type(x: TensorLike) -> tf.DType:
    """The type for the row splits of a result that is arranged like `x`."""
    return x.row_splits.dtype if isinstance(x, tf.RaggedTensor) else tf.int64


def ragged(values: tf.Tensor, splits: tf.Tensor) -> tf.RaggedTensor:
    return _with_same_rows([values], splits)[0]


def _with_same_rows(all_values: list[tf.Tensor], splits: tf.Tensor) -> list[tf.RaggedTensor]:
    if type(splits) is _internals.EagerTensor and tf.executing_eagerly():
        return _internals.eager_ragged(all_values, splits)
    first = tf.RaggedTensor.from_row_splits(all_values[0], splits, validate=False)
    return [first, *map(first.with_values, all_values[1:])]


def ragged_results(outputs: Sequence[tf.Tensor], like: TensorLike, rank: int) -> list[TensorLike]:
    """Arranges the outputs of an op: several flat values, and then the row splits of them all."""
    *all_values, splits = outputs
    return [arrange(x, like, rank) for x in _with_same_rows(all_values, splits)]


def arrange(result: TensorLike, like: TensorLike, rank: int) -> TensorLike:
    """Replaces the first axis of a matrix, ragged or not, by the first `rank` axes of `like`."""
    if rank == 1:
        return result
    if rank == 0:
        return result.values if isinstance(result, tf.RaggedTensor) else result[0]
    if isinstance(like, tf.RaggedTensor):
        return like.with_values(arrange(result, like.values, rank - 1))
    sizes = [_size(like, axis) for axis in range(rank)]
    if not isinstance(result, tf.RaggedTensor):
        return tf.reshape(result, [*sizes, _size(result, 1)])
    for axis in reversed(range(1, rank)):
        dtype = result.row_splits.dtype
        length, count = (
            tf.constant(size, dtype) if isinstance(size, int) else tf.cast(size, dtype)
            for size in (sizes[axis], math.prod(sizes[:axis]))
        )
        result = tf.RaggedTensor.from_uniform_row_length(result, length, count, validate=False)
    return result


def _size(x: TensorLike, axis: int) -> Any:
    known = x.shape[axis] if x.shape.rank is not None else None
    return tf.shape(x, tf.int64)[axis] if known is None else known


def with_known_rank(x: TensorLike, rank: int) -> TensorLike:
    """Where the rank of `x` is not known while tracing, assumes `rank` and checks it later."""
    if rank_of(x) is not None:
        return x
    if isinstance(x, tf.RaggedTensor):
        return x.with_flat_values(with_known_rank(x.flat_values, max(1, rank - x.ragged_rank)))
    if isinstance(x, tf.SparseTensor):
        return tf.SparseTensor(x.indices, x.values, tf.ensure_shape(x.dense_shape, [rank]))
    return tf.ensure_shape(x, [None] * rank)


def match(message: str, actual: tf.Tensor, expected: tf.Tensor, then: tf.Tensor) -> tf.Tensor:
    """Gives `then`, but raises `message` unless `actual` equals `expected`. It has no gradient."""
    if actual is expected:
        return then
    return ops.tf_ops_match_layout(actual, expected, then, message=message)


def match_splits(message: str, actual: Any, expected: Any, then: tf.Tensor) -> tf.Tensor:
    """`match` for each level of nested row splits."""
    for level, (given, wanted) in enumerate(zip(actual, expected, strict=True)):
        then = match(f"{message}{'.values' * level}.row_splits", given, wanted, then)
    return then


def aligned(name: str, x: TensorLike, like_name: str, like: TensorLike) -> tuple[Any, tf.Tensor]:
    """Checks that `x` has an entry for each of `like`, and gives `like` and the flat values of `x`.

    The check runs when the returned `like` is used. The kernel compares the values' shapes.
    """
    _arguments.check_shape(name, x, like.shape)
    # One of the two may be dense, as lists are if they happen to be even.
    if "sparse" not in map(_arguments.layout, (x, like)):
        ragged_rank = max(getattr(y, "ragged_rank", 0) for y in (x, like))
        x, like = as_ragged(x, ragged_rank), as_ragged(like, ragged_rank)
    _arguments.check_layout(name, x, _arguments.layout(like))
    message = f"{name} must have the layout of {like_name}, but {name}"
    if isinstance(like, tf.RaggedTensor):
        values = match_splits(
            message, x.nested_row_splits, like.nested_row_splits, like.flat_values
        )
    elif isinstance(like, tf.SparseTensor):
        values = match(f"{message}.indices", x.indices, like.indices, like.values)
    else:
        return like, x
    return with_flat_values(like, values), flat_values(x)


def as_ragged(x: TensorLike, least_ragged_rank: int) -> tf.RaggedTensor:
    missing = least_ragged_rank - getattr(x, "ragged_rank", 0)
    if missing <= 0:
        return x
    inner = tf.RaggedTensor.from_tensor(
        flat_values(x), ragged_rank=missing, row_splits_dtype=splits_type(x)
    )
    return with_flat_values(x, inner)


def with_dense_last_axis(name: str, x: TensorLike, width: int | None = None) -> TensorLike:
    """Undoes a ragged last axis with rows of one length, as tf.ragged.constant makes by default."""
    if not isinstance(x, tf.RaggedTensor) or x.flat_values.shape.rank != 1:
        return x
    if isinstance(x.values, tf.RaggedTensor):
        return x.with_values(with_dense_last_axis(name, x.values, width))
    splits = tf.cast(x.row_splits, tf.int64)
    count = tf.size(splits, tf.int64) - 1
    length = splits[tf.minimum(count, 1)] if width is None else tf.constant(width, tf.int64)
    message = f"{name} must have a last axis of one length, but that axis has row_splits"
    shape = match(message, splits, tf.range(count + 1) * length, tf.stack([count, length]))
    return tf.reshape(x.values, shape)
