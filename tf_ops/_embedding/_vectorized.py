"""Lets `tf.vectorized_map` take a table's gradient for each example.

TensorFlow runs an op that it cannot vectorize in a loop, and stacks the results. Those must be of
one size, so this loop pads each gradient with rows of zeros, to one row for each id.
"""

from typing import Any

import tensorflow as tf

from tf_ops._runtime import _internals


def _gradient_of_each_example(call: Any) -> list[Any]:
    dtypes = [x.dtype for x in call.outputs]
    tables = len(dtypes) // 2

    def run(example: tf.Tensor) -> list[tf.Tensor]:
        inputs = [x[example] if is_stacked else x for x, is_stacked, _ in call.inputs]
        op = example.graph.create_op(call.op_type, inputs, dtypes, attrs=call.op.node_def.attr)
        sizes = [tf.size(ids) for ids in inputs[tables : 2 * tables]]
        return [
            tf.pad(x, [[0, size - tf.shape(x)[0]], [0, 0]][: x.shape.rank])
            for x, size in zip(op.outputs, sizes * 2, strict=True)
        ]

    stacked = tf.map_fn(run, tf.range(call.pfor.loop_len_vector[0]), fn_output_signature=dtypes)
    return [_internals.as_stacked(x) for x in stacked]


def register(op_type: str) -> None:
    _internals.register_vectorized(op_type)(_gradient_of_each_example)
