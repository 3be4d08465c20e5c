"""A sparse gradient in the form that the row update takes."""

import contextlib
from typing import Any

import tensorflow as tf

from tf_ops._embedding._keyed._claims import claims_of, note_claims
from tf_ops._embedding._terms import is_summed
from tf_ops._runtime._internals import is_on_host, stored_value
from tf_ops._runtime._library import ops, uses_kernels
from tf_ops._tensors import _arguments


class SparseRows(tf.IndexedSlices):
    """A sparse gradient with each row once, in the type of the update's arithmetic."""

    def __truediv__(self, scale: Any) -> "SparseRows":
        # Keras undoes `loss_scale_factor` this way, which a plain IndexedSlices refuses.
        return self.with_values(self.values / scale)

    def with_values(self, values: tf.Tensor) -> "SparseRows":
        return SparseRows(values, self.indices, self.dense_shape)


def name_of(variable: Any) -> str:
    return str(getattr(variable, "path", variable.name))


def gradient_name(variable: Any) -> str:
    return f"the gradient of {name_of(variable)}"


def checked(gradient: tf.IndexedSlices, variable: Any) -> tf.IndexedSlices:
    """The gradient in tensors, whose shape fits the variable. Its ids are not checked yet."""
    indices = _arguments.integers("indices", gradient.indices)
    values = tf.convert_to_tensor(gradient.values)
    _arguments.check_shape(gradient_name(variable), values, [None, *variable.shape[1:]])
    return tf.IndexedSlices(values, indices, gradient.dense_shape)


def summed(gradient: tf.IndexedSlices, variable: Any) -> SparseRows:
    """Checks the ids of a gradient, and sums the values of those that repeat."""
    stored, gradient = stored_value(variable), checked(gradient, variable)
    ids = gradient.indices
    values = _arguments.cast(gradient.values, _arguments.wide_type(tf.as_dtype(variable.dtype)))
    if uses_kernels() and is_summed(gradient, stored.shape):
        return SparseRows(values, ids, gradient.dense_shape)
    # A host table may be on a server, and a worker should sum the rows before it sends them there.
    with contextlib.nullcontext() if is_on_host(stored) else tf.device(stored.device):
        ids, values = ops.on(stored).tf_ops_sum_rows(
            ids,
            values,
            stored.shape[0] if stored.shape[0] is not None else tf.shape(stored, tf.int64)[0],
            ids_name=f"{gradient_name(variable)}: indices",
        )
    note_claims(ids, claims_of(gradient.indices))
    return SparseRows(values, ids, gradient.dense_shape)
