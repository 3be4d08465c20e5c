"""Keyed tables, whole and in shards, as implementations of `Table`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_ops._embedding._embedding_ops import Bags, KeyUse
from tf_ops._embedding._grouped_ops import Lookup
from tf_ops._embedding._joint_update import update_jointly
from tf_ops._embedding._keyed import _lookup
from tf_ops._embedding._keyed._claims import claims_of
from tf_ops._embedding._keyed._lookup import Shard
from tf_ops._embedding._keyed._state import NEVER_USED, NO_AGE_LIMIT, NO_ROW, shard_of
from tf_ops._embedding._keyed._steps import Steps
from tf_ops._embedding._sharded_table import stacked
from tf_ops._embedding._tables import Table, Update, doubles, handles, table_of
from tf_ops._runtime import _internals, _library
from tf_ops._unique import unique, unique_with_counts

tf.no_gradient("TfOpsUpdateKeyedTables")


class KeyedTable(Table):
    """A table whose ids are any 64 bits. With one shard, the rows are pooled where they lie."""

    steps: Steps

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards, self.steps = shards, shards[0].rules.steps
        self.variables = tuple(shard.variable for shard in shards)
        self.dtype, self.bits = shards[0].rows.dtype, shards[0].rows.bits

    @staticmethod
    def find_rows(asked: list[tuple[Any, Bags]]) -> list[Any]:
        return _lookup.find_rows([(table.shards[0], bags) for table, bags in _in_steps(asked)])

    @staticmethod
    def pool(lookups: list[Any], name: str | None = None) -> list[tf.Tensor]:
        return [pooled for pooled, _ in _lookup.pool(lookups, name)]

    @staticmethod
    def update(updates: list[Update]) -> None:
        for update in updates:
            update_jointly([update], [f"the gradient of {update.trained.name}"])

    @staticmethod
    def update_op(updates: list[Update]) -> Callable[..., Any]:
        shards = [_shard_with(x.trained) for x in updates]
        claims = [claims_of(x.gradient.indices) for x in updates]
        for shard, update, own in zip(shards, updates, claims, strict=True):
            is_empty = update.gradient.indices.shape == [0]
            if not (own or is_empty) and _has_servers(shard):
                shard.rules.steps.warn_once(
                    "gets a gradient that no longer tells which keys it is for, so a late one may "
                    "land on another key's row. Call the layer in the tf.function that applies "
                    "the gradient, and neither accumulate gradients nor make them dense."
                )
        state = [shard.edited() for shard in shards]
        return functools.partial(
            _library.ops.tf_ops_update_keyed_tables,
            **{name: [x[name] for x in state] for name in state[0] if name != "params"},
            averages=handles([x.average for x in updates if x.average is not None]),
            slot_starts=doubles(updates[0].rule.starts),
            claimed_rows=[claim.rows for own in claims for claim in own],
            claimed_keys=[claim.keys for own in claims for claim in own],
            claimed_tables=[i for i, own in enumerate(claims) for _ in own],
        )

    def end_step(self) -> None:
        """Ends the step of another library's optimizer, by an edit that removes no key."""
        nothing = {"keys": tf.zeros([0], tf.int64), "max_age": NO_AGE_LIMIT}
        for shard in self.shards:
            for copy in shard.copies():
                _library.ops.tf_ops_remove_keys(**shard.edited(copy), keeps_step=False, **nothing)

    def restart_average(self, variable: Any, average: Any) -> None:
        shard = _shard_with(variable)
        arrays = (variable, average, shard.state.is_new, shard.state.last_used)
        for copy in shard.copies():
            rows, averages, is_new, last_used = (_lookup.copy_of(x, copy) for x in arrays)
            has_changed_hands = (is_new != 0) | (last_used == NEVER_USED)
            averages.assign(tf.where(has_changed_hands[:, None], rows, averages))

    def divided(self, keys: tf.Tensor, *values: tf.Tensor) -> list[tuple[Any, ...]]:
        """Each shard, with its part of a vector of keys and of further values for each key."""
        count = len(self.shards)
        if count == 1:
            return [(self.shards[0], keys, *values)]
        owners = shard_of(keys, count)
        parts = (tf.dynamic_partition(x, owners, count) for x in (keys, *values))
        return list(zip(self.shards, *parts, strict=True))


