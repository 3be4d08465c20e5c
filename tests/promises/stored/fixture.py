"""What a fixture is, and how its results are stored and compared."""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

RESULTS = "results.json"


class Fixture(NamedTuple):
    """Old generations need `load` and `observe` too, so these may only gain results."""

    # Writes files into a folder, and returns the object that it saved.
    save: Callable
    # From the folder to an object like that.
    load: Callable
    # From either object to a dict of results. It may train the object.
    observe: Callable


def _plain(tensor):
    array = np.asarray(tensor)
    dtype, values = tf.as_dtype(array.dtype), array.ravel().tolist()
    if dtype == tf.string:
        values = [x.decode(errors="surrogateescape") for x in values]
    elif dtype.is_floating:
        values = [float(f"{float(x):.8g}") for x in values]
    return [dtype.name, list(array.shape), values]


def _plain_tensors(result):
    return list(map(_plain, tf.nest.flatten(result, expand_composites=True)))


def write_results(folder, results):
    lines = (f"{json.dumps(key)}: {json.dumps(_plain_tensors(x))}" for key, x in results.items())
    (folder / RESULTS).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def assert_stored_results(folder, results, corrected=None):
    """Floats to rounding, which differs between SIMD targets, and all else exactly."""
    stored = json.loads((folder / RESULTS).read_text())
    assert stored
    stored |= {key: _plain_tensors(x) for key, x in (corrected or {}).items()}
    for key, expected in stored.items():
        actual = _plain_tensors(results[key])
        assert [x[:2] for x in actual] == [x[:2] for x in expected], key
        for (dtype, _, values), (_, _, wanted) in zip(actual, expected, strict=True):
            if tf.as_dtype(dtype).is_floating:
                tolerance = {"float16": 2e-3, "bfloat16": 2e-2}.get(dtype, 2e-5)
                np.testing.assert_allclose(values, wanted, tolerance, tolerance, err_msg=key)
            else:
                assert values == wanted, key
