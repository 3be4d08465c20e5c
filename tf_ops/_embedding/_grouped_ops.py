"""The op on many tables, which also serves the quantized ones, and its gradients."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._embedding import _vectorized
from tf_ops._embedding._embedding_ops import Bags, table_shape
from tf_ops._embedding._tables import Table
from tf_ops._runtime import _internals
from tf_ops._runtime._library import ops


class Lookup(NamedTuple):
    table: Table
    bags: Bags
    weights: list[tf.Tensor]  # One tensor or none.
    combiner: str
    name: str = "ids"
    values_name: str = ""


def _shared_arguments(lookups: list[Lookup]) -> dict[str, Any]:
    return {
        "ids": [x.bags.ids for x in lookups],
        "row_splits": [splits for x in lookups for splits in x.bags.splits],
        "weights": [weights for x in lookups for weights in x.weights],
        "is_ragged": [bool(x.bags.splits) for x in lookups],
        "is_weighted": [bool(x.weights) for x in lookups],
        "is_padded": [x.bags.padding_id is not None for x in lookups],
        "padding_ids": [x.bags.padding_id or 0 for x in lookups],
        "combiners": [x.combiner for x in lookups],
        "names": [x.name for x in lookups],
        "values_names": [x.values_name for x in lookups],
    }


def pool_group(lookups: list[Lookup], name: str | None = None) -> list[tf.Tensor]:
    """One op for the tables of each machine, which is where it runs."""
    places = [_remote_device(x.table.source) for x in lookups]
    results = {
        place: iter(_pool([x for x, p in zip(lookups, places, strict=True) if p == place], name))
        for place in dict.fromkeys(places)
    }
    return [next(results[place]) for place in places]


def _remote_device(source: tf.Tensor) -> str:
    is_remote = source.dtype == tf.resource and "/job:localhost" not in source.device
    return source.device if is_remote else ""


def _pool(lookups: list[Lookup], name: str | None) -> list[tf.Tensor]:
    table, bags, weights, combiner, ids_name, values_name = lookups[0]
    if len(lookups) == 1 and not table.bits and ids_name == "ids":  # This op is quicker to call.
        return [bags.pool(table.source, weights, combiner, name=name, values_name=values_name)]
    return ops.tf_ops_grouped_embedding_bag(
        [x.table.source for x in lookups],
        dtypes=[x.table.dtype for x in lookups],
        bits=[x.table.bits for x in lookups],
        dims=[x.table.dim for x in lookups],
        name=name,
        **_shared_arguments(lookups),
    )


def _lookups_of(op: tf.Operation) -> Iterator[tuple[Lookup, int | None]]:
    """Each lookup of either op, and where among the inputs its weights are."""
    keys = ("dtypes", "is_ragged", "is_weighted", "is_padded", "padding_ids", "combiners")
    attributes = list(zip(*map(op.get_attr, keys), strict=True))
    next_splits = 2 * len(attributes)
    next_weights = next_splits + sum(op.get_attr("is_ragged"))
    for i, (dtype, ragged, weighted, padded, padding_id, combiner) in enumerate(attributes):
        dtype = tf.as_dtype(dtype)
        splits = [op.inputs[next_splits]] if ragged else []
        weights = [op.inputs[next_weights]] if weighted else []
        bags = Bags(op.inputs[len(attributes) + i], splits, padding_id if padded else None, dtype)
        lookup = Lookup(
            Table(op.inputs[i], dtype, dtype), bags, weights, tf.compat.as_str(combiner)
        )
        yield lookup, next_weights if weighted else None
        next_splits += len(splits)
        next_weights += len(weights)


def table_gradients(lookups: list[Lookup], gradients: list[tf.Tensor]) -> list[tf.IndexedSlices]:
    shapes = [table_shape(x.table.source) for x in lookups]
    rows, values = ops.tf_ops_grouped_embedding_bag_grad(
        gradients,
        winners=[x.bags.winners(x.table.source) for x in lookups if x.combiner == "max"],
        params_shape=shapes,
        **_shared_arguments(lookups),
    )
    return list(map(tf.IndexedSlices, values, rows, shapes))


def merged(parts: list[tf.IndexedSlices]) -> tf.IndexedSlices:
    """The sum of a table's gradients, with each row once: that of bags of one id each."""
    if len(parts) == 1:
        return parts[0]
    ids, values = (tf.concat([getattr(x, key) for x in parts], 0) for key in ("indices", "values"))
    return Bags(ids[:, None], [], None, values.dtype).transposed(values, parts[0].dense_shape)


def _weights_gradient(lookup: Lookup, gradient: tf.Tensor) -> tf.Tensor:
    table, bags = lookup.table.source, lookup.bags
    if lookup.table.bits:  # Unpack the rows that were looked up, as a table of their own.
        ids = bags.flat_ids()
        singles = Lookup(lookup.table, bags._replace(ids=ids[:, None], splits=[]), [], "sum")
        table = tf.stop_gradient(pool_group([singles])[0])
        bags = bags.renumbered(tf.range(tf.size(ids, tf.int64)))
    return bags.weights_gradient(table, lookup.weights[0], lookup.combiner, gradient)


@tf.RegisterGradient("TfOpsGroupedEmbeddingBag")
def _pool_gradients(op: tf.Operation, *cotangents: Any) -> list[Any]:
    result: list[Any] = [None] * len(op.inputs)
    trained: dict[int, tuple[Lookup, tf.Tensor]] = {}
    formats = list(zip(op.get_attr("bits"), op.get_attr("dims"), strict=True))
    for i, (lookup, weights_index) in enumerate(_lookups_of(op)):
        if cotangents[i] is None:
            continue
        gradient, (bits, dim) = tf.convert_to_tensor(cotangents[i]), formats[i]
        lookup = lookup._replace(table=lookup.table._replace(bits=bits, dim=dim))
        if not bits and _internals.needs_gradient(op, i):
            trained[i] = lookup, gradient
        if weights_index is not None and _internals.needs_gradient(op, weights_index):
            result[weights_index] = _weights_gradient(lookup, gradient)
    if not trained:
        return result

    by_table: dict[int, tuple[int, list[tf.IndexedSlices]]] = {}
    lookups, gradients = map(list, zip(*trained.values(), strict=True))
    for i, part in zip(trained, table_gradients(lookups, gradients), strict=True):
        by_table.setdefault(id(op.inputs[i]), (i, []))[1].append(part)
    for i, parts in by_table.values():
        result[i] = merged(parts)
    return result


@tf.RegisterGradient("TfOpsGroupedEmbeddingBagGrad")
def _table_gradient_gradients(op: tf.Operation, *cotangents: Any) -> list[Any]:
    result: list[Any] = [None] * len(op.inputs)
    count = len(cotangents) // 2
    winners = iter(
        op.inputs[2 * count + sum(op.get_attr("is_ragged") + op.get_attr("is_weighted")) :]
    )
    for i, (lookup, weights_index) in enumerate(_lookups_of(op)):
        extra = [next(winners)] if lookup.combiner == "max" else lookup.weights
        if cotangents[count + i] is None:
            continue
        result[i], for_weights = lookup.bags.transposed_gradients(
            op.inputs[i], extra, lookup.combiner, op.outputs[i], cotangents[count + i]
        )
        if weights_index is not None:
            result[weights_index] = for_weights
    return result


_internals.register_read_only_op("TfOpsGroupedEmbeddingBag")
_vectorized.register("TfOpsGroupedEmbeddingBagGrad")
