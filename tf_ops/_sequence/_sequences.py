"""The arguments that the decoders and the CRF share: scores, and what limits the paths."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._tensors import TensorLike, _arguments, _inputs

# For each value of `start_and_end`, a matrix may have this many rows beyond the states.
_EXTRA_STATES = {"yes": (1,), "no": (0,), "by_shape": (0, 1)}


def checked_scores(given: TensorLike) -> TensorLike:
    scores = _arguments.with_hidden_axes(given, _arguments.floats("scores", given), [None] * 3)
    _arguments.check_layout("scores", scores, "dense", "ragged")
    _arguments.check_rank("scores", scores, 2, 3)
    if isinstance(scores, tf.RaggedTensor):
        return _inputs.with_dense_last_axis("scores", _inputs.with_known_rank(scores, 3))
    return scores


# The functions below take `checked_scores`. An op's optional input is a list of one tensor or none.


def lengths(name: str, given: TensorLike, scores: TensorLike) -> list[tf.Tensor]:
    if given is None:
        return []
    result = _arguments.dense(name, _arguments.integers(name, given), 0, 1)
    if scores.shape.rank == 3 and result.shape.rank == 1:
        _arguments.check_shape(name, result, scores.shape[:1])
    return [result]


def mask(given: TensorLike, scores: TensorLike) -> list[tf.Tensor]:
    if given is None:
        return []
    return [for_each_step("mask", given, _arguments.booleans, scores)]


def allowed_tags(given: TensorLike, scores: TensorLike) -> list[tf.Tensor]:
    if given is None:
        return []
    allowed = _arguments.booleans("allowed_tags", given)
    if scores.shape.rank and scores.shape[-1] == 0:  # Empty lists do not show their states.
        if isinstance(allowed, tf.Tensor) and allowed.shape.rank == scores.shape.rank:
            _arguments.check_shape("allowed_tags", allowed, scores.shape[:-1] + [None])
        return [tf.zeros_like(_arguments.flat_values(scores), tf.bool)]
    allowed = _arguments.with_hidden_axes(given, allowed, scores.shape)
    if isinstance(allowed, tf.RaggedTensor):
        allowed = _inputs.with_dense_last_axis("allowed_tags", _inputs.with_known_rank(allowed, 3))
    return [_flat_like("allowed_tags", _with_states_of(scores, allowed), scores, scores.shape)]


def _with_states_of(scores: TensorLike, x: TensorLike) -> TensorLike:
    """Gives `x` the states of `scores` if it has no steps, since it then cannot show its own."""
    values = _arguments.flat_values(x)
    if not values.shape.rank or values.shape[-1] or _arguments.layout(x) == "sparse":
        return x
    shape, states = tf.shape(values, tf.int64), tf.shape(_arguments.flat_values(scores), tf.int64)
    width = tf.where(tf.reduce_any(shape[:-1] == 0), states[-1:], shape[-1:])
    widened = tf.reshape(values, tf.concat([shape[:-1], width], 0))
    widened.set_shape(values.shape[:-1] + [None])
    return _arguments.with_flat_values(x, widened)


def allowed_transitions(
    given: TensorLike, scores: TensorLike, start_and_end: str = "by_shape"
) -> list[tf.Tensor]:
    if given is None:
        return []
    allowed = _arguments.booleans("allowed_transitions", given)
    return [checked_matrix("allowed_transitions", allowed, scores, start_and_end)]


def for_each_step(
    name: str, given: TensorLike, convert: Callable[[str, Any], TensorLike], scores: TensorLike
) -> tf.Tensor:
    """The flat values of an argument that has one for each step of `scores`."""
    shape = scores.shape[:-1]
    x = _arguments.with_hidden_axes(given, convert(name, given), shape)
    return _flat_like(name, x, scores, shape)


def _flat_like(name: str, x: TensorLike, scores: TensorLike, shape: tf.TensorShape) -> tf.Tensor:
    """The flat values of `x`, which must have `shape` and the rows of `scores`."""
    _arguments.check_layout(name, x, "dense", "ragged")
    _arguments.check_shape(name, x, shape)
    if "ragged" not in map(_arguments.layout, (x, scores)):
        return x
    # One of the two may be dense, as lists are if they happen to be even.
    rows, score_rows = (_inputs.as_ragged(y, 1) for y in (x, scores))
    message = f"{name} must have the layout of scores, but {name}.row_splits"
    values = _inputs.match(message, rows.row_splits, score_rows.row_splits, rows.flat_values)
    if isinstance(scores, tf.RaggedTensor):
        return values
    return tf.reshape(values, tf.concat([tf.shape(scores)[:2], tf.shape(values)[1:]], 0))


def checked_matrix(
    name: str, matrix: TensorLike, scores: TensorLike, start_and_end: str = "by_shape"
) -> tf.Tensor:
    shape = _arguments.dense(name, matrix).shape
    states = scores.shape[-1] if scores.shape.rank else None
    if not states or not shape.num_elements():  # The kernel checks what is unknown or empty.
        return matrix
    fitting = [(states + extra,) * 2 for extra in _EXTRA_STATES[start_and_end]]
    if tuple(shape) not in fitting:
        setting = f" with use_start_and_end_states={start_and_end == 'yes'}"
        raise ValueError(
            f"{name} has shape {shape}, but {states} states need {' or '.join(map(str, fitting))}"
            + ("" if start_and_end == "by_shape" else setting)
        )
    return matrix


def stored_matrix(name: str, given: TensorLike, dtype: tf.DType) -> Any:
    """A layer's own copy of a square matrix, in NumPy. None or an empty matrix gives None."""
    if given is None:
        return None
    with tf.init_scope():
        is_bool = dtype == tf.bool
        matrix = (
            _arguments.booleans(name, given) if is_bool else _arguments.floats(name, given, dtype)
        )
        array = np.array(_arguments.dense(name, matrix))
    if array.size and (array.ndim != 2 or array.shape[0] != array.shape[1]):
        raise ValueError(f"{name} must be a square matrix, but has shape {array.shape}")
    return array if array.size else None
