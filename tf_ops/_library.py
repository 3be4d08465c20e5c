"""Loads the op library."""

from pathlib import Path

import tensorflow as tf

_PATH = Path(__file__).with_name("_kernels.so")
if not _PATH.exists():
    raise ImportError(
        f"tf_ops is not built in {_PATH.parent}. In a checkout, run `make build`; to use an "
        "installed copy, start Python from another folder."
    )

ops = tf.load_op_library(str(_PATH))
