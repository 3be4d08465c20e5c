"""Embedding bags."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_ops._embedding import _tables
from tf_ops._embedding._embedding_ops import Bags
from tf_ops._embedding._grouped_ops import Lookup, pool_group
from tf_ops._embedding._shard_lookup import with_fetched_rows
from tf_ops._tensors import _arguments, _inputs
from tf_ops._tensors._arguments import TensorLike

COMBINERS = ("sum", "mean", "sqrtn", "max")


def embedding_bag(
    params: TensorLike,
    ids: TensorLike,
    weights: TensorLike = None,
    *,
    combiner: str = "sum",
    padding_id: int | None = None,
    name: str | None = None,
) -> TensorLike:
    """Looks up rows of a table and pools them over the last axis of `ids`.

    >>> table = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
    >>> tf_ops.embedding_bag(table, [[0, 2], [1], []]).numpy().tolist()
    [[6.0, 8.0], [3.0, 4.0], [0.0, 0.0]]

    Args:
        params: `[rows, dim]` tensor or variable of any float type, or a `QuantizedTable`. A
            variable is read in place.
        ids: Integers `[..., length]`; dense, ragged or sparse.
        weights: One for each id, in the same layout.
        combiner: "sum"; "mean", which divides by the sum of the weights; "sqrtn", which divides by
            the root of their summed squares; or "max", which takes no weights.
        padding_id: An id, in the table or not, that counts in neither result nor gradient.
        name: A name for the op.

    Returns:
        `[..., dim]`, of the table's type. An empty bag, or a divisor of zero, gives zeros.
    """
    table = _tables.view("params", params)
    return pool([Request(table, ids, weights, combiner, padding_id)], name)[0]


def grouped_embedding_bag(
    tables: Sequence[TensorLike],
    ids: Sequence[TensorLike],
    weights: Sequence[TensorLike] | None = None,
    *,
    combiner: str | Sequence[str] = "sum",
    padding_id: int | Sequence[int | None] | None = None,
    name: str | None = None,
) -> list[TensorLike]:
    """`embedding_bag` on many tables, as one op that shares its work among the threads.

    >>> users, items = [[1.0], [2.0]], [[1.0, 0.0], [0.0, 1.0]]
    >>> pooled = tf_ops.grouped_embedding_bag([users, items], [[[1]], [[0, 1, 1]]])
    >>> [x.numpy().tolist() for x in pooled]
    [[[2.0]], [[1.0, 2.0]]]

    Args:
        tables: Of any widths and types, quantized too. One may appear several times.
        ids: For each table, in any layout.
        weights: For each table, or None for those without.
        combiner: One for all tables, or a list.
        padding_id: Likewise.
        name: A name for the op.

    Returns:
        A list with the result for each table.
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

    # One view for each table, so that the gradient can tell which lookups share it.
    views = {}
    for i, table in enumerate(tables):
        if id(table) not in views:
            views[id(table)] = _tables.view(f"tables[{i}]", table)
    requests = map(
        Request,
        [views[id(table)] for table in tables],
        each("ids", ids, False),
        each("weights", weights, weights is None),
        each("combiner", combiner, True),
        each("padding_id", padding_id, True),
        [f"[{i}]" for i in range(len(tables))],
    )
    return pool(list(requests), name)


class Request(NamedTuple):
    """A table and the caller's arguments for it, not yet checked."""

    table: _tables.Table
    ids: TensorLike
    weights: TensorLike
    combiner: str
    padding_id: int | None
    label: str = ""  # Follows the name of an argument in a message.


def pool(requests: list[Request], name: str | None = None) -> list[TensorLike]:
    checked = list(map(_check, requests))
    pooled = pool_group(with_fetched_rows([lookup for lookup, _ in checked]), name)
    results = []
    for request, (lookup, ids), rows in zip(requests, checked, pooled, strict=True):
        rows = _arguments.cast(rows, request.table.result_type)
        if lookup.bags.splits:
            results.append(_inputs.arrange(rows, ids, ids.shape.rank - 1))
        else:
            results.append(_arguments.with_flat_values(ids, rows))
    return results


def _check(request: Request) -> tuple[Lookup, TensorLike]:
    """What the op takes, and the ids as a tensor."""
    table, ids, weights, combiner, padding_id, label = request
    ids_name = f"ids{label}"
    _arguments.choice(f"combiner{label}", combiner, COMBINERS)
    if padding_id is not None:
        padding_id = _arguments.integer(f"padding_id{label}", padding_id)
    ids = _arguments.integers(ids_name, ids)
    if _arguments.layout(ids) != "dense":
        ids = _inputs.with_known_rank(ids, 2)
    flat_weights = []
    if weights is not None:
        if combiner == "max":
            raise ValueError(f"combiner = 'max' takes no weights, but weights{label} were given")
        weights = _arguments.floats(f"weights{label}", weights, _arguments.wide_type(table.dtype))
        ids, values = _inputs.aligned(f"weights{label}", weights, ids_name, ids)
        flat_weights = [values]
    rows = _inputs.rows(ids_name, ids)
    bags = Bags(rows.values, rows.splits, padding_id, table.dtype)
    return Lookup(table, bags, flat_weights, combiner, ids_name, _inputs.values_name(ids)), ids
