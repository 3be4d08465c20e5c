"""ONNX, through tf2onnx and ONNX Runtime."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._export._converted._trial import Runner

PACKAGES: tuple[str, ...] = ("tf2onnx", "onnxruntime")
_OPSET = 18  # In older ones, tf2onnx turns some reductions into poolings that take no doubles.
_TABLE_BYTES = 2**19


def convert(function: Any) -> bytes:
    import onnx
    import tf2onnx

    trace = function.get_concrete_function()
    inputs = {x.name: s.name for x, s in zip(trace.inputs, function.input_signature, strict=False)}
    outputs = {x.name: name for name, x in trace.structured_outputs.items()}
    if clash := {*inputs.values()} & {*outputs.values()}:
        raise ValueError(f"an input and an output cannot both be named {clash.pop()!r}")
    frozen = tf2onnx.tf_loader.from_function(trace, [*inputs], [*outputs], large_model=True)
    frozen, tables = _without_tables(frozen)
    model, _ = tf2onnx.convert.from_graph_def(
        frozen,
        input_names=[*inputs, *tables],
        output_names=[*outputs],
        opset=_OPSET,
        custom_rewriter=[_keep_choices],
        tensors_to_rename=inputs | outputs,
    )
    for declared in [x for x in model.graph.input if x.name in tables]:
        table = onnx.numpy_helper.from_array(tables.pop(declared.name), declared.name)
        model.graph.initializer.add().CopyFrom(table)
        model.graph.input.remove(declared)
    _allow_empty_axes(model.graph, trace.graph)
    return bytes(model.SerializeToString())


def _without_tables(graph: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Turns large tables into inputs, because tf2onnx would hold 50 copies of each."""
    nodes, tables = {node.name: node for node in graph.node}, {}

    def source(node: Any) -> Any:
        return nodes[node.input[0].partition(":")[0]]

    for node in [source(x) for x in graph.node if x.op == "GatherV2"]:
        while node.op == "Identity":
            node = source(node)
        if node.op == "Const" and node.attr["value"].ByteSize() >= _TABLE_BYTES:
            tensor = node.attr["value"].tensor
            tables[f"{node.name}:0"] = tf.make_ndarray(tensor)
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
            del node.attr["value"]
    # A message keeps the memory of what is deleted from it.
    return type(graph).FromString(graph.SerializeToString()), tables


def _keep_choices(graph: Any, nodes: list[Any]) -> list[Any]:
    """Without this mark a choice becomes a sum of products, in which an infinity gives NaN."""
    from onnx import TensorProto

    floats = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
    for node in nodes:
        if node.type in ("Select", "SelectV2") and graph.get_dtype(node.output[0]) in floats:
            node.set_attr("handles_nan", True)
    return nodes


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
