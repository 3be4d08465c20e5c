"""Turns what users call keys into the 64 bits that a table holds."""

from collections.abc import Set
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._runtime import _internals
from tf_ops._runtime._library import ops
from tf_ops._tensors import _arguments
from tf_ops._tensors._arguments import TensorLike

tf.no_gradient("TfOpsFingerprintKeys")


def as_keys(name: str, value: TensorLike) -> TensorLike:
    """A tensor of int64: the bits of each integer, or of each string's fingerprint."""
    x = _arguments.discrete(name, list(value) if isinstance(value, Set) else value, tf.int64)
    values = _arguments.flat_values(x)
    if x.dtype == tf.string:
        return _arguments.with_flat_values(x, ops.tf_ops_fingerprint_keys(values))
    if not x.dtype.is_integer:
        advice = (
            '; floats cannot tell all ids apart, so declare keras.Input(..., dtype="int64") or '
            '"string", and read columns of ids as such'
        )
        raise TypeError(
            f"{name} must hold integers or strings, but has dtype {x.dtype.name}"
            f"{advice if x.dtype.is_floating else ''}"
        )
    if x.dtype == tf.uint64:
        return _arguments.with_flat_values(x, tf.bitcast(values, tf.int64))
    return _arguments.cast(x, tf.int64)


def checked_padding(value: Any) -> int | str | None:
    """The argument `padding_key`, in a form that a config can hold."""
    if isinstance(value, bytes):
        return value.decode()
    if value is None or isinstance(value, str):
        return None if value is None else str(value)
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"padding_key must be an integer or a string, but is {value!r}")
    return _arguments.integer("padding_key", value, most=2**64 - 1)


def padding_bits(padding_key: int | str | None) -> int | None:
    """What `as_keys` makes of the padding key."""
    if isinstance(padding_key, str):
        with _internals.at_once():
            return int(tf.fingerprint([padding_key]).numpy().view("<i8").item())
    return None if padding_key is None else (padding_key + 2**63) % 2**64 - 2**63
