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
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step, in log space.
        tags: Integer tensor `[B, T]`. The gold path. Tags at steps that do not count are never
            read.
        transitions: Float tensor `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with the start
            in the last row and the end in the last column.
        lengths: Integer tensor `[B]`. Later steps do not count. Defaults to None, for all steps.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for all steps.
        allowed_transitions: Boolean tensor in either shape of `transitions`. No path takes a
            transition where it is false. Defaults to None, which allows all.
        allowed_tags: Boolean tensor `[B, T, S]`. No path takes a state where it is false.
            Defaults to None, which allows all.
        name: String. A name for the op. Defaults to None.

    Returns:
        A tensor `[B]`. It is float64 for such scores, and otherwise float32. An empty row gives 0,
        and a row with a NaN score gives NaN.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a tag is outside `[0, S)` or breaks a constraint, a
            length is outside `[0, T]`, a transition is NaN or +infinity, or ragged arguments differ
            in their rows.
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
    """The log-probability of all the paths within `allowed_tags`, for partly labelled data.

    >>> scores, second_is_known = tf.zeros([1, 2, 2]), [[[True, True], [False, True]]]
    >>> found = tf_ops.crf.partial_log_likelihood(scores, second_is_known, tf.zeros([2, 2]))
    >>> round(float(tf.exp(found[0])), 4)
    0.5

    Args:
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step, in log space.
        allowed_tags: Boolean tensor `[B, T, S]`. The states that each step may have. Allow all of
            them at a step without a label.
        transitions: Float tensor `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with the start
            in the last row and the end in the last column.
        lengths: Integer tensor `[B]`. Later steps do not count. Defaults to None, for all steps.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for all steps.
        allowed_transitions: Boolean tensor in either shape of `transitions`. No path takes a
            transition where it is false. Defaults to None, which allows all.
        name: String. A name for the op. Defaults to None.

    Returns:
        A tensor `[B]`. It is float64 for such scores, and otherwise float32. A row with no such
        path gives -infinity.

    Raises:
        TypeError: If `allowed_tags` is None, or an argument has the wrong dtype or layout.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, a transition is NaN or
            +infinity, or ragged arguments differ in their rows.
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
    """The log of the sum, over all legal paths, of the exponential of their scores.

    >>> round(float(tf.exp(tf_ops.crf.log_partition(tf.zeros([3, 2]), tf.zeros([2, 2])))), 4)
    8.0

    Args:
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step, in log space.
        transitions: Float tensor `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with the start
            in the last row and the end in the last column.
        lengths: Integer tensor `[B]`. Later steps do not count. Defaults to None, for all steps.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for all steps.
        allowed_transitions: Boolean tensor in either shape of `transitions`. No path takes a
            transition where it is false. Defaults to None, which allows all.
        allowed_tags: Boolean tensor `[B, T, S]`. No path takes a state where it is false.
            Defaults to None, which allows all.
        name: String. A name for the op. Defaults to None.

    Returns:
        A tensor `[B]`. It is float64 for such scores, and otherwise float32. A row with no legal
        path gives -infinity.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, a transition is NaN or
            +infinity, or ragged arguments differ in their rows.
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
    """The probability of each state at each step.

    >>> tf_ops.crf.marginals(tf.zeros([1, 2, 2]), tf.zeros([2, 2]), lengths=[1]).numpy().tolist()
    [[[0.5, 0.5], [0.0, 0.0]]]

    Args:
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step, in log space.
        transitions: Float tensor `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with the start
            in the last row and the end in the last column.
        lengths: Integer tensor `[B]`. Later steps do not count. Defaults to None, for all steps.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for all steps.
        allowed_transitions: Boolean tensor in either shape of `transitions`. No path takes a
            transition where it is false. Defaults to None, which allows all.
        allowed_tags: Boolean tensor `[B, T, S]`. No path takes a state where it is false.
            Defaults to None, which allows all.
        name: String. A name for the op. Defaults to None.

    Returns:
        A tensor with the shape, layout and float type of `scores`. Steps that do not count, and
        rows with no legal path, are zeros.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, a transition is NaN or
            +infinity, or ragged arguments differ in their rows.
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
    """Finds the best legal path through each row. Ties go to the highest state.

    >>> tags, score = tf_ops.crf.decode([[[1.0, 0.0], [0.0, 2.0]]], [[0.0, -5.0], [0.0, 0.0]])
    >>> tags.numpy().tolist(), score.numpy().tolist()
    ([[1, 1]], [2.0])

    Args:
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step, in log space.
        transitions: Float tensor `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with the start
            in the last row and the end in the last column.
        lengths: Integer tensor `[B]`. Later steps do not count. Defaults to None, for all steps.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for all steps.
        allowed_transitions: Boolean tensor in either shape of `transitions`. No path takes a
            transition where it is false. Defaults to None, which allows all.
        allowed_tags: Boolean tensor `[B, T, S]`. No path takes a state where it is false.
            Defaults to None, which allows all.
        name: String. A name for the op. Defaults to None.

    Returns:
        A named tuple of int32 `tags` `[B, T]`, in the layout of `scores`, and their `score` `[B]`.
        Steps that do not count are -1. So is a row with no legal path, which scores -infinity, and
        a row with a NaN score, which scores NaN.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, a transition is NaN or
            +infinity, or ragged arguments differ in their rows.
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
    """Finds the `k` best legal paths through each row. There is no gradient.

    >>> tags, score = tf_ops.crf.decode_top_k([[[1.0, 0.0]]], tf.zeros([2, 2]), 3)
    >>> tags.numpy().tolist(), score.numpy().tolist()
    ([[[0], [1], [-1]]], [[1.0, 0.0, -inf]])

    Args:
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step, in log space.
        transitions: Float tensor `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with the start
            in the last row and the end in the last column.
        k: Integer or scalar tensor. The number of paths for each row.
        lengths: Integer tensor `[B]`. Later steps do not count. Defaults to None, for all steps.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for all steps.
        allowed_transitions: Boolean tensor in either shape of `transitions`. No path takes a
            transition where it is false. Defaults to None, which allows all.
        allowed_tags: Boolean tensor `[B, T, S]`. No path takes a state where it is false.
            Defaults to None, which allows all.
        name: String. A name for the op. Defaults to None.

    Returns:
        A named tuple of int32 `tags` `[B, k, T]` and their `score` `[B, k]`, the best first. Steps
        that do not count are -1. Where a row has fewer legal paths, the rest are -1 and score
        -infinity.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If the shapes do not fit each other, or `k` is an integer outside `[0, 2**31)`.
        tf.errors.InvalidArgumentError: If `k` is a tensor outside that range, a length is outside
            `[0, T]`, a transition is NaN or +infinity, or ragged arguments differ in their rows.
        tf.errors.ResourceExhaustedError: If the result would exceed `TF_OPS_MAX_TOP_K_TAGS`.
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
