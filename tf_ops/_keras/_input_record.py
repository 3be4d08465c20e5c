"""What a model was first called on, as plain data for its build config.

Keras stores shapes alone, and rebuilds on dense floats, which an encoder of strings refuses.
"""

import itertools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._keras._symbolic import keras_tensor, type_spec

_FIELDS = ("shape", "dtype", "sparse", "ragged", "ragged_rank", "row_splits_dtype")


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
    leaves = [fields and type_spec(keras.KerasTensor(**fields)) for fields in recorded["tensors"]]
    return keras.tree.map_structure(leaves.__getitem__, recorded["structure"])
