"""Handles a table a block of rows at a time, so that memory never holds a second one.

TensorFlow's allocator keeps what it has once had, so even a short-lived copy would cost for good.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._runtime import _internals
from tf_ops._runtime._huge_pages import use_huge_pages

HOST = "/device:CPU:0"  # This names no job or task, so an enclosing scope still chooses those.
_BLOCK_VALUES = 2**20


def is_large(shape: Sequence[int]) -> bool:
    """Whether an array is worth handling in blocks."""
    return math.prod(shape) > _BLOCK_VALUES


def row_blocks(shape: Sequence[int], first_row: int = 0) -> Iterator[slice]:
    """Cuts the rows of an array into blocks. Random values come in fours, and so do these rows."""
    start, end = first_row, first_row + shape[0]
    # Blocks shrink a little, one after another. glibc cannot fit an aligned block into the room
    # that one of the same size has left, and would grow the heap for each. Each of its arenas
    # also keeps a few freed blocks, so a block is at most half of what counts as large.
    for share in itertools.cycle(range(1024, 512, -1)):
        if start >= end:
            return
        fours = _BLOCK_VALUES * share // 2048 // (4 * max(1, math.prod(shape[1:])))
        yield slice(start, start := min(start + 4 * max(1, fours), end))


def joined(blocks: Iterable[Any], shape: Sequence[int], dtype: Any) -> tf.Tensor:
    """The blocks, one below the other, in host memory. `tf.concat` would hold them all twice."""
    with tf.device(HOST):
        whole, start = tf.raw_ops.Empty(shape=shape, dtype=dtype), 0
        use_huge_pages(whole)  # No page has been touched yet, so this copies nothing.
        for block in blocks:
            rows = tf.range(start, start + block.shape[0])
            whole = tf.raw_ops.InplaceUpdate(x=whole, i=rows, v=block)
            start += block.shape[0]
        return whole


def beside(variable: Any) -> Any:
    """A context whose variables go to the device or the server of `variable`."""
    stored = _internals.stored_value(variable)
    return tf.distribute.get_strategy().extended.colocate_vars_with(stored)


def scratch_variable(name: str, dtype: tf.DType, shape: list[None] | None, device: str) -> Any:
    """An empty variable of open size. No strategy mirrors it, or sends it to another device."""
    with _internals.at_once(), tf.device(device):
        empty, sizes = tf.zeros([0], dtype), tf.TensorShape(shape)
        return _internals.PlainVariable(empty, trainable=False, name=name, shape=sizes)


def has_replicas() -> bool:
    """Whether this is one of several replicas, within `strategy.run`."""
    replica = tf.distribute.get_replica_context()
    return replica is not None and replica.num_replicas_in_sync > 1


def copies_of(variable: Any) -> Sequence[tf.Variable]:
    """What backs a variable: one `tf.Variable`, or under a mirrored strategy one a replica."""
    stored = _internals.stored_value(variable)
    return stored.values if isinstance(stored, tf.distribute.DistributedValues) else [stored]


def reader(array: Any) -> Callable[[slice], tf.Tensor]:
    """Gives rows of a variable or tensor, as it is now.

    After a sparse update, any plain read of a variable would copy all of it.
    """
    first = copies_of(array)[0]
    with tf.device(first.device):
        whole = first if isinstance(first, tf.Tensor) else first.read_value_no_copy()

    def read(rows: slice) -> tf.Tensor:
        with tf.device(first.device):
            return whole[tf.constant(rows.start, tf.int64) : tf.constant(rows.stop, tf.int64)]

    return read


def overwrite(variable: Any, read: Callable[[slice], Any]) -> None:
    """Gives a variable the rows that `read` gives for each block, within its own memory."""
    copies, dtype = copies_of(variable), tf.as_dtype(variable.dtype).as_numpy_dtype
    # Other devices lack the kernels for some types, and their memory is not the host's.
    if not is_large(variable.shape) or not all(map(_internals.is_on_host, copies)):
        variable.assign(np.asarray(read(slice(0, variable.shape[0])), dtype))
        return
    write(variable, ((x, np.asarray(read(x), dtype)) for x in row_blocks(variable.shape)))


def write(variable: Any, blocks: Iterable[tuple[slice, Any]]) -> None:
    """Writes each block into its rows of a variable, and leaves the other rows as they are."""
    copies = copies_of(variable)
    for (rows, block), copy in ((x, copy) for x in blocks for copy in copies):
        with tf.device(copy.device):
            ids = tf.range(rows.start, rows.stop, dtype=tf.int64)
            tf.raw_ops.ResourceScatterUpdate(resource=copy.handle, indices=ids, updates=block)
    for copy in copies:  # Scattering has made every read a copy, and this undoes that.
        tf.raw_ops.DisableCopyOnRead(resource=copy.handle)
