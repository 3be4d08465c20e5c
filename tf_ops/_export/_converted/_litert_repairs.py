"""Rewrites ops that LiteRT's converter refuses, in any layer, as equals that it accepts."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def repaired(function: Any) -> Any:
    """`function`, which takes and gives named tensors, with the repairs below."""
    trace = function.get_concrete_function()
    graph = _Editor(trace.graph)
    for op in trace.graph.get_operations():
        if op.type in _REPAIRS:
            _REPAIRS[op.type](graph, op)
    outputs = trace.structured_outputs

    def call(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        sources = zip(trace.inputs, [*tensors, *trace.captured_inputs], strict=True)
        inputs = {placeholder.name: tf.convert_to_tensor(x) for placeholder, x in sources}
        names = [x.name for x in outputs.values()]
        results = tf.graph_util.import_graph_def(graph.written, inputs, names)
        return dict(zip(outputs, results, strict=True))

    return tf.function(call, input_signature=function.input_signature, autograph=False)


class _Editor:
    def __init__(self, graph: tf.Graph) -> None:
        self.written = graph.as_graph_def()
        self._nodes = {node.name: node for node in self.written.node}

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


def _size_lists(graph: _Editor, loop: tf.Operation) -> None:
    """Lets the batch vary in a recurrent layer or a decoder.

    Their loops write lists whose element shape is a constant such as `[-1, units]`, but the
    converter needs it known or computed. A list that they read, `[time, batch, ...]`, has the size.
    """
    read = [x.op.inputs[0] for x in loop.inputs if x.op.type == "TensorListFromTensor"]
    steps = next((x for x in read if (x.shape.rank or 0) >= 2), None)
    for op in (x.op for x in loop.inputs if x.op.type == "TensorListReserve"):
        sizes = tf.get_static_value(op.inputs[0])
        if steps is not None and _lacks_only_the_batch(sizes):
            build = functools.partial(_sized_list, sizes[1:], op.get_attr("element_dtype"))
            graph.replace(op, build, steps, op.inputs[1])


def _lacks_only_the_batch(sizes: Any) -> bool:
    return sizes is not None and sizes.ndim == 1 and [*sizes[:1]] == [-1] and -1 not in sizes[1:]


def _sized_list(inner: Sequence[int], dtype: tf.DType, steps: tf.Tensor, count: tf.Tensor) -> Any:
    shape = tf.stack([tf.shape(steps)[1], *inner])
    return tf.raw_ops.TensorListReserve(
        element_shape=shape, num_elements=count, element_dtype=dtype
    )


def _expand_instead(graph: _Editor, op: tf.Operation) -> None:
    """The converter refuses a slice such as `x[..., None]` if two sizes of `x` may vary."""
    names = ("new_axis", "ellipsis", "begin", "end", "shrink_axis")
    new, ellipsis, begin, end, shrunk = (op.get_attr(f"{name}_mask") for name in names)
    strides = tf.get_static_value(op.inputs[3])
    if strides is None or (strides != 1).any() or shrunk or new.bit_count() != 1:
        return
    if (new | ellipsis | begin & end).bit_count() == len(strides):  # Each other axis stays whole.
        place = new.bit_length() - 1
        axis = place - len(strides) if 0 < ellipsis < new else place
        graph.replace(op, lambda x: tf.expand_dims(x, axis), op.inputs[0])


def _split_by_sizes(graph: _Editor, op: tf.Operation) -> None:
    """LiteRT splits int64 only into parts of given sizes."""
    axis, x = tf.get_static_value(op.inputs[0]), op.inputs[1]
    if x.dtype == tf.int64 and axis is not None and x.shape.rank and x.shape[axis]:
        sizes = [x.shape[axis] // len(op.outputs)] * len(op.outputs)
        graph.replace(op, lambda x: tf.split(x, sizes, axis), x)


_REPAIRS = {
    "While": _size_lists,
    "StatelessWhile": _size_lists,
    "StridedSlice": _expand_instead,
    "Split": _split_by_sizes,
}
