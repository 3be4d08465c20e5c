from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras._masks import given_or_keras_mask
from tf_ops._keras._symbolic import OpLayer
from tf_ops._runtime import _internals
from tf_ops._sequence import _decode, _sequences
from tf_ops._tensors import TensorLike, _arguments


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
        self.supports_jit = True
        self.method = _arguments.choice("method", method, ("viterbi", "greedy"))
        self.allowed_transitions = _sequences.stored_matrix(
            "allowed_transitions", allowed_transitions, tf.bool
        )
        self.transition_weights = _sequences.stored_matrix(
            "transition_weights", transition_weights, tf.float64
        )

    def call(
        self, scores: TensorLike, lengths: TensorLike = None, mask: TensorLike = None
    ) -> TensorLike:
        mask = given_or_keras_mask(mask, scores)
        scores = _sequences.checked_scores(scores)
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
            if mask is not None:
                kept &= _arguments.plain_booleans(mask)
            _internals.set_keras_mask(tags, kept)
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
