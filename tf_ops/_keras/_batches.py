"""Tells whether a layer's input is known to be a batch, so that a vector has one value an example.

Anywhere else a vector may as well be one row, as the layer's function takes it.
"""

import contextlib
import contextvars
from collections.abc import Iterator

import keras

from tf_ops._runtime import _internals
from tf_ops._tensors import TensorLike, _arguments
from tf_ops._tensors._inputs import OneEach

_CHAINS = keras.Sequential | keras.layers.Pipeline
_fed: contextvars.ContextVar[keras.Layer | None] = contextvars.ContextVar("fed", default=None)


@contextlib.contextmanager
def given_to(layer: keras.Layer) -> Iterator[None]:
    """Within this, `layer` gets batches, as it does in symbolic tensors or the rows of a frame."""
    token = _fed.set(layer)
    try:
        yield
    finally:
        _fed.reset(token)


def gets_batches(layer: keras.Layer) -> bool:
    """Whether the running call of `layer` comes straight from a functional or Sequential model."""
    if _fed.get() is layer or _internals.running_graph_op() is layer:
        return True
    callers = [x for x in _internals.running_layers() if x is not layer]
    return any(isinstance(x, _CHAINS) for x in callers[-1:])


def as_batch(x: TensorLike) -> TensorLike:
    """Tells a function that the first axis of `x` is one of examples, even if it is the last."""
    return OneEach(x) if _arguments.rank_of(x) == 1 else x
