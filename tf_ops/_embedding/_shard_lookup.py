"""Looks up sharded tables: each shard gives its distinct rows, and the caller pools those.

The fetched rows are a small table that holds all that the bags need, in the same order. So every
combiner gives the unsharded result, and the gradient goes back the same way, each row once.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._embedding._embedding_ops import Bags
from tf_ops._embedding._grouped_ops import Lookup, merged, pool_group, table_gradients
from tf_ops._embedding._shards import Shards
from tf_ops._embedding._tables import Table
from tf_ops._runtime import _library
from tf_ops._unique import unique


class ShardedTable(NamedTuple):
    """Takes the place of a `Table` until its rows are fetched."""

    owner: Shards
    shards: Sequence[Table]
    dtype: tf.DType
    result_type: tf.DType


def with_fetched_rows(lookups: list[Lookup]) -> list[Lookup]:
    """Turns those on sharded tables into lookups on plain tensors."""
    users: dict[Shards, list[int]] = {}
    for i, lookup in enumerate(lookups):
        if isinstance(lookup.table, ShardedTable):
            users.setdefault(lookup.table.owner, []).append(i)
    if not users:
        return lookups
    if _library.is_compiling():
        raise ValueError(
            "a table with num_shards above 1 does not compile under XLA, because the number of "
            "rows to fetch depends on the ids; use jit_compile=False"
        )

    groups = [[lookups[i] for i in indices] for indices in users.values()]
    distinct = _distinct_ids(groups)
    tables: list[Any] = [group[0].table for group in groups]
    # All tables are asked at once, which makes one op for each server.
    fetched = iter(pool_group(list(itertools.chain(*map(_shard_lookups, tables, distinct)))))
    result = list(lookups)
    for table, ids, indices in zip(tables, distinct, users.values(), strict=True):
        rows = tf.concat([next(fetched) for _ in table.shards], 0)
        # Every row has a gradient. Reshaping makes that dense, for which concat's is only slices.
        local = Table(tf.reshape(rows, [-1, rows.shape[1]]), table.dtype, table.result_type)
        renumbered = _renumbered([lookups[i].bags for i in indices], ids)
        for i, bags in zip(indices, renumbered, strict=True):
            result[i] = lookups[i]._replace(table=local, bags=bags)
    return result


def _distinct_ids(groups: list[list[Lookup]]) -> list[tf.Tensor]:
    """For each table, the ids that its lookups use, ascending.

    These are the indices of the gradient of a table without columns. That op also skips padding,
    and names the position of an id out of range.
    """
    lookups, gradients = [], []
    for lookup in itertools.chain(*groups):
        table: Any = lookup.table
        bags = lookup.bags._replace(dtype=tf.float32)
        empty = tf.zeros(tf.constant([table.owner.bounds[-1], 0], tf.int64))
        narrow = Table(empty, tf.float32, tf.float32)
        lookups.append(lookup._replace(table=narrow, bags=bags, weights=[], combiner="sum"))
        outer = tf.shape(bags.splits[0]) - 1 if bags.splits else tf.shape(bags.ids)[:-1]
        gradients.append(tf.zeros(tf.concat([outer, [0]], 0)))
    used = iter(table_gradients(lookups, gradients))
    return [merged([next(used) for _ in group]).indices for group in groups]


def _shard_lookups(table: ShardedTable, ids: tf.Tensor) -> list[Lookup]:
    """Bags of one id each, which unlike `tf.gather` also read quantized rows."""
    bounds = table.owner.bounds
    cuts = tf.searchsorted(ids, tf.constant(bounds, tf.int64))
    parts = tf.split(ids[:, None], cuts[1:] - cuts[:-1], num=len(table.shards))
    return [
        Lookup(shard, Bags(part - first_row, [], None, table.dtype), [], "sum")
        for shard, part, first_row in zip(table.shards, parts, bounds, strict=False)
    ]


def _renumbered(all_bags: list[Bags], distinct: tf.Tensor) -> list[Bags]:
    """With each id replaced by its position in `distinct`, which is its first occurrence here."""
    lists = [distinct, *(bags.flat_ids() for bags in all_bags)]
    positions = unique(tf.concat(lists, 0)).idx
    _, *parts = tf.split(positions, [tf.size(ids) for ids in lists])
    return [bags.renumbered(part) for bags, part in zip(all_bags, parts, strict=True)]
