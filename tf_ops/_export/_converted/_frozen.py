"""A model's graph with constants in place of its variables, as the converters are given it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._runtime import _internals

_TABLE_BYTES = 2**19


class Frozen:
    """The graph of a function that takes and gives named tensors. Nested functions are inlined.

    Attributes:
        written: The `GraphDef`.
        inputs: The spec of each input, by the name of its tensor.
        outputs: The name of each output, by that of its tensor.
        tables: The values of the large tables, by the names of the placeholders that stand for
            them. Converters hold many copies of a constant, and tf2onnx about 50.
    """

    def __init__(self, function: Any) -> None:
        trace = function.get_concrete_function()
        self.written, self.tables = _without_tables(_internals.frozen_graph_def(trace))
        self._nodes = {node.name: node for node in self.written.node}
        with tf.Graph().as_default() as self._graph:
            tf.graph_util.import_graph_def(self.written, name="")
        given = zip(trace.inputs, function.input_signature, strict=False)
        self.inputs = {x.name: spec for x, spec in given}
        self.outputs = {x.name: name for name, x in trace.structured_outputs.items()}

    def ops_of_type(self, name: str) -> list[tf.Operation]:
        """The ops as they were before any was replaced. Those within loops are left out."""
        return [op for op in self._graph.get_operations() if op.type == name]

    def repair(self, repairs: Mapping[str, Callable[["Frozen", tf.Operation], None]]) -> None:
        for name, repair in repairs.items():
            for op in self.ops_of_type(name):
                repair(self, op)

    def replace(self, op: tf.Operation, build: Callable[..., Any], *inputs: tf.Tensor) -> None:
        """Puts the last op of `build(*inputs)` in the place of `op`, under its name."""
        with tf.Graph().as_default() as addition, tf.name_scope(f"{op.name}/repair"):
            stand_ins = [tf.compat.v1.placeholder(x.dtype, x.shape) for x in inputs]
            last = tf.nest.flatten(build(*stand_ins))[0].op.name
        real = {x.op.name: given.name for x, given in zip(stand_ins, inputs, strict=True)}
        for node in addition.as_graph_def().node:
            node.input[:] = [real.get(name, name) for name in node.input]
            if node.name == last:
                node.name = op.name
                self._nodes[op.name].CopyFrom(node)
            elif node.name not in real:
                self.written.node.append(node)


def _without_tables(graph: Any) -> tuple[Any, dict[str, np.ndarray]]:
    nodes, tables = {node.name: node for node in graph.node}, {}

    def set_aside(tensor_name: str) -> None:
        node = nodes.get(tensor_name.partition(":")[0])  # A control input names no node.
        if node and node.op in ("Identity", "ConcatV2"):  # Shards are joined.
            for name in node.input:
                set_aside(name)
        elif node and node.op == "Const" and node.attr["value"].ByteSize() >= _TABLE_BYTES:
            tensor = node.attr["value"].tensor
            tables[f"{node.name}:0"] = tf.make_ndarray(tensor)
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
            del node.attr["value"]

    for gather in (node for node in graph.node if node.op == "GatherV2"):
        set_aside(gather.input[0])
    # A message keeps the memory of what was deleted from it, so this is a smaller copy.
    return type(graph).FromString(graph.SerializeToString()), tables
