"""The functions of `tf_ops.addons`. Their names, arguments and results are those of `tfa.text`."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._sequence import _crf, _crf_ops
from tf_ops._tensors import TensorLike, _arguments


def _whole(name: str, given: TensorLike, shape: Any = None) -> tf.Tensor:
    """Addons takes tags and lengths of any numeric type. Empty lists get the axes of `shape`."""
    x = _arguments.dense(name, _arguments.discrete(name, given, tf.int64))
    x = x if x.dtype.is_integer else tf.cast(x, tf.int64)
    return _arguments.with_hidden_axes(given, x, shape)


def _reals(name: str, given: TensorLike, rank: int = 3) -> tf.Tensor:
    """Floats keep their type, and integers become float32. Empty lists get `rank` axes."""
    x = _arguments.dense(name, _arguments.tensor(name, given, tf.float32))
    x = x if x.dtype.is_floating else _arguments.floats(name, x)
    return _arguments.with_hidden_axes(given, x, [None] * rank)


def crf_filtered_inputs(inputs: TensorLike, tag_bitmap: TensorLike) -> tf.Tensor:
    """Forbids the states outside `tag_bitmap`.

    Args:
        inputs: Dense float tensor `[B, T, S]`. The score of each state at each step, in log space.
        tag_bitmap: Dense boolean tensor `[B, T, S]`. The states that each step may have.

    Returns:
        `inputs`, with -infinity where `tag_bitmap` is false.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        tf.errors.InvalidArgumentError: If `tag_bitmap` does not broadcast to `inputs`. While
            tracing, that is a `ValueError`.
    """
    inputs = _reals("inputs", inputs)
    bitmap = _arguments.dense("tag_bitmap", _arguments.tensor("tag_bitmap", tag_bitmap))
    bitmap = _arguments.with_hidden_axes(tag_bitmap, tf.cast(bitmap, tf.bool), inputs.shape)
    return tf.where(bitmap, inputs, tf.constant(-np.inf, inputs.dtype))


def crf_sequence_score(
    inputs: TensorLike,
    tag_indices: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike,
) -> tf.Tensor:
    """The sum of the scores and transitions along each row's tags.

    Args:
        inputs: Dense float tensor `[B, T, S]`. The score of each state at each step, in log space.
        tag_indices: Dense tensor `[B, T]` of any numeric type. The tags. Floats are truncated.
        sequence_lengths: Dense tensor `[B]` of any numeric type. The steps of each row.
        transition_params: Float tensor `[S, S]`, indexed `[from, to]`.

    Returns:
        A tensor `[B]`, in the float type of `inputs`.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a tag is outside `[0, S)`, a length is outside `[0, T]`,
            or a transition is NaN or +infinity.
    """
    inputs, lengths = _reals("inputs", inputs), _whole("sequence_lengths", sequence_lengths)
    problem = _crf_ops.Problem(inputs, transition_params, lengths)
    tags = _whole("tag_indices", tag_indices, inputs.shape[:-1])
    return tf.cast(problem.score_of(tags, normalize=False), inputs.dtype)


def crf_unary_score(
    tag_indices: TensorLike, sequence_lengths: TensorLike, inputs: TensorLike
) -> tf.Tensor:
    """The sum of the scores along each row's tags, without the transitions.

    Args:
        tag_indices: Dense tensor `[B, T]` of any numeric type. The tags. Floats are truncated.
        sequence_lengths: Dense tensor `[B]` of any numeric type. The steps of each row.
        inputs: Dense float tensor `[B, T, S]`. The score of each state at each step, in log space.

    Returns:
        A tensor `[B]`, in the float type of `inputs`.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a tag is outside `[0, S)` or a length outside `[0, T]`.
    """
    inputs = _reals("inputs", inputs)
    states = tf.shape(inputs)[-1]
    return crf_sequence_score(inputs, tag_indices, sequence_lengths, tf.zeros([states, states]))


def crf_binary_score(
    tag_indices: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> tf.Tensor:
    """The sum of the transitions along each row's tags.

    Args:
        tag_indices: Dense tensor `[B, T]` of any numeric type. The tags. Floats are truncated.
        sequence_lengths: Dense tensor `[B]` of any numeric type. The steps of each row.
        transition_params: Float tensor `[S, S]`, indexed `[from, to]`.

    Returns:
        A tensor `[B]`, in the float type of `transition_params`.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a tag is outside `[0, S)`, a length is outside `[0, T]`,
            or a transition is NaN or +infinity.
    """
    tags = _whole("tag_indices", tag_indices, [None] * 2)
    transitions = _reals("transition_params", transition_params, rank=0)
    zeros = tf.zeros(tf.concat([tf.shape(tags), tf.shape(transitions)[:1]], 0), transitions.dtype)
    return crf_sequence_score(zeros, tags, sequence_lengths, transitions)


@tf.autograph.experimental.do_not_convert
def crf_log_norm(
    inputs: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> tf.Tensor:
    """The log of the sum over all paths of the exponential of their scores.

    Args:
        inputs: Dense float tensor `[B, T, S]`. The score of each state at each step, in log space.
        sequence_lengths: Dense tensor `[B]` of any numeric type. The steps of each row.
        transition_params: Float tensor `[S, S]`, indexed `[from, to]`.

    Returns:
        A tensor `[B]`, in the float type of `inputs`.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, or a transition is NaN or
            +infinity.
    """
    inputs, lengths = _reals("inputs", inputs), _whole("sequence_lengths", sequence_lengths)
    return tf.cast(_crf.log_partition(inputs, transition_params, lengths=lengths), inputs.dtype)


def crf_multitag_sequence_score(
    inputs: TensorLike,
    tag_bitmap: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike,
) -> tf.Tensor:
    """The log of the sum over the paths within `tag_bitmap` of the exponential of their scores.

    Args:
        inputs: Dense float tensor `[B, T, S]`. The score of each state at each step, in log space.
        tag_bitmap: Dense boolean tensor `[B, T, S]`. The states that each step may have.
        sequence_lengths: Dense tensor `[B]` of any numeric type. The steps of each row.
        transition_params: Float tensor `[S, S]`, indexed `[from, to]`.

    Returns:
        A tensor `[B]`, in the float type of `inputs`.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If `tag_bitmap` does not broadcast to the scores, a length
            is outside `[0, T]`, or a transition is NaN or +infinity.
    """
    filtered = crf_filtered_inputs(inputs, tag_bitmap)
    return crf_log_norm(filtered, sequence_lengths, transition_params)


@tf.autograph.experimental.do_not_convert
def crf_log_likelihood(
    inputs: TensorLike,
    tag_indices: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike = None,
) -> tuple[tf.Tensor, TensorLike]:
    """The log-probability of each row's tags.

    Args:
        inputs: Dense float tensor `[B, T, S]`. The score of each state at each step, in log space.
        tag_indices: Dense tensor `[B, T]` of any numeric type. The tags. Floats are truncated.
        sequence_lengths: Dense tensor `[B]` of any numeric type. The steps of each row.
        transition_params: Float tensor `[S, S]`, indexed `[from, to]`. Defaults to None, which
            creates a variable.

    Returns:
        The pair of the log-likelihoods `[B]` and the transitions, in the float type of `inputs`.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a tag is outside `[0, S)`, a length is outside `[0, T]`,
            or a transition is NaN or +infinity.
    """
    inputs, lengths = _reals("inputs", inputs), _whole("sequence_lengths", sequence_lengths)
    if transition_params is None:
        initial = keras.initializers.GlorotUniform()((inputs.shape[-1],) * 2)
        transition_params = tf.Variable(initial, name="transitions")
    tags = _whole("tag_indices", tag_indices, inputs.shape[:-1])
    likelihood = _crf.log_likelihood(inputs, tags, transition_params, lengths=lengths)
    if isinstance(transition_params, list | tuple):
        transition_params = _arguments.floats("transition_params", transition_params, inputs.dtype)
    return tf.cast(likelihood, inputs.dtype), tf.cast(transition_params, inputs.dtype)


@tf.autograph.experimental.do_not_convert
def crf_decode(
    potentials: TensorLike, transition_params: TensorLike, sequence_length: TensorLike
) -> tuple[tf.Tensor, tf.Tensor]:
    """Finds the best path through each row. Ties go to the lowest state.

    Args:
        potentials: Dense float tensor `[B, T, S]`. The score of each state at each step, in log
            space.
        transition_params: Float tensor `[S, S]`, indexed `[from, to]`.
        sequence_length: Dense tensor `[B]` of any numeric type. The steps of each row.

    Returns:
        The pair of int32 tags `[B, T]`, with zeros past each row's length, and their scores `[B]`.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, or a transition is NaN or
            +infinity.
    """
    potentials = _reals("potentials", potentials)
    scores = _arguments.floats("potentials", potentials)
    lengths = _whole("sequence_length", sequence_length)
    transitions = _arguments.floats("transition_params", transition_params, scores.dtype)
    states = scores.shape[-1] if scores.shape.rank else None
    _arguments.check_shape("transition_params", transitions, [states or None] * 2)
    # In Addons ties go to the lowest state, so the states are decoded in reverse order.
    tags, score = _crf.decode(
        tf.reverse(scores, [-1]), tf.reverse(transitions, [0, 1]), lengths=lengths
    )
    tags = tf.where(tags < 0, tags, tf.shape(scores)[-1] - 1 - tags)
    tags = tf.where(tf.sequence_mask(lengths, tf.shape(tags)[-1]), tags, 0)
    return tags, tf.cast(score, potentials.dtype)


def crf_constrained_decode(
    potentials: TensorLike,
    tag_bitmap: TensorLike,
    transition_params: TensorLike,
    sequence_length: TensorLike,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Finds the best path within `tag_bitmap` through each row. Ties go to the lowest state.

    Args:
        potentials: Dense float tensor `[B, T, S]`. The score of each state at each step, in log
            space.
        tag_bitmap: Dense boolean tensor `[B, T, S]`. The states that each step may have.
        transition_params: Float tensor `[S, S]`, indexed `[from, to]`.
        sequence_length: Dense tensor `[B]` of any numeric type. The steps of each row.

    Returns:
        The pair of int32 tags `[B, T]`, with zeros past each row's length, and their scores `[B]`.
        A row with no such path is -1 and scores -infinity.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If `tag_bitmap` does not broadcast to the scores, a length
            is outside `[0, T]`, or a transition is NaN or +infinity.
    """
    filtered = crf_filtered_inputs(potentials, tag_bitmap)
    return crf_decode(filtered, transition_params, sequence_length)


def viterbi_decode(score: TensorLike, transition_params: TensorLike) -> tuple[list[int], np.number]:
    """Finds the best path through one sequence, outside of any graph.

    Args:
        score: Dense float array `[T, S]`. The score of each state at each step, in log space.
        transition_params: Float array `[S, S]`, indexed `[from, to]`.

    Returns:
        The pair of the tags, as a list of integers, and their score, as a NumPy number.

    Raises:
        TypeError: If an argument is ragged or sparse, or scores are not numbers.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a transition is NaN or +infinity.
    """
    with tf.init_scope():
        steps = _reals("score", score, rank=2)
        tags, best = crf_decode(steps, transition_params, steps.shape[0])
    return tags.numpy().tolist(), best.numpy()
