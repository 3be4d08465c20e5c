"""The interface of the package as it is now."""

import keras

import tf_ops
from tests.promises.interface import flags, op_defs, python_names
from tf_ops._keras import _symbolic


def stored_names():
    """What a `.keras` file may name. Some of it is private in Python."""
    classes = [name for name in keras.saving.get_custom_objects() if name.startswith("tf_ops>")]
    return [f"keras class {x}" for x in classes] + [
        f"keras function {x}" for x in _symbolic._FUNCTIONS
    ]


def current():
    interface = python_names.describe_module(tf_ops) | {name: [] for name in stored_names()}
    for op in op_defs.registered_ops():
        interface |= op_defs.describe_op(op)
    for command, parser in flags.parsers().items():
        interface |= flags.describe_parser(command, parser)
    return interface
