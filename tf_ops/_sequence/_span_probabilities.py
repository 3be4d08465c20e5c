"""The function of `tf_ops.crf` that joins the CRF and the tag schemes."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tf_ops._runtime._library import ops
from tf_ops._sequence import _sequences
from tf_ops._sequence._crf_ops import Problem
from tf_ops._sequence._tagging import Scheme
from tf_ops._tensors import TensorLike, _arguments, _inputs


@tf.RegisterGradient("TfOpsCrfSpanProbabilities")
def _refuse_gradients(op: tf.Operation, *gradients: Any) -> None:
    # With tf.no_gradient, a loss that has other terms would silently train without this one.
    raise LookupError("span_probabilities has no gradient; pass its result to tf.stop_gradient")


def span_probabilities(
    scores: TensorLike,
    tags: TensorLike,
    transitions: TensorLike,
    labels: Iterable[str],
    scheme: str = "BIO",
    *,
    lengths: TensorLike = None,
    mask: TensorLike = None,
    allowed_transitions: TensorLike = None,
    name: str | None = None,
) -> TensorLike:
    """The probability of each span of `tagging.spans(tags, labels, scheme)`. There is no gradient.

    It is that of all legal paths which have a span with exactly this start, end and type.

    >>> scores, transitions, labels = tf.zeros([1, 2, 3]), tf.zeros([3, 3]), ["O", "B-X", "I-X"]
    >>> allowed = tf_ops.tagging.allowed_transitions(labels)
    >>> found = tf_ops.crf.span_probabilities(
    ...     scores, [[1, 0]], transitions, labels, allowed_transitions=allowed
    ... )
    >>> round(float(found[0, 0]), 4)  # Two of the five legal paths have it: B O, and B B.
    0.4

    Args:
        scores: Float tensor `[B, T, S]`, dense or ragged, or `[T, S]` for one row. The score of
            each state at each step, in log space.
        tags: Integer tensor `[B, T]`, such as `decode` gives. A step that does not count has a
            negative tag, or that of "O". Any other has a negative tag only if all of its row do.
        transitions: Float tensor `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with the start
            in the last row and the end in the last column.
        labels: List of strings, known while tracing. The name of each of the `S` tags: "O", or a
            prefix of the scheme, alone or with a type as in "B-PER". Only "O" may repeat.
        scheme: String. One of "BIO", "BIOES", "BILOU", "BMES", "IO" and "IOB1". Defaults to "BIO".
        lengths: Integer tensor `[B]`. Later steps do not count. Defaults to None, for all steps.
        mask: Boolean tensor `[B, T]`. Steps where it is false do not count, and those on either
            side of them are linked as neighbours. Defaults to None, for all steps.
        allowed_transitions: Boolean tensor in either shape of `transitions`. No path takes a
            transition where it is false. Defaults to None, which allows all.
        name: String. A name for the op. Defaults to None.

    Returns:
        A ragged tensor `[B, None]` with an entry for each span, or a vector for one row. It is
        float64 for such scores, and otherwise float32. A span that no legal path has gives 0, and
        one in a row with a score of NaN or +infinity gives NaN.

    Raises:
        TypeError: If an argument has the wrong dtype or layout, or `labels` is not a list of
            strings.
        ValueError: If the shapes of the arguments do not fit each other, `scheme` is unknown, a
            label does not fit it or repeats, or there are not `S` labels.
        tf.errors.InvalidArgumentError: If a tag is `S` or more, or does not fit whether its step
            counts, a length is outside `[0, T]`, a transition is NaN or +infinity, or ragged
            arguments differ in their rows.
    """
    meaning = Scheme(labels, scheme)
    problem = Problem(scores, transitions, lengths, mask, allowed_transitions)
    scores = problem.scores
    _check_labels(meaning.labels, scores.shape[-1] if scores.shape.rank else None)
    flat_tags = _sequences.for_each_step("tags", tags, _arguments.integers, scores)
    if scores.shape.rank is None:  # The rank of the result must be known, as in `spans`.
        flat_tags = _inputs.with_known_rank(flat_tags, 2)
    probabilities, splits = ops.tf_ops_crf_span_probabilities(
        *problem.inputs, flat_tags, meaning.roles, meaning.types, name=name
    )
    if (scores.shape.rank or flat_tags.shape.rank + 1) == 2:
        return probabilities
    return _inputs.ragged(probabilities, _arguments.cast(splits, _inputs.splits_type(tags)))


def _check_labels(labels: list[str], states: int | None) -> None:
    if states and states != len(labels):  # The kernel checks what is unknown.
        raise ValueError(f"labels has {len(labels)} entries, but scores has {states} states")
    first: dict[str, int] = {}
    for i, label in enumerate(labels):
        if label != "O" and first.setdefault(label, i) != i:
            raise ValueError(
                f"labels[{i}] = {label!r} repeats labels[{first[label]}], but only 'O' may repeat"
            )
