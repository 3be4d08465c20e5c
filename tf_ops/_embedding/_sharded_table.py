"""A table in shards: each shard gives the distinct rows in question, and the caller pools those.

The fetched rows are a small table that holds all that the bags need, in the same order. So every
combiner gives the unsharded result, and the gradient goes back the same way, each row once.
"""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops._embedding._embedding_ops import Bags
from tf_ops._embedding._grouped_ops import Lookup, Matrix, merged, pool_group, table_gradients
from tf_ops._embedding._tables import Table, WholeTable
from tf_ops._runtime import _library
from tf_ops._unique import unique


class ShardedTable(Table):
    """A table made of whole tables. Shard `i` has the rows from `bounds[i]` to `bounds[i + 1]`."""

    def __init__(self, shards: Sequence[WholeTable], bounds: Sequence[int]) -> None:
        self.shards, self.bounds = shards, bounds
        self.variables = tuple(shard.variables[0] for shard in shards)
        self.dtype, self.bits = shards[0].dtype, shards[0].bits

    @staticmethod
    def find_rows(asked: list[tuple["ShardedTable", Bags]]) -> list[Lookup]:
        if _library.is_compiling():
            raise ValueError(
                "a table with num_shards above 1 does not compile under XLA, because the number of "
                "rows to fetch depends on the ids; use jit_compile=False"
            )
        if _library.is_tracing("converted"):
            whole = {table: table._joined() for table in dict(asked)}
            return [(whole[table], bags) for table, bags in asked]
        uses: dict[ShardedTable, list[Bags]] = {}
        for table, bags in asked:
            uses.setdefault(table, []).append(bags)
        distinct = _distinct_ids(uses)
        # All tables are asked at once, which makes one op for each server.
        fetched = iter(pool_group([x for table in uses for x in table._fetch(distinct[table])]))
        found = {}
        for table, own in uses.items():
            matrix = stacked([next(fetched) for _ in table.shards])
            found[table] = iter([(matrix, x) for x in _renumbered(own, distinct[table])])
        return [next(found[table]) for table, _ in asked]

    def _joined(self) -> Matrix:
        """All rows in one matrix, which a converter or its runtime folds into a constant."""
        rows = tf.concat(list(map(tf.convert_to_tensor, self.variables)), 0)
        return self.shards[0].matrix()._replace(source=rows)

    def _fetch(self, ids: tf.Tensor) -> list[Lookup]:
        """Asks each shard for bags of one id, which unlike `tf.gather` also read quantized rows."""
        cuts = tf.searchsorted(ids, tf.constant(self.bounds, tf.int64))
        parts = tf.split(ids[:, None], cuts[1:] - cuts[:-1], num=len(self.shards))
        return [
            (shard.matrix(), Bags(part - first_row, [], None, self.dtype))
            for shard, part, first_row in zip(self.shards, parts, self.bounds, strict=False)
        ]


def stacked(fetched: list[tf.Tensor]) -> Matrix:
    """The rows that the shards gave, as one small table."""
    rows = tf.concat(fetched, 0)
    # The gradient of concat is cheap only if it is dense, and that of reshape makes it so.
    return Matrix(tf.reshape(rows, [-1, rows.shape[1]]))


def _distinct_ids(uses: dict[ShardedTable, list[Bags]]) -> dict[ShardedTable, tf.Tensor]:
    """For each table, the ids that its bags use, ascending.

    These are the indices of the gradient of a table without columns. That op also skips padding,
    and names the position of an id out of range.
    """
    lookups, gradients = [], []
    for table, own in uses.items():
        no_columns = Matrix(tf.zeros(tf.constant([table.bounds[-1], 0], tf.int64)))
        for bags in own:
            plain = bags._replace(dtype=tf.float32, weights=[], combiner="sum")
            lookups.append((no_columns, plain))
            outer = tf.shape(bags.splits[0]) - 1 if bags.splits else tf.shape(bags.ids)[:-1]
            gradients.append(tf.zeros(tf.concat([outer, [0]], 0)))
    used = iter(table_gradients(lookups, gradients))
    return {table: merged([next(used) for _ in own]).indices for table, own in uses.items()}


def _renumbered(all_bags: list[Bags], distinct: tf.Tensor) -> list[Bags]:
    """The bags, with each id replaced by its position in `distinct`."""
    # `unique` numbers values by their first occurrence, so `distinct` goes first.
    lists = [distinct, *(bags.flat_ids() for bags in all_bags)]
    _, *parts = tf.split(unique(tf.concat(lists, 0)).idx, [tf.size(ids) for ids in lists])
    return list(map(Bags.renumbered, all_bags, parts))
