"""Feature crosses, equal bit for bit to those of tf.ragged and tf.sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._runtime import _direct, _internals
from tf_ops._runtime._internals import EagerTensor, type_number
from tf_ops._runtime._library import ops
from tf_ops._tensors import TensorLike, _arguments, _inputs

tf.no_gradient("TfOpsCross")
tf.no_gradient("TfOpsCrossHashed")

_DEFAULT_HASH_KEY = 0xDECAFCAFFE
_INT64 = tf.int64.as_datatype_enum
_KERNEL_TYPES = frozenset((tf.string, tf.int32, tf.int64))


def cross(
    inputs: Sequence[TensorLike], *, separator: TensorLike = "_X_", name: str | None = None
) -> tf.RaggedTensor:
    """Joins each combination of one value from every column, row by row, as `tf.ragged.cross`.

    >>> tf_ops.cross([[["a", "b"], ["c"]], [1, 2]]).to_list()
    [[b'a_X_1', b'b_X_1'], [b'c_X_2']]

    Args:
        inputs: List of tensors. The columns, of strings, integers or booleans: dense `[B]` or
            `[B, n]`, ragged or sparse.
        separator: String or scalar tensor. What stands between the values. Defaults to "_X_".
        name: String. A name for the op. Defaults to None.

    Returns:
        A ragged string tensor `[B, None]`. The last column varies fastest.

    Raises:
        TypeError: If `inputs` is not a list, or a column holds floats.
        ValueError: If there is no column, or the columns have a wrong rank or differ in their rows.
        tf.errors.InvalidArgumentError: If a column's row splits or sparse indices are out of order
            or out of range.
        tf.errors.ResourceExhaustedError: If the result would exceed `TF_OPS_MAX_CROSSES` or
            `TF_OPS_MAX_CROSS_BYTES`.
    """
    return _inputs.ragged(*_join(_columns(inputs, joined=True), separator, name))


def cross_hashed(
    inputs: Sequence[TensorLike],
    num_buckets: int = 0,
    hash_key: int | None = None,
    name: str | None = None,
) -> tf.RaggedTensor:
    """Hashes each combination of one value from every column, as `tf.ragged.cross_hashed`.

    >>> tf_ops.cross_hashed([[["a", "b"], ["c"]], [1, 2]], num_buckets=100).shape
    TensorShape([2, None])

    Args:
        inputs: List of tensors. The columns, of strings, integers or booleans: dense `[B]` or
            `[B, n]`, ragged or sparse.
        num_buckets: Integer. Ids are in `[0, num_buckets)`. Defaults to 0, which stands for
            `2**63 - 1`.
        hash_key: Integer of 64 bits, 0 included. Where the hash starts. Defaults to None, for
            TensorFlow's default key.
        name: String. A name for the op. Defaults to None.

    Returns:
        A ragged int64 tensor `[B, None]`. The last column varies fastest.

    Raises:
        TypeError: If `inputs` is not a list, or a column holds floats.
        ValueError: If there is no column, the columns have a wrong rank or differ in their rows, or
            `num_buckets` or `hash_key` is out of range.
        tf.errors.InvalidArgumentError: If a column's row splits or sparse indices are out of order
            or out of range.
        tf.errors.ResourceExhaustedError: If the result would exceed `TF_OPS_MAX_CROSSES`.
    """
    return _inputs.ragged(*_hash(inputs, False, num_buckets, checked_hash_key(hash_key), name))


def sparse_cross(
    inputs: Sequence[TensorLike], name: str | None = None, separator: TensorLike = None
) -> tf.SparseTensor:
    """Joins each combination of one value from every column, row by row, as `tf.sparse.cross`.

    >>> tf_ops.sparse_cross([["a"], [[1, 2]]]).values.numpy().tolist()
    [b'a_X_1', b'a_X_2']

    Args:
        inputs: List of tensors. The columns, of strings, integers or booleans: dense `[B]` or
            `[B, n]`, ragged or sparse. Dense columns are crossed last, wherever they stand.
        name: String. A name for the op. Defaults to None.
        separator: String or scalar tensor. What stands between the values. Defaults to None, for
            "_X_".

    Returns:
        A sparse string tensor `[B, None]`.

    Raises:
        TypeError: If `inputs` is not a list, or a column holds floats.
        ValueError: If there is no column, or the columns have a wrong rank or differ in their rows.
        tf.errors.InvalidArgumentError: If a column's row splits or sparse indices are out of order
            or out of range.
        tf.errors.ResourceExhaustedError: If the result would exceed `TF_OPS_MAX_CROSSES` or
            `TF_OPS_MAX_CROSS_BYTES`.
    """
    separator = "_X_" if separator is None else separator
    return _sparse(*_join(_columns(inputs, dense_last=True, joined=True), separator, name))


def sparse_cross_hashed(
    inputs: Sequence[TensorLike],
    num_buckets: int = 0,
    hash_key: int | None = None,
    name: str | None = None,
) -> tf.SparseTensor:
    """Hashes each combination of one value from every column, as `tf.sparse.cross_hashed`.

    >>> tf_ops.sparse_cross_hashed([["a"], [[1, 2]]], num_buckets=100).indices.numpy().tolist()
    [[0, 0], [0, 1]]

    Args:
        inputs: List of tensors. The columns, of strings, integers or booleans: dense `[B]` or
            `[B, n]`, ragged or sparse. Dense columns are crossed last, wherever they stand.
        num_buckets: Integer. Ids are in `[0, num_buckets)`. Defaults to 0, which stands for
            `2**63 - 1`.
        hash_key: Integer of 64 bits. Where the hash starts. Defaults to None, which like 0 stands
            for TensorFlow's default key.
        name: String. A name for the op. Defaults to None.

    Returns:
        A sparse int64 tensor `[B, None]`.

    Raises:
        TypeError: If `inputs` is not a list, or a column holds floats.
        ValueError: If there is no column, the columns have a wrong rank or differ in their rows, or
            `num_buckets` or `hash_key` is out of range.
        tf.errors.InvalidArgumentError: If a column's row splits or sparse indices are out of order
            or out of range.
        tf.errors.ResourceExhaustedError: If the result would exceed `TF_OPS_MAX_CROSSES`.
    """
    key = checked_hash_key(hash_key) or _DEFAULT_HASH_KEY
    return _sparse(*_hash(inputs, True, num_buckets, key, name))


def checked_hash_key(hash_key: int | None) -> int:
    """The key as the signed integer with its 64 bits."""
    if hash_key is None:
        return _DEFAULT_HASH_KEY
    key = _arguments.integer("hash_key", hash_key, most=2**64 - 1)
    return key - 2**64 if key >= 2**63 else key


def named_tensors(inputs: Sequence[TensorLike]) -> dict[str, TensorLike]:
    """Each column as a tensor, by the name that errors give it."""
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"inputs must be a list of columns, but is a {type(inputs).__name__}")
    if not inputs:
        raise ValueError("inputs must have at least one column, but is empty")
    named = ((f"inputs[{i}]", x) for i, x in enumerate(inputs))
    return {name: _arguments.discrete(name, x, tf.string) for name, x in named}


def _column(name: str, x: TensorLike, joined: bool) -> TensorLike:
    is_dense = isinstance(x, tf.Tensor)
    if _arguments.rank_of(x) != 2:
        _arguments.check_rank(name, x, *((1, 2) if is_dense else (2,)))
        x = x if is_dense else _inputs.with_known_rank(x, 2)
    if x.dtype in _KERNEL_TYPES:
        return x
    if not (x.dtype.is_integer or x.dtype.is_bool):
        raise TypeError(
            f"{name} must hold strings or integers, but has dtype {x.dtype.name}; "
            "put floats into buckets first, for example with keras.layers.Discretization"
        )
    if joined and x.dtype == tf.uint64:  # As int64, the greatest values would get a sign.
        return _arguments.with_flat_values(x, tf.as_string(_arguments.flat_values(x)))
    return _arguments.cast(x, tf.int64)


def _known_rows(x: TensorLike) -> int | None:
    """`x.shape[0]`, without working out a ragged tensor's whole shape, which is slow."""
    if isinstance(x, tf.RaggedTensor):
        splits = x.row_splits.shape[0]
        return None if splits is None else splits - 1
    return x.shape[0] if x.shape.rank else None


