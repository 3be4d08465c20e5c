"""Precision, recall and F1 for each type of span."""

import warnings
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tf_ops._keras._span_matches import SpanMatches
from tf_ops._sequence._tagging import Scheme
from tf_ops._tensors import TensorLike

_MEASURES = ("precision", "recall", "f1-score")


def report(
    gold: TensorLike,
    predicted: TensorLike,
    labels: Iterable[str],
    scheme: str = "BIO",
    *,
    strict: bool = True,
) -> dict[str, dict[str, float]]:
    """Scores predicted spans by type, with the figures of seqeval's `classification_report`.

    It gives Python numbers, so it runs eagerly only. Within a graph, use `metrics.SpanF1`.

    >>> found = tf_ops.tagging.report([[1, 2, 0, 1]], [[1, 2, 0, 0]], ["O", "B-PER", "I-PER"])
    >>> list(found), found["PER"]["precision"], found["PER"]["recall"], found["PER"]["support"]
    (['PER', 'micro avg', 'macro avg'], 1.0, 0.5, 2)

    Args:
        gold: Tensor `[B, T]`, dense or ragged. The gold tags. Steps with a negative one are
            ignored. A row with as many tags as `predicted` has for it goes to those steps.
        predicted: Tensor, dense or ragged. The tags `[B, T]`, with -1 at padding, or scores
            `[B, T, S]`, of which the greatest is taken.
        labels: List of strings. The name of each of the `S` tags: "O", or a prefix of the scheme,
            alone or with a type as in "B-PER".
        scheme: String. One of "BIO", "BIOES", "BILOU", "BMES", "IO" and "IOB1". Defaults to "BIO".
        strict: Boolean. Whether only well-formed spans count. If not, any label but "O" can begin
            or end one, as in conlleval. Defaults to True.

    Returns:
        A dict from each type that has a gold or predicted span, and from "micro avg" and
        "macro avg", to a dict of "precision", "recall", "f1-score" and "support", which is the
        number of gold spans. A ratio without any span is 0.

    Raises:
        TypeError: If it is called in a graph, or `labels` is not a list of strings.
        ValueError: If `scheme` is unknown, a label does not fit it, a score that counts is NaN, or
            dense tags differ in shape by more than padding.
        tf.errors.InvalidArgumentError: If a tag that counts is `S` or more, or no whole number, or
            a ragged row does not fit its steps.
    """
    if not tf.executing_eagerly():
        raise TypeError("report gives Python numbers; within a graph, use tf_ops.metrics.SpanF1")
    meaning = Scheme(labels, scheme, strict)
    matches = SpanMatches(("gold", "predicted"), gold, predicted, meaning)
    if matches.has_nan:
        raise ValueError("predicted has a NaN score at a step that counts")
    if lost := int(np.sum(matches.gold.counts, where=matches.is_untagged.numpy())):
        warnings.warn(
            f"{lost} gold spans begin where predicted has no tag, and count as missed; if those "
            "steps are padding, their gold tags must be negative",
            stacklevel=2,
        )

    def by_type(counts: tf.Tensor, types: tf.Tensor) -> np.ndarray:
        return np.bincount(types, counts, len(meaning.type_names))

    right = by_type(tf.where(matches.agree, matches.gold.counts, 0), matches.gold.types)
    counts = np.stack([right, by_type(*matches.predicted), by_type(*matches.gold)], 1)
    found = {name: _row(*x) for name, x in zip(meaning.type_names, counts, strict=False) if x.any()}
    micro = _row(*counts.sum(0))
    means = {key: sum(x[key] for x in found.values()) / max(len(found), 1) for key in _MEASURES}
    return {**found, "micro avg": micro, "macro avg": {**micro, **means}}


def _row(right: float, predicted: float, gold: float) -> dict[str, float]:
    ratios = (right, predicted), (right, gold), (2 * right, predicted + gold)
    values = (float(part / whole) if whole else 0.0 for part, whole in ratios)
    return {**dict(zip(_MEASURES, values, strict=True)), "support": int(gold)}
