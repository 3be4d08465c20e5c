"""The first values of a table or of a shard, made without holding any of it twice."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._embedding._random_streams import distribution_of, row_drawer

_BLOCK_VALUES = 2**23  # The values of seeded tables with shards depend on this.
_SEED_STEP = 1_000_003  # A step of 1 would give tables with neighbouring seeds the same blocks.


def whole_initializer(initializer: Any, shape: tuple[int, int]) -> Any:
    """An initializer with the same values that works in blocks, or else `initializer` itself.

    Keras' random initializers and `Constant` hold three tables at once.
    """
    if not _works_in_blocks(initializer, shape):
        return initializer
    return lambda shape, dtype: _blocks.joined(
        _pieces(initializer, shape, dtype, range(shape[0])), shape, dtype
    )


def shard_initializer(
    initializer: Callable[..., Any], table_shape: tuple[int, int], first_row: int
) -> Callable[..., tf.Tensor]:
    """The initializer of the shard that starts at `first_row`.

    The table is cut into blocks of rows, and each is drawn with a seed of its own. So the values do
    not depend on the number of shards, and a table of one block equals the unsharded one.
    """
    rows, dim = table_shape
    block_rows = max(1, _BLOCK_VALUES // dim)
    needs_whole = keras.initializers.Orthogonal | keras.initializers.Identity
    if rows > block_rows and isinstance(initializer, needs_whole):
        raise ValueError(
            f"embeddings_initializer = {type(initializer).__name__} needs the whole table at once, "
            f"which with several shards may have {block_rows} rows, but input_dim = {rows}"
        )

    def blocks(end: int, dtype: Any) -> Iterator[tf.Tensor]:
        for number in range(first_row // block_rows, (end - 1) // block_rows + 1):
            block = range(rows)[number * block_rows : (number + 1) * block_rows]
            draw = _for_block(initializer, table_shape, block, number)
            wanted = range(max(first_row - block.start, 0), min(end - block.start, len(block)))
            yield from _pieces(draw, (len(block), dim), dtype, wanted)

    return lambda shape, dtype: _blocks.joined(blocks(first_row + shape[0], dtype), shape, dtype)


def _works_in_blocks(initializer: Any, shape: tuple[int, int]) -> bool:
    # The op that joins blocks numbers their rows in int32.
    if not _blocks.is_large(shape) or shape[0] > tf.int32.max:
        return False
    if type(initializer).__call__ is keras.initializers.Constant.__call__:
        return np.ndim(initializer.value) < 2
    return distribution_of(initializer, shape) is not None


def _pieces(
    initializer: Any, shape: tuple[int, int], dtype: Any, wanted: range
) -> Iterator[tf.Tensor]:
    """The rows `wanted` of what `initializer` gives for `shape`, in small pieces if it allows."""
    # Keras traces an initializer only to learn the shapes of a model, and never runs that graph.
    in_blocks = tf.executing_eagerly() and _works_in_blocks(initializer, shape)
    if in_blocks and (distribution := distribution_of(initializer, shape)):
        draw = row_drawer(distribution, initializer.seed, shape[1], tf.as_dtype(dtype))
    else:
        draw = functools.partial(_asked_of, initializer, shape[1], dtype)
    for part in _blocks.row_blocks(shape) if in_blocks else [slice(0, shape[0])]:
        start, stop = max(wanted.start, part.start), min(wanted.stop, part.stop)
        if start < stop:
            yield draw(part)[start - part.start : stop - part.start]


def _asked_of(initializer: Any, dim: int, dtype: Any, rows: slice) -> tf.Tensor:
    shape = (rows.stop - rows.start, dim)
    values = tf.cast(initializer(shape, dtype=dtype), dtype)
    if values.shape != shape:
        raise ValueError(
            f"embeddings_initializer was asked for a block of shape {shape}, but gave "
            f"{values.shape}; pass given rows as weights=[matrix]"
        )
    return values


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
