"""Loads the op library, and chooses between its kernels and their stock-op counterparts."""

import contextlib
import contextvars
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from tf_ops import _portable
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments

_PATH = Path(__file__).parents[1] / "_kernels.so"
if not _PATH.exists():
    raise ImportError(
        f"tf_ops is not built in {_PATH.parent}. In a checkout, run `make build`; to use an "
        "installed copy, start Python from another folder."
    )

_kernels = tf.load_op_library(str(_PATH))

_asked_for_portable = contextvars.ContextVar("portable", default=False)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Within this context, on this thread, the package uses stock TensorFlow ops only.

    A SavedModel that is saved within it loads where the package is absent. A `tf.function` keeps
    its traces from within and from without apart, so it may have been called before.

    >>> pool = tf.function(lambda ids: tf_ops.embedding_bag([[1.0], [2.0]], ids))
    >>> with tf_ops.portable():
    ...     graph = pool.get_concrete_function(tf.TensorSpec([None, None], tf.int64)).graph
    >>> any(op.type.startswith("TfOps") for op in graph.get_operations())
    False
    """
    token = _asked_for_portable.set(True)
    try:
        yield
    finally:
        _asked_for_portable.reset(token)


def _implementation() -> str | None:
    """None stands for the kernels. Stock ops check their input in another way under XLA."""
    if _internals.is_compiling():
        return "compiled"
    return "portable" if _asked_for_portable.get() else None


_internals.keep_traces_apart_by(_implementation)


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


_STOCK = {f"tf_ops_{x}": _called_like_an_op(getattr(_portable, x)) for x in _portable.__all__}


class _Ops:
    """The ops by name. Only a kernel's gradient asks for one that has no stock counterpart."""

    def __getattr__(self, name: str) -> Any:
        if _implementation() and name in _STOCK:
            return _STOCK[name]
        return getattr(_kernels, name)

    def on(self, variable: tf.Variable) -> Any:
        """The ops that can write `variable`. The kernels reach host memory only."""
        return self if _internals.is_on_host(variable) else types.SimpleNamespace(**_STOCK)


ops = _Ops()
