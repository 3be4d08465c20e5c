"""The initial values of a shard, made without ever holding the table.

The table is cut into blocks of rows, and each block is drawn with a seed of its own. So the values
do not depend on the number of shards, and a table of one block equals the unsharded one.
"""

import copy
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_BLOCK_VALUES = 2**23
_SEED_STEP = 1_000_003  # A step of 1 would give tables with neighbouring seeds the same blocks.


def shard_initializer(
    initializer: Callable[..., Any], table_shape: tuple[int, int], first_row: int
) -> Callable[..., tf.Tensor]:
    rows, dim = table_shape
    block_rows = max(1, _BLOCK_VALUES // dim)
    needs_whole = keras.initializers.Orthogonal | keras.initializers.Identity
    if rows > block_rows and isinstance(initializer, needs_whole):
        raise ValueError(
            f"embeddings_initializer = {type(initializer).__name__} needs the whole table at once, "
            f"which with several shards may have {block_rows} rows, but input_dim = {rows}"
        )

    def initialize(shape: Any, dtype: Any = None) -> tf.Tensor:
        # Joining the blocks would take twice the memory, so `InplaceUpdate` fills one buffer.
        shard, end = tf.raw_ops.Empty(shape=shape, dtype=dtype), first_row + shape[0]
        for number in range(first_row // block_rows, (end - 1) // block_rows + 1):
            block = range(rows)[number * block_rows : (number + 1) * block_rows]
            draw = _for_block(initializer, table_shape, block, number)
            values = tf.cast(draw((len(block), dim), dtype=dtype), dtype)
            if values.shape != (len(block), dim):
                raise ValueError(
                    f"embeddings_initializer was asked for a block of shape {(len(block), dim)}, "
                    f"but gave {values.shape}; pass given rows as keras.initializers.Constant"
                )
            start, stop = max(first_row, block.start), min(end, block.stop)
            shard = tf.raw_ops.InplaceUpdate(
                x=shard,
                i=tf.range(start - first_row, stop - first_row),
                v=values[start - block.start : stop - block.start],
            )
        return shard

    return initialize


def _for_block(initializer: Any, table_shape: tuple[int, int], block: range, number: int) -> Any:
    """A copy of a table's initializer that gives the rows in `block`."""
    (rows, dim), result = table_shape, copy.copy(initializer)
    if isinstance(getattr(result, "seed", None), int) and number:
        result.seed = (result.seed + number * _SEED_STEP) % 2**31
    if isinstance(result, keras.initializers.VarianceScaling):  # Its spread depends on the shape.
        ratios = {"fan_in": len(block) / rows, "fan_avg": (len(block) + dim) / (rows + dim)}
        result.scale *= ratios.get(result.mode, 1)
    if isinstance(result, keras.initializers.Constant) and np.shape(result.value)[:-1] == (rows,):
        result.value = result.value[block.start : block.stop]
    return result


def given_matrix(weights: Any, shape: tuple[int, int]) -> np.ndarray:
    """Checks a layer's argument `weights`. An array, in memory or in a file, is not copied."""
    is_listed = isinstance(weights, list | tuple) and len(weights) == 1
    try:
        matrix = np.asarray(weights[0] if is_listed else weights)
        if is_listed and matrix.ndim == 1:  # The list was a matrix of one row.
            matrix = matrix[None]
        if matrix.dtype == object:  # Pandas gives this for its nullable types.
            matrix = np.array(matrix.tolist())
    except (TypeError, ValueError) as error:
        raise TypeError(f"weights must be a matrix, or a list of one matrix: {error}") from None
    if not np.can_cast(matrix.dtype, np.float64, "same_kind"):
        raise TypeError(f"weights must hold real numbers, but has dtype {matrix.dtype}")
    if matrix.shape != shape:
        raise ValueError(
            f"weights must have shape {shape}, which is (input_dim, output_dim), but has shape "
            f"{matrix.shape}"
        )
    return matrix
