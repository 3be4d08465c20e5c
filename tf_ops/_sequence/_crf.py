"""The functions of `tf_ops.crf`."""

from typing import NamedTuple

import tensorflow as tf

from tf_ops._runtime._library import ops
from tf_ops._sequence._crf_ops import Problem
from tf_ops._tensors import TensorLike, _arguments


class Decoded(NamedTuple):
    tags: TensorLike
    score: tf.Tensor


def log_likelihood(
    scores: TensorLike,
    tags: TensorLike,
    transitions: TensorLike,
    *,
    lengths: TensorLike = None,
    mask: TensorLike = None,
    allowed_transitions: TensorLike = None,
    allowed_tags: TensorLike = None,
    name: str | None = None,
) -> tf.Tensor:
    """The log-probability of each row's tags. Its negative is the usual loss.

    >>> scores, transitions = tf.zeros([1, 3, 2]), tf.zeros([2, 2])
    >>> round(float(tf.exp(tf_ops.crf.log_likelihood(scores, [[0, 1, 1]], transitions)[0])), 4)
    0.125

    Args:
        scores: In log space. `[B, T, S]`, dense or ragged, or `[T, S]` for one row.
        tags: Integers `[B, T]`. Those at steps that do not count are never read. One that is out
            of range or breaks a constraint raises.
        transitions: `[from, to]`: `[S, S]`, or `[S + 1, S + 1]` with the start in the last row and
            the end in the last column.
        lengths: `[B]`. Later steps do not count.
        mask: `[B, T]`. Steps where it is false do not count, and those on either side of them are
            linked as neighbours.
        allowed_transitions: Booleans, in either shape of `transitions`.
        allowed_tags: Booleans `[B, T, S]`. Like `allowed_transitions`, they bind every path.
        name: A name for the op.

    Returns:
        `[B]`, of float64 for such scores and otherwise float32. An empty row gives 0, and a row
        with a NaN score gives NaN.
    """
    problem = Problem(scores, transitions, lengths, mask, allowed_transitions, allowed_tags)
    return problem.score_of(tags, normalize=True, name=name)


def partial_log_likelihood(
    scores: TensorLike,
    allowed_tags: TensorLike,
    transitions: TensorLike,
    *,
    lengths: TensorLike = None,
    mask: TensorLike = None,
    allowed_transitions: TensorLike = None,
    name: str | None = None,
) -> tf.Tensor:
    """The log-probability `[B]` of all the paths within `allowed_tags`, for partly labelled data.

    Arguments are those of `log_likelihood`. A row with no such path gives -infinity.

    >>> scores, second_is_known = tf.zeros([1, 2, 2]), [[[True, True], [False, True]]]
    >>> found = tf_ops.crf.partial_log_likelihood(scores, second_is_known, tf.zeros([2, 2]))
    >>> round(float(tf.exp(found[0])), 4)
    0.5
    """
    if allowed_tags is None:
        raise TypeError("allowed_tags must hold booleans, but is None")
    problem = Problem(scores, transitions, lengths, mask, allowed_transitions, allowed_tags)
    return ops.tf_ops_crf_score(*problem.inputs, [], normalize=True, name=name)


def log_partition(
    scores: TensorLike,
    transitions: TensorLike,
    *,
    lengths: TensorLike = None,
    mask: TensorLike = None,
    allowed_transitions: TensorLike = None,
    allowed_tags: TensorLike = None,
    name: str | None = None,
) -> tf.Tensor:
    """The log `[B]` of the sum over all legal paths of the exponential of their scores.

    Arguments are those of `log_likelihood`. A row with no legal path gives -infinity.

    >>> round(float(tf.exp(tf_ops.crf.log_partition(tf.zeros([3, 2]), tf.zeros([2, 2])))), 4)
    8.0
    """
    problem = Problem(scores, transitions, lengths, mask, allowed_transitions, allowed_tags)
    return ops.tf_ops_crf_score(*problem.inputs, [], normalize=False, name=name)


