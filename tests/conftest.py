import itertools
import os
import random
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, settings

import tf_ops
from tests.support.stock_run import LEFT_OUT, SLOW

# test_machines.py runs the kernel tests again with other values.
tf.config.threading.set_intra_op_parallelism_threads(int(os.environ.get("TEST_THREADS", 0)))

# For tests/properties. Nothing depends on the machine's speed or on earlier runs.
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


def pytest_addoption(parser):
    parser.addoption("--portable", action="store_true", help="test the stock ops, not the kernels")
    parser.addoption("--sample", type=int, help="run at most this many cases of each test")


def pytest_collection_modifyitems(config, items):
    names = set()
    if config.option.portable:
        names.update(*LEFT_OUT.values(), SLOW if config.option.sample else [])
    kept = []
    for (path, name), cases in itertools.groupby(items, lambda x: (x.path, x.originalname)):
        cases = list(cases) if names.isdisjoint((path.parent.name, path.name, name)) else []
        count = min(config.option.sample or len(cases), len(cases))
        kept += sorted(random.Random(name).sample(cases, count), key=cases.index)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


@pytest.fixture(scope="session", autouse=True)
def implementation(request):
    if not request.config.option.portable:
        yield
        return
    with tf_ops.portable(), mock.patch.object(tf_ops._runtime._library, "_kernels", None):
        yield


def pytest_report_header():
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    return f"simd: {tf_ops.build_info()['simd']}, threads: {threads or 'all'}"
