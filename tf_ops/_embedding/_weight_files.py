"""Writes variables to Keras' weights files and reads them back, the large ones block by block.

The entries are those that Keras itself writes. It would hold two or three copies of each meanwhile.
"""

import functools
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._runtime import _internals


def write_variables(store: Any, variables: Mapping[str, Any]) -> None:
    """Writes each variable to the store that `save_own_variables` got, under its key."""
    for key, variable in variables.items():
        if not _blocks.is_large(variable.shape):
            store[key] = variable.numpy()
            continue
        read, dtype = _blocks.reader(variable), tf.as_dtype(variable.dtype).as_numpy_dtype
        dataset = _internals.new_dataset(store, key, tuple(variable.shape), dtype)
        if dataset is None:
            store[key] = read(slice(0, variable.shape[0])).numpy()
            continue
        for rows in _blocks.row_blocks(variable.shape):
            dataset[rows] = read(rows).numpy()


def stored_entry(store: Any, key: str) -> Any:
    """An array, or where the store allows, an HDF5 dataset of which nothing has been read."""
    dataset = _internals.unread_dataset(store, key)
    return store[key] if dataset is None else dataset


def read_variables(store: Any, variables: Mapping[str, Any]) -> None:
    """Gives each variable its entry in the store that `load_own_variables` got."""
    for key, variable in variables.items():
        entry = stored_entry(store, key)
        if _blocks.is_large(variable.shape) and np.shape(entry) == tuple(variable.shape):
            _blocks.overwrite(variable, functools.partial(_part_of, entry))
        else:
            variable.assign(_part_of(entry, ...))  # This refuses another shape.


def _part_of(entry: Any, index: Any) -> np.ndarray:
    if not hasattr(entry, "attrs"):
        return np.asarray(entry)[index]
    is_bfloat16 = entry.attrs.get("dtype") == "bfloat16"  # HDF5 stores this type as raw bytes.
    return entry[index].view(ml_dtypes.bfloat16) if is_bfloat16 else entry[index]
