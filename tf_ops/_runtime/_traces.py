"""Keeps apart the traces of a `tf.function` that depend on a mode, such as kernels or stock ops.

TensorFlow would hand the trace that it made for one caller to all others. Here a trace is marked
if it asks for the mode, or calls a function that does, and only marked traces are kept apart.
"""

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from tf_ops._runtime import _internals

_MARKED: weakref.WeakSet[tf.Graph] = weakref.WeakSet()


def mark() -> None:
    """Notes that all traces now in progress depend on the mode."""
    _MARKED.update(_internals.graphs_being_traced())


@functools.cache
def keep_apart_by(mode: Callable[[], Hashable]) -> None:
    """Adds `mode()` to the key of each marked trace. A mode of None keeps TensorFlow's own key."""

    def with_mode(context: Any) -> Any:
        now = mode()
        return context if now is None else (context, now)

    def add(stock: Any, cache: Any, fn: Any, context: Any = None) -> None:
        stock(cache, fn, with_mode(context) if fn.graph in _MARKED else context)

    def lookup(stock: Any, cache: Any, function_type: Any, context: Any = None) -> Any:
        trace = stock(cache, function_type, context)
        if trace is not None and trace.graph not in _MARKED:
            return trace
        if mode() is not None:
            trace = stock(cache, function_type, with_mode(context))
        if trace is not None and not tf.executing_eagerly():
            mark()  # The caller takes in this trace, and with it the mode.
        return trace

    def generalize(stock: Any, cache: Any, context: Any, function_type: Any) -> Any:
        wider = stock(cache, context, function_type)  # `reduce_retracing` must see all traces.
        return wider if mode() is None else stock(cache, with_mode(context), wider)

    _internals.patch(_internals.TraceCache, add, lookup, generalize)
