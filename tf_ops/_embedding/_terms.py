"""What a table's gradient is computed from, so that an optimizer can skip that computation.

A tape gives `tf.IndexedSlices` with a row for each distinct id. In a graph those are only promised.
If an optimizer takes the terms instead, nothing reads the rows, and TensorFlow prunes their op.
"""

from typing import Any, NamedTuple

import tensorflow as tf


class Term(NamedTuple):
    """One lookup's part in a table's gradient."""

    bags: Any  # The lookup's `Bags`.
    gradient: tf.Tensor  # Of the pooled rows.
    column: int = 0  # Where this lookup's gradient starts, if several lie side by side.


class _Note(NamedTuple):
    indices: tf.Tensor
    shape: tf.TensorShape
    terms: list[Term]


# The note is an attribute of the values, because a tape may put them in another IndexedSlices.
_ATTRIBUTE = "_tf_ops_terms"


def with_terms(gradient: tf.IndexedSlices, terms: list[Term]) -> tf.IndexedSlices:
    """Notes that `gradient` is the sum of `terms`, unless that sum is computed or takes maxima."""
    if tf.is_symbolic_tensor(gradient.values) and all(x.bags.combiner != "max" for x in terms):
        shape = tf.TensorShape(tf.get_static_value(gradient.dense_shape))
        setattr(gradient.values, _ATTRIBUTE, _Note(gradient.indices, shape, terms))
    return gradient


def terms_of(gradient: tf.IndexedSlices, shape: tf.TensorShape) -> list[Term] | None:
    """The terms of a gradient, if it is known to be just their sum for a table of this shape."""
    return _terms(gradient.values, gradient.indices, shape) if shape.is_fully_defined() else None


def is_summed(gradient: tf.IndexedSlices, shape: tf.TensorShape) -> bool:
    """Whether a kernel gave just this gradient, which then has checked ids and each row once."""
    is_noted = hasattr(gradient.values, _ATTRIBUTE) and terms_of(gradient, shape) is not None
    return is_noted and gradient.values.op.type.startswith("TfOps")


def _terms(values: tf.Tensor, indices: tf.Tensor, shape: tf.TensorShape) -> list[Term] | None:
    if note := getattr(values, _ATTRIBUTE, None):
        return note.terms if note.indices is indices and note.shape == shape else None
    # A tape adds up the gradients from several ops by concatenating them.
    all_values, all_indices = _concatenated(values), _concatenated(indices)
    if not all_values or len(all_values) != len(all_indices):
        return None
    terms = []
    for part in zip(all_values, all_indices, strict=True):
        if (found := _terms(*part, shape)) is None:
            return None
        terms += found
    return terms


def _concatenated(x: tf.Tensor) -> list[tf.Tensor]:
    """The tensors whose rows make up `x`, or none."""
    if not tf.is_symbolic_tensor(x) or x.op.type != "ConcatV2":
        return []
    *parts, axis = x.op.inputs
    return parts if tf.get_static_value(axis) == 0 else []
