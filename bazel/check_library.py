"""Loads an op library without the Python package, and runs an op from it."""

import sys

import tensorflow as tf

ops = tf.load_op_library(sys.argv[1])
pooled = ops.tf_ops_embedding_bag([[1.0], [2.0], [4.0]], [[0, 2], [1, 1]], [], []).numpy().tolist()
if pooled != [[5], [4]]:
    sys.exit(f"{sys.argv[1]} pooled a bag to {pooled}, not [[5], [4]]")
print(f"{sys.argv[1]} loads and runs")
