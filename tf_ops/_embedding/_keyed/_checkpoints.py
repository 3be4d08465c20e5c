"""How checkpoints store a keyed table, so that it restores under any number of shards.

Each array is stored whole, in slices, as a sharded table is. Under another number of shards it is
first read as it lies, and its rows then move to the shards of their keys. The state hangs on the
rows, and so does each slot, so whatever leads a checkpoint to one of them restores the keys too.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._embedding._keyed._moving import Move, bounds_of, copy_counts
from tf_ops._embedding._keyed._state import Counters
from tf_ops._embedding._shards import Shards, even_bounds
from tf_ops._runtime import _internals

_ARRAYS = ("keys", "last_used", "is_new", "counts")


class _Array(Shards):
    """An array of the state. Its variables belong to no optimizer, so they need no place."""

    def __init__(self, variables: Sequence[Any]) -> None:
        super().__init__(bounds_of(variables))
        self._by_position = dict(enumerate(variables))


class _AllCounters(_internals.Trackable):
    """The counters of all shards as one matrix, whose height tells how many shards there were."""

    def __init__(self, variables: Sequence[Any]) -> None:
        self._variables = variables
        self._restored: Any = None

    def _serialize_to_tensors(self) -> dict[str, Any]:
        copies = [_blocks.copies_of(x)[0] for x in self._variables]
        with tf.device(copies[0].device):  # Parameter servers write checkpoints, not their chief.
            return {"VARIABLE_VALUE": tf.stack([x.read_value() for x in copies])}

    def _restore_from_tensors(self, restored_tensors: dict[str, tf.Tensor]) -> None:
        (matrix,) = restored_tensors.values()
        # On a cluster TensorFlow restores within a function, which only a variable outlasts.
        device = _blocks.copies_of(self._variables[0])[0].device
        self._restored = _blocks.scratch_variable("restored_counters", tf.int64, None, device)
        self._restored.assign(matrix)

    def restored(self) -> list[Counters]:
        matrix = self._restored.numpy()
        if matrix.shape[1:] != (len(Counters._fields),) or not len(matrix):
            raise ValueError(f"the counters of a keyed table are stored with shape {matrix.shape}")
        return [Counters(*x) for x in matrix.tolist()]

    def _copy_trackable_to_cpu(self, object_map: Any) -> None:
        copies = [_internals.copy_for_checkpoint(x, object_map) for x in self._variables]
        object_map.setdefault(self, _AllCounters(copies))


class KeyedRows(Shards):
    """The rows of a keyed table, with its state as their children."""

    vacant: float = 0  # TensorFlow would not convert 0.0 to the bytes of quantized rows.

    def __init__(self, bounds: Sequence[int], table: Any) -> None:
        super().__init__(bounds, table)
        self._keys = _Keys(table)
        _internals.after_each_restore(_move_restored)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return {"state": self._keys}

    def for_slot(self, start: float) -> Shards:
        return _Slot(self.bounds, self._keys, start)


class _Slot(Shards):
    def __init__(self, bounds: Sequence[int], keys: "_Keys", vacant: float) -> None:
        super().__init__(bounds)
        self._keys, self.vacant = keys, vacant

    _trackable_children = KeyedRows._trackable_children


class _Keys(_internals.Trackable):
    """The state of all shards."""

    def __init__(self, table: Any) -> None:
        self._layer_name = table.shards[0].rules.layer_name
        self._states = [shard.state for shard in table.shards]
        arrays = {name: [getattr(x, name) for x in self._states] for name in _ARRAYS}
        self._children = {name: _Array(x) for name, x in arrays.items() if x[0] is not None}
        self.counters = _AllCounters([x.counters for x in self._states])
        # Slots are restored when their optimizer is built, so a move lasts as long as its read.
        self._moves: weakref.WeakKeyDictionary[Any, Move] = weakref.WeakKeyDictionary()

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return {**self._children, "counters": self.counters}

    def settle(self, read: Any) -> None:
        """Makes the state that has just been restored whole."""
        stored, states = self.counters.restored(), self._states
        if len(stored) == len(states):
            for state, counters in zip(states, stored, strict=True):
                state.counters.assign(tf.constant(counters, tf.int64))
            return
        capacity = self._children["keys"].bounds[-1]
        move = self._moves[read] = Move(states, stored, even_bounds(capacity, len(stored)), states)
        if counts := self._children.get("counts"):
            old_bounds = even_bounds(counts.bounds[-1], len(stored))
            copy_counts(counts.variables, counts.variables, old_bounds)
        move.copy_state()
        move.warn_of_lost_keys(self._layer_name)

    def follow(self, array: Any, read: Any) -> None:
        """Moves rows or a slot that has just been restored, as its keys have moved."""
        if move := self._moves.get(read):
            move.copy_rows(array.variables, array.variables, array.vacant)


def _move_restored(read: Any, restored: list[Any]) -> None:
    with _internals.never_put_off():
        for keys in (x for x in restored if isinstance(x, _Keys)):
            keys.settle(read)
        for array in (x for x in restored if isinstance(x, KeyedRows | _Slot)):
            array._keys.follow(array, read)
