"""Warnings about how a model is set up. Eager calls and new traces must not repeat them."""

import warnings
import weakref

import keras

_GIVEN: weakref.WeakKeyDictionary[keras.Layer, set[str]] = weakref.WeakKeyDictionary()


def warn_once(layer: keras.Layer, message: str, topic: str = "") -> None:
    """Of the messages on one `topic`, a layer gives only the first."""
    given = _GIVEN.setdefault(layer, set())
    if (topic or message) not in given:
        warnings.warn(message, stacklevel=2)
        given.add(topic or message)


def named(layer: keras.Operation) -> str:
    return f"layer {layer.name!r} ({type(layer).__name__})"
