"""The op on many tables, which also serves the quantized ones, and its gradients."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._embedding._embedding_ops import Bags, after_reads, bags_of, table_shape
from tf_ops._embedding._terms import Term, with_terms
from tf_ops._runtime import _internals, _library
from tf_ops._runtime._library import ops


class Matrix(NamedTuple):
    """Rows as the ops read them."""

    source: tf.Tensor  # The values, or the handle of their variable.
    bits: int = 0  # Of each code, if the rows are quantized.
    dim: int = 0  # The width of a row, if the rows are quantized.


Lookup = tuple[Matrix, Bags]  # The ids of the bags are rows of the matrix.


def in_groups(keys: list[Any], items: list[Any], run: Callable[..., list[Any]]) -> list[Any]:
    """Calls `run(key, its items)` for each distinct key. The results are in the items' order."""
    if len(keys) == 1:
        return run(keys[0], items)
    groups: dict[Any, list[Any]] = {}
    for key, item in zip(keys, items, strict=True):
        groups.setdefault(key, []).append(item)
    results = {key: iter(run(key, group)) for key, group in groups.items()}
    return [next(results[key]) for key in keys]


def bag_arguments(all_bags: list[Bags]) -> dict[str, Any]:
    """The inputs and attributes that every op on many lookups has."""
    return {
        "ids": [x.ids for x in all_bags],
        "row_splits": [splits for x in all_bags for splits in x.splits],
        "weights": [weights for x in all_bags for weights in x.weights],
        "is_ragged": [bool(x.splits) for x in all_bags],
        "is_weighted": [bool(x.weights) for x in all_bags],
        "is_padded": [x.padding_id is not None for x in all_bags],
        "padding_ids": [x.padding_id or 0 for x in all_bags],
        "combiners": [x.combiner for x in all_bags],
        "names": [x.name for x in all_bags],
        "values_names": [x.values_name for x in all_bags],
    }


def pool_group(lookups: list[Lookup], name: str | None = None) -> list[tf.Tensor]:
    """Pools with one op for each device, because an op runs where its variables are."""

    def pool_there(_: str | None, group: list[Lookup]) -> list[tf.Tensor]:
        if not _library.is_off_host(group[0][0].source):
            return _pool(group, name)
        # TensorFlow places these ops. Naming a device would tie an export to machines that have it.
        with _library.stock_ops():
            return _pool(group, name)

    return in_groups([other_device(matrix.source) for matrix, _ in lookups], lookups, pool_there)


def other_device(source: tf.Tensor) -> str | None:
    """The device of a table that is not in this machine's host memory."""
    is_remote = source.dtype == tf.resource and "/job:localhost" not in source.device
    return source.device if is_remote or _library.is_off_host(source) else None


def _pool(lookups: list[Lookup], name: str | None) -> list[tf.Tensor]:
    matrix, bags = lookups[0]
    # The op on one table is quicker to call, but it reads only floats and calls its ids "ids".
    if len(lookups) == 1 and not matrix.bits and bags.name == "ids":
        return [bags.pool(matrix.source, name)]
    return ops.tf_ops_grouped_embedding_bag(name=name, **lookup_arguments(lookups))


def lookup_arguments(lookups: list[Lookup]) -> dict[str, Any]:
    matrices, all_bags = map(list, zip(*lookups, strict=True))
    return {
        "params": [x.source for x in matrices],
        "dtypes": [x.dtype for x in all_bags],
        "bits": [x.bits for x in matrices],
        "dims": [x.dim for x in matrices],
        **bag_arguments(all_bags),
    }


def can_pool_side_by_side(lookups: list[Lookup]) -> bool:
    """Whether the tables are of one type, and all in this machine's host memory."""
    kinds = {(bags.dtype, other_device(matrix.source)) for matrix, bags in lookups}
    return kinds == {(lookups[0][1].dtype, None)}


def pool_side_by_side(lookups: list[Lookup], widths: list[int]) -> tf.Tensor:
    """Pools into one matrix `[bags, sum(widths)]`."""
    arguments = lookup_arguments(lookups)
    dtype = arguments["dtypes"][0]
    return ops.tf_ops_grouped_embedding_bag_concat(dtype=dtype, widths=widths, **arguments)


