"""Where and when the variables of a layer's table are made."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tf_ops._embedding._blocks import HOST
from tf_ops._embedding._loading import device_off_host
from tf_ops._runtime import _internals

_NOT_BROADCAST = (tf.int8, tf.uint8, tf.bfloat16)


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


@contextlib.contextmanager
def in_any_type() -> Iterator[None]:
    """Workers cannot broadcast the first values of some types. Within this, those go as float16."""
    with contextlib.ExitStack() as stack:
        if isinstance(tf.distribute.get_strategy(), tf.distribute.MultiWorkerMirroredStrategy):
            stack.enter_context(tf.variable_creator_scope(_broadcast_as_float16))
            stack.enter_context(_internals.below_the_strategy(_in_own_type))
        yield


def _broadcast_as_float16(create: Callable[..., Any], **variable: Any) -> Any:
    if variable["dtype"] not in _NOT_BROADCAST:
        return create(**variable)
    own_dtype, given = tf.as_dtype(variable["dtype"]), variable["initial_value"]
    halves = _converted(lambda: tf.convert_to_tensor(_value(given), own_dtype), tf.float16)
    return create(**variable | halves, own_dtype=own_dtype)


def _in_own_type(create: Callable[..., Any], own_dtype: Any = None, **variable: Any) -> Any:
    own = {} if own_dtype is None else _converted(variable["initial_value"], own_dtype)
    return create(**variable | own)


def _value(initial_value: Any) -> Any:
    return initial_value() if callable(initial_value) else initial_value


def _converted(initial_value: Any, dtype: tf.DType) -> dict[str, Any]:
    """A variable's arguments for another type. float16 holds every byte, and the bits of a half."""

    def value() -> tf.Tensor:
        x = _value(initial_value)
        return tf.bitcast(x, dtype) if x.dtype.size == dtype.size else tf.cast(x, dtype)

    return {"dtype": dtype, "initial_value": value}
