"""ONNX, through tf2onnx and ONNX Runtime."""

from typing import Any

import tensorflow as tf

from tf_ops._export._converted._trial import Runner

PACKAGES: tuple[str, ...] = ("tf2onnx", "onnxruntime")
_OPSET = 18  # In older ones, tf2onnx turns some reductions into poolings that take no doubles.


def convert(function: Any) -> bytes:
    import tf2onnx

    trace = function.get_concrete_function()
    if clash := {x.name for x in function.input_signature} & trace.structured_outputs.keys():
        raise ValueError(f"an input and an output cannot both be named {clash.pop()!r}")
    model, _ = tf2onnx.convert.from_function(
        function, function.input_signature, opset=_OPSET, custom_rewriter=[_keep_choices]
    )
    _store_captured_tensors(model.graph, trace.graph)
    _allow_empty_axes(model.graph, trace.graph)
    return bytes(model.SerializeToString())


def _keep_choices(graph: Any, nodes: list[Any]) -> list[Any]:
    """Without this mark a choice becomes a sum of products, in which an infinity gives NaN."""
    from onnx import TensorProto

    floats = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
    for node in nodes:
        if node.type in ("Select", "SelectV2") and graph.get_dtype(node.output[0]) in floats:
            node.set_attr("handles_nan", True)
    return nodes


def _store_captured_tensors(graph: Any, original: Any) -> None:
    """tf2onnx makes a further input of each eager tensor that a layer holds."""
    from onnx import numpy_helper

    captured = {placeholder.name: value for value, placeholder in original.captures}
    for declared in [x for x in graph.input if x.name in captured]:
        value = captured[declared.name].numpy()
        graph.initializer.append(numpy_helper.from_array(value, declared.name))
        graph.input.remove(declared)


def _allow_empty_axes(graph: Any, original: tf.Graph) -> None:
    """ONNX reads a size of 0 as "that of the input". tf2onnx means that in constant shapes only."""
    from onnx import helper

    reshapes = {op.name for op in original.get_operations() if op.type == "Reshape"}
    constants = {x.name for x in graph.initializer}
    for node in graph.node:
        if node.op_type == "Reshape" and node.name in reshapes and node.input[1] not in constants:
            node.attribute.append(helper.make_attribute("allowzero", 1))


def load(contents: bytes) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(contents, providers=["CPUExecutionProvider"])
    inputs, outputs = ([x.name for x in xs] for xs in (session.get_inputs(), session.get_outputs()))
    return lambda request: dict(
        zip(outputs, session.run(outputs, {name: request[name] for name in inputs}), strict=True)
    )
