"""Every use of private TensorFlow and Keras interfaces, each with its reason."""

from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common.stateless_scope import in_stateless_scope
from tensorflow.python.framework import auto_control_deps_utils
from tensorflow.python.ops import resource_variable_ops

# Otherwise tf.function takes an op on a handle for a write: it would order the reads of a table
# one after another, and run them even where their result is unused.
register_read_only_op = auto_control_deps_utils.register_read_only_resource_op

# The shape of the variable behind a handle, as a constant where that is known.
variable_shape = resource_variable_ops.variable_shape


def watched_handle(value: Any) -> tf.Tensor | None:
    """The handle of a plain variable in host memory, or None for anything else."""
    # tf.Variable also covers distributed variables, which have no single handle.
    if not isinstance(value, resource_variable_ops.BaseResourceVariable):
        return None
    if tf.DeviceSpec.from_string(value.device).device_type not in ("CPU", None):
        return None
    # The tape does not watch a bare handle, and the public ways to tell it copy the variable.
    resource_variable_ops.variable_accessed(value)
    return value.handle


def stored_value(variable: keras.Variable) -> Any:
    """What backs a Keras variable. Under a mixed policy, `.value` would cast the whole of it."""
    if variable._value is None or in_stateless_scope():
        return variable.value
    return variable._value


def keras_mask(tensor: Any) -> Any:
    """A tensor's Keras mask. Keras passes `mask` only to calls with a single tensor argument."""
    return getattr(tensor, "_keras_mask", None)


def set_keras_mask(tensor: Any, mask: Any) -> None:
    """For a mask that depends on more than the first argument, which is all `compute_mask` sees."""
    tensor._keras_mask = mask


def needs_gradient(op: tf.Operation, index: int) -> bool:
    """Whether the tape wants the gradient of an input. Eagerly, nothing prunes unused work."""
    return index not in (getattr(op, "skip_input_indices", None) or ())
