"""The signature that servers call: plain tensors, by name. Clients depend on these names."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf


def _parts(name: str, x: Any) -> dict[str, Any]:
    """Names the plain tensors in a tensor, or their specs in a spec, in the order of tf.nest."""
    parts = tf.nest.flatten(x, expand_composites=True)
    if isinstance(x, tf.SparseTensor | tf.SparseTensorSpec):
        suffixes = ["_indices", "_values", "_dense_shape"]
    elif len(parts) > 1:
        inner = [f"_row_splits_{i}" for i in range(1, len(parts) - 1)]
        suffixes = ["_values", "_row_splits", *inner]
    else:
        suffixes = [""]
    return {name + suffix: part for suffix, part in zip(suffixes, parts, strict=True)}


def leaf_names(structure: Any, prefix: str, names: Sequence[str | None]) -> list[str]:
    """A leaf is named after its keys, if it has any, or else by `names`, or else by its number."""
    found = []
    for number, (path, _) in enumerate(keras.tree.flatten_with_path(structure)):
        name = names[number] if number < len(names) else None
        if any(isinstance(key, str) for key in path):
            name = "_".join(map(str, path))
        found.append(name or f"{prefix}_{number}")
    return found


def names_of_specs(specs: Any, names: Sequence[str | None]) -> list[str | None]:
    """A spec's own name comes before that of its input."""
    pairs = itertools.zip_longest(keras.tree.flatten(specs), names)
    return [getattr(spec, "name", None) or name for spec, name in pairs]


def _named(structure: Any, prefix: str, names: Sequence[str | None]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    leaves = keras.tree.flatten(structure)
    for name, x in zip(leaf_names(structure, prefix, names), leaves, strict=True):
        parts = {} if x is None else _parts(name, x)
        if clash := named.keys() & parts:
            raise ValueError(f"two {prefix}s of the model would both be named {clash.pop()!r}")
        named |= parts
    return named


def with_named_tensors(serve: Callable[[Any], Any], specs: Any, names: list[str]) -> Any:
    """`serve`, traced to take and give named tensors. `names` are those of the model's inputs."""
    leaves, given = keras.tree.flatten(specs), names_of_specs(specs, names)
    inputs = [tf.TensorSpec.from_spec(x, name) for name, x in _named(specs, "input", given).items()]

    def call(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        arguments = tf.nest.pack_sequence_as(leaves, tensors, expand_composites=True)
        return _named(serve(keras.tree.pack_sequence_as(specs, arguments)), "output", [])

    function = tf.function(call, input_signature=inputs, autograph=False)
    function.get_concrete_function()
    return function
