"""Looks keys up in keyed tables. Only the kernels change them."""

from typing import Any

import tensorflow as tf

from tf_ops._portable._embedding._bags import grouped_embedding_bag
from tf_ops._runtime._library import is_tracing

_NO_ROW = -1
_ROW_OF_ZERO = 6  # Its place among the counters of cc/lib/keyed/state.h.


def fingerprint_keys(strings: tf.Tensor) -> tf.Tensor:
    # The op on no strings gives no bytes at all, so it gets one more.
    flat = tf.concat([[""], tf.reshape(strings, [-1])], 0)
    keys = tf.reshape(tf.bitcast(tf.fingerprint(flat), tf.int64)[1:], tf.shape(strings))
    return tf.ensure_shape(keys, strings.shape)


def _values(source: tf.Tensor) -> tf.Tensor:
    is_handle = source.dtype == tf.resource
    return tf.raw_ops.ReadVariableOp(resource=source, dtype=tf.int64) if is_handle else source


def _rows_of(table_keys: tf.Tensor, counters: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Stock ops have no index that follows a variable, so this reads all of the table's keys."""
    stored = _values(table_keys)
    is_real_zero = tf.range(tf.size(stored, tf.int64)) == _values(counters)[_ROW_OF_ZERO]
    rows = tf.where((stored != 0) | is_real_zero)[:, 0]
    size = tf.size(rows, tf.int64)
    # `tf.unique` numbers values by their first occurrence, so the held keys go first.
    together = tf.concat([tf.gather(stored, rows), tf.reshape(keys, [-1])], 0)
    numbers = tf.minimum(tf.unique(together, tf.int64).idx[size:], size)
    found = tf.gather(tf.concat([rows, [_NO_ROW]], 0), numbers)
    return tf.ensure_shape(tf.reshape(found, tf.shape(keys)), keys.shape)


def find_keys(
    table_keys: list[tf.Tensor],
    counters: list[tf.Tensor],
    keys: list[tf.Tensor],
    is_padded: list[bool],
    padding_keys: list[int],
) -> list[tf.Tensor]:
    found = map(_rows_of, table_keys, counters, keys)
    paddings = [x if padded else None for x, padded in zip(padding_keys, is_padded, strict=True)]
    return list(map(_without_padding, found, keys, paddings))


def find_sorted_keys(
    held: tf.Tensor, rows: tf.Tensor, capacity: int, keys: tf.Tensor, padding: int | None
) -> tf.Tensor:
    """`find_keys` for one table, by binary search. No kernel does this.

    `held` is ascending, and ends in a further entry with the greatest int64 and no row.
    """
    flat = tf.reshape(keys, [-1])
    places = _lower_bounds(held, capacity, flat)
    is_held = tf.equal(tf.gather(held, places), flat)
    found = tf.cast(tf.where(is_held, tf.gather(rows, places), _NO_ROW), tf.int64)
    found = tf.ensure_shape(tf.reshape(found, tf.shape(keys)), keys.shape)
    return _without_padding(found, keys, padding)


def _lower_bounds(held: tf.Tensor, capacity: int, keys: tf.Tensor) -> tf.Tensor:
    """How many of `held` are less than each key."""
    if not is_tracing("converted"):
        # `tf.searchsorted` cannot reshape an empty batch.
        matrices = {"sorted_inputs": tf.expand_dims(held, 0), "values": tf.expand_dims(keys, 0)}
        return tf.squeeze(tf.raw_ops.LowerBound(**matrices, out_type=tf.int64), 0)
    # Neither format has a search, so each bit of the result is found on its own.
    places, last = tf.zeros_like(keys, tf.int32), tf.size(held) - 1
    for bit in reversed(range(capacity.bit_length())):
        probed = tf.gather(held, tf.minimum(places + (2**bit - 1), last))
        places += 2**bit * tf.cast(probed < keys, tf.int32)
    return places


def _without_padding(rows: tf.Tensor, keys: tf.Tensor, padding: int | None) -> tf.Tensor:
    if padding is None:
        return rows
    return tf.where(keys == padding, tf.constant(_NO_ROW, tf.int64), rows)


def grouped_keyed_bag(
    table_keys: list[tf.Tensor], keys: list[tf.Tensor], **lookups: Any
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """Stock ops cannot hold a lock, so nothing may train the table meanwhile."""
    return grouped_embedding_bag(**lookups), lookups["ids"]
