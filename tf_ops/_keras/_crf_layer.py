"""The CRF as a Keras layer."""

from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras import _functions
from tf_ops._keras._decoder_layer import DecoderLayer
from tf_ops._keras._masks import given_or_keras_mask
from tf_ops._runtime import _internals
from tf_ops._sequence import _sequences
from tf_ops._tensors import TensorLike


@keras.saving.register_keras_serializable("tf_ops")
class CRF(DecoderLayer):
    """A CRF with trainable transitions. A call decodes scores to the best legal tags.

    `models.CRFTagger` trains one under `fit`. In a loop of your own, minimise `-log_likelihood`.
    The one weight is `transitions`, `[S + 1, S + 1]`, with the start in the last row and the end in
    the last column.

    >>> crf = tf_ops.layers.CRF(allowed_transitions=[[True, False], [False, True]])
    >>> crf(tf.constant([[[1.0, 0.0], [0.0, 5.0]]])).numpy().tolist()
    [[1, 1]]

    Args:
        allowed_transitions: Boolean matrix `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with
            the start in the last row and the end in the last column. Defaults to None, which allows
            all.
        transitions_initializer: Keras initializer or its name. It fills `transitions`.
            Defaults to "zeros".
        transitions_regularizer: Keras regularizer or its name. It applies to `transitions`.
            Defaults to None.
        **kwargs: Keyword arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Call arguments:
        scores: Float tensor `[B, T, S]`, dense or ragged. The score of each state at each step, in
            log space.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for the Keras mask of `scores`.
        training: Boolean. It changes no result. Keras sets it, so that the layer can refuse a loss
            on its tags. Defaults to None.

    Returns:
        An int32 tensor `[B, T]`, in the layout of `scores`. Steps that do not count are -1, and so
        is a row with no legal path or with a NaN score.

    Raises:
        TypeError: If `allowed_transitions` holds floats or is not dense.
        ValueError: If `allowed_transitions` is not square or does not fit the scores, or if their
            number of states is unknown.
    """

    def __init__(
        self,
        *,
        allowed_transitions: TensorLike = None,
        transitions_initializer: Any = "zeros",
        transitions_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.allowed_transitions = _sequences.stored_matrix(
            "allowed_transitions", allowed_transitions, tf.bool
        )
        self.transitions_initializer = keras.initializers.get(transitions_initializer)
        self.transitions_regularizer = keras.regularizers.get(transitions_regularizer)

    def build(self, scores_shape: Any) -> None:
        if len(scores_shape) not in (2, 3) or not scores_shape[-1]:
            raise ValueError(
                "scores must be [batch, steps, states], with a known number of states, but has "
                f"shape {tuple(scores_shape)}"
            )
        _sequences.allowed_transitions(self.allowed_transitions, tf.TensorSpec(scores_shape))
        with _internals.never_put_off():
            self.transitions = self.add_weight(
                shape=(scores_shape[-1] + 1,) * 2,
                initializer=self.transitions_initializer,
                regularizer=self.transitions_regularizer,
                autocast=False,
                name="transitions",
            )

    def call(
        self,
        scores: TensorLike,
        mask: TensorLike = None,
        _marginals: bool = False,
        *,
        training: bool | None = None,
    ) -> TensorLike:
        if _marginals:  # Functional models store this argument's name.
            return self.marginals(scores, mask)
        arguments = self._arguments_for(scores, mask)
        self._check_place(training, arguments["mask"], getattr(scores, "row_splits", None))
        return _functions.decode(scores, **arguments).tags

    def log_likelihood(
        self, scores: TensorLike, tags: TensorLike, mask: TensorLike = None
    ) -> tf.Tensor:
        """The log-probability of each row's tags under the layer's transitions.

        Args:
            scores: Float tensor `[B, T, S]`, dense or ragged. The score of each state at each step,
                in log space.
            tags: Integer tensor `[B, T]`. The gold path.
            mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
                side of them are linked as neighbours. Defaults to None, for the Keras mask of
                `scores`.

        Returns:
            A tensor `[B]`, with no Keras mask.

        Raises:
            TypeError: If `scores` is symbolic, or an argument has the wrong dtype or layout.
            ValueError: If the shapes of the arguments do not fit each other.
            tf.errors.InvalidArgumentError: If a tag is outside `[0, S)` or breaks a constraint.
        """
        if isinstance(scores, keras.KerasTensor):
            raise TypeError(
                "scores is symbolic, but log_likelihood is a loss and no part of a functional "
                "model; use models.CRFTagger, or call it in a layer's call or a training step"
            )
        self._has_likelihood_loss = True
        return _functions.log_likelihood(scores, tags, **self._arguments_for(scores, mask))

    def marginals(self, scores: TensorLike, mask: TensorLike = None) -> TensorLike:
        """The probability of each state at each step under the layer's transitions.

        Args:
            scores: Float tensor `[B, T, S]`, dense or ragged. The score of each state at each step,
                in log space. It may be symbolic.
            mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
                side of them are linked as neighbours. Defaults to None, for the Keras mask of
                `scores`.

        Returns:
            A tensor like `scores`. Steps that do not count, and rows with no legal path, are zeros.

        Raises:
            TypeError: If an argument has the wrong dtype or layout.
            ValueError: If the shapes of the arguments do not fit each other.
        """
        if isinstance(scores, keras.KerasTensor):  # A call makes this layer part of the model.
            return self(scores, _marginals=True, **({} if mask is None else {"mask": mask}))
        return _functions.marginals(scores, **self._arguments_for(scores, mask))

    def _arguments_for(self, scores: TensorLike, mask: TensorLike) -> dict[str, Any]:
        if not self.built:
            known = scores if tf.is_tensor(scores) else _sequences.checked_scores(scores)
            self.build(tuple(known.shape))
        return {
            "transitions": self.transitions,
            "mask": given_or_keras_mask(mask, scores),
            "allowed_transitions": self.allowed_transitions,
        }

    def get_config(self) -> dict[str, Any]:
        allowed = self.allowed_transitions
        return {
            **super().get_config(),
            "allowed_transitions": None if allowed is None else allowed.tolist(),
            "transitions_initializer": keras.initializers.serialize(self.transitions_initializer),
            "transitions_regularizer": keras.regularizers.serialize(self.transitions_regularizer),
        }
