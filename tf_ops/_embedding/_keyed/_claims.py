"""Ties a gradient to the keys that it was computed for, so that a late one lands on no other key.

The note is on the gradient's indices, which scaling and clipping leave as they are.
"""

from typing import NamedTuple

import tensorflow as tf

from tf_ops._embedding._terms import concatenated

_ATTRIBUTE = "_tf_ops_claims"


class Claim(NamedTuple):
    """The rows that a lookup pooled, and the key of each."""

    rows: tf.Tensor
    keys: tf.Tensor


def note_claims(indices: tf.Tensor, claims: list[Claim]) -> None:
    if claims:
        setattr(indices, _ATTRIBUTE, claims)


def claims_of(indices: tf.Tensor) -> list[Claim]:
    """The claims of a gradient, or of those that a tape has concatenated into it."""
    own = getattr(indices, _ATTRIBUTE, None)
    return own or [claim for part in concatenated(indices) for claim in claims_of(part)]