class ShardedKeyedTable(KeyedTable):
    """Each shard gives the rows of its distinct keys, and the caller pools those."""

    @staticmethod
    def find_rows(asked: list[tuple[Any, Bags]]) -> list[Any]:
        uses: dict[KeyedTable, list[Bags]] = {}
        for table, bags in _in_steps(asked):
            uses.setdefault(table, []).append(bags)
        requests = {table: _Request(table, own) for table, own in uses.items()}
        # All tables are asked at once, which makes the same few ops for each server.
        fetched = iter(
            _lookup.pool(_lookup.find_rows([x for r in requests.values() for x in r.asked]))
        )
        found = {x: iter(r.lookups([next(fetched) for _ in r.asked])) for x, r in requests.items()}
        return [next(found[table]) for table, _ in asked]

    pool = staticmethod(Table.pool)


class _Request:
    """What all bags on one table ask of its shards."""

    def __init__(self, table: KeyedTable, all_bags: list[Bags]) -> None:
        self._all_bags, use = all_bags, all_bags[0].key_use
        keys = tf.concat([x.flat_ids() for x in all_bags], 0)
        is_masked = any(x.key_use.kept is not None for x in all_bags)
        is_counted = use.admits and (is_masked or table.shards[0].rules.min_count > 1)
        if is_counted:
            each = tf.concat(list(map(_once_unless_hidden, all_bags)), 0) if is_masked else None
            distinct, self._numbers, *counts = unique_with_counts(keys, tf.int64, counts=each)
        else:
            (distinct, self._numbers), counts = unique(keys, tf.int64), []
        parts = table.divided(distinct, tf.range(tf.size(distinct)), *counts)
        self._places = tf.math.invert_permutation(tf.concat([x[2] for x in parts], 0))
        self.asked = []
        for shard, own, _, *times in parts:
            kept = times[0] > 0 if is_counted and is_masked else None
            own_use = use._replace(kept=kept, occurrences=times[0][:, None] if times else None)
            bags = Bags(own[:, None], [], all_bags[0].padding_id, table.dtype, key_use=own_use)
            self.asked.append((shard, bags))

    def lookups(self, fetched: list[tuple[tf.Tensor, tf.Tensor]]) -> list[Lookup]:
        """The bags as lookups in the rows that the shards gave."""
        matrix = stacked([vectors for vectors, _ in fetched])
        is_found = tf.concat([rows for _, rows in fetched], 0)[:, 0] != NO_ROW
        places = tf.cast(self._places, tf.int64)
        ids = tf.gather(tf.where(tf.gather(is_found, places), places, NO_ROW), self._numbers)
        parts = tf.split(ids, [tf.size(x.ids, tf.int64) for x in self._all_bags])
        lookups = []
        for bags, part in zip(self._all_bags, parts, strict=True):
            own = _lookup.hidden(tf.reshape(part, tf.shape(bags.ids, tf.int64)), bags.key_use.kept)
            lookups.append((matrix, bags._replace(ids=own, padding_id=NO_ROW)))
        return lookups


def _once_unless_hidden(bags: Bags) -> tf.Tensor:
    kept = bags.key_use.kept
    return tf.ones_like(bags.flat_ids()) if kept is None else tf.cast(kept, tf.int64)


def _in_steps(asked: list[tuple[KeyedTable, Bags]]) -> list[tuple[KeyedTable, Bags]]:
    """Tells the bags of each table that admits keys whether they continue a step."""
    admitting = dict.fromkeys(table for table, bags in asked if bags.key_use.admits)
    keeps = {table: table.steps.continues_tape(table.variables[0]) for table in admitting}
    uses = (bags.key_use._replace(keeps_step=keeps.get(table, False)) for table, bags in asked)
    return [(x, bags._replace(key_use=use)) for (x, bags), use in zip(asked, uses, strict=True)]


def _shard_with(variable: Any) -> Shard:
    table: Any = table_of(variable)
    stored = _internals.stored_value(variable)
    return next(x for x in table.shards if _internals.stored_value(x.variable) is stored)


def _has_servers(shard: Shard) -> bool:
    return "/job:ps/" in _lookup.source_of(shard.state.keys).device


def fetch(table: KeyedTable, keys: tf.Tensor, padding: int | None) -> tuple[tf.Tensor, tf.Tensor]:
    """The row of each of a vector of keys, or zeros, and whether it was found."""
    bags = Bags(keys[:, None], [], padding, table.dtype, key_use=KeyUse())
    (lookup,) = table.find_rows([(table, bags)])
    if len(table.shards) == 1:
        ((vectors, rows),) = _lookup.pool([lookup])
    else:
        (vectors,), rows = table.pool([lookup]), lookup[1].ids
    return vectors, rows[:, 0] != NO_ROW
