"""Calls the ops of the CRF, and registers their gradients."""

from typing import Any

import tensorflow as tf

from tf_ops._runtime._library import ops
from tf_ops._sequence import _sequences
from tf_ops._tensors import TensorLike, _arguments, _inputs


class Problem:
    """The checked arguments of a call.

    `scores` has the type and layout that the ops read. `inputs` are what every op takes first.
    """

    def __init__(
        self,
        scores: TensorLike,
        transitions: TensorLike,
        lengths: TensorLike = None,
        mask: TensorLike = None,
        allowed_transitions: TensorLike = None,
        allowed_tags: TensorLike = None,
    ) -> None:
        self.scores = scores = _sequences.checked_scores(scores)
        transitions = _arguments.floats("transitions", transitions, scores.dtype)
        values, splits = _inputs.rows("scores", scores, 1)
        self.inputs = (
            values,
            _sequences.checked_matrix("transitions", transitions, scores),
            splits,
            _sequences.lengths("lengths", lengths, scores),
            _sequences.mask(mask, scores),
            _sequences.allowed_transitions(allowed_transitions, scores),
            _sequences.allowed_tags(allowed_tags, scores),
        )

    def score_of(self, tags: TensorLike, normalize: bool, name: str | None = None) -> tf.Tensor:
        tags = _sequences.for_each_step("tags", tags, _arguments.integers, self.scores)
        return ops.tf_ops_crf_score(*self.inputs, [tags], normalize=normalize, name=name)


def _inputs_of(op: tf.Operation) -> tuple[list[Any], list[tf.Tensor]]:
    """An op's `Problem.inputs`, and the tensors after them."""
    tensors = iter(op.inputs)
    inputs = [next(tensors), next(tensors)]
    for types in ("Tsplits", "Tlengths", "Tmask", "Tallowed", "Tallowed_tags"):
        inputs.append([next(tensors) for _ in op.get_attr(types)])
    return inputs, list(tensors)


def _padded(op: tf.Operation, gradients: Any) -> list[Any]:
    return [*gradients, *[None] * (len(op.inputs) - len(gradients))]


@tf.RegisterGradient("TfOpsCrfScore")
def _score_gradients(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    inputs, tags = _inputs_of(op)
    normalize = op.get_attr("normalize")
    return _padded(op, ops.tf_ops_crf_score_grad(*inputs, tags, gradient, normalize=normalize))


@tf.RegisterGradient("TfOpsCrfMarginals")
def _marginals_gradients(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    return _padded(op, ops.tf_ops_crf_marginals_grad(*_inputs_of(op)[0], gradient))


@tf.RegisterGradient("TfOpsCrfDecode")
def _decode_gradients(op: tf.Operation, _: Any, gradient: tf.Tensor) -> list[Any]:
    inputs, k = _inputs_of(op)
    if k:  # The k best paths have no gradient.
        return _padded(op, [])
    tags, score = op.outputs
    # The op reads no tags in a row whose gradient is zero, and a row without a path has none.
    gradient = tf.where(score > -float("inf"), gradient, tf.zeros_like(score))
    return _padded(op, ops.tf_ops_crf_score_grad(*inputs, [tags], gradient, normalize=False))


@tf.RegisterGradient("TfOpsCrfScoreGrad")
@tf.RegisterGradient("TfOpsCrfMarginalsGrad")
def _refuse_second_derivatives(op: tf.Operation, *gradients: Any) -> None:
    raise LookupError(
        "tf_ops.crf has no second derivatives. The first derivative of log_partition by the scores "
        "is crf.marginals, which has a gradient."
    )
