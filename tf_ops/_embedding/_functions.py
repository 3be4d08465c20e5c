"""Embedding bags."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops._embedding._embedding_ops import Bags
from tf_ops._embedding._grouped_ops import in_groups
from tf_ops._embedding._quantized import QuantizedTable
from tf_ops._embedding._tables import Table, WholeTable, table_of_floats
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments, _inputs
from tf_ops._tensors._arguments import TensorLike

COMBINERS = ("sum", "mean", "sqrtn", "max", None)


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


def _table(name: str, params: Any) -> tuple[Table, tf.DType]:
    """An argument as a table, and the type in which the caller expects its rows."""
    if isinstance(params, QuantizedTable):
        return WholeTable(params.data, params.bits, params.dim), tf.float32
    table = table_of_floats(name, params)
    # Under a mixed policy, a Keras variable claims to be of the compute type.
    return table, tf.as_dtype(params.dtype) if isinstance(params, keras.Variable) else table.dtype


class Request(NamedTuple):
    """A table and the caller's arguments for it, which are not checked yet."""

    table: Table
    result_type: tf.DType
    ids: TensorLike
    weights: TensorLike
    combiner: str | None
    padding_id: int | None
    label: str = ""  # Messages put this after the name of an argument, as in `ids[2]`.


def pool(requests: list[Request], name: str | None = None) -> list[TensorLike]:
    """The pooled rows for each request, in the layout of its ids."""
    checked = list(map(_check, requests))
    asked = [(x.table, bags) for x, (bags, _) in zip(requests, checked, strict=True)]
    lookups = in_groups([x.table.find_rows for x in requests], asked, lambda f, own: f(own))
    pooled = in_groups([x.table.pool for x in requests], lookups, lambda f, own: f(own, name))
    results = []
    for request, (bags, ids), rows in zip(requests, checked, pooled, strict=True):
        rows = _arguments.cast(rows, request.result_type)
        results.append(_arranged(rows, bags, ids))
        if request.combiner is None and (mask := _mask(bags, ids)) is not None:
            _internals.set_keras_mask(results[-1], mask)
    return results


def _arranged(rows: tf.Tensor, bags: Bags, ids: TensorLike) -> TensorLike:
    if bags.splits:
        return _inputs.arrange(rows, ids, ids.shape.rank - 1)
    return _arguments.with_flat_values(ids, rows)


def _mask(bags: Bags, ids: TensorLike) -> TensorLike:
    """Which bags of one id are no padding. On `[batch, dim]` a mask would hide whole examples."""
    if _arguments.rank_of(ids) in (1, 2):
        return None
    kept = None if bags.padding_id is None else tf.cast(bags.ids, tf.int64) != bags.padding_id
    if not isinstance(ids, tf.SparseTensor):
        return None if kept is None else _arguments.with_flat_values(ids, kept[..., 0])
    counts = tf.ones_like(bags.ids, tf.int32) if kept is None else tf.cast(kept, tf.int32)
    with tf.control_dependencies(bags.splits):  # That op has checked the indices and the shape.
        mask = tf.scatter_nd(ids.indices[:, :-1], counts, ids.dense_shape[:-1]) > 0
    return tf.ensure_shape(mask, ids.shape[:-1])


def _check(request: Request) -> tuple[Bags, TensorLike]:
    """A request's arguments as bags, and its ids as a tensor whose last axis is pooled."""
    table, _, ids, weights, combiner, padding_id, label = request
    ids_name = f"ids{label}"
    _arguments.choice(f"combiner{label}", combiner, COMBINERS)
    is_one_each = isinstance(ids, _inputs.OneEach)
    if padding_id is not None:
        padding_id = _arguments.integer(f"padding_id{label}", padding_id)
    ids = _arguments.integers(ids_name, ids.values if is_one_each else ids)
    if _arguments.layout(ids) != "dense":
        ids = _inputs.with_known_rank(ids, 2)
    flat_weights = []
    if weights is not None:
        if combiner == "max":
            raise ValueError(f"combiner = 'max' takes no weights, but weights{label} were given")
        weights = _arguments.floats(f"weights{label}", weights, _arguments.wide_type(table.dtype))
        ids, values = _inputs.aligned(f"weights{label}", weights, ids_name, ids)
        flat_weights = [values]
    added_axis = ""
    if combiner is None or is_one_each:
        ids = _inputs.in_rows_of_one(ids)
        if not isinstance(ids, tf.SparseTensor):  # The values of a sparse tensor stay flat.
            flat_weights = list(map(_inputs.in_rows_of_one, flat_weights))
            added_axis = _inputs.ADDED_AXIS
    bags = Bags(*_inputs.rows(ids_name, ids), padding_id, table.dtype, flat_weights)
    values_name = _inputs.values_name(ids) + added_axis
    return bags._replace(combiner=combiner or "sum", name=ids_name, values_name=values_name), ids
