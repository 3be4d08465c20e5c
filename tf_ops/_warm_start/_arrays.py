"""Copies weights and slots. One that is in shards counts as one array, and moves in blocks."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tf_ops._runtime._internals import stored_value

_BLOCK_VALUES = 2**20

Array = Sequence[keras.Variable]  # Its ranges of rows, in order.


def shape_of(array: Array) -> tuple[int, ...]:
    shape = tuple(array[0].shape)
    return (_bounds(array)[-1], *shape[1:]) if shape else ()


class Copy(NamedTuple):
    """A copy of `old` into the first rows of `new`, which is made once all checks have passed."""

    new: Array
    old: Array
    by_rows: bool  # Otherwise the two have the same shapes, variable for variable.

    def run(self) -> None:
        if self.by_rows:
            copy_rows(self.new, self.old)
            return
        for new, old in zip(self.new, self.old, strict=True):
            new.assign(stored_value(old))


def copy_rows(new: Array, old: Array, first_row: int = 0) -> None:
    """Copies the rows of `old` from `first_row` on into the same rows of `new`."""
    block_rows = max(1, _BLOCK_VALUES // max(1, math.prod(old[0].shape[1:])))
    for (source, has), (target, holds) in itertools.product(_ranges(old), _ranges(new)):
        rows = range(max(first_row, has.start, holds.start), min(has.stop, holds.stop))
        if source is target:  # The two models share a layer.
            continue
        for start in rows[::block_rows]:
            stop = min(start + block_rows, rows.stop)
            block = _read(source, start - has.start, stop - has.start)
            _write(target, start - holds.start, stop - holds.start, block)
    for variable in (*new, *old):
        _end_copy_on_read(variable)


def _bounds(array: Array) -> list[int]:
    return list(itertools.accumulate((x.shape[0] for x in array), initial=0))


def _ranges(array: Array) -> list[tuple[keras.Variable, range]]:
    ranges = itertools.starmap(range, itertools.pairwise(_bounds(array)))
    return list(zip(array, ranges, strict=True))


def _replicas(variable: keras.Variable) -> Sequence[tf.Variable]:
    stored = stored_value(variable)
    return stored.values if isinstance(stored, tf.distribute.DistributedValues) else [stored]


def _read(variable: keras.Variable, start: int, stop: int) -> tf.Tensor:
    """Reads by handle, because slicing a variable in copy-on-read mode would first copy it."""
    primary = _replicas(variable)[0]
    with tf.device(primary.device):
        ids = tf.range(start, stop, dtype=tf.int64)
        return tf.raw_ops.ResourceGather(resource=primary.handle, indices=ids, dtype=primary.dtype)


def _write(variable: keras.Variable, start: int, stop: int, block: tf.Tensor) -> None:
    for replica in _replicas(variable):
        with tf.device(replica.device):
            ids = tf.range(start, stop, dtype=tf.int64)
            tf.raw_ops.ResourceScatterUpdate(resource=replica.handle, indices=ids, updates=block)


def _end_copy_on_read(variable: keras.Variable) -> None:
    """Access by rows starts that mode, in which a stock optimizer would copy each slot it reads."""
    for replica in _replicas(variable):
        with tf.device(replica.device):
            tf.raw_ops.DisableCopyOnRead(resource=replica.handle)
