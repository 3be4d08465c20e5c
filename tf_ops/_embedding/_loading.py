"""Has `tf.saved_model.load` put the variables that the kernels use into host memory.

It would put them on a GPU if there is one. An op that takes a handle must run where the variable
is, and the kernels cannot. A SavedModel notes such variables by the name of the class below, which
loaders that do not know it ignore. The graph stays as it is, so no request pays for this.
"""

import weakref
from typing import Any

import tensorflow as tf

from tf_ops._embedding._blocks import HOST
from tf_ops._runtime import _internals, _library

_VARIABLES: weakref.WeakValueDictionary[int, tf.Variable] = weakref.WeakValueDictionary()


def note_handle_use(*variables: Any) -> None:
    """Remembers variables whose handles go to an op that may be a kernel."""
    for variable in variables:
        _VARIABLES[id(variable)] = variable


def _needs_the_host(saved: Any) -> bool:
    variable = _internals.stored_value(saved)
    is_used = id(variable) in _VARIABLES and _internals.is_on_host(variable)
    return is_used and not _library.asks_for_twins() and not _internals.saves_variable_devices()


def device_off_host(strategy: tf.distribute.Strategy) -> str | None:
    """A device other than a CPU on which a strategy puts variables, if there is one."""
    # Parameter servers keep variables on their hosts, whatever devices the strategy lists.
    has_servers = isinstance(strategy, tf.distribute.ParameterServerStrategy)
    if has_servers or not tf.distribute.has_strategy():
        return None
    kinds = {
        x: tf.DeviceSpec.from_string(x).device_type for x in strategy.extended.parameter_devices
    }
    return next((x for x, kind in kinds.items() if kind not in (None, "CPU")), None)


@_internals.register_saved_class("tf_ops", "HostVariable", _needs_the_host)
class _HostVariable:
    @staticmethod
    def _deserialize_from_proto(object_proto: Any, **_: Any) -> tf.Variable:
        is_plain = bool(device_off_host(tf.distribute.get_strategy()))
        is_left_to_strategy = tf.distribute.has_strategy() and not is_plain
        variable = _internals.variable_to_restore(object_proto.variable, is_plain)
        # It holds no memory yet. A CPU that the caller has chosen serves as well as the first.
        if not (is_left_to_strategy or _internals.is_on_host(variable)):
            with tf.device(HOST):
                variable = _internals.variable_to_restore(object_proto.variable, is_plain)
        note_handle_use(variable)  # It may be saved again.
        return variable
