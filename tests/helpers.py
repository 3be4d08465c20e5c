import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

ROOT = Path(__file__).parent.parent


def raises(error, message):
    """`message` is plain text, not a pattern."""
    return pytest.raises(error, match=re.escape(message))


def refuses(message):
    return raises(tf.errors.InvalidArgumentError, message)


def ragged(rows, dtype=tf.int64, splits=tf.int64):
    return tf.ragged.constant(rows, dtype, ragged_rank=1, row_splits_dtype=splits)


def unchecked(values, splits):
    return tf.RaggedTensor.from_row_splits(values, tf.constant(splits, tf.int64), validate=False)


def to_lists(result):
    def convert(x):
        if isinstance(x, tf.SparseTensor):
            return [part.numpy().tolist() for part in (x.indices, x.values, x.dense_shape)]
        return x.to_list() if isinstance(x, tf.RaggedTensor) else np.asarray(x).tolist()

    return [convert(x) for x in tf.nest.flatten(result)]


def python(*arguments, env=None, check=True, cwd=ROOT):
    """Runs Python in a new process."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0 or not check, done.stdout[-4000:] + done.stderr[-4000:]
    return done
