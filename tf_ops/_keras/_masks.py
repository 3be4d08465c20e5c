"""How the layers read Keras masks."""

import tensorflow as tf

from tf_ops._runtime import _internals
from tf_ops._tensors import TensorLike, _arguments


def without_masked(x: TensorLike) -> TensorLike:
    """Drops the entries of `x` that its Keras mask hides, if it has one with an entry for each."""
    mask = _internals.keras_mask(x)
    if mask is None or _arguments.layout(x) == "sparse" or not mask.shape.rank == x.shape.rank > 1:
        return x
    return tf.ragged.boolean_mask(x, _arguments.plain_booleans(_arguments.booleans("mask", mask)))


def given_or_keras_mask(mask: TensorLike, x: TensorLike) -> TensorLike:
    """`mask`, or else the Keras mask of `x`, as booleans. None if there is neither."""
    mask = _internals.keras_mask(x) if mask is None else mask
    return None if mask is None else _arguments.booleans("mask", mask)
