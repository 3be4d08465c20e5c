"""Moves a keyed table's contents into another number of shards, or into larger ones."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._embedding._keyed._state import NEVER_USED, NO_ROW, Counters, State, shard_of


def whole(variables: Sequence[Any]) -> np.ndarray:
    """One of the small arrays of the state, with all its shards."""
    return np.concatenate([_blocks.reader(x)(slice(0, x.shape[0])) for x in variables])


def bounds_of(variables: Sequence[Any]) -> list[int]:
    return list(itertools.accumulate((x.shape[0] for x in variables), initial=0))


class Move:
    """Where each key goes. A shard keeps the order of its keys, from its first row on.

    Rows are numbered through all shards. The old variables may be the new ones, holding what a
    checkpoint had for other shards.

    Attributes:
        lost: How many keys find no row, because their shard is full of keys that were used later.
    """

    def __init__(
        self,
        old: Sequence[State],
        counters: Sequence[Counters],
        old_bounds: Sequence[int],
        new: Sequence[State],
    ) -> None:
        """`counters` and `old_bounds` describe the shards in which the old keys were laid out."""
        keys, last_used = whole([x.keys for x in old]), whole([x.last_used for x in old])
        is_held = keys != 0
        for first, x in zip(old_bounds, counters, strict=False):
            if 0 <= x.row_of_zero < len(keys) - first:
                is_held[first + x.row_of_zero] = True
        rows = np.flatnonzero(is_held)
        owners = shard_of(tf.constant(keys[rows]), len(new)).numpy()
        self._sources, self._zero_rows = [], []
        for index, state in enumerate(new):
            own = rows[owners == index]
            latest_first = np.argsort(-last_used[own], kind="stable")
            own = np.sort(own[latest_first[: state.keys.shape[0]]])
            self._sources.append(own)
            self._zero_rows.append(int(next(iter(np.flatnonzero(keys[own] == 0)), NO_ROW)))
        self.lost = len(rows) - sum(map(len, self._sources))
        self._old, self._counters, self._new = old, counters, new

    def copy_rows(self, new: Sequence[Any], old: Sequence[Any], vacant: float = 0) -> None:
        """Moves an array that has a row for each key. The other rows get the value `vacant`."""
        bounds = bounds_of(old)
        # All new values are gathered before any is assigned, each on the machine that will hold it.
        values = [
            _gathered(x, old, bounds, rows, vacant)
            for x, rows in zip(new, self._sources, strict=True)
        ]
        for variable in new:
            value = values.pop(0)
            for copy in _blocks.copies_of(variable):
                copy.assign(value)

    def copy_state(self, seed: int | None = None) -> None:
        """Moves all but the counts. The table keeps its old seed, unless one is given."""
        for name, vacant in (("keys", 0), ("last_used", NEVER_USED), ("is_new", 0)):
            arrays = [[getattr(x, name) for x in states] for states in (self._new, self._old)]
            self.copy_rows(arrays[0], arrays[1], vacant)
        old = self._counters
        # Shards may be at different steps. None is running after a move, so the latest counts.
        shared = Counters(
            steps=max(x.steps + x.is_step_running for x in old),
            seed=old[0].seed if seed is None else seed,
        )
        totals = shared._replace(
            admitted=sum(x.admitted for x in old),
            evicted=sum(x.evicted for x in old) + self.lost,
            refused=sum(x.refused for x in old),
        )
        for i, state in enumerate(self._new):
            own = {"size": len(self._sources[i]), "row_of_zero": self._zero_rows[i]}
            state.counters.assign(np.array((shared if i else totals)._replace(**own), np.int64))

    def warn_of_lost_keys(self, layer_name: str) -> None:
        if self.lost:
            warnings.warn(
                f"layer {layer_name!r} has evicted {self.lost:,} of the stored keys, the longest "
                f"unused, because their hashes do not fill its {len(self._new)} shards evenly. To "
                "keep all, give it more capacity with tf_ops.warm_start.",
                stacklevel=2,
            )


def _gathered(
    target: Any, old: Sequence[Any], bounds: list[int], rows: np.ndarray, vacant: float
) -> tf.Tensor:
    """The value of `target`: the ascending `rows` of the old array, and then vacant ones."""
    dtype, cuts = tf.as_dtype(target.dtype), np.searchsorted(rows, bounds)
    parts = []
    for source, first, start, end in zip(old, bounds, cuts, cuts[1:], strict=False):
        copy = _blocks.copies_of(source)[0]
        with tf.device(copy.device):
            parts.append(tf.gather(copy.read_value_no_copy(), rows[start:end] - first))
    with tf.device(_blocks.copies_of(target)[0].device):
        rest = tf.constant([target.shape[0] - len(rows), *target.shape[1:]], tf.int64)
        return tf.concat([*parts, tf.fill(rest, tf.constant(vacant, dtype))], 0)


def copy_counts(new: Sequence[Any], old: Sequence[Any], old_bounds: Sequence[int]) -> None:
    """Gives each block of counts the bits of all old blocks that had some of its keys.

    Each shard's blocks cover an equal part of the hashes. So no count becomes lower, and where the
    blocks are the same, none becomes higher.
    """
    words, old_count = whole(old), len(old_bounds) - 1
    starts, sizes = np.array(old_bounds[:-1]), np.diff(old_bounds)

    def old_block(fractions: np.ndarray) -> np.ndarray:
        shards, within = np.divmod(fractions * old_count, 2**32)
        return starts[shards] + (within * sizes[shards] >> 32)

    for index, variable in enumerate(new):
        blocks = variable.shape[0]
        # These are the first of the 2**32 fractions that each block has, and then the end.
        within = -(-(np.arange(blocks + 1) << 32) // blocks)
        edges = -(-((index << 32) + within) // len(new))
        first = old_block(np.minimum(edges[:-1], 2**32 - 1))
        last = np.maximum(first, old_block(edges[1:] - 1))
        merged = words[first]
        for offset in range(1, int((last - first).max()) + 1):
            merged |= words[np.minimum(first + offset, last)]
        variable.assign(merged)