def marginals(
    scores: TensorLike,
    transitions: TensorLike,
    *,
    lengths: TensorLike = None,
    mask: TensorLike = None,
    allowed_transitions: TensorLike = None,
    allowed_tags: TensorLike = None,
    name: str | None = None,
) -> TensorLike:
    """The probability of each state at each step, in the layout and float type of `scores`.

    Arguments are those of `log_likelihood`. Steps that do not count, and rows with no legal path,
    are zeros.

    >>> tf_ops.crf.marginals(tf.zeros([1, 2, 2]), tf.zeros([2, 2]), lengths=[1]).numpy().tolist()
    [[[0.5, 0.5], [0.0, 0.0]]]
    """
    given = _arguments.tensor("scores", scores, tf.float32)
    problem = Problem(scores, transitions, lengths, mask, allowed_transitions, allowed_tags)
    result = ops.tf_ops_crf_marginals(*problem.inputs, name=name)
    result = _arguments.with_flat_values(problem.scores, result)
    return _arguments.cast(result, given.dtype) if given.dtype.is_floating else result


def decode(
    scores: TensorLike,
    transitions: TensorLike,
    *,
    lengths: TensorLike = None,
    mask: TensorLike = None,
    allowed_transitions: TensorLike = None,
    allowed_tags: TensorLike = None,
    name: str | None = None,
) -> Decoded:
    """The best legal path through each row: int32 `tags` `[B, T]`, and its `score` `[B]`.

    Arguments are those of `log_likelihood`. Ties go to the highest state. Steps that do not count
    are -1. So is a row with no legal path, which scores -infinity, and a row with a NaN score.

    >>> tags, score = tf_ops.crf.decode([[[1.0, 0.0], [0.0, 2.0]]], [[0.0, -5.0], [0.0, 0.0]])
    >>> tags.numpy().tolist(), score.numpy().tolist()
    ([[1, 1]], [2.0])
    """
    problem = Problem(scores, transitions, lengths, mask, allowed_transitions, allowed_tags)
    tags, score = ops.tf_ops_crf_decode(*problem.inputs, [], name=name)
    return Decoded(_arguments.with_flat_values(problem.scores, tags), score)


def decode_top_k(
    scores: TensorLike,
    transitions: TensorLike,
    k: TensorLike,
    *,
    lengths: TensorLike = None,
    mask: TensorLike = None,
    allowed_transitions: TensorLike = None,
    allowed_tags: TensorLike = None,
    name: str | None = None,
) -> Decoded:
    """The `k` best paths, as `decode` gives the best: `tags` `[B, k, T]` and `score` `[B, k]`.

    Where a row has fewer legal paths, the rest are -1 and score -infinity. There is no gradient.

    >>> tags, score = tf_ops.crf.decode_top_k([[[1.0, 0.0]]], tf.zeros([2, 2]), 3)
    >>> tags.numpy().tolist(), score.numpy().tolist()
    ([[[0], [1], [-1]]], [[1.0, 0.0, -inf]])
    """
    problem = Problem(scores, transitions, lengths, mask, allowed_transitions, allowed_tags)
    if not tf.is_tensor(k):
        k = _arguments.integer("k", k, 0, tf.int32.max)
    count = _arguments.dense("k", _arguments.integers("k", k), 0)
    tags, score = ops.tf_ops_crf_decode(*problem.inputs, [count], name=name)
    if isinstance(scores := problem.scores, tf.RaggedTensor):
        count = tf.cast(count, scores.row_splits.dtype)
        steps = tf.repeat(scores.row_lengths(), count)
        paths = tf.RaggedTensor.from_row_lengths(tf.reshape(tags, [-1]), steps, validate=False)
        tags = tf.RaggedTensor.from_uniform_row_length(paths, count, scores.nrows(), validate=False)
    return Decoded(tags, score)
