from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops import _arguments, _decode, _inputs, _internals
from tf_ops._arguments import TensorLike
from tf_ops._symbolic import OpLayer


@keras.saving.register_keras_serializable("tf_ops")
class ConstrainedDecoder(OpLayer):
    """Decodes log-space scores `[B, T, S]` to int32 tags `[B, T]` under fixed transitions.

    >>> decoder = tf_ops.layers.ConstrainedDecoder([[True, False], [False, True]])
    >>> scores = tf.constant([[[1.0, 0.0], [0.0, 5.0], [9.0, 0.0]]])
    >>> decoder(scores, lengths=tf.constant([2])).numpy().tolist()
    [[1, 1, -1]]

    Args:
        allowed_transitions: Booleans `[from, to]`: `[S, S]`, or `[S + 1, S + 1]` with the start in
            the last row and the end in the last column.
        transition_weights: Floats, likewise. The layer keeps a copy of both; they do not train.
        method: "viterbi" or "greedy".

    Call arguments:
        scores: Dense, for dense tags, or ragged, for ragged tags.
        lengths: `[B]`. Later steps get -1.
        mask: `[B, T]`, by default the Keras mask of `scores`. Hidden steps get -1, and those on
            either side of them are linked as neighbours.
    """

    def __init__(
        self,
        allowed_transitions: TensorLike = None,
        transition_weights: TensorLike = None,
        *,
        method: str = "viterbi",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.method = _arguments.choice("method", method, ("viterbi", "greedy"))
        self.allowed_transitions = self.transition_weights = None
        with tf.init_scope():
            if allowed_transitions is not None:
                allowed = _arguments.booleans("allowed_transitions", allowed_transitions)
                self.allowed_transitions = _square("allowed_transitions", allowed)
            if transition_weights is not None:
                weights = _arguments.floats("transition_weights", transition_weights, tf.float64)
                self.transition_weights = _square("transition_weights", weights)

    def call(
        self, scores: TensorLike, lengths: TensorLike = None, mask: TensorLike = None
    ) -> TensorLike:
        mask = _internals.keras_mask(scores) if mask is None else mask
        scores = _decode.checked_scores(scores)
        if mask is not None:
            mask = _arguments.booleans("mask", mask)
            _arguments.check_layout("mask", mask, _arguments.layout(scores))
            _arguments.check_shape("mask", mask, scores.shape[:-1])
            if isinstance(mask, tf.RaggedTensor):
                message = "mask must have the layout of scores, but mask.row_splits"
                mask = _inputs.match(message, mask.row_splits, scores.row_splits, mask.values)
        tags, _ = _decode.decode(
            scores,
            lengths,
            mask,
            self.allowed_transitions,
            self.transition_weights,
            method=self.method,
            use_log_space=True,
            start_and_end="by_shape",
            packed=False,
        )
        if lengths is not None and isinstance(scores, tf.Tensor):
            kept = tf.reshape(tf.sequence_mask(lengths, tf.shape(tags)[-1]), tf.shape(tags))
            _internals.set_keras_mask(tags, kept if mask is None else kept & mask)
        return _arguments.with_flat_values(scores, tags)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return previous_mask

    def get_config(self) -> dict[str, Any]:
        allowed, weights = self.allowed_transitions, self.transition_weights
        return {
            **super().get_config(),
            "allowed_transitions": None if allowed is None else allowed.tolist(),
            "transition_weights": None if weights is None else weights.tolist(),
            "method": self.method,
        }


def _square(name: str, matrix: TensorLike) -> Any:
    array = np.array(_arguments.dense(name, matrix))
    if array.size and (array.ndim != 2 or array.shape[0] != array.shape[1]):
        raise ValueError(f"{name} must be a square matrix, but has shape {array.shape}")
    return array if array.size else None
