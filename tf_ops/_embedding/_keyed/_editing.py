"""What a user does to a keyed table between steps: assigning, removing and reading all of it."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._embedding._keyed._lookup import Shard
from tf_ops._embedding._keyed._state import NO_AGE_LIMIT
from tf_ops._embedding._keyed._table import KeyedTable
from tf_ops._runtime._library import ops
from tf_ops._tensors._checks import checked
from tf_ops._unique import unique


def assign(table: KeyedTable, keys: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Writes rows of the stored type. Gives how many keys a running step has left no room for."""
    for shard, distinct in table.divided(unique(keys).y):
        keys = _fitting(keys, tf.size(distinct, tf.int64), shard)
    parts = table.divided(keys, rows)
    return tf.add_n([_edit(ops.tf_ops_assign_keys, x, keys=k, vectors=v) for x, k, v in parts])


def remove(table: KeyedTable, keys: tf.Tensor, max_age: int = NO_AGE_LIMIT) -> tf.Tensor:
    """Removes `keys` and those that are too old, and gives how many have gone."""
    parts, op = table.divided(keys), ops.tf_ops_remove_keys
    return tf.add_n([_edit(op, shard, keys=own, max_age=max_age) for shard, own in parts])


def held_keys(shard: Shard) -> tf.Tensor:
    """A shard's keys, in the order of their rows."""
    keys = _blocks.reader(shard.state.keys)(slice(0, shard.state.keys.shape[0]))
    is_real_zero = tf.range(tf.size(keys, tf.int64)) == shard.state.read_counters().row_of_zero
    return tf.boolean_mask(keys, (keys != 0) | is_real_zero)


def _fitting(keys: tf.Tensor, count: tf.Tensor, shard: Shard) -> tf.Tensor:
    room, name = shard.variable.shape[0], f"layer {shard.rules.layer_name!r}"
    where = name if shard.rules.num_shards == 1 else f"shard {shard.index} of {name}"
    advice = f" distinct keys for {where}, which holds {room}; raise capacity"
    return checked(keys, count > room, lambda _: ("keys has ", count, advice))


def _edit(op: Callable[..., tf.Tensor], shard: Shard, **arguments: Any) -> tf.Tensor:
    if _blocks.has_replicas():
        raise ValueError(
            f"layer {shard.rules.layer_name!r} cannot assign or remove keys within strategy.run, "
            "where its replicas would come to differ; call it outside"
        )
    keeps_step = shard.rules.steps.keeps_step(shard.index)
    return [op(**shard.edited(x), keeps_step=keeps_step, **arguments) for x in shard.copies()][0]
