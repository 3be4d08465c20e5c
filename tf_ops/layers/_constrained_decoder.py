from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras._decoder_layer import DecoderLayer
from tf_ops._keras._masks import given_or_keras_mask
from tf_ops._runtime import _internals
from tf_ops._sequence import _decode, _sequences
from tf_ops._tensors import TensorLike, _arguments


@keras.saving.register_keras_serializable("tf_ops")
class ConstrainedDecoder(DecoderLayer):
    """Decodes scores to tags under fixed transitions.

    The layer keeps its own copy of both matrices. They do not train.

    >>> decoder = tf_ops.layers.ConstrainedDecoder([[True, False], [False, True]])
    >>> scores = tf.constant([[[1.0, 0.0], [0.0, 5.0], [9.0, 0.0]]])
    >>> decoder(scores, lengths=tf.constant([2])).numpy().tolist()
    [[1, 1, -1]]

    Args:
        allowed_transitions: Boolean matrix `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with
            the start in the last row and the end in the last column. Defaults to None, which allows
            all.
        transition_weights: Float matrix in either shape of `allowed_transitions`. The score of each
            transition, in log space. Defaults to None, for zeros.
        method: String. "viterbi" finds the best path, and "greedy" takes the best next state at
            each step. Defaults to "viterbi".
        **kwargs: Keyword arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Call arguments:
        scores: Float tensor `[B, T, S]`, dense or ragged. The score of each state at each step, in
            log space.
        lengths: Integer tensor `[B]`. Later steps do not count. Defaults to None, for all steps.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for the Keras mask of `scores`.
        training: Boolean. It changes no result. Keras sets it, so that the layer can refuse a loss
            on its tags. Defaults to None.

    Returns:
        An int32 tensor `[B, T]`, in the layout of `scores`. Steps that do not count are -1. Viterbi
        gives -1 for a whole row with no legal path or a NaN score, and greedy from that step on.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If `method` is unknown, or a matrix is not square or does not fit the scores.
        tf.errors.InvalidArgumentError: If a length is outside `[0, T]`, or a weight is NaN.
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
        self.allowed_transitions = _sequences.stored_matrix(
            "allowed_transitions", allowed_transitions, tf.bool
        )
        self.transition_weights = _sequences.stored_matrix(
            "transition_weights", transition_weights, tf.float64
        )

    def call(
        self,
        scores: TensorLike,
        lengths: TensorLike = None,
        mask: TensorLike = None,
        *,
        training: bool | None = None,
    ) -> TensorLike:
        mask = given_or_keras_mask(mask, scores)
        self._check_place(training, mask, lengths, getattr(scores, "row_splits", None))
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

    def get_config(self) -> dict[str, Any]:
        allowed, weights = self.allowed_transitions, self.transition_weights
        return {
            **super().get_config(),
            "allowed_transitions": None if allowed is None else allowed.tolist(),
            "transition_weights": None if weights is None else weights.tolist(),
            "method": self.method,
        }
