"""Embedding bags."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding._quantized import QuantizedTable
from tf_ops._embedding._requests import Request, pool
from tf_ops._embedding._tables import Table, WholeTable, table_of_floats
from tf_ops._runtime import _direct, _internals
from tf_ops._runtime._internals import EagerTensor, PlainVariable, type_number
from tf_ops._tensors._arguments import TensorLike


def embedding_bag(
    params: TensorLike,
    ids: TensorLike,
    weights: TensorLike = None,
    *,
    combiner: str | None = "sum",
    padding_id: int | None = None,
    name: str | None = None,
) -> TensorLike:
    """Looks up rows of a table and pools them over the last axis of `ids`.

    >>> table = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
    >>> tf_ops.embedding_bag(table, [[0, 2], [1], []]).numpy().tolist()
    [[6.0, 8.0], [3.0, 4.0], [0.0, 0.0]]

    Args:
        params: Tensor, array or variable of any float type, or a `QuantizedTable`. The table,
            `[rows, dim]`. A variable is read in place.
        ids: Integers; dense, ragged or sparse. The rows of each bag, `[..., length]`.
        weights: Numbers in the layout of `ids`. One factor for each id. Defaults to None.
        combiner: String or None. "sum"; "mean", which divides by the sum of the weights; "sqrtn",
            which divides by the root of their summed squares; "max", which takes no weights; or
            None, which gives each id's own row. Defaults to "sum".
        padding_id: Integer. An id, in the table or not, that counts in neither result nor
            gradient. Defaults to None.
        name: String. A name for the op. Defaults to None.

    Returns:
        `[..., dim]`, of the table's type, or float32 for a quantized table. An empty bag, or a
        divisor of zero, gives zeros. Without a combiner the result has all axes of `ids`, and
        padding gives zeros and a Keras mask.

    Raises:
        TypeError: If an argument has the wrong type, such as float ids or an integer table.
        ValueError: If a shape does not fit, `combiner` is unknown, or "max" is given weights.
        tf.errors.InvalidArgumentError: If an id is not in the table, or the rows of `weights` are
            not those of `ids`.
    """
    call = _direct_call(params, ids, weights, combiner, padding_id)
    if call and (pooled := _direct.run(*call)):
        return pooled[0]
    return pool([Request(*_table("params", params), ids, weights, combiner, padding_id)], name)[0]


def grouped_embedding_bag(
    tables: Sequence[TensorLike],
    ids: Sequence[TensorLike],
    weights: Sequence[TensorLike] | None = None,
    *,
    combiner: str | Sequence[str | None] | None = "sum",
    padding_id: int | Sequence[int | None] | None = None,
    name: str | None = None,
) -> list[TensorLike]:
    """`embedding_bag` on many tables, as one op that shares its work among the threads.

    >>> users, items = [[1.0], [2.0]], [[1.0, 0.0], [0.0, 1.0]]
    >>> pooled = tf_ops.grouped_embedding_bag([users, items], [[[1]], [[0, 1, 1]]])
    >>> [x.numpy().tolist() for x in pooled]
    [[[2.0]], [[1.0, 2.0]]]

    Args:
        tables: List. Tables as `embedding_bag` takes them, of any widths and types. One may appear
            several times.
        ids: List. For each table its ids, `[..., length]`; dense, ragged or sparse.
        weights: List. For each table, numbers in the layout of its ids, or None. Defaults to None.
        combiner: String or None, or a list with one for each table. "sum", "mean", "sqrtn", "max"
            or None, as in `embedding_bag`. Defaults to "sum".
        padding_id: Integer, or a list with an integer or None for each table. An id that counts in
            neither result nor gradient. Defaults to None.
        name: String. A name for the op. Defaults to None.

    Returns:
        A list with the pooled rows of each table, `[..., dim]`.

    Raises:
        TypeError: If `tables`, `ids` or `weights` is not a list, or an entry has the wrong type.
        ValueError: If a list has not one entry for each table, or an entry has the wrong shape or
            is an unknown combiner.
        tf.errors.InvalidArgumentError: If an id is not in its table, or the rows of some weights
            are not those of their ids.
    """
    if not isinstance(tables, list | tuple):
        raise TypeError(f"tables must be a list, but is a {type(tables).__name__}")

    def each(argument: str, value: Any, may_be_shared: bool) -> Sequence[Any]:
        if not isinstance(value, list | tuple):
            if may_be_shared:
                return [value] * len(tables)
            raise TypeError(f"{argument} must be a list, but is a {type(value).__name__}")
        if len(value) != len(tables):
            raise ValueError(f"{argument} has {len(value)} entries, for {len(tables)} tables")
        return value

    # A table that is listed twice is converted once, so that its gradient has each row once.
    converted = {}
    for i, table in enumerate(tables):
        if id(table) not in converted:
            converted[id(table)] = _table(f"tables[{i}]", table)
    arguments = zip(
        tables,
        each("ids", ids, False),
        each("weights", weights, weights is None),
        each("combiner", combiner, True),
        each("padding_id", padding_id, True),
        [f"[{i}]" for i in range(len(tables))],
        strict=True,
    )
    return pool([Request(*converted[id(table)], *rest) for table, *rest in arguments], name)


def _direct_call(params: Any, ids: Any, weights: Any, combiner: Any, padding_id: Any) -> Any:
    """The arguments of `_direct.run`, if all tensors are dense and eager. Otherwise None."""
    is_variable = type(params) is PlainVariable
    if type(ids) is not EagerTensor or not (is_variable or type(params) is EagerTensor):
        return None
    if type(combiner) is not str or not _internals.is_host(params.device):
        return None
    dtype = params.dtype.as_datatype_enum if is_variable else type_number(params)
    attributes: tuple[Any, ...] = ("dtype", dtype, "Tids", type_number(ids), "Tsplits", ())
    inputs = [params.handle if is_variable else params, ids]
    if weights is None:
        attributes += ("Tweights", ())
    elif type(weights) is EagerTensor:
        attributes += ("Tweights", (type_number(weights),))
        inputs.append(weights)
    else:
        return None
    if combiner != "sum":
        attributes += ("combiner", combiner)
    if padding_id is not None:
        if type(padding_id) is not int or padding_id.bit_length() > 63:
            return None
        attributes += ("padding_id", (padding_id,))
    if not is_variable:
        return "TfOpsEmbeddingBag", inputs, attributes, 1
    if params.trainable:
        _internals.tell_watchers(params)
    return "TfOpsResourceEmbeddingBag", inputs, attributes, 1


def _table(name: str, params: Any) -> tuple[Table, tf.DType]:
    """An argument as a table, and the type in which the caller expects its rows."""
    if isinstance(params, QuantizedTable):
        return WholeTable(params.data, params.bits, params.dim), tf.float32
    table = table_of_floats(name, params)
    # Under a mixed policy, a Keras variable claims to be of the compute type.
    return table, tf.as_dtype(params.dtype) if isinstance(params, keras.Variable) else table.dtype
