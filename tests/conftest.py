import os

import numpy as np
import pytest
import tensorflow as tf

import tf_ops

# test_machines.py runs the kernel tests again with other values.
tf.config.threading.set_intra_op_parallelism_threads(int(os.environ.get("TEST_THREADS", 0)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def text():
    import tensorflow_text

    return tensorflow_text


def pytest_report_header():
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    return f"simd: {tf_ops.build_info()['simd']}, threads: {threads or 'all'}"
