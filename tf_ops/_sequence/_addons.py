"""The functions of `tf_ops.addons`. Their names, arguments and results are those of `tfa.text`."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._sequence import _crf, _crf_ops
from tf_ops._tensors import TensorLike, _arguments


def _whole(name: str, given: TensorLike, shape: Any = None) -> tf.Tensor:
    """Addons takes tags and lengths of any numeric type. Empty lists get the axes of `shape`."""
    x = _arguments.dense(name, _arguments.tensor(name, given, tf.int64))
    x = x if x.dtype.is_integer else tf.cast(x, tf.int64)
    return _arguments.with_hidden_axes(given, x, shape)


def _reals(name: str, given: TensorLike, rank: int = 3) -> tf.Tensor:
    """Floats keep their type, and integers become float32. Empty lists get `rank` axes."""
    x = _arguments.dense(name, _arguments.tensor(name, given, tf.float32))
    x = x if x.dtype.is_floating else _arguments.floats(name, x)
    return _arguments.with_hidden_axes(given, x, [None] * rank)


def crf_filtered_inputs(inputs: TensorLike, tag_bitmap: TensorLike) -> tf.Tensor:
    """`inputs`, with -infinity where `tag_bitmap` is false."""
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
    """The sum `[B]` of the potentials and transitions along each row's tags."""
    inputs, lengths = _reals("inputs", inputs), _whole("sequence_lengths", sequence_lengths)
    problem = _crf_ops.Problem(inputs, transition_params, lengths)
    tags = _whole("tag_indices", tag_indices, inputs.shape[:-1])
    return tf.cast(problem.score_of(tags, normalize=False), inputs.dtype)


def crf_unary_score(
    tag_indices: TensorLike, sequence_lengths: TensorLike, inputs: TensorLike
) -> tf.Tensor:
    """The potentials' part of `crf_sequence_score`."""
    inputs = _reals("inputs", inputs)
    states = tf.shape(inputs)[-1]
    return crf_sequence_score(inputs, tag_indices, sequence_lengths, tf.zeros([states, states]))


def crf_binary_score(
    tag_indices: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> tf.Tensor:
    """The transitions' part of `crf_sequence_score`."""
    tags = _whole("tag_indices", tag_indices, [None] * 2)
    transitions = _reals("transition_params", transition_params, rank=0)
    zeros = tf.zeros(tf.concat([tf.shape(tags), tf.shape(transitions)[:1]], 0), transitions.dtype)
    return crf_sequence_score(zeros, tags, sequence_lengths, transitions)


@tf.autograph.experimental.do_not_convert
def crf_log_norm(
    inputs: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> tf.Tensor:
    """`crf.log_partition`."""
    inputs, lengths = _reals("inputs", inputs), _whole("sequence_lengths", sequence_lengths)
    return tf.cast(_crf.log_partition(inputs, transition_params, lengths=lengths), inputs.dtype)


def crf_multitag_sequence_score(
    inputs: TensorLike,
    tag_bitmap: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike,
) -> tf.Tensor:
    """`crf_log_norm` over the paths within `tag_bitmap`."""
    filtered = crf_filtered_inputs(inputs, tag_bitmap)
    return crf_log_norm(filtered, sequence_lengths, transition_params)


@tf.autograph.experimental.do_not_convert
def crf_log_likelihood(
    inputs: TensorLike,
    tag_indices: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike = None,
) -> tuple[tf.Tensor, TensorLike]:
    """`crf.log_likelihood`, and the transitions: a new variable if none were given."""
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
    """The best tags `[B, T]`, zeros past each row's length, and their scores `[B]`."""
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
    """`crf_decode` over the paths within `tag_bitmap`."""
    filtered = crf_filtered_inputs(potentials, tag_bitmap)
    return crf_decode(filtered, transition_params, sequence_length)


def viterbi_decode(score: TensorLike, transition_params: TensorLike) -> tuple[list[int], np.number]:
    """`crf_decode` for one sequence `[T, S]`, outside of any graph: a list, and a number."""
    with tf.init_scope():
        steps = _reals("score", score, rank=2)
        tags, best = crf_decode(steps, transition_params, steps.shape[0])
    return tags.numpy().tolist(), best.numpy()
