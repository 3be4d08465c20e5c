"""A table kept as one variable for each range of rows, and how checkpoints store it.

A checkpoint sees one array, written and read in slices where the shards live. So it does not record
their number.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops._runtime import _internals


def even_bounds(rows: int, count: int) -> tuple[int, ...]:
    """The first row of each shard, and then `rows`. Stored models rely on this division."""
    size, longer = divmod(rows, count)
    return tuple(i * size + min(i, longer) for i in range(count + 1))


class Shards(_internals.Trackable):
    """The variables of a table, or of one of its optimizer's slots."""

    def __init__(self, bounds: Sequence[int]) -> None:
        self.bounds = tuple(bounds)
        self._by_index: dict[int, keras.Variable] = {}

    @property
    def variables(self) -> list[keras.Variable]:
        return [self._by_index[index] for index in sorted(self._by_index)]

    @property
    def is_complete(self) -> bool:
        return len(self._by_index) == len(self.bounds) - 1

    def put(self, index: int, variable: keras.Variable) -> None:
        self._by_index[index] = variable
        variable._tf_ops_place = Place(self, index)

    def _gather_saveables_for_checkpoint(self) -> dict[str, Callable[..., Any]]:
        return {"VARIABLE_VALUE": lambda name: [_Slice(v, name) for v in self.variables]}


class Place(NamedTuple):
    shards: Shards
    position: int


def place_of(variable: Any) -> Place | None:
    return getattr(variable, "_tf_ops_place", None)


class _Slice(_internals.SaveableObject):
    def __init__(self, shard: Any, name: str) -> None:
        shards, index = shard._tf_ops_place
        self._variable = _internals.stored_value(shard)
        primary = tf.distribute.get_strategy().experimental_local_results(self._variable)[0]
        # TensorFlow can cut stored slices anew in every type but this one.
        dtype = tf.int16 if primary.dtype == tf.float16 else primary.dtype

        def read() -> tf.Tensor:
            with tf.device(primary.device):
                return _as_type(primary.read_value_no_copy(), dtype)

        rest = list(shard.shape[1:])
        where = tf.Variable.SaveSliceInfo(
            full_shape=[shards.bounds[-1], *rest],
            var_offset=[shards.bounds[index], *(0 for _ in rest)],
            var_shape=list(shard.shape),
        )
        spec = _internals.SaveSpec(read, where.spec, name, dtype, primary.device)
        super().__init__(self._variable, [spec], name)

    def restore(self, restored_tensors: Sequence[tf.Tensor], restored_shapes: Any) -> Any:
        with tf.device(self.device):
            value = _as_type(restored_tensors[0], self._variable.dtype)
            return self._variable.assign(value, read_value=False)


def _as_type(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return x if x.dtype == dtype else tf.bitcast(x, dtype)


def _float16_stored_otherwise(position: Any) -> list[keras.Variable]:
    """The variables being restored, if only they or only the stored ones are float16 shards."""
    target, attributes = position.trackable, position.object_proto.attributes
    if isinstance(target, Shards):
        variables, other_type = target.variables, tf.float16
    elif isinstance(target, keras.Variable) and "embeddings" in target.name:
        variables, other_type = [target], tf.int16
    else:
        return []
    stored = [position.checkpoint.dtype_map.get(x.checkpoint_key) for x in attributes]
    return variables if stored == [other_type] and variables[0].dtype == "float16" else []


def _restore_float16_whole(position: Any) -> bool:
    """A `_Slice` must name its stored type before it is told which checkpoint it is to read."""
    variables = tf.executing_eagerly() and _float16_stored_otherwise(position)
    if not variables:
        return False
    (table,) = position.value_tensors().values()  # One side has no shards, so it fits in memory.
    bounds = list(itertools.accumulate((x.shape[0] for x in variables), initial=0))
    if table.shape != (shape := (bounds[-1], *variables[0].shape[1:])):
        raise ValueError(f"{variables[0].path} is {shape} in all, but {table.shape} was stored")
    for variable, (start, end) in zip(variables, itertools.pairwise(bounds), strict=True):
        variable.assign(_as_type(table[start:end], tf.float16))
    return True


_internals.offer_each_restored_object_to(_restore_float16_whole)
