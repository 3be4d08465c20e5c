"""Prints how many megabytes of a 128 MB table are on huge pages, or private to a forked child."""

import json
import os
import re
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_ops

ROWS, DIM = 2**19, 64


def megabytes(field):
    text = Path("/proc/self/smaps_rollup").read_text()
    return int(re.search(rf"{field}: *(\d+)", text)[1]) // 1024


def growth(field, action):
    before = megabytes(field)
    action()
    return megabytes(field) - before


def in_a_child(measure):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writer, str(measure()).encode())
        os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    return int(os.read(reader, 99))


def main():
    tf.config.threading.set_intra_op_parallelism_threads(1)  # A child has no thread pool.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    ids = tf.constant(np.random.default_rng(0).integers(ROWS, size=(512, 32)))
    layer, plain = tf_ops.layers.EmbeddingBag(ROWS, DIM), tf.Variable(tf.ones([ROWS, DIM]))
    tf_ops.embedding_bag(tf.Variable(tf.ones([ROWS, 1])), ids)

    def serve():
        for _ in range(40):
            tf_ops.embedding_bag(plain, ids), layer(ids)

    figures = {"built": growth("AnonHugePages", layer.build)}
    figures["forked"] = in_a_child(lambda: growth("Private_Dirty", serve))
    figures["first use"] = growth("AnonHugePages", lambda: tf_ops.embedding_bag(plain, ids[:1]))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
