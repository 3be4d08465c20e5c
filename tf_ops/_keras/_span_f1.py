"""The F1 score over spans, as a Keras metric."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._keras._span_matches import SpanMatches
from tf_ops._runtime import _internals
from tf_ops._sequence._tagging import Scheme
from tf_ops._tensors import TensorLike


@keras.saving.register_keras_serializable("tf_ops")
class SpanF1(keras.metrics.Metric):
    """The F1 score over all spans, as seqeval gives it: type, start and end must match.

    >>> metric = tf_ops.metrics.SpanF1(["O", "B-PER", "I-PER"])
    >>> float(metric([[1, 2, 0, 1]], [[1, 0, 0, 1]]))
    0.5

    Args:
        labels: List of strings, known while tracing. The name of each of the `S` tags: "O", or a
            prefix of the scheme, alone or with a type as in "B-PER".
        scheme: String. One of "BIO", "BIOES", "BILOU", "BMES", "IO" and "IOB1". Defaults to "BIO".
        strict: Boolean. Whether only well-formed spans count. If not, any label but "O" can begin
            or end one, as in conlleval. Defaults to True.
        name: String. The name in logs. Defaults to "span_f1".
        **kwargs: Keyword arguments of `keras.metrics.Metric`, such as `dtype`.

    Call arguments:
        y_true: Tensor `[B, T]`, dense or ragged. The gold tags. Steps with a negative one are
            ignored. A row with as many tags as `y_pred` has for it goes to those steps.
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
            `y_pred` differ by more than padding.
        tf.errors.InvalidArgumentError: If a tag that counts is `S` or more, or no whole number.
    """

    def __init__(
        self,
        labels: Iterable[str],
        scheme: str = "BIO",
        *,
        strict: bool = True,
        name: str = "span_f1",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        _internals.mark_higher_as_better(self)
        self._meaning = Scheme(labels, scheme, strict)
        self.scheme, self.strict = scheme, bool(strict)
        # The first count is of the spans that match, the second of all, gold or predicted.
        self.counts = self.add_variable((2,), "zeros", dtype="float64", name="counts")

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        matches = SpanMatches(("y_true", "y_pred"), y_true, y_pred, self._meaning)
        found = matches.gold.counts + matches.predicted.counts
        if sample_weight is not None:
            weights = tf.reshape(matches.targets.weights(sample_weight, tf.float64), [-1])
            found = tf.math.multiply_no_nan(weights, found)
        found += tf.where(matches.has_nan, np.float64("nan"), 0)
        self.counts.assign_add(tf.reduce_sum([tf.where(matches.agree, found, 0), found], axis=1))

    def result(self) -> tf.Tensor:
        return tf.cast(tf.math.divide_no_nan(self.counts[0], self.counts[1]), self.dtype)

    def get_config(self) -> dict[str, Any]:
        own = {"labels": self._meaning.labels, "scheme": self.scheme, "strict": self.strict}
        return {**super().get_config(), **own}
