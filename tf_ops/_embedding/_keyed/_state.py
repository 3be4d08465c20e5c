"""The variables that a keyed table has beside its rows. cc/lib/keyed/state.h has their meaning."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_ops._embedding._blocks import beside
from tf_ops._embedding._shards import even_bounds

NO_ROW = NEVER_USED = NO_AGE_LIMIT = -1
MOST_ROWS = 2**31 - 1

# Counts are divided among shards by blocks. This many divide evenly among most numbers of shards.
_BLOCKS_AT_A_TIME = 240


class Counters(NamedTuple):
    """The entries of the variable `counters`."""

    size: int = 0
    admitted: int = 0
    evicted: int = 0
    refused: int = 0
    steps: int = 0
    is_step_running: int = 0
    row_of_zero: int = NO_ROW
    seed: int = 0


class State(NamedTuple):
    """One shard's weights, in the order in which files have them.

    The counters are last, because assigning them makes the kernels index the keys anew.
    """

    keys: keras.Variable
    last_used: keras.Variable
    is_new: keras.Variable
    counts: keras.Variable | None  # A table has counts only if its `min_count` is above 1.
    counters: keras.Variable

    def read_counters(self) -> Counters:
        return Counters(*self.counters.numpy().tolist())


def counts_shape(capacity: int, min_count: int) -> tuple[int, int]:
    """The blocks and the bits of all shards' counts, which take 8 bytes for each row."""
    bits = (min_count - 1).bit_length()
    return -(-capacity // (max(bits, 1) * _BLOCKS_AT_A_TIME)) * _BLOCKS_AT_A_TIME, bits


def new_state(
    add_weight: Callable[..., keras.Variable],
    capacity: int,
    min_count: int,
    seed: int,
    index: int,
    num_shards: int,
) -> State:
    """The state of one shard of an empty table, all on one device."""

    def add(name: str, shape: tuple[int, ...], dtype: str, value: Any) -> keras.Variable:
        def start(shape: Any, dtype: Any) -> tf.Tensor:
            return tf.broadcast_to(tf.constant(value, dtype), shape)

        name = name if num_shards == 1 else f"shard_{index}_{name}"
        return add_weight(name=name, shape=shape, dtype=dtype, initializer=start, trainable=False)

    blocks, bits = counts_shape(capacity, min_count)
    rows, blocks = (int(np.diff(even_bounds(x, num_shards))[index]) for x in (capacity, blocks))
    keys = add("keys", (rows,), "int64", 0)
    with beside(keys):
        return State(
            keys,
            add("last_used", (rows,), "int64", NEVER_USED),
            add("is_new", (rows,), "int8", 0),
            add("counts", (blocks, bits), "int64", 0) if bits else None,
            add("counters", (len(Counters._fields),), "int64", list(Counters(seed=seed))),
        )


def shard_of(keys: tf.Tensor, num_shards: int) -> tf.Tensor:
    """The shard of each key, from `Mix` in cc/lib/keyed/state.h. Stored tables rely on this."""
    x, shifted = tf.bitcast(keys, tf.uint64), tf.bitwise.right_shift
    for bits, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ shifted(x, bits)) * tf.constant(factor, tf.uint64)
    return tf.cast(shifted(shifted(x ^ shifted(x, 31), 32) * num_shards, 32), tf.int32)
