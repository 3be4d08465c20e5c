"""Decodes per-step scores into a path that respects constraints on transitions."""

from typing import Any

import tensorflow as tf

from tf_ops._runtime._library import ops
from tf_ops._sequence import _sequences
from tf_ops._tensors import TensorLike, _arguments, _inputs

tf.no_gradient("TfOpsConstrainedDecode")


def viterbi_constrained_sequence(
    scores: TensorLike,
    sequence_length: TensorLike = None,
    allowed_transitions: TensorLike = None,
    transition_weights: TensorLike = None,
    use_log_space: bool = False,
    use_start_and_end_states: bool = True,
    name: str | None = None,
) -> tf.RaggedTensor:
    """Finds the best legal path through each sequence, as TF Text's function of this name.

    >>> scores = [[[0.6, 0.4], [0.1, 0.9]]]
    >>> stay = [[True, False], [False, True]]
    >>> tf_ops.viterbi_constrained_sequence(
    ...     scores, allowed_transitions=stay, use_start_and_end_states=False
    ... ).to_list()
    [[1, 1]]

    Args:
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step.
        sequence_length: Integer tensor `[B]`. The steps of each row. Ragged scores keep their own
            lengths. Defaults to None, for all steps.
        allowed_transitions: Boolean matrix, indexed `[from, to]`. Defaults to None, which allows
            all, as does an empty matrix.
        transition_weights: Float matrix, indexed `[from, to]`. Defaults to None, which weighs all
            alike, as does an empty matrix.
        use_log_space: Boolean. Whether a path's score is the sum of its parts, not their product.
            In product space nothing may be negative, and zero is a legal score. Defaults to False.
        use_start_and_end_states: Boolean. Whether the matrices are `[S + 1, S + 1]`, with the start
            in the last row and the end in the last column, and not `[S, S]`. Defaults to True.
        name: String. A name for the op. Defaults to None.

    Returns:
        A ragged int32 tensor `[B, None]`. Ties go to the highest state. A row with no legal path,
        or with a NaN score, is all -1.

    Raises:
        TypeError: If a tensor has the wrong dtype or layout, or a flag is no boolean.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, a weight is NaN, or a score
            or weight is negative in product space.
    """
    matrices = (allowed_transitions, transition_weights)
    flags = (use_log_space, use_start_and_end_states)
    return _paths("viterbi", scores, sequence_length, matrices, flags, name)


def greedy_constrained_sequence(
    scores: TensorLike,
    sequence_length: TensorLike = None,
    allowed_transitions: TensorLike = None,
    transition_weights: TensorLike = None,
    use_log_space: bool = False,
    use_start_and_end_states: bool = False,
    name: str | None = None,
) -> tf.RaggedTensor:
    """Takes the best legal state at each step in turn, as TF Text's function of this name.

    >>> scores = [[[0.6, 0.4], [0.1, 0.9]]]
    >>> stay = [[True, False], [False, True]]
    >>> tf_ops.greedy_constrained_sequence(scores, allowed_transitions=stay).to_list()
    [[0, 0]]

    Args:
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step.
        sequence_length: Integer tensor `[B]`. The steps of each row. Ragged scores keep their own
            lengths. Defaults to None, for all steps.
        allowed_transitions: Boolean matrix, indexed `[from, to]`. Defaults to None, which allows
            all, as does an empty matrix.
        transition_weights: Float matrix, indexed `[from, to]`. Defaults to None, which weighs all
            alike, as does an empty matrix.
        use_log_space: Boolean. Whether a path's score is the sum of its parts, not their product.
            In product space only scores may be negative, and zero is a legal score.
            Defaults to False.
        use_start_and_end_states: Boolean. Whether the matrices are `[S + 1, S + 1]`, with the start
            in the last row and the end in the last column, and not `[S, S]`. Defaults to False.
        name: String. A name for the op. Defaults to None.

    Returns:
        A ragged int32 tensor `[B, None]`. Ties go to the highest state. From a dead end or a NaN
        score on, a row is -1.

    Raises:
        TypeError: If a tensor has the wrong dtype or layout, or a flag is no boolean.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, or a weight is NaN or, in
            product space, negative.
    """
    matrices = (allowed_transitions, transition_weights)
    flags = (use_log_space, use_start_and_end_states)
    return _paths("greedy", scores, sequence_length, matrices, flags, name)


def _paths(
    method: str,
    scores: TensorLike,
    lengths: TensorLike,
    matrices: tuple[TensorLike, TensorLike],
    flags: tuple[bool, bool],
    name: str | None,
) -> tf.RaggedTensor:
    scores = _sequences.checked_scores(scores)
    tags, splits = decode(
        scores,
        None if isinstance(scores, tf.RaggedTensor) else lengths,
        None,
        *matrices,
        method=method,
        use_log_space=_arguments.flag("use_log_space", flags[0]),
        start_and_end="yes" if _arguments.flag("use_start_and_end_states", flags[1]) else "no",
        lengths_name="sequence_length",
        name=name,
    )
    return _inputs.ragged(tags, splits)


def decode(
    scores: TensorLike,
    lengths: TensorLike,
    mask: TensorLike,
    allowed: TensorLike,
    weights: TensorLike,
    *,
    start_and_end: str,
    lengths_name: str = "lengths",
    **attributes: Any,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs the op on `checked_scores`, and gives the flat tags and their row splits."""
    if weights is not None:
        weights = _arguments.floats("transition_weights", weights, scores.dtype)
        _sequences.checked_matrix("transition_weights", weights, scores, start_and_end)
    return ops.tf_ops_constrained_decode(
        *_inputs.rows("scores", scores, 1),
        _sequences.lengths(lengths_name, lengths, scores),
        _sequences.mask(mask, scores),
        _sequences.allowed_transitions(allowed, scores, start_and_end),
        [] if weights is None else [weights],
        start_and_end=start_and_end,
        lengths_name=lengths_name,
        **attributes,
    )
