"""A model's inputs: those that it declares, or what it was first called on, as plain data.

Keras stores shapes alone, and rebuilds on dense floats, which an encoder of strings refuses.
"""

import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._keras._symbolic import OpLayer, keras_tensor, type_spec

_FIELDS = ("shape", "dtype", "sparse", "ragged", "ragged_rank", "row_splits_dtype")


def declared(model: keras.Layer) -> Any:
    """The model's symbolic inputs, or None if it has none that can be trusted."""
    if not isinstance(model, keras.Sequential):
        return model.input if isinstance(model, keras.Function) else None
    if not getattr(model, "inputs", None):
        return None
    x = model.inputs[0]
    if x.shape[0] is None or x.ragged or x.sparse or not keras.backend.is_float_dtype(x.dtype):
        return x
    # Keras invented this input for a model without one: dense floats in the first batch's shape.
    if isinstance(model.layers[0], OpLayer):
        return None
    return keras.KerasTensor((None, *x.shape[1:]), x.dtype, name=x.name)


def record(inputs: Any) -> dict[str, Any]:
    numbers = itertools.count()
    return {
        "structure": keras.tree.map_structure(lambda _: next(numbers), inputs),
        "tensors": list(map(_fields, keras.tree.flatten(inputs))),
    }


def _fields(x: Any) -> dict[str, Any] | None:
    x = tf.constant(x) if isinstance(x, np.ndarray) else x
    x = keras_tensor(x) if tf.is_tensor(x) else x
    return {key: getattr(x, key) for key in _FIELDS} if isinstance(x, keras.KerasTensor) else None


def specs(recorded: dict[str, Any]) -> Any:
    return _rebuilt(recorded, lambda fields: type_spec(keras.KerasTensor(**fields)))


def of_any_length(recorded: dict[str, Any]) -> Any:
    """Symbolic inputs like the recorded ones, with any number of rows and of steps."""

    def loosened(fields: dict[str, Any]) -> keras.KerasTensor:
        shape = fields["shape"]
        is_vector = len(shape) == 2 and keras.backend.is_float_dtype(fields["dtype"])
        free = min(len(shape), 1 if is_vector else 2)
        return keras.KerasTensor(**{**fields, "shape": (*[None] * free, *shape[free:])})

    return _rebuilt(recorded, loosened)


def _rebuilt(recorded: dict[str, Any], make: Callable[[dict[str, Any]], Any]) -> Any:
    leaves = [fields and make(fields) for fields in recorded["tensors"]]
    return keras.tree.map_structure(leaves.__getitem__, recorded["structure"])
