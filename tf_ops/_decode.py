"""Decodes per-step scores into a path that respects constraints on transitions."""

from typing import Any

import tensorflow as tf

from tf_ops import _arguments, _inputs
from tf_ops._arguments import TensorLike
from tf_ops._library import ops
from tf_ops._symbolic import op_function

tf.no_gradient("TfOpsConstrainedDecode")

# By how much a matrix may exceed the number of states, for each value of `start_and_end`.
_EXTRA_STATES = {"yes": (1,), "no": (0,), "by_shape": (0, 1)}


@op_function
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
        scores: `[B, T, S]`, dense or ragged, or `[T, S]` for one row.
        sequence_length: `[B]`, for dense scores. Ragged scores keep their own lengths.
        allowed_transitions: Booleans `[from, to]`. None or empty allows all.
        transition_weights: Floats `[from, to]`. None or empty weighs all alike.
        use_log_space: Whether a path's score is the sum of its parts, not their product. In
            product space nothing may be negative, and zero is a legal score.
        use_start_and_end_states: Whether the matrices are `[S + 1, S + 1]`, with the start in the
            last row and the end in the last column, and not `[S, S]`.
        name: A name for the op.

    Returns:
        Ragged int32 `[B, None]`. Ties go to the highest state. A row with no legal path, or with
        a NaN score, is all -1.
    """
    matrices = (allowed_transitions, transition_weights)
    flags = (use_log_space, use_start_and_end_states)
    return _paths("viterbi", scores, sequence_length, matrices, flags, name)


@op_function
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

    Arguments are those of `viterbi_constrained_sequence`, but scores may be negative in product
    space too. From a dead end or a NaN score on, a row is -1.

    >>> scores = [[[0.6, 0.4], [0.1, 0.9]]]
    >>> stay = [[True, False], [False, True]]
    >>> tf_ops.greedy_constrained_sequence(scores, allowed_transitions=stay).to_list()
    [[0, 0]]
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
    scores = checked_scores(scores)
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


def decode(
    scores: TensorLike,
    lengths: TensorLike,
    flat_mask: tf.Tensor | None,
    allowed: TensorLike,
    weights: TensorLike,
    *,
    start_and_end: str,
    lengths_name: str = "lengths",
    **attributes: Any,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs the op on `checked_scores`."""
    if lengths is not None:
        lengths = _arguments.integers(lengths_name, lengths)
        _arguments.dense(lengths_name, lengths, 0, 1)
        if scores.shape.rank == 3 and lengths.shape.rank == 1:
            _arguments.check_shape(lengths_name, lengths, scores.shape[:1])
    if allowed is not None:
        allowed = _arguments.booleans("allowed_transitions", allowed)
        _check_matrix("allowed_transitions", allowed, scores, start_and_end)
    if weights is not None:
        weights = _arguments.floats("transition_weights", weights, scores.dtype)
        _check_matrix("transition_weights", weights, scores, start_and_end)
    optional = ([] if x is None else [x] for x in (lengths, flat_mask, allowed, weights))
    return ops.tf_ops_constrained_decode(
        *_inputs.rows("scores", scores, 1),
        *optional,
        start_and_end=start_and_end,
        lengths_name=lengths_name,
        **attributes,
    )


def _check_matrix(name: str, matrix: TensorLike, scores: TensorLike, start_and_end: str) -> None:
    shape = _arguments.dense(name, matrix).shape
    states = scores.shape[-1] if scores.shape.rank else None
    if not states or not shape.num_elements():  # Unknown until the kernel runs, or none at all.
        return
    fitting = [(states + extra,) * 2 for extra in _EXTRA_STATES[start_and_end]]
    if tuple(shape) not in fitting:
        setting = f" with use_start_and_end_states={start_and_end == 'yes'}"
        raise ValueError(
            f"{name} has shape {shape}, but {states} states need {' or '.join(map(str, fitting))}"
            + ("" if start_and_end == "by_shape" else setting)
        )
