"""Draws any rows of the matrix that one of Keras' random initializers would give, bit for bit.

Those initializers scale the values of a stateless op. Its generator, Philox, works from a counter,
so a draw can start anywhere in the matrix.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

_OPS = {
    "uniform": tf.raw_ops.StatelessRandomUniformV2,
    "untruncated_normal": tf.raw_ops.StatelessRandomNormalV2,
    "truncated_normal": tf.raw_ops.StatelessTruncatedNormalV2,
}
_TRUNCATED_STDDEV = 0.87962566103423978  # That of a standard normal, cut off at -2 and 2.
_COUNTS_PER_TRUNCATED_VALUE = 64  # The op leaves this much room for the draws that it rejects.


class Distribution(NamedTuple):
    name: str
    parameters: tuple[float, float]  # The bounds if it is uniform, or else mean and deviation.


def distribution_of(initializer: Any, shape: tuple[int, int]) -> Distribution | None:
    """What an initializer draws for a matrix of `shape`, or None unless Keras' own code does so."""
    known, call = keras.initializers, type(initializer).__call__
    if call is known.RandomUniform.__call__:
        found = Distribution("uniform", (initializer.minval, initializer.maxval))
    elif call is known.RandomNormal.__call__:
        found = Distribution("untruncated_normal", (initializer.mean, initializer.stddev))
    elif call is known.TruncatedNormal.__call__:
        found = Distribution("truncated_normal", (initializer.mean, initializer.stddev))
    elif call is known.VarianceScaling.__call__ and not _names_its_axes(initializer):
        fan = {"fan_in": shape[0], "fan_out": shape[1], "fan_avg": sum(shape) / 2}[initializer.mode]
        variance = initializer.scale / fan
        parameters = {
            "uniform": (-math.sqrt(3 * variance), math.sqrt(3 * variance)),
            "untruncated_normal": (0.0, math.sqrt(variance)),
            "truncated_normal": (0.0, math.sqrt(variance) / _TRUNCATED_STDDEV),
        }
        found = Distribution(initializer.distribution, parameters[initializer.distribution])
    else:
        return None
    return found if all(np.ndim(x) < 2 for x in found.parameters) else None


def _names_its_axes(initializer: Any) -> bool:
    return any(getattr(initializer, x, None) is not None for x in ("input_axes", "output_axes"))


def row_drawer(
    distribution: Distribution, seed: Any, width: int, dtype: tf.DType
) -> Callable[[slice], tf.Tensor]:
    """Gives the rows of one draw with `seed`. Each range of rows must start at a multiple of 4."""
    is_generator = isinstance(seed, keras.random.SeedGenerator)
    pair = seed.next() if is_generator else tf.constant([seed, 0], tf.int64)
    folded = tf.cast(pair % (tf.int32.max - 1), tf.int32)  # Keras folds its seeds in this way.
    key, first = tf.raw_ops.StatelessRandomGetKeyCounter(seed=folded)
    if distribution.name == "uniform":
        offset, high = (tf.cast(x, dtype) for x in distribution.parameters)
        factor = high - offset
    else:
        offset, factor = (tf.convert_to_tensor(x, dtype) for x in distribution.parameters)

    def draw(rows: slice) -> tf.Tensor:
        before = rows.start * width
        if distribution.name == "truncated_normal":
            skipped = before * _COUNTS_PER_TRUNCATED_VALUE
        else:
            skipped = before // (2 if dtype == tf.float64 else 4)
        counter = first.numpy() + np.array([skipped, 0], np.uint64)  # The low word starts at 0.
        shape, philox = (rows.stop - rows.start, width), tf.random.Algorithm.PHILOX.value
        op = _OPS[distribution.name]
        return op(shape=shape, key=key, counter=counter, alg=philox, dtype=dtype) * factor + offset

    return draw
