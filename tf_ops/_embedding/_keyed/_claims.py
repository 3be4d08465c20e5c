"""Ties a gradient to the keys that it was computed for, so that a late one lands on no other key.

The note is on the gradient's indices, which scaling and clipping leave as they are.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._runtime import _internals

_ATTRIBUTE = "_tf_ops_claims"


class Claim(NamedTuple):
    """The rows that a lookup pooled, and the key of each."""

    rows: tf.Tensor
    keys: tf.Tensor


def note_claims(indices: tf.Tensor, claims: list[Claim]) -> None:
    if claims:
        setattr(indices, _ATTRIBUTE, claims)


def claims_of(indices: tf.Tensor) -> list[Claim]:
    return getattr(indices, _ATTRIBUTE, [])


@functools.cache
def keep_claims_in_sums() -> None:
    """A tape joins the gradients of several calls into new tensors, which need the note too."""

    def AggregateIndexedSlicesGradients(stock: Callable[..., Any], grads: Any) -> Any:
        total = stock(grads)
        if isinstance(total, tf.IndexedSlices):
            parts = (x.indices for x in grads if isinstance(x, tf.IndexedSlices))
            note_claims(total.indices, [claim for x in parts for claim in claims_of(x)])
        return total

    _internals.patch(_internals.gradient_sums_module, AggregateIndexedSlicesGradients)
