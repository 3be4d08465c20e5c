"""Prints a hash of results that are large enough for threads, and whose sums are not exact."""

import hashlib
import sys

import numpy as np
import tensorflow as tf

import tf_ops


def results():
    rng = np.random.default_rng(0)
    ids = tf.RaggedTensor.from_row_lengths(rng.zipf(1.2, 200_000) % 30_000, [20] * 9000 + [20_000])
    for scale in (1, 1e-38):  # Every thread must treat subnormal numbers alike.
        table = tf.Variable(np.float32(rng.standard_normal((30_000, 37)) * scale))
        for combiner in ("sum", "mean", "sqrtn", "max"):
            weights = tf.Variable(rng.random(200_000, np.float32))
            with tf.GradientTape() as tape:
                given = None if combiner == "max" else ids.with_values(tf.identity(weights))
                pooled = tf_ops.embedding_bag(table, ids, given, combiner=combiner)
            yield pooled, tape.gradient(pooled, tape.watched_variables(), pooled)
    start = rng.standard_normal((30_000, 37), np.float32)
    for name in tf_ops.optimizers.__all__:
        tables = [tf.Variable(tf.cast(start, dtype)) for dtype in (tf.float32, tf.bfloat16)]
        with tf.GradientTape() as tape:
            pooled = tf_ops.grouped_embedding_bag([*tables, tables[0]], [ids, ids, ids[:100]])
        getattr(tf_ops.optimizers, name)(0.01).apply(tape.gradient(pooled, tables, pooled), tables)
        yield pooled, tables
    for bits in (8, 4):
        packed = tf_ops.quantize_table(start, bits)
        yield packed, tf_ops.embedding_bag(packed, ids)
    yield tf_ops.unique_all(ids.values), tf_ops.unique_all(ids.values % 500)
    yield tf_ops.unique_per_row(ids), tf_ops.cross_hashed([ids[:9000], ids[:9000]])
    scores, weights = rng.random((200, 50, 21), np.float32), rng.random((22, 22), np.float32)
    for log_space in (False, True):
        for decode in (tf_ops.viterbi_constrained_sequence, tf_ops.greedy_constrained_sequence):
            yield decode(scores, None, weights > 0.2, weights, log_space, True)
    tags, lengths = rng.integers(21, size=(200, 50)), rng.integers(51, size=200)
    for scale in (1, 300):  # The larger one needs log space.
        x, w = tf.Variable(scores * scale), tf.Variable(weights * scale)
        for function in (
            lambda x, w, **k: tf_ops.crf.log_likelihood(x, tags, w, **k),
            tf_ops.crf.marginals,
        ):
            with tf.GradientTape() as tape:
                result = function(x, w, lengths=lengths)
            yield result, tape.gradient(result, [x, w], result)
        yield tf_ops.crf.decode_top_k(x, w, 3, lengths=lengths)
    yield tf_ops.tokenize_from_logits(["中a" * 10] * 10_000, rng.random((10_000, 21, 2)))[1:]


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
    for result in results():
        parts = tf.nest.flatten(result, expand_composites=True)
        print(hashlib.sha256(b"".join(part.numpy().tobytes() for part in parts)).hexdigest())
