"""Copies weights and slots. One that is in shards counts as one array, and moves in blocks."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import keras

from tf_ops._embedding import _blocks
from tf_ops._embedding._keyed._moving import Move
from tf_ops._runtime._internals import stored_value

Array = Sequence[keras.Variable]  # Its ranges of rows, in order.


def shape_of(array: Array) -> tuple[int, ...]:
    shape = tuple(array[0].shape)
    return (_bounds(array)[-1], *shape[1:]) if shape else ()


class Copy(NamedTuple):
    """A copy of `old` into the first rows of `new`, which is made once all checks have passed."""

    new: Array
    old: Array
    by_rows: bool  # Otherwise the two have the same shapes, variable for variable.
    move: Move | None = None  # The rows of a keyed table and of its slots go where their keys do.
    vacant: float = 0  # The value of the rows that a move leaves without a key.

    def run(self) -> None:
        if self.move:
            self.move.copy_rows(self.new, self.old, self.vacant)
            return
        if self.by_rows:
            copy_rows(self.new, self.old)
            return
        for new, old in zip(self.new, self.old, strict=True):
            new.assign(stored_value(old))


def copy_rows(new: Array, old: Array, first_row: int = 0) -> None:
    """Copies the rows of `old` from `first_row` on into the same rows of `new`."""
    for (source, has), (target, holds) in itertools.product(_ranges(old), _ranges(new)):
        rows = range(max(first_row, has.start, holds.start), min(has.stop, holds.stop))
        if source is target or not rows:  # The two models may share a layer.
            continue
        read, shift = _blocks.reader(source), holds.start - has.start
        parts = _blocks.row_blocks((len(rows), *target.shape[1:]), rows.start - holds.start)
        _blocks.write(target, ((x, read(slice(x.start + shift, x.stop + shift))) for x in parts))


def _bounds(array: Array) -> list[int]:
    return list(itertools.accumulate((x.shape[0] for x in array), initial=0))


def _ranges(array: Array) -> list[tuple[keras.Variable, range]]:
    ranges = itertools.starmap(range, itertools.pairwise(_bounds(array)))
    return list(zip(array, ranges, strict=True))
