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

# Each marked trace has the mode of the callers that it may serve.
_MARKED: weakref.WeakKeyDictionary[tf.Graph, Hashable] = weakref.WeakKeyDictionary()


def mark(mode: Hashable) -> None:
    """Notes that all traces now in progress depend on the mode."""
    for graph in _internals.graphs_being_traced():
        _MARKED.setdefault(graph, mode)


@functools.cache
def keep_apart_by(mode: Callable[[], Hashable]) -> None:
    """Adds `mode()` to the key of each marked trace. A mode of None keeps TensorFlow's own key."""

    def with_mode(context: Any) -> Any:
        now = mode()
        return context if now is None else (context, now)

    def add(stock: Any, cache: Any, fn: Any, context: Any = None) -> None:
        if fn.graph in _MARKED:  # A function that it calls may have marked it with another mode.
            _MARKED[fn.graph], context = mode(), with_mode(context)
        stock(cache, fn, context)

    def lookup(stock: Any, cache: Any, function_type: Any, context: Any = None) -> Any:
        # A trace that only its gradient has marked stands under TensorFlow's own key, in any mode.
        for key in (context, with_mode(context)):
            trace = stock(cache, function_type, key)
            if trace is not None and _MARKED.get(trace.graph, mode()) == mode():
                if trace.graph in _MARKED:
                    mark(mode())  # The caller takes in this trace, and with it the mode.
                return trace
        return None

    def generalize(stock: Any, cache: Any, context: Any, function_type: Any) -> Any:
        wider = stock(cache, context, function_type)  # `reduce_retracing` must see all traces.
        return wider if mode() is None else stock(cache, with_mode(context), wider)

    _internals.patch(_internals.TraceCache, add, lookup, generalize)
