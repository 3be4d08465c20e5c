"""The arguments that the decoders and the CRF share: scores, and what limits the paths."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops import _arguments, _inputs
from tf_ops._arguments import TensorLike

# By how much a matrix may exceed the number of states, for each value of `start_and_end`.
_EXTRA_STATES = {"yes": (1,), "no": (0,), "by_shape": (0, 1)}


def checked_scores(given: TensorLike) -> TensorLike:
    scores = _arguments.floats("scores", given)
    empty = _arguments.empty_lists_shape(given, scores, 3)
    if empty is not None:
        return tf.zeros(empty, scores.dtype)
    _arguments.check_layout("scores", scores, "dense", "ragged")
    _arguments.check_rank("scores", scores, 2, 3)
    if isinstance(scores, tf.RaggedTensor):
        return _inputs.with_dense_last_axis("scores", _inputs.with_known_rank(scores, 3))
    return scores


# Each of the next four takes `checked_scores`, and gives an optional input of an op.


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
    return [flat_like("mask", _arguments.booleans("mask", given), scores, scores.shape[:-1])]


def allowed_tags(given: TensorLike, scores: TensorLike) -> list[tf.Tensor]:
    if given is None:
        return []
    allowed = _arguments.booleans("allowed_tags", given)
    empty = _arguments.empty_lists_shape(given, allowed, 3)
    if empty is not None:
        allowed = tf.zeros(empty, tf.bool)
    if isinstance(allowed, tf.RaggedTensor):
        allowed = _inputs.with_dense_last_axis("allowed_tags", _inputs.with_known_rank(allowed, 3))
    return [flat_like("allowed_tags", allowed, scores, scores.shape)]


def allowed_transitions(
    given: TensorLike, scores: TensorLike, start_and_end: str = "by_shape"
) -> list[tf.Tensor]:
    if given is None:
        return []
    allowed = _arguments.booleans("allowed_transitions", given)
    return [checked_matrix("allowed_transitions", allowed, scores, start_and_end)]


def flat_like(name: str, x: TensorLike, scores: TensorLike, shape: tf.TensorShape) -> tf.Tensor:
    """The flat values of `x`, which must have `shape` and the rows of `scores`."""
    _arguments.check_layout(name, x, _arguments.layout(scores))
    _arguments.check_shape(name, x, shape)
    if not isinstance(x, tf.RaggedTensor):
        return x
    message = f"{name} must have the layout of scores, but {name}.row_splits"
    return _inputs.match(message, x.row_splits, scores.row_splits, x.flat_values)


def checked_matrix(
    name: str, matrix: TensorLike, scores: TensorLike, start_and_end: str = "by_shape"
) -> tf.Tensor:
    shape = _arguments.dense(name, matrix).shape
    states = scores.shape[-1] if scores.shape.rank else None
    if not states or not shape.num_elements():  # Unknown until the kernel runs, or none at all.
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
