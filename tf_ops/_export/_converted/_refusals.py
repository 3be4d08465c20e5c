"""Refuses what a format cannot express, and finds the layer that is the cause."""

import contextlib
import importlib.util
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras._warnings import named
from tf_ops._runtime import _internals

_LARGEST_FILE = 2**31  # Both formats index their files with 32 signed bits.


def check_packages(format: str, packages: Iterable[str]) -> None:
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        wanted = " ".join(name.replace("_", "-") for name in missing)
        raise ImportError(
            f"format = {format!r} needs the extra tf_ops[{format}]. Run: pip install {wanted}"
        )


def check_expressible(specs: Any, trace: Any) -> None:
    """Refuses what is known not to convert. The package's own ops have refused while tracing."""
    for op in trace.graph.get_operations():
        if op.type.startswith("LookupTable"):
            raise ValueError(f"{op.name} reads a vocabulary; let the caller look up the ids")
    placeholders = iter(trace.inputs)
    for spec in keras.tree.flatten(specs):
        parts = [next(placeholders) for _ in tf.nest.flatten(spec, expand_composites=True)]
        if (
            not isinstance(spec, tf.TensorSpec)
            or spec.dtype == tf.string
            or spec.shape.rank is None
        ):
            reader = next((op.name for x in parts for op in x.consumers()), "the model")
            raise ValueError(f"{reader} takes a {spec}, not dense numbers of a known rank")


def check_size(variables: Iterable[tf.Variable]) -> None:
    sizes = [(x.shape.num_elements() * x.dtype.size, x.name) for x in variables]
    if (total := sum(size for size, _ in sizes)) >= _LARGEST_FILE:
        raise ValueError(
            f"the weights take {total:,} bytes, but a file holds 2 GiB; quantize {max(sizes)[1]}"
        )


@contextlib.contextmanager
def naming_the_layer(model: keras.Model, format: str) -> Iterator[None]:
    """Turns any failure into a ValueError, since converters and runtimes raise all kinds."""
    try:
        yield
    except (MemoryError, OSError):
        raise
    except Exception as error:
        layer = _layer_in(str(error), model)
        place = "" if layer is None else f" because of {named(layer)}"
        reason = textwrap.shorten(str(error), 600)  # The cause holds pages more.
        raise ValueError(
            f"model {model.name!r} cannot be converted to format = {format!r}{place}: {reason}"
        ) from error


def _layer_in(message: str, model: keras.Model) -> keras.Layer | None:
    """The innermost layer in the first name of a node that has one. Keras scopes ops by layer."""
    layers = {x.name: x for x in _internals.layers_within(model) if x is not model}
    names = re.findall(r"([\w.-]+(?:/[\w.-]+)+)(:\d)?", message)
    for node in (name for name, is_of_an_input in names if not is_of_an_input):
        for scope in reversed(node.split("/")[:-1]):
            # TensorFlow numbers a scope that is used again.
            if layer := layers.get(scope, layers.get(re.sub(r"_\d+$", "", scope))):
                return layer
    return None
