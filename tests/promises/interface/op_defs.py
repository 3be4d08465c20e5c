"""Describes the ops in TensorFlow's registry."""

import tensorflow as tf
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client import pywrap_tf_session

from tests.promises.interface.snapshot import Part


def registered_ops():
    buffer = pywrap_tf_session.TF_GetAllOpList()
    ops = OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer)).op
    pywrap_tf_session.TF_DeleteBuffer(buffer)
    return [op for op in ops if op.name.startswith("TfOps")]


def describe_op(op):
    parts = [
        *(Part("input", x.name, _tensor_type(x)) for x in op.input_arg),
        *(Part("output", x.name, _tensor_type(x)) for x in op.output_arg),
        *map(_attribute, sorted(op.attr, key=lambda x: x.name)),
        *([Part("trait", "stateful")] if op.is_stateful else []),
    ]
    return {f"op {op.name}": parts}


def _tensor_type(x):
    element = x.type_attr or x.type_list_attr or tf.as_dtype(x.type).name
    return f"{x.number_attr} * {element}" if x.number_attr else element


def _attribute(x):
    return Part(
        "attr",
        x.name,
        x.type,
        tuple(sorted(_items(x.allowed_values.list))) if x.HasField("allowed_values") else None,
        x.minimum if x.has_minimum else None,
        _value(x.default_value) if x.HasField("default_value") else None,
    )


def _value(value):
    field = value.WhichOneof("value")
    if field == "list":
        return f"[{', '.join(_items(value.list))}]"
    return _scalar(field, getattr(value, field))


def _items(values):
    return [_scalar(field.name, x) for field, items in values.ListFields() for x in items]


def _scalar(field, x):
    if field == "type":
        return tf.as_dtype(x).name
    return repr(x.decode()) if field == "s" else " ".join(str(x).split())
