import gc
import os
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, settings

import tf_ops
from tests.support import tiers

# test_machines.py runs the numerical tests again with other values.
tf.config.threading.set_intra_op_parallelism_threads(int(os.environ.get("TEST_THREADS", 0)))

# No search of Hypothesis depends on the machine's speed or on earlier runs.
_UNTIMED = settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", _UNTIMED, max_examples=40, derandomize=True)
settings.register_profile("long", _UNTIMED, max_examples=300, derandomize=False, print_blob=True)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def text():
    import tensorflow_text

    return tensorflow_text


@pytest.fixture(autouse=True, params=[pytest.param("kernels", id=pytest.HIDDEN_PARAM), "stock"])
def implementation(request):
    """On stock ops the kernels are taken away, so that a call that still reaches one fails."""
    if request.param == "kernels":
        yield
        return
    with tf_ops.portable(), mock.patch.object(tf_ops._runtime._library, "_kernels", None):
        yield


def pytest_addoption(parser):
    tiers.add_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    kept = tiers.select(items, config.option)
    config.hook.pytest_deselected(items=[x for x in items if x not in kept])
    items[:] = [x for x in items if x in kept]


def pytest_collection_finish():
    # Tracing makes millions of objects, and with Python's defaults a tenth of the run would go
    # into searching them, and all of TensorFlow's, for cycles.
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_report_header():
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    return f"simd: {tf_ops.build_info()['simd']}, threads: {threads or 'all'}"
