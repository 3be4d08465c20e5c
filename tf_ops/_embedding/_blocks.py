"""Handles a table a block of rows at a time, so that memory never holds a second one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

HOST = "/device:CPU:0"  # This names no job or task, so an enclosing scope still chooses those.
_BLOCK_VALUES = 2**20


def row_blocks(rows: range, width: int) -> Iterator[slice]:
    size = max(1, _BLOCK_VALUES // max(1, width))
    return (slice(start, min(start + size, rows.stop)) for start in rows[::size])


def joined(blocks: Iterable[Any], shape: Sequence[int], dtype: Any) -> tf.Tensor:
    """The blocks, one below the other, in host memory. `tf.concat` would hold them all twice."""
    with tf.device(HOST):
        whole, start = tf.raw_ops.Empty(shape=shape, dtype=dtype), 0
        for block in blocks:
            rows = tf.range(start, start := start + block.shape[0])
            whole = tf.raw_ops.InplaceUpdate(x=whole, i=rows, v=block)
        return whole
