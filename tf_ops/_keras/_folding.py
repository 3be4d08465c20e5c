"""Folds a batch's steps into its rows, and so mends `TimeDistributed` around decoders."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras._warnings import named
from tf_ops._runtime import _internals


def folded(x: tf.Tensor) -> tf.Tensor:
    """`x` with its first two axes as one."""
    shape = tf.shape(x)
    result = tf.reshape(x, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))
    result.set_shape([x.shape[:2].num_elements(), *x.shape[2:]])
    return result


def unfolded(x: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Undoes `folded(like)`."""
    result = tf.reshape(x, tf.concat([tf.shape(like)[:2], tf.shape(x)[1:]], 0))
    result.set_shape([*like.shape[:2], *x.shape[1:]])
    return result


@functools.cache
def mend_time_distributed(decoders: Any) -> None:
    """For a number of steps that a graph does not know, Keras 3.15 and 3.16 take that of rows."""

    def call(
        stock: Callable[..., Any], self: Any, inputs: Any, training: Any = None, mask: Any = None
    ) -> Any:
        if not isinstance(self.layer, decoders):
            return stock(self, inputs, training, mask)
        if len(inputs.shape) == 3:
            raise ValueError(
                f"{named(self.layer)} reads whole rows, but {named(self)} would give it one step "
                "of each; call it directly on scores [batch, steps, states]"
            )
        mask = None if mask is None else folded(mask)
        return unfolded(self.layer.call(folded(inputs), mask=mask), inputs)

    _internals.patch(keras.layers.TimeDistributed, call)
