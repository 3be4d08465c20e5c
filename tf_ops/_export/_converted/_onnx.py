"""ONNX, through tf2onnx and ONNX Runtime."""

from typing import Any

from tf_ops._export._converted import _repairs
from tf_ops._export._converted._frozen import Frozen
from tf_ops._export._converted._trial import Runner

PACKAGES: tuple[str, ...] = ("tf2onnx", "onnxruntime")
_OPSET = 18  # In older ones, tf2onnx turns some reductions into poolings that take no doubles.


def convert(graph: Frozen) -> bytes:
    import onnx
    import tf2onnx

    inputs = {tensor: spec.name for tensor, spec in graph.inputs.items()}
    if clash := {*inputs.values()} & {*graph.outputs.values()}:
        raise ValueError(f"an input and an output cannot both be named {clash.pop()!r}")
    graph.repair(_repairs.FOR_ONNX)
    model, _ = tf2onnx.convert.from_graph_def(
        graph.written,
        input_names=[*inputs, *graph.tables],
        output_names=[*graph.outputs],
        opset=_OPSET,
        custom_rewriter=[_keep_choices],
        tensors_to_rename=inputs | graph.outputs,
    )
    for declared in [x for x in model.graph.input if x.name in graph.tables]:
        table = onnx.numpy_helper.from_array(graph.tables.pop(declared.name), declared.name)
        model.graph.initializer.add().CopyFrom(table)
        model.graph.input.remove(declared)
    _allow_empty_axes(model.graph, {op.name for op in graph.ops_of_type("Reshape")})
    return bytes(model.SerializeToString())


def _keep_choices(graph: Any, nodes: list[Any]) -> list[Any]:
    """Without this mark a choice becomes a sum of products, in which an infinity gives NaN."""
    from onnx import TensorProto

    # Integers are right either way, and take a sixth of the nodes this way.
    types = [getattr(TensorProto, x) for x in ("FLOAT16", "FLOAT", "DOUBLE", "INT32", "INT64")]
    for node in nodes:
        if node.type in ("Select", "SelectV2") and graph.get_dtype(node.output[0]) in types:
            node.set_attr("handles_nan", True)
    return nodes


def _allow_empty_axes(graph: Any, reshapes: set[str]) -> None:
    """ONNX reads a size of 0 as "that of the input". tf2onnx means that in constant shapes only."""
    from onnx import helper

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
