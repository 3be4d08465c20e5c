"""Moves a keyed table's contents into another number of shards, or into larger ones."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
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


def held_rows(keys: np.ndarray, counters: Sequence[Counters], firsts: Sequence[int]) -> np.ndarray:
    """The rows that have a key, given the counters and the first row of each shard."""
    is_held = keys != 0
    for first, x in zip(firsts, counters, strict=False):
        if 0 <= x.row_of_zero < len(keys) - first:
            is_held[first + x.row_of_zero] = True
    return np.flatnonzero(is_held)


class Move:
    """Where each key goes. A shard keeps the order of its keys, from its first row on.

    Under the same number of shards, which must be no smaller, each key keeps its row of its shard.
    Rows are numbered through all shards. The old variables may be the new ones, holding what a
    checkpoint had for other shards.

    Attributes:
        lost: How many keys find no row, because their shard is full of keys that were used later.
        most_keys: How many rows the fullest shard would need.
    """

    def __init__(
        self,
        old: Sequence[State],
        counters: Sequence[Counters],
        old_bounds: Sequence[int],
        new: Sequence[State],
    ) -> None:
        """`counters` and `old_bounds` describe the shards in which the old keys were laid out."""
        self._old, self._new = old, new
        if len(new) == len(counters):
            self._sources: list[Any] = list(map(np.arange, old_bounds, old_bounds[1:]))
            self._counters, self.lost = list(counters), 0
            self.most_keys = max(x.size for x in counters)
            return
        keys, last_used = whole([x.keys for x in old]), whole([x.last_used for x in old])
        rows = held_rows(keys, counters, old_bounds)
        owners = shard_of(tf.constant(keys[rows]), len(new)).numpy()
        self._sources, self.most_keys = [], int(np.bincount(owners, minlength=1).max())
        for index, state in enumerate(new):
            own = rows[owners == index]
            latest_first = np.argsort(-last_used[own], kind="stable")
            self._sources.append(np.sort(own[latest_first[: state.keys.shape[0]]]))
        self.lost = len(rows) - sum(map(len, self._sources))
        self._counters = _divided_anew(counters, [keys[x] for x in self._sources], self.lost)

    def copy_rows(self, new: Sequence[Any], old: Sequence[Any], vacant: float = 0) -> None:
        """Moves an array that has a row for each key. The other rows get the value `vacant`."""
        pairs = zip(new, self._sources, strict=True)
        if new[0] is not old[0]:
            for variable, rows in pairs:
                _blocks.write(variable, _in_blocks(variable, old, rows))
                fill_rows(variable, vacant, first_row=len(rows))
            return
        # All new values are gathered before any is assigned, each on the machine that will hold it.
        values = [_gathered(x, old, rows, vacant) for x, rows in pairs]
        for variable in new:
            value = values.pop(0)
            for copy in _blocks.copies_of(variable):
                copy.assign(value)

    def copy_state(self, seed: int | None = None) -> None:
        """Moves all but the counts. The table keeps its old seed, unless one is given."""
        for name, vacant in (("keys", 0), ("last_used", NEVER_USED), ("is_new", 0)):
            arrays = [[getattr(x, name) for x in states] for states in (self._new, self._old)]
            self.copy_rows(arrays[0], arrays[1], vacant)
        for state, counters in zip(self._new, self._counters, strict=True):
            own = counters if seed is None else counters._replace(seed=seed)
            state.counters.assign(np.array(own, np.int64))

    def warn_of_lost_keys(self, layer_name: str) -> None:
        if self.lost:
            warnings.warn(
                f"layer {layer_name!r} has evicted {self.lost:,} of the stored keys, the longest "
                f"unused, because their hashes do not fill its {len(self._new)} shards evenly. To "
                "keep all, give it more capacity with tf_ops.warm_start.",
                stacklevel=2,
            )


def _divided_anew(old: Sequence[Counters], keys: list[np.ndarray], lost: int) -> list[Counters]:
    """The counters of shards that hold these keys. The first one gets the totals."""
    # Shards may be at different steps, and the latest counts. If it is running it goes on, because
    # an optimizer may have accumulated gradients for its rows.
    latest = max(x.steps + x.is_step_running for x in old)
    ended = max(x.steps for x in old)
    shared = Counters(steps=ended, is_step_running=latest - ended, seed=old[0].seed)
    totals = shared._replace(
        admitted=sum(x.admitted for x in old),
        evicted=sum(x.evicted for x in old) + lost,
        refused=sum(x.refused for x in old),
    )
    zero_rows = (int(next(iter(np.flatnonzero(x == 0)), NO_ROW)) for x in keys)
    return [
        (shared if i else totals)._replace(size=len(own), row_of_zero=zero_row)
        for i, (own, zero_row) in enumerate(zip(keys, zero_rows, strict=True))
    ]


def _read(old: Sequence[Any], rows: np.ndarray) -> list[tf.Tensor]:
    """The ascending `rows` of an array, in one part for each of its shards."""
    bounds, parts = bounds_of(old), []
    cuts = np.searchsorted(rows, bounds)
    for source, first, start, end in zip(old, bounds, cuts, cuts[1:], strict=False):
        copy = _blocks.copies_of(source)[0]
        with tf.device(copy.device):
            parts.append(tf.gather(copy.read_value_no_copy(), rows[start:end] - first))
    return parts


def _gathered(target: Any, old: Sequence[Any], rows: np.ndarray, vacant: float) -> tf.Tensor:
    """The value of `target`: these rows of the old array, and then vacant ones."""
    parts = _read(old, rows)
    with tf.device(_blocks.copies_of(target)[0].device):
        return tf.concat([*parts, _filled(target, target.shape[0] - len(rows), vacant)], 0)


def _in_blocks(target: Any, old: Sequence[Any], rows: np.ndarray) -> Iterator[tuple[slice, Any]]:
    for block in _blocks.row_blocks((len(rows), *target.shape[1:])):
        parts = _read(old, rows[block])
        with tf.device(_blocks.copies_of(target)[0].device):
            values = tf.concat(parts, 0)
        yield block, values


def _filled(like: Any, count: int, value: float) -> tf.Tensor:
    shape = tf.constant([count, *like.shape[1:]], tf.int64)
    return tf.fill(shape, tf.constant(value, tf.as_dtype(like.dtype)))


def fill_rows(variable: Any, value: float, first_row: int = 0) -> None:
    """Gives `value` to the rows from `first_row` on, a block at a time."""
    blocks = _blocks.row_blocks((variable.shape[0] - first_row, *variable.shape[1:]), first_row)
    _blocks.write(variable, ((x, _filled(variable, x.stop - x.start, value)) for x in blocks))


def _in_bits(words: np.ndarray, bits: int) -> np.ndarray:
    """Counts of another width. One that does not fit becomes the greatest that does."""
    overflows = np.bitwise_or.reduce(words[:, bits:], axis=1, keepdims=True, initial=0)
    return np.pad(words[:, :bits], [(0, 0), (0, max(0, bits - words.shape[1]))]) | overflows


def copy_counts(new: Sequence[Any], old: Sequence[Any], old_bounds: Sequence[int]) -> None:
    """Gives each block of counts the bits of all old blocks that had some of its keys.

    Each shard's blocks cover an equal part of the hashes. So no count becomes lower, and where the
    blocks are the same, none becomes higher.
    """
    words, old_count = _in_bits(whole(old), new[0].shape[1]), len(old_bounds) - 1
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
