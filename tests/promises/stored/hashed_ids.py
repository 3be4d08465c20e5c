"""Crosses, whose ids index the rows of trained tables. The results are all there is to store."""

import itertools

import tensorflow as tf

import tf_ops
from tests.promises.stored.fixture import Fixture

# Fingerprint64 takes another path past 16, 32 and 64 bytes.
_STRINGS = tf.ragged.constant([["", "7", "né"], ["a" * 17, "b" * 33, "c" * 65], [], [b"\xff\0"]])
_INTEGERS = tf.ragged.constant([[7], [-(2**63)], [1], [0, -1, 2**63 - 1]], tf.int64)
_COLUMNS = {
    "strings": [_STRINGS, tf.constant(["fr", "jp", "br", "de"])],
    "integers": [_INTEGERS, tf.constant([-5, 0, 1, 2**31 - 1], tf.int32)],
    "dense first": [tf.constant([True, False] * 2), _STRINGS.to_sparse(), _INTEGERS],
}
_BUCKETS_AND_KEYS = [(0, None), (1000, None), (1024, 0), (2**40 + 1, 12345), (97, 2**64 - 1)]


def _observe(_):
    results = {}
    for name, columns in _COLUMNS.items():
        results[f"cross of {name}"] = tf_ops.cross(columns)
        results[f"sparse_cross of {name}"] = tf_ops.sparse_cross(columns).values
    for (name, columns), (buckets, key) in itertools.product(_COLUMNS.items(), _BUCKETS_AND_KEYS):
        ids = {
            "cross_hashed": tf_ops.cross_hashed(columns, buckets, key),
            "sparse_cross_hashed": tf_ops.sparse_cross_hashed(columns, buckets, key),
        }
        if buckets:
            ids["FeatureCross"] = tf_ops.layers.FeatureCross(buckets, hash_key=key)(columns)
        for function, x in ids.items():
            results[f"{function} of {name}, {buckets} buckets, key {key}"] = x.values
    return results


FIXTURES = {"hashed_ids": Fixture(lambda folder: None, lambda folder: None, _observe)}
