"""Hands each portable op to the runtime, which chooses between it and its kernel."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops import _portable
from tf_ops._runtime import _library
from tf_ops._tensors import _arguments


def _for_stock_ops(argument: Any) -> Any:
    if isinstance(argument, list):
        return list(map(_for_stock_ops, argument))
    is_bool = isinstance(argument, tf.Tensor) and argument.dtype.is_bool
    return _arguments.plain_booleans(argument) if is_bool else argument


def _called_like_an_op(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        with tf.name_scope(name or function.__name__):
            kwargs = {key: _for_stock_ops(x) for key, x in kwargs.items()}
            return function(*map(_for_stock_ops, args), **kwargs)

    return tf.autograph.experimental.do_not_convert(call)


for _name in _portable.__all__:
    _library.register_twin(f"tf_ops_{_name}", _called_like_an_op(getattr(_portable, _name)))
