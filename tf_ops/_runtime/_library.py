"""Loads the op library, and chooses between each kernel and its twin in stock ops."""

import contextlib
import contextvars
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import tensorflow as tf

from tf_ops._runtime import _internals, _traces

PATH = str(Path(__file__).parents[1] / "_kernels.so")
_kernels = tf.load_op_library(PATH)
_TWINS: dict[str, Callable[..., Any]] = {}

# Stock ops are traced in one of these ways, unless it is for XLA. "exported" keeps the graph small,
# with fixed messages, and "converted" keeps to what ONNX Runtime and LiteRT can run.
StockMode = Literal["portable", "exported", "converted"]
_asked_for_mode = contextvars.ContextVar[StockMode | None]("portable", default=None)
_asked_for_stock = contextvars.ContextVar("stock_ops", default=False)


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

    Returns:
        A context manager, which also serves as a decorator.
    """
    with in_mode(_asked_for_mode.get() or "portable"):
        yield


@contextlib.contextmanager
def in_mode(mode: StockMode) -> Iterator[None]:
    _traces.keep_apart_by(_mode)
    token = _asked_for_mode.set(mode)
    try:
        yield
    finally:
        _asked_for_mode.reset(token)


def _mode() -> str | None:
    """None stands for the kernels. Stock ops check their input in another way under XLA."""
    if not tf.executing_eagerly() and _internals.xla_context() is not None:
        return "compiled"
    return _asked_for_mode.get()


def _mode_in_use() -> str | None:
    """`_mode`, for a caller whose ops depend on it. No other mode may reuse the caller's trace."""
    if tf.executing_eagerly():
        return "portable" if _asked_for_mode.get() else None
    mode = _mode()
    # The kernels work without the patch, as long as no other mode is used.
    with contextlib.nullcontext() if mode else contextlib.suppress(_internals.Unavailable):
        _traces.keep_apart_by(_mode)
        _traces.mark(mode)
    return mode


def is_compiling() -> bool:
    """Whether ops are being traced for XLA."""
    return _mode_in_use() == "compiled"


def is_tracing(*modes: StockMode) -> bool:
    """Whether ops are being traced in one of these modes."""
    return not tf.executing_eagerly() and _mode_in_use() in modes


def uses_kernels() -> bool:
    """Whether `ops` gives the kernels, and not their twins."""
    return not (_mode_in_use() or _asked_for_stock.get())


def asks_for_twins() -> bool:
    """Whether this is within `portable` or `stock_ops`."""
    return bool(_asked_for_mode.get()) or _asked_for_stock.get()


def is_off_host(x: tf.Tensor) -> bool:
    """Whether a tensor, or the variable behind a handle, is where the kernels cannot reach it."""
    return not _internals.is_host(x.device)


@contextlib.contextmanager
def stock_ops() -> Iterator[None]:
    """Within this the twins stand in for the kernels, and the mode of a trace stays as it is."""
    token = _asked_for_stock.set(True)
    try:
        yield
    finally:
        _asked_for_stock.reset(token)


def register_twin(name: str, twin: Callable[..., Any]) -> None:
    """Makes `twin`, which is written in stock ops, the stand-in for the kernel `name`."""
    _TWINS[name] = twin


def twins() -> Any:
    """The twins by name, whatever the mode."""
    return types.SimpleNamespace(**_TWINS)


class _Ops:
    """The ops by name. One that has no twin serves a kernel's gradient, or is a shortcut."""

    def __getattr__(self, name: str) -> Any:
        if not uses_kernels() and name in _TWINS:
            return _TWINS[name]
        return getattr(_kernels, name)

    def on(self, variable: tf.Variable) -> Any:
        """The ops that can write `variable`. The kernels reach host memory only."""
        return self if _internals.is_on_host(variable) else twins()


ops = _Ops()
