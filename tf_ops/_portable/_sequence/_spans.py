"""Spans of tags: see cc/lib/sequence/spans.h."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._portable._tensors._rows import Rows
from tf_ops._tensors._checks import checked, flat

# These are the bits of Role in that header.
_BEGINS, _CONTINUES, _EXTENDS, _ENDS, _PARTS = 1, 2, 4, 8, 16


def tag_spans(
    tags: tf.Tensor, row_splits: list[tf.Tensor], roles: np.ndarray, types: np.ndarray
) -> tuple[tf.Tensor, ...]:
    rows = Rows("tags", tags, row_splits)
    lengths, kinds = span_lengths(rows, roles, types)
    firsts = tf.where(lengths > 0)[:, 0]
    row = tf.gather(rows.ids, firsts)
    starts = firsts - tf.gather(rows.splits, row)
    ends = starts + tf.cast(tf.gather(lengths, firsts), tf.int64)
    return starts, ends, tf.gather(kinds, firsts), rows.splits_of_ids(row)


def span_lengths(rows: Rows, roles: np.ndarray, types: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
    """For each step, the length of the span that starts there or else 0, and the type of its tag.

    The lengths are float64, so that under XLA a bad tag can make them NaN.
    """
    given, labels = tf.cast(rows.values, tf.int64), len(roles)
    kept = given >= 0
    # The added label, with no role, stands for the steps that are skipped.
    tags = tf.where(kept, tf.minimum(given, labels), labels)
    role, kind = (tf.gather(np.append(x, 0).astype(np.int64), tags) for x in (roles, types))

    # Counting the steps that are kept finds the one before each.
    number = tf.cumsum(tf.cast(kept, tf.int64))

    def before(x: tf.Tensor) -> tf.Tensor:
        by_number = tf.math.unsorted_segment_sum(tf.where(kept, x, 0), number, rows.size + 1)
        return tf.gather(by_number, tf.maximum(number - 1, 0))

    def has(bits: tf.Tensor, bit: int) -> Any:
        return bits & bit != 0

    in_row, same_type = before(rows.ids) == rows.ids, before(kind) == kind
    if (roles & _PARTS).any():
        stray = has(role, _PARTS) & ~(in_row & same_type & (before(role) != 0))
        # The step before a stray tag has a number that is one less.
        spoils = tf.cast(stray & in_row, tf.int64)
        spoiled = tf.math.unsorted_segment_sum(spoils, tf.maximum(number - 1, 0), rows.size + 1)
        dropped = has(role, _PARTS) & (tf.gather(spoiled, number) > 0)
        role = tf.where(stray | dropped, tf.zeros_like(role), role)
    joins = has(before(role), _EXTENDS) & has(role, _CONTINUES) & same_type
    leads = kept & ~(joins & in_row)
    run, steps = tf.cumsum(tf.cast(leads, tf.int64)), tf.range(rows.size)
    last = tf.math.unsorted_segment_max(tf.where(kept, steps, 0), run, rows.size + 1)
    last = tf.gather(last, run)
    is_span = leads & has(role, _BEGINS) & has(tf.gather(role, last), _ENDS)
    lengths = tf.cast(flat(tf.where(is_span, last + 1 - steps, 0)), tf.float64)
    reason = f" is not below the {labels} labels"
    lengths = checked(lengths, given >= labels, lambda i: (rows.where(i), " = ", given[i], reason))
    return lengths, kind
