"""A shard's keys in order, which an export of stock ops searches in place of the kernels' index.

Traces outlive an export, and the next one uses them again. So a shard always has the same two
variables, and these hold values only while an export is being written.
"""

import contextlib
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._embedding._blocks import HOST, scratch_variable
from tf_ops._embedding._keyed._moving import held_rows, whole
from tf_ops._embedding._keyed._state import NO_ROW, State
from tf_ops._runtime import _library

_BY_VARIABLE: weakref.WeakValueDictionary[int, "SortedKeys"] = weakref.WeakValueDictionary()
# One export must not empty the variables that another is writing.
_LOCK = threading.RLock()


class SortedKeys:
    """The held keys, ascending, and their rows. A last entry without a row ends every search."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.keys = scratch_variable("sorted_keys", tf.int64, [None], HOST)
        self._rows = scratch_variable("sorted_rows", tf.int32, [None], HOST)
        _BY_VARIABLE[id(self.keys)] = self

    def find(self, keys: tf.Tensor, padding: int | None) -> tf.Tensor:
        """The row of each key. Outside an export this raises, because even that entry is gone."""
        # Gathering from the variables themselves would make every later read a copy.
        held, rows = self.keys.read_value(), self._rows.read_value()
        capacity = self._state.keys.shape[0]
        return _library.twins().tf_ops_find_sorted_keys(held, rows, capacity, keys, padding)

    def _fill(self) -> None:
        keys = whole([self._state.keys])
        rows = held_rows(keys, [self._state.read_counters()], [0])
        rows = rows[np.argsort(keys[rows])]
        self._assign(np.append(keys[rows], tf.int64.max), np.append(rows, NO_ROW))

    def _assign(self, keys: Any, rows: Any) -> None:
        with tf.device(self.keys.device):
            self.keys.assign(np.asarray(keys, np.int64))
            self._rows.assign(np.asarray(rows, np.int32))


@contextlib.contextmanager
def filled(variables: Iterable[tf.Variable]) -> Iterator[None]:
    """Within this, the sorted keys among some variables are those that their shards hold now."""
    used = dict.fromkeys(filter(None, (_BY_VARIABLE.get(id(x)) for x in variables)))
    with _LOCK if used else contextlib.nullcontext():
        try:
            for x in used:
                x._fill()
            yield
        finally:
            for x in used:
                x._assign([], [])
