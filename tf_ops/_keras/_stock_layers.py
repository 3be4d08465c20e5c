"""What Keras' own layers do with the steps of a sequence `[B, T, D]`."""

import keras
from keras import layers

from tf_ops._runtime import _internals

RECURRENT = (layers.RNN, layers.Bidirectional)
ATTENTION = (layers.MultiHeadAttention, layers.GroupQueryAttention, layers.Attention)
_CONVOLUTIONS = (
    layers.Conv1D,
    layers.Conv1DTranspose,
    layers.DepthwiseConv1D,
    layers.SeparableConv1D,
)
_POOLS = (layers.AveragePooling1D, layers.MaxPooling1D, layers.GlobalMaxPooling1D, layers.Flatten)


def is_stock(x: object) -> bool:
    """Whether Keras defines this function, or the class of this object."""
    return (getattr(x, "__module__", None) or "").startswith("keras.")


def is_aligned_convolution(layer: keras.Operation) -> bool:
    """Whether this is a convolution with one output for each step of its input."""
    return (
        isinstance(layer, _CONVOLUTIONS)
        and (layer.strides, layer.data_format) == ((1,), "channels_last")
        and (layer.padding != "valid" or layer.kernel_size == (1,))
    )


def keeps_steps(layer: keras.Operation) -> bool:
    """Whether each step of the output is known to be that of the input, whatever their number."""
    if isinstance(layer, RECURRENT):
        return bool(layer.return_sequences)
    return isinstance(layer, layers.TimeDistributed) or is_aligned_convolution(layer)


def mixes_steps_without_a_mask(layer: keras.Operation) -> bool:
    """Whether the layer combines steps, and has no argument that could tell it of padding."""
    if isinstance(layer, (*_CONVOLUTIONS, layers.Conv2D)):
        return max(layer.kernel_size) > 1
    if isinstance(layer, layers.Softmax):
        return layer.axis in (1, -2)
    return isinstance(layer, (*_POOLS, layers.GroupNormalization))


def mask_maker_in(layer: keras.Layer) -> keras.Layer | None:
    """A layer within `layer` that marks padding with a Keras mask."""
    for x in _internals.layers_within(layer):
        if isinstance(x, layers.Masking) or (isinstance(x, layers.Embedding) and x.mask_zero):
            return x
    return None
