"""A table kept as one variable for each range of rows, and how checkpoints store it.

A checkpoint sees one array, written and read in slices where the shards live. So it does not record
their number.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._runtime import _internals


def even_bounds(rows: int, count: int) -> tuple[int, ...]:
    """The first row of each shard, and then `rows`. Stored models rely on this division."""
    size, longer = divmod(rows, count)
    return tuple(i * size + min(i, longer) for i in range(count + 1))


class Shards(_internals.Trackable):
    """The variables of a table, or of one of its optimizer's slots, as one array in checkpoints."""

    def __init__(self, bounds: Sequence[int], table: Any = None) -> None:
        _internals.check_hooks(_internals.Trackable, _internals.HOOKS)
        self.bounds, self.table = tuple(bounds), table  # The shards keep their table alive.
        self._by_position: dict[int, keras.Variable] = {}
        for position, variable in enumerate(table.variables if table else ()):
            self.put(position, variable)

    @property
    def variables(self) -> list[keras.Variable]:
        return [self._by_position[position] for position in sorted(self._by_position)]

    @property
    def is_complete(self) -> bool:
        return len(self._by_position) == len(self.bounds) - 1

    def put(self, position: int, variable: keras.Variable) -> None:
        self._by_position[position] = variable
        # The variable itself holds its place, because an optimizer may list it for longer than
        # its layer does, as after quantizing, and must still store it as part of one array.
        variable._tf_ops_place = Place(self, position)

    def for_slot(self, start: float) -> "Shards":
        """An empty array for a slot of this table, whose rows begin with the value `start`."""
        return Shards(self.bounds)

    def _gather_saveables_for_checkpoint(self) -> dict[str, Callable[..., Any]]:
        shards = sorted(self._by_position.items())
        return {"VARIABLE_VALUE": lambda name: [_Slice(x, self.bounds, i, name) for i, x in shards]}

    def _copy_trackable_to_cpu(self, object_map: Any) -> None:
        """An asynchronous checkpoint calls this, and writes the copy while training goes on."""
        snapshot = object_map.setdefault(self, Shards(self.bounds))
        for position, variable in self._by_position.items():
            snapshot._by_position[position] = _internals.copy_for_checkpoint(variable, object_map)


class Place(NamedTuple):
    shards: Shards
    position: int


def place_of(variable: Any) -> Place | None:
    """Where `variable` stands in a sharded array, or None if it is no shard."""
    return getattr(variable, "_tf_ops_place", None)


class _Slice(_internals.SaveableObject):
    def __init__(self, shard: Any, bounds: Sequence[int], position: int, name: str) -> None:
        self._variable = _internals.stored_value(shard)
        primary = _blocks.copies_of(shard)[0]
        # TensorFlow cannot read float16 slices with other bounds than they were written with.
        dtype = tf.int16 if primary.dtype == tf.float16 else primary.dtype

        def read() -> tf.Tensor:
            with tf.device(primary.device):
                return tf.bitcast(primary.read_value_no_copy(), dtype)

        rest = list(shard.shape[1:])
        where = tf.Variable.SaveSliceInfo(
            full_shape=[bounds[-1], *rest],
            var_offset=[bounds[position], *(0 for _ in rest)],
            var_shape=list(shard.shape),
        )
        spec = _internals.SaveSpec(read, where.spec, name, dtype, primary.device)
        super().__init__(self._variable, [spec], name)

    def restore(self, restored_tensors: Sequence[tf.Tensor], restored_shapes: Any) -> Any:
        with tf.device(self.device):
            value = tf.bitcast(restored_tensors[0], self._variable.dtype)
            return self._variable.assign(value, read_value=False)


def restore_float16(target: Any, types: Callable[[], Any], read: Callable[[], Any]) -> bool:
    """Restores float16 shards from a whole array, or a whole table from float16 shards.

    The two have other stored types, because float16 shards are stored as int16.
    """
    if isinstance(target, Shards):
        variables, other_type = target.variables, tf.float16
    elif isinstance(target, keras.Variable) and "embeddings" in target.name:
        variables, other_type = [target], tf.int16
    else:
        return False
    if variables[0].dtype != "float16" or not tf.executing_eagerly() or types() != [other_type]:
        return False
    (table,) = read().values()  # One side has no shards, so the table fits in memory.
    bounds = list(itertools.accumulate((x.shape[0] for x in variables), initial=0))
    if table.shape != (shape := (bounds[-1], *variables[0].shape[1:])):
        raise ValueError(f"{variables[0].path} is {shape} in all, but {table.shape} was stored")
    for variable, (start, end) in zip(variables, itertools.pairwise(bounds), strict=True):
        variable.assign(tf.bitcast(table[start:end], tf.float16))
    return True
