"""The F1 score over spans, as a Keras metric."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._keras._targets import checked_tags, padded_tags, step_weights
from tf_ops._portable._sequence._spans import span_lengths
from tf_ops._portable._tensors._rows import Rows
from tf_ops._runtime import _internals
from tf_ops._sequence._tagging import Scheme
from tf_ops._tensors import TensorLike, _arguments, _inputs

_NAN_TAG = -2  # This is the prediction for a step with a NaN score. Padding is -1.


@keras.saving.register_keras_serializable("tf_ops")
class SpanF1(keras.metrics.Metric):
    """The F1 score over all spans, as in seqeval's strict mode: type, start and end must match.

    >>> metric = tf_ops.metrics.SpanF1(["O", "B-PER", "I-PER"])
    >>> float(metric([[1, 2, 0, 1]], [[1, 0, 0, 1]]))
    0.5

    Args:
        labels: List of strings, known while tracing. The name of each of the `S` tags: "O", or a
            prefix of the scheme, alone or with a type as in "B-PER".
        scheme: String. One of "BIO", "BIOES", "BILOU" and "BMES". Defaults to "BIO".
        name: String. The name in logs. Defaults to "span_f1".
        **kwargs: Keyword arguments of `keras.metrics.Metric`, such as `dtype`.

    Call arguments:
        y_true: Tensor `[B, T]`, dense or ragged. The gold tags. Steps with a negative one are
            ignored.
        y_pred: Tensor, dense or ragged. The predicted tags `[B, T]`, or scores `[B, T, S]`, of
            which the greatest is taken. Steps that its Keras mask hides are ignored.
        sample_weight: Float tensor: a scalar, `[B]` or `[B, T]`. A span has the weight of its first
            step. Defaults to None, for 1.

    Returns:
        A scalar in `[0, 1]`, over all batches since the last reset. It is 0 without any span, and
        NaN once a step that counts has had a NaN score.

    Raises:
        TypeError: If `labels` is not a list of strings.
        ValueError: If `scheme` is unknown, a label does not fit it, or the shapes of `y_true` and
            `y_pred` differ.
        tf.errors.InvalidArgumentError: If a tag that counts is `S` or more, or no whole number.
    """

    def __init__(
        self, labels: Iterable[str], scheme: str = "BIO", *, name: str = "span_f1", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        _internals.mark_higher_as_better(self)
        self.scheme = scheme
        self._meaning = Scheme(labels, scheme)
        # The first count is of the spans that match, the second of all, gold or predicted.
        self.counts = self.add_variable((2,), "zeros", dtype="float64", name="counts")

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        mask, meaning = _internals.keras_mask(y_pred), self._meaning
        predicted = _arguments.tensor("y_pred", y_pred)
        lengths = predicted.row_lengths() if isinstance(predicted, tf.RaggedTensor) else None
        if predicted.shape.rank == 3:
            predicted = _inputs.with_dense_last_axis("y_pred", predicted)
        has_scores = predicted.shape.rank == 3 and predicted.shape[-1] != 1
        if has_scores:
            scores = _arguments.flat_values(predicted)
            best = tf.where(tf.reduce_all(scores == scores, -1), tf.argmax(scores, -1), _NAN_TAG)
            predicted = _arguments.with_flat_values(predicted, best)
        predicted = padded_tags("y_pred", predicted)
        gold = padded_tags("y_true", y_true, predicted, lengths)
        shown = True if mask is None else padded_tags("mask", mask, like=gold) > 0
        gold = checked_tags("y_true", gold, read=shown)
        kept = (gold >= 0) & shown
        predicted = checked_tags("y_pred", predicted, read=kept)

        # Keras turns XLA on without asking metrics, so no size here depends on the tags.
        (length, kind), (other_length, other_kind) = (
            span_lengths(Rows("tags", tf.where(kept, x, -1), []), meaning.roles, meaning.types)
            for x in (gold, predicted)
        )
        found = tf.sign(length) + tf.sign(other_length)
        if sample_weight is not None:
            weights = tf.reshape(step_weights(sample_weight, gold, tf.float64), [-1])
            found = tf.math.multiply_no_nan(weights, found)
        if has_scores:
            found += tf.where(tf.reduce_any(kept & (predicted == _NAN_TAG)), np.float64("nan"), 0)
        matched = tf.where((length == other_length) & (kind == other_kind), found, 0)
        self.counts.assign_add(tf.reduce_sum([matched, found], axis=1))

    def result(self) -> tf.Tensor:
        return tf.cast(tf.math.divide_no_nan(self.counts[0], self.counts[1]), self.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "labels": self._meaning.labels, "scheme": self.scheme}
