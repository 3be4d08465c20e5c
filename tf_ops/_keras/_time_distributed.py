"""Mends `TimeDistributed` around the decoding layers, and within a tagger's encoder.

Where a graph does not know the number of steps, Keras 3.15 and 3.16 take the number of rows for it.
The layer then fails, or silently drops steps.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras._warnings import named
from tf_ops._runtime import _internals

_for_any_layer = contextvars.ContextVar("for_any_layer", default=False)


@contextlib.contextmanager
def for_any_layer() -> Iterator[None]:
    """Within this context, the mended call serves whatever layer is wrapped."""
    token = _for_any_layer.set(True)
    try:
        yield
    finally:
        _for_any_layer.reset(token)


@functools.cache
def mend_around(decoders: type) -> None:
    def call(
        stock: Callable[..., Any], self: Any, inputs: Any, training: Any = None, mask: Any = None
    ) -> Any:
        is_decoder = isinstance(self.layer, decoders)
        if is_decoder and len(inputs.shape) == 3:
            raise ValueError(
                f"{named(self.layer)} reads whole rows, but {named(self)} would give it one step "
                "of each; call it directly on scores [batch, steps, states]"
            )
        is_open = isinstance(inputs, tf.Tensor) and inputs.shape[1] is None
        if not (is_open and (is_decoder or _for_any_layer.get())):
            return stock(self, inputs, training, mask)
        mask = None if mask is None else _as_rows_of_one_step(mask)
        outputs = stock(self, _as_rows_of_one_step(inputs), training, mask)
        return _reshaped(outputs, tf.shape(inputs)[:2], inputs.shape[:2])

    _internals.patch(keras.layers.TimeDistributed, call)


def _as_rows_of_one_step(x: tf.Tensor) -> tf.Tensor:
    return _reshaped(x, [tf.reduce_prod(tf.shape(x)[:2]), 1], [None, 1])


def _reshaped(x: tf.Tensor, sizes: Any, known: Any) -> tf.Tensor:
    """`x` with other sizes for its first two axes."""
    result = tf.reshape(x, tf.concat([sizes, tf.shape(x)[2:]], 0))
    result.set_shape([*known, *x.shape[2:]])
    return result
