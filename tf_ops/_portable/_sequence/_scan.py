"""A scan whose gradient takes linear time under XLA too."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def scan(
    step: Callable[..., Any], start: Any, inputs: Sequence[tf.Tensor], reverse: bool, for_xla: bool
) -> Any:
    """The values of `state = step(state, *inputs[t])`, stacked in the order of `inputs`."""

    def turned(x: tf.Tensor) -> tf.Tensor:
        return tf.reverse(x, [0]) if reverse else x

    if not for_xla:
        # tf2onnx stacks the results of a loop in the order of its turns, whatever their indices.
        results = tf.scan(lambda state, now: step(state, *now), tuple(map(turned, inputs)), start)
        return tf.nest.map_structure(turned, results)

    # tf.scan reads and writes lists by index. To XLA a list is one array, and the gradient of such
    # an access copies all of it at every step. A push and a pop are each other's gradient, and
    # both work in place.
    length, states = tf.shape(inputs[0])[0], tf.nest.flatten(start)

    def advance(time: tf.Tensor, state: Any, unread: list[Any], written: list[Any]) -> Any:
        rest, now = zip(*map(_pop, unread, inputs), strict=True)
        state = step(state, *now)
        return time + 1, state, list(rest), list(map(_push, written, tf.nest.flatten(state)))

    unread = [_stack_of(x if reverse else tf.reverse(x, [0])) for x in inputs]
    written = [_empty_stack(x, length) for x in states]
    *_, written = tf.while_loop(
        lambda time, *_: time < length,
        advance,
        (0, start, unread, written),
        maximum_iterations=length,
    )
    results = [_contents(*pair, inputs[0].shape[0]) for pair in zip(written, states, strict=True)]
    return tf.nest.pack_sequence_as(start, list(map(turned, results)))


def _stack_of(x: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=tf.shape(x)[1:])


def _empty_stack(like: tf.Tensor, room: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.EmptyTensorList(
        element_shape=tf.shape(like), max_num_elements=room, element_dtype=like.dtype
    )


def _push(stack: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorListPushBack(input_handle=stack, tensor=x)


def _pop(stack: tf.Tensor, source: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    rest, top = tf.raw_ops.TensorListPopBack(
        input_handle=stack, element_shape=-1, element_dtype=source.dtype
    )
    top.set_shape(source.shape[1:])
    return rest, top


def _contents(stack: tf.Tensor, like: tf.Tensor, length: int | None) -> tf.Tensor:
    x = tf.raw_ops.TensorListStack(input_handle=stack, element_shape=-1, element_dtype=like.dtype)
    x.set_shape([length, *like.shape])
    return x
