"""Loads the op library, and chooses between its kernels and their stock-op counterparts."""

import contextlib
import contextvars
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from tf_ops._runtime import _internals

_PATH = Path(__file__).parents[1] / "_kernels.so"
if not _PATH.exists():
    raise ImportError(
        f"tf_ops is not built in {_PATH.parent}. In a checkout, run `make build`; to use an "
        "installed copy, start Python from another folder."
    )

_kernels = tf.load_op_library(str(_PATH))

_TWINS: dict[str, Callable[..., Any]] = {}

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


def is_compiling() -> bool:
    """Whether ops are being traced for XLA."""
    return _implementation() == "compiled"


def register_twin(name: str, twin: Callable[..., Any]) -> None:
    """Makes `twin`, which is written in stock ops, the stand-in for the kernel `name`."""
    _TWINS[name] = twin


class _Ops:
    """The ops by name. Only a kernel's gradient asks for one that has no stock counterpart."""

    def __getattr__(self, name: str) -> Any:
        if _implementation() and name in _TWINS:
            return _TWINS[name]
        return getattr(_kernels, name)

    def on(self, variable: tf.Variable) -> Any:
        """The ops that can write `variable`. The kernels reach host memory only."""
        return self if _internals.is_on_host(variable) else types.SimpleNamespace(**_TWINS)


ops = _Ops()
