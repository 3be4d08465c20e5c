"""Loads an op library without the Python package, and runs an op from it."""

import sys
from pathlib import Path

import tensorflow as tf

# Linked statically, such a symbol would clash with those of TensorFlow's own Highway.
if b"_ZN3hwy" in Path(sys.argv[1]).read_bytes():
    sys.exit(f"{sys.argv[1]} has symbols in the namespace hwy; cc/simd/targets.h must rename it")

ops = tf.load_op_library(sys.argv[1])
pooled = ops.tf_ops_embedding_bag([[1.0], [2.0], [4.0]], [[0, 2], [1, 1]], [], []).numpy().tolist()
if pooled != [[5], [4]]:
    sys.exit(f"{sys.argv[1]} pooled a bag to {pooled}, not [[5], [4]]")
print(f"{sys.argv[1]} loads and runs")
