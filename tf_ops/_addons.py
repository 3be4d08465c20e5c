"""The functions of `tf_ops.addons`. Their names, arguments and results are those of `tfa.text`.

Potentials are dense `[B, T, S]`, and `transition_params` is `[S, S]`.
"""

import keras
import numpy as np
import tensorflow as tf

from tf_ops import _arguments, _crf, _crf_ops
from tf_ops._arguments import TensorLike


def _whole(x: TensorLike) -> tf.Tensor:
    """Addons takes tags and lengths of any numeric type."""
    return tf.cast(x, tf.int64)


def _typed_like(potentials: TensorLike, result: tf.Tensor) -> tf.Tensor:
    dtype = _arguments.tensor("potentials", potentials).dtype
    return tf.cast(result, dtype) if dtype.is_floating else result


def crf_filtered_inputs(inputs: TensorLike, tag_bitmap: TensorLike) -> tf.Tensor:
    """`inputs`, with -infinity where `tag_bitmap` is false."""
    inputs = tf.convert_to_tensor(inputs)
    return tf.where(tf.cast(tag_bitmap, tf.bool), inputs, tf.constant(-np.inf, inputs.dtype))


def crf_sequence_score(
    inputs: TensorLike,
    tag_indices: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike,
) -> tf.Tensor:
    """The sum `[B]` of the potentials and transitions along each row's tags."""
    checked = _crf_ops.checked_inputs(inputs, transition_params, _whole(sequence_lengths))
    score = _crf_ops.score_of_tags(*checked, _whole(tag_indices), normalize=False)
    return _typed_like(inputs, score)


def crf_unary_score(
    tag_indices: TensorLike, sequence_lengths: TensorLike, inputs: TensorLike
) -> tf.Tensor:
    """The potentials' part of `crf_sequence_score`."""
    states = tf.shape(inputs)[-1]
    return crf_sequence_score(inputs, tag_indices, sequence_lengths, tf.zeros([states, states]))


def crf_binary_score(
    tag_indices: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> tf.Tensor:
    """The transitions' part of `crf_sequence_score`."""
    transitions = tf.convert_to_tensor(transition_params)
    shape = tf.concat([tf.shape(tag_indices), tf.shape(transitions)[:1]], 0)
    zeros = tf.zeros(shape, transitions.dtype)
    return crf_sequence_score(zeros, tag_indices, sequence_lengths, transitions)


def crf_log_norm(
    inputs: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> tf.Tensor:
    """`crf.log_partition`."""
    norm = _crf.log_partition(inputs, transition_params, lengths=_whole(sequence_lengths))
    return _typed_like(inputs, norm)


def crf_multitag_sequence_score(
    inputs: TensorLike,
    tag_bitmap: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike,
) -> tf.Tensor:
    """`crf_log_norm` over the paths within `tag_bitmap`."""
    filtered = crf_filtered_inputs(inputs, tag_bitmap)
    return crf_log_norm(filtered, sequence_lengths, transition_params)


def crf_log_likelihood(
    inputs: TensorLike,
    tag_indices: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike = None,
) -> tuple[tf.Tensor, TensorLike]:
    """`crf.log_likelihood`, and the transitions: a new variable if none were given."""
    inputs = tf.convert_to_tensor(inputs)
    if transition_params is None:
        initial = keras.initializers.GlorotUniform()((inputs.shape[-1],) * 2)
        transition_params = tf.Variable(initial, name="transitions")
    likelihood = _crf.log_likelihood(
        inputs, _whole(tag_indices), transition_params, lengths=_whole(sequence_lengths)
    )
    return _typed_like(inputs, likelihood), _typed_like(inputs, transition_params)


def crf_decode(
    potentials: TensorLike, transition_params: TensorLike, sequence_length: TensorLike
) -> tuple[tf.Tensor, tf.Tensor]:
    """The best tags `[B, T]`, zeros past each row's length, and their scores `[B]`."""
    scores, lengths = _arguments.floats("potentials", potentials), _whole(sequence_length)
    transitions = _arguments.floats("transition_params", transition_params, scores.dtype)
    _arguments.check_shape("transition_params", transitions, scores.shape[-1:] + scores.shape[-1:])
    # In Addons ties go to the lowest state, so the states are decoded in reverse order.
    tags, score = _crf.decode(
        tf.reverse(scores, [-1]), tf.reverse(transitions, [0, 1]), lengths=lengths
    )
    tags = tf.where(tags < 0, tags, tf.shape(scores)[-1] - 1 - tags)
    tags = tf.where(tf.sequence_mask(lengths, tf.shape(tags)[-1]), tags, 0)
    return tags, _typed_like(potentials, score)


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
        tags, best = crf_decode(score, transition_params, len(score))
    return tags.numpy().tolist(), best.numpy()
