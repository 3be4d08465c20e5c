"""Every use of private TensorFlow and Keras interfaces, each with its reason.

The exceptions override private steps: optimizers/ those of Keras' optimizer, and the code on shards
those of checkpoints.
"""

from collections.abc import Callable, Hashable
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common.stateless_scope import in_stateless_scope
from tensorflow.python.checkpoint.restore import CheckpointPosition
from tensorflow.python.eager.polymorphic_function import function_context
from tensorflow.python.framework import auto_control_deps_utils, type_spec_registry
from tensorflow.python.ops import resource_variable_ops
from tensorflow.python.ops.parallel_for import pfor
from tensorflow.python.training.saving import saveable_object

# Otherwise tf.function takes an op on a handle for a write: it would order the reads of a table
# one after another, and run them even where their result is unused.
register_read_only_op = auto_control_deps_utils.register_read_only_resource_op

# The shape of the variable behind a handle, as a constant where that is known.
variable_shape = resource_variable_ops.variable_shape


# tf.experimental.ExtensionType, the public way to these three, cannot hold a variable to be saved.
CompositeTensor: Any = tf.__internal__.CompositeTensor
AutoTrackable: Any = tf.__internal__.tracking.AutoTrackable
register_type_spec = type_spec_registry.register

# No public interface saves several variables as the slices of one array.
Trackable: Any = tf.__internal__.tracking.Trackable
SaveableObject: Any = saveable_object.SaveableObject
SaveSpec = saveable_object.SaveSpec


def _local_copy(variable: Any) -> Any:
    """Of a mirrored variable, the running replica's own. Anything else stays as it is."""
    is_mirrored = isinstance(variable, tf.Variable) and hasattr(variable, "_primary")
    return variable._get_on_device_or_primary() if is_mirrored else variable


def is_on_host(variable: Any) -> bool:
    """Whether this is a variable in host memory."""
    variable = _local_copy(variable)
    return isinstance(variable, resource_variable_ops.BaseResourceVariable) and (
        variable.device == "" or "CPU:" in variable.device
    )


def watched_handle(value: Any) -> tf.Tensor | None:
    """The handle of a variable in host memory, or None for anything else."""
    if not is_on_host(value):
        return None
    # The tape does not watch a bare handle, and the public ways to tell it copy the variable.
    resource_variable_ops.variable_accessed(value)
    return _local_copy(value).handle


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


def variable_dtype(handle: tf.Tensor) -> tf.DType:
    """The type of the variable behind a handle, which the stock ops that read it must be told."""
    held = resource_variable_ops.get_eager_safe_handle_data(handle).shape_and_type[0]
    return tf.as_dtype(held.dtype)


def is_compiling() -> bool:
    """Whether ops are being traced for XLA. Nothing public tells."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def is_within_reach_of_xla(variable: keras.Variable) -> bool:
    """Where there is a GPU, XLA runs on it, and cannot read a variable that was put on the host."""
    return not (tf.config.list_logical_devices("GPU") and is_on_host(variable._value))


def keep_traces_apart_by(mode: Callable[[], Hashable]) -> None:
    """Adds `mode()` to the key of every `tf.function`'s traces, wherever it is not None.

    Otherwise a function would hand the trace that it made for one caller to all the others, be they
    plain, portable or compiled.
    """
    make_key = function_context.make_function_context

    def make_key_with_mode(*args: Any, **kwargs: Any) -> Any:
        key, now = make_key(*args, **kwargs), mode()
        return key if now is None else key._replace(context=(key.context, now))

    function_context.make_function_context = make_key_with_mode


def offer_each_restored_object_to(restore: Callable[[Any], bool]) -> None:
    """Calls `restore` with each object's place in a checkpoint. False leaves it to TensorFlow.

    Nothing else lets an object see the stored type before it must name the one that it will read.
    """
    plan = CheckpointPosition.gather_ops_or_named_saveables

    def plan_unless_restored(position: Any) -> Any:
        return ([], {}, [], {}) if restore(position) else plan(position)

    CheckpointPosition.gather_ops_or_named_saveables = plan_unless_restored


# There is no public way to tell tf.vectorized_map what to do with an op.
register_vectorized = pfor.RegisterPFor
as_stacked = pfor.wrap


def store_each_variable_once(archive: keras.export.ExportArchive) -> None:
    """Keras 3.12 lists its own wrappers beside the variables within them, and so writes both."""
    for name in ("variables", "trainable_variables", "non_trainable_variables"):
        listed = getattr(archive, name)
        bare = [stored_value(x) if isinstance(x, keras.Variable) else x for x in listed]
        setattr(archive._tf_trackable, name, bare)