def _columns(
    inputs: Sequence[TensorLike], dense_last: bool = False, joined: bool = False
) -> dict[str, Any]:
    """The arguments that both ops take."""
    columns = {name: _column(name, x, joined) for name, x in named_tensors(inputs).items()}
    sizes = {name: _known_rows(x) for name, x in columns.items()}
    if len(set(sizes.values()) - {None}) > 1:
        raise ValueError(f"inputs must all have the same number of rows, but have {sizes}")

    rows = [_inputs.rows(name, x) for name, x in columns.items()]
    ragged_types = {x.row_splits.dtype for x in columns.values() if isinstance(x, tf.RaggedTensor)}
    return {
        "values": [column.values for column in rows],
        "row_splits": [splits for column in rows for splits in column.splits],
        "is_ragged": [bool(column.splits) for column in rows],
        "dense_last": dense_last,
        "out_splits_type": tf.int32 if ragged_types == {tf.int32} and not dense_last else tf.int64,
    }


def _join(columns: dict[str, Any], separator: TensorLike, name: str | None) -> Any:
    if isinstance(separator, str) and separator.isascii():
        separator = np.array(separator.encode(), object)  # The op converts an array most quickly.
    else:
        separator = _arguments.dense("separator", _arguments.strings("separator", separator), 0)
    return ops.tf_ops_cross(**columns, separator=separator, name=name)


