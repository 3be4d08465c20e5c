"""Every use of private TensorFlow and Keras interfaces, each with its reason.

The one exception is optimizers/_base.py, which overrides private steps of Keras' optimizer.
"""

from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common.stateless_scope import in_stateless_scope
from tensorflow.python.framework import auto_control_deps_utils, type_spec_registry
from tensorflow.python.ops import resource_variable_ops

# Otherwise tf.function takes an op on a handle for a write: it would order the reads of a table
# one after another, and run them even where their result is unused.
register_read_only_op = auto_control_deps_utils.register_read_only_resource_op

# The shape of the variable behind a handle, as a constant where that is known.
variable_shape = resource_variable_ops.variable_shape


# tf.experimental.ExtensionType, the public way to these three, cannot hold a variable to be saved.
CompositeTensor: Any = tf.__internal__.CompositeTensor
AutoTrackable: Any = tf.__internal__.tracking.AutoTrackable
register_type_spec = type_spec_registry.register


def is_on_host(variable: Any) -> bool:
    """Whether this is a plain variable in host memory."""
    # tf.Variable also covers distributed variables, which have no single handle.
    return isinstance(variable, resource_variable_ops.BaseResourceVariable) and (
        variable.device == "" or "CPU:" in variable.device
    )


def watched_handle(value: Any) -> tf.Tensor | None:
    """The handle of a plain variable in host memory, or None for anything else."""
    if not is_on_host(value):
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


def mark_higher_as_better(metric: keras.metrics.Metric) -> None:
    """Without this, `EarlyStopping` and its like cannot choose their mode for a metric."""
    metric._direction = "up"


def needs_gradient(op: tf.Operation, index: int) -> bool:
    """Whether the tape wants the gradient of an input. Eagerly, nothing prunes unused work."""
    return index not in (getattr(op, "skip_input_indices", None) or ())


def replace_weight(layer: keras.Layer, old: keras.Variable, **arguments: Any) -> keras.Variable:
    """`add_weight` in the place of `old`. A built layer is otherwise locked against both."""
    layer._tracker.unlock()
    try:
        with layer._open_name_scope():
            new = layer.add_weight(**arguments)
        layer._untrack_variable(old)
    finally:
        layer._tracker.lock()
    return new


def mark_quantized(layer: keras.Layer) -> None:
    """Otherwise setting a quantized policy, or `model.quantize`, would quantize it once more."""
    layer._is_quantized = True


def is_quantized(layer: keras.Layer) -> bool:
    """Not the same as having a quantized policy: setting one is also a way to ask for it."""
    return getattr(layer, "_is_quantized", False)  # Keras 3.12 sets it only on quantizing.


def check_sparse_gradients_as_such(inner_type: type) -> None:
    """Keeps `LossScaleOptimizer` from making sparse gradients dense, just to look for infinities.

    `compile` does the wrapping itself under "mixed_float16", so a subclass would not be used. Only
    wrappers around an `inner_type` are affected.
    """
    wrapper = keras.optimizers.LossScaleOptimizer
    check_finite = wrapper.check_finite

    def check_values(self: Any, grads: Any) -> Any:
        if isinstance(self.inner_optimizer, inner_type):
            grads = [g.values if isinstance(g, tf.IndexedSlices) else g for g in grads]
        return check_finite(self, grads)

    wrapper.check_finite = check_values
