"""Compares predicted spans with gold ones, for the metric and for the report."""

from typing import NamedTuple

import tensorflow as tf

from tf_ops._keras._targets import Gold, Steps, checked_tags, padded, tag_rows
from tf_ops._portable._sequence._spans import span_lengths
from tf_ops._portable._tensors._rows import Rows
from tf_ops._runtime import _internals
from tf_ops._sequence._tagging import Scheme
from tf_ops._tensors import TensorLike, _arguments, _inputs

_NAN_TAG = -2  # This is the prediction for a step with a NaN score. Padding is -1.


class Starts(NamedTuple):
    """For each step of the batch, 1 if a span starts there or else 0, and the type of its tag."""

    counts: tf.Tensor
    types: tf.Tensor


class SpanMatches:
    """Keras turns XLA on without asking metrics, so no size here depends on the tags.

    `names` are those of the two arguments, for errors.
    """

    def __init__(
        self, names: tuple[str, str], gold: TensorLike, predicted: TensorLike, meaning: Scheme
    ) -> None:
        gold_name, predicted_name = names
        mask = _internals.keras_mask(predicted)
        rows, has_scores = _predicted_rows(predicted_name, predicted)
        tags = padded(rows)
        shown = True
        if mask is not None:
            shown = padded(tag_rows("mask", mask)) > 0
            _arguments.check_shape("mask", shown, tags.shape)
        lengths = rows.row_lengths() if isinstance(rows, tf.RaggedTensor) else None
        has_tag = ((tags > -1) | (tags == _NAN_TAG) if has_scores else tags > -1) & shown
        # A row shows that its model knows of padding only by leaving a step without a tag.
        steps = Steps(has_tag, ~tf.reduce_all(has_tag, 1), lengths)

        self.targets = Gold(gold_name, gold, steps)
        wanted = checked_tags(gold_name, self.targets.tags, read=shown)
        kept = (wanted >= 0) & shown
        tags = checked_tags(predicted_name, tags, read=kept)
        self.has_nan = tf.reduce_any(kept & (tags == _NAN_TAG)) & has_scores
        self.is_untagged = tf.reshape(kept & (tags < 0), [-1])

        (length, kind), (other_length, other_kind) = (
            span_lengths(Rows("tags", tf.where(kept, x, -1), []), meaning.roles, meaning.types)
            for x in (wanted, tags)
        )
        self.gold = Starts(tf.sign(length), kind)
        self.predicted = Starts(tf.sign(other_length), other_kind)
        self.agree = (length == other_length) & (kind == other_kind)


def _predicted_rows(name: str, given: TensorLike) -> tuple[TensorLike, bool]:
    """The predicted tags, and whether they were given as scores."""
    predicted = _arguments.tensor(name, given)
    if predicted.shape.rank == 3:
        predicted = _inputs.with_dense_last_axis(name, predicted)
    has_scores = predicted.shape.rank == 3 and predicted.shape[-1] != 1
    if has_scores:
        scores = _arguments.flat_values(predicted)
        best = tf.where(tf.reduce_all(scores == scores, -1), tf.argmax(scores, -1), _NAN_TAG)
        predicted = _arguments.with_flat_values(predicted, best)
    return tag_rows(name, predicted), has_scores