def _hash(inputs: Any, dense_last: bool, num_buckets: int, hash_key: int, name: str | None) -> Any:
    num_buckets = _arguments.integer("num_buckets", num_buckets, least=0)
    if direct := _direct_columns(inputs, dense_last):
        attributes = (*direct[1], "num_buckets", num_buckets, "hash_key", hash_key)
        if outputs := _direct.run("TfOpsCrossHashed", direct[0], attributes, 2):
            return outputs
    columns = _columns(inputs, dense_last)
    return ops.tf_ops_cross_hashed(**columns, num_buckets=num_buckets, hash_key=hash_key, name=name)


def _direct_columns(inputs: Any, dense_last: bool) -> tuple[list[Any], tuple[Any, ...]] | None:
    """What `_columns` gives, as inputs and attributes for `_direct.run`, if all is eager."""
    if type(inputs) not in (list, tuple):
        return None
    values, splits, is_ragged = [], [], []
    for x in inputs:
        kind = type(x)
        is_ragged.append(kind is tf.RaggedTensor or kind is tf.SparseTensor)
        values.append(x.values if is_ragged[-1] else x)
        if type(values[-1]) is not EagerTensor:
            return None
        if kind is tf.RaggedTensor:
            splits.append(x.row_splits)
        elif kind is tf.SparseTensor:
            if x.shape.rank != 2 or not (made := _inputs.direct_splits(x)):
                return None
            splits += made
    split_types = [type_number(x) for x in splits if type(x) is EagerTensor]
    if split_types != [_INT64] * len(splits):  # Narrow splits decide the type of the result's.
        return None
    types = ("Tvalues", list(map(type_number, values)), "Tsplits", split_types)
    layout = ("is_ragged", is_ragged, "dense_last", dense_last, "out_splits_type", _INT64)
    return values + splits, types + layout


def _sparse(values: tf.Tensor, splits: tf.Tensor) -> tf.SparseTensor:
    attributes = ("Tsplits", splits.dtype.as_datatype_enum)
    if direct := _direct.run("TfOpsRowSplitsToSparse", [splits], attributes, 2):
        return _internals.eager_sparse(direct[0], values, direct[1])
    indices, dense_shape = ops.tf_ops_row_splits_to_sparse(splits)
    if not tf.executing_eagerly() and splits.shape[0] is not None:
        dense_shape = tf.stack([splits.shape[0] - 1, dense_shape[1]])  # The batch stays static.
    return tf.SparseTensor(indices, values, dense_shape)
