"""Where and when the variables of a layer's table are made."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from tf_ops._embedding._blocks import HOST
from tf_ops._embedding._loading import device_off_host
from tf_ops._runtime import _internals


@contextlib.contextmanager
def on_the_host(layer_name: str, reason: str) -> Iterator[None]:
    """Variables that are made within this are in host memory, and so are their first values."""
    strategy = tf.distribute.get_strategy()
    if device := device_off_host(strategy):
        raise ValueError(
            f"layer {layer_name!r} {reason}, but {type(strategy).__name__} puts "
            f"its variables on {device}; use an EmbeddingBag without on_host, or give the "
            "strategy CPUs"
        )
    with _internals.at_once(), tf.device(HOST):
        yield
