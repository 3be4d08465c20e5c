"""Calls that ask for much, in a process with a cap on its memory. It prints their ends as JSON.

Its arguments are `explosions`, `shortages`, `near_misses data`, `near_misses address` or `indices`.
"""

import contextlib
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_ops
from tests.support.deadline import deadline
from tests.support.helpers import ragged
from tests.support.process_memory import give_freed_blocks_back

MB = 2**20
# Unlike address space, writable data includes what malloc has set aside.
CAPS = {"data": (resource.RLIMIT_DATA, "VmData"), "address": (resource.RLIMIT_AS, "VmSize")}


@contextlib.contextmanager
def memory_cap(spare_bytes, kind):
    limit, field = CAPS[kind]
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    used = int(status[field].split()[0]) * 1024
    before = resource.getrlimit(limit)
    resource.setrlimit(limit, (used + spare_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(limit, before)


def outcome(call, spare_bytes, kind="data"):
    """The error's class and message, or "ok"; the seconds of processor time, and of the clock."""
    processor, clock = time.process_time(), time.monotonic()
    try:
        with memory_cap(spare_bytes, kind):
            call()
        end = "ok"
    except tf.errors.OpError as error:
        end = f"{type(error).__name__}: {error.message}"
    return end, time.process_time() - processor, time.monotonic() - clock


def explosive_calls():
    """Inputs of a megabyte at most, whose results would take gigabytes or more."""
    wide, table = tf.zeros((1, 1000), tf.int64), tf.ones((3, 64))
    long_text, transitions = tf.constant(["x" * 10**6]), tf.zeros((2, 2))
    sparse = tf.SparseTensor([[0, 0]], [1], [10**9 + 1, 1])
    no_ids, no_steps = tf.zeros((10**9, 0), tf.int64), tf.zeros((10**9, 0, 2))
    crf = tf_ops.crf
    return {
        "cross_hashed": lambda: tf_ops.cross_hashed([wide] * 3),
        "sparse_cross_hashed": lambda: tf_ops.sparse_cross_hashed([wide] * 3),
        "cross": lambda: tf_ops.cross([wide] * 3),
        "FeatureCross": lambda: tf_ops.layers.FeatureCross(9)([wide] * 3),
        "crosses past int64": lambda: tf_ops.cross_hashed([wide] * 8),
        "long values": lambda: tf_ops.cross([wide, wide, long_text]),
        "long separator": lambda: tf_ops.sparse_cross([wide, wide], separator=long_text[0]),
        "sparse bags": lambda: tf_ops.embedding_bag(table, sparse),
        "sparse rows past int64": lambda: tf_ops.embedding_bag(
            table, tf.SparseTensor([[0, 0, 0]], [1], [10**12, 10**12, 1])
        ),
        "sparse grouped bags": lambda: tf_ops.grouped_embedding_bag([table], [sparse]),
        "sparse sharded bags": lambda: tf_ops.layers.EmbeddingBag(9, 4, num_shards=2)(sparse),
        "sparse column": lambda: tf_ops.cross_hashed([sparse, sparse]),
        "empty bags": lambda: tf_ops.embedding_bag(table, no_ids),
        "empty sharded bags": lambda: tf_ops.layers.EmbeddingBag(9, 4, num_shards=2)(no_ids),
        "empty column": lambda: tf_ops.cross_hashed([no_ids]),
        "empty slices": lambda: tf_ops.unique(no_ids, axis=0),
        "empty rows": lambda: tf_ops.unique_per_row(no_ids),
        "empty tags": lambda: tf_ops.tagging.spans(no_ids, ["B-X"]),
        "empty sequences": lambda: crf.log_partition(no_steps, transitions),
        "steps without states": lambda: tf_ops.greedy_constrained_sequence(tf.zeros((1, 10**9, 0))),
        "k": lambda: crf.decode_top_k(tf.zeros((1, 99, 2)), transitions, 10**7),
        "many states": lambda: tf_ops.viterbi_constrained_sequence(tf.zeros((0, 1, 10**9))),
        "many steps": lambda: crf.marginals(tf.zeros((0, 10**9 // 2, 2)), transitions),
    }


def explosions():
    calls, ends = explosive_calls(), {}
    tf_ops.unique(tf.range(10**6))  # Starts the threads.
    for name, call in calls.items():
        ends[name] = outcome(call, 64 * MB)
        with tf_ops.portable():
            ends[f"portable {name}"] = outcome(call, 64 * MB)
    return ends


def large_calls(size=100):
    """Each needs between 8 and 256 MB, for its results or on the way."""
    rng = np.random.default_rng(0)
    ids = tf.constant(rng.integers(200_000, size=(1000 * size, 10)))
    table = tf.Variable(tf.ones((200_000, 32)))
    words = tf.strings.as_string(ids[: 10 * size], width=40)
    scores, transitions = tf.zeros((2 * size, 1000, 16)), tf.Variable(tf.zeros((16, 16)))
    texts, labels = tf.fill([10_000], "x" * 200), tf.zeros((10_000, 200), tf.int32)

    def gradient(function, variable):
        with tf.GradientTape() as tape:
            result = function()
        return tape.gradient(result, variable, result)

    return {
        "bag": lambda: gradient(lambda: tf_ops.embedding_bag(table, ids), table),
        "cross_hashed": lambda: tf_ops.sparse_cross_hashed([ids[:10_000]] * 2),
        "unique": lambda: tf_ops.unique_all(ids),
        "unique_per_row": lambda: tf_ops.unique_per_row(ids),
        "tokenize": lambda: tf_ops.tokenize_from_labels(texts, labels),
        "crf": lambda: gradient(lambda: tf_ops.crf.marginals(scores, transitions), transitions),
        "top k": lambda: tf_ops.crf.decode_top_k(scores[:2, :20], transitions, 1000 * size),
        # Last, because malloc keeps its many small blocks for the next call.
        "cross": lambda: tf_ops.cross([words] * 3),
    }


def shortages():
    """Raises the cap in steps, so that a call fails at one of its allocations after another."""
    tf_ops.unique(tf.range(10**6))
    # TensorFlow itself cannot survive a shortage while it sets up the first call of an op.
    for call in large_calls(size=1).values():
        call()
    ends = {}
    for name, call in large_calls().items():
        for step in range(25):
            ends.setdefault(name, []).append(outcome(call, int(2 * MB * 1.3**step)))
            if ends[name][-1][0] == "ok":
                break
    return ends


def near_misses(kind):
    """Caps just around one large tensor: an output, or the copy of a table that is still read."""

    def outcomes(call):
        return [outcome(call, (1024 + margin) * MB, kind) for margin in (-200, 1, 16, 200)]

    def update():
        before = table.read_value()
        optimizer.apply([rise], [table])
        assert table[0, 0] == before[0, 0] + 1

    tf_ops.unique(tf.range(10**6))
    no_ids, row = tf.zeros((2**12, 0), tf.int32), tf.ones((1, 2**16))
    ends = {"output": outcomes(lambda: tf_ops.embedding_bag(row, no_ids))}
    # The initial value stays, or TensorFlow's pool would have a free block that fits.
    initial = tf.zeros((2**23, 32))
    table, optimizer = tf.Variable(initial), tf_ops.optimizers.SGD(1.0)
    rise = tf.IndexedSlices(-tf.ones((1, 32)), tf.constant([0]), table.shape)
    optimizer.build([table])
    assert table[0, 0] + 1 == 1  # Sets up these ops while there is memory.
    return {**ends, "update": outcomes(update)}


def indices():
    """For limits that have been raised."""
    wide = ragged([[0] * 1300], splits=tf.int32)
    no_values = tf.zeros((2**31, 0))
    steps = tf.RaggedTensor.from_tensor(tf.zeros((1, 2**11, 1)), row_splits_dtype=tf.int32)
    calls = {
        "cross": lambda: tf_ops.cross_hashed([wide] * 3),
        "unique": lambda: tf_ops.unique(no_values, axis=0),
        "top k": lambda: tf_ops.crf.decode_top_k(steps, [[0.0]], 2**20),
        "memory": lambda: tf_ops.cross_hashed([wide.with_row_splits_dtype(tf.int64)] * 4),
    }
    tf_ops.unique(tf.range(10**6))
    return {name: outcome(call, 64 * MB)[0] for name, call in calls.items()}


if __name__ == "__main__":
    give_freed_blocks_back()  # Each call then starts from nothing.
    with deadline(300):
        print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