def table_gradients(lookups: list[Lookup], gradients: list[tf.Tensor]) -> list[tf.IndexedSlices]:
    shapes = [table_shape(matrix.source) for matrix, _ in lookups]
    rows, values = ops.tf_ops_grouped_embedding_bag_grad(
        gradients,
        winners=[x for matrix, bags in lookups for x in bags.winners(matrix.source)],
        params_shape=shapes,
        **bag_arguments([bags for _, bags in lookups]),
    )
    return list(map(tf.IndexedSlices, values, rows, shapes))


def merged(parts: list[tf.IndexedSlices]) -> tf.IndexedSlices:
    """The sum of a table's gradients, with each row once.

    This is the gradient of a lookup that has one bag for each row of the parts.
    """
    if len(parts) == 1:
        return parts[0]
    ids, values = (tf.concat([getattr(x, key) for x in parts], 0) for key in ("indices", "values"))
    return Bags(ids[:, None], [], None, values.dtype).transposed(values, parts[0].dense_shape)


def _weights_gradient(matrix: Matrix, bags: Bags, gradient: tf.Tensor) -> tf.Tensor:
    table = matrix.source
    if matrix.bits:  # Unpack the rows that were looked up, as a table of their own.
        ids = bags.flat_ids()
        singles = Bags(ids[:, None], [], bags.padding_id, bags.dtype)
        table = tf.stop_gradient(pool_group([(matrix, singles)])[0])
        bags = bags.renumbered(tf.range(tf.size(ids, tf.int64)))
    return bags.weights_gradient(table, gradient)


def pool_gradients(
    op: tf.Operation, cotangents: Sequence[Any], places: Sequence[tuple[tf.Tensor, int]] = ()
) -> list[Any]:
    """`places` may give, for each cotangent, a wider matrix that holds it and its column there."""
    result: list[Any] = [None] * len(op.inputs)
    trained: dict[int, tuple[Lookup, tf.Tensor]] = {}
    terms: dict[int, Term] = {}
    matrices = list(map(Matrix, op.inputs, op.get_attr("bits"), op.get_attr("dims")))
    for i, (bags, weights_index) in enumerate(bags_of(op)):
        if cotangents[i] is None:
            continue
        gradient = tf.convert_to_tensor(cotangents[i])
        reads = []
        if bags.weights and _internals.needs_gradient(op, weights_index):
            result[weights_index] = _weights_gradient(matrices[i], bags, gradient)
            reads = [result[weights_index]]
        if not matrices[i].bits and _internals.needs_gradient(op, i):
            gradient = after_reads(gradient, matrices[i].source, reads)
            trained[i] = (matrices[i], bags), gradient
            terms[i] = Term(bags, *places[i]) if places and not reads else Term(bags, gradient)
    if not trained:
        return result

    # A table that is several inputs gets its whole gradient at the first of them.
    by_table: dict[int, dict[int, tf.IndexedSlices]] = {}
    lookups, gradients = map(list, zip(*trained.values(), strict=True))
    for i, part in zip(trained, table_gradients(lookups, gradients), strict=True):
        by_table.setdefault(id(matrices[i].source), {})[i] = part
    for parts in by_table.values():
        result[min(parts)] = with_terms(merged(list(parts.values())), [terms[i] for i in parts])
    return result


@tf.RegisterGradient("TfOpsGroupedEmbeddingBag")
def _grouped_gradients(op: tf.Operation, *cotangents: Any) -> list[Any]:
    return pool_gradients(op, cotangents)


@tf.RegisterGradient("TfOpsGroupedEmbeddingBagConcat")
def _side_by_side_gradients(op: tf.Operation, cotangent: Any) -> list[Any]:
    whole, widths = tf.convert_to_tensor(cotangent), list(op.get_attr("widths"))
    places = [(whole, column) for column in itertools.accumulate(widths[:-1], initial=0)]
    return pool_gradients(op, tf.split(whole, widths, axis=1), places)


_internals.register_read_only_op("TfOpsGroupedEmbeddingBag")
_internals.register_read_only_op("TfOpsGroupedEmbeddingBagConcat")
