import re
import warnings

import numpy as np
import pytest
import tensorflow as tf

from tf_ops._runtime import _library


def raises(error, message):
    """`message` is plain text, not a pattern."""
    return pytest.raises(error, match=re.escape(message))


def refuses(message):
    return raises(tf.errors.InvalidArgumentError, message)


def our_warnings(function):
    """The messages of a call's warnings, but for those of Keras on masks and shuffling."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", r"Layer '\w+' \(of type|`shuffle=True`|`build\(\)`")
        function()
    return [str(x.message) for x in caught]


def ragged(rows, dtype=tf.int64, splits=tf.int64):
    return tf.ragged.constant(rows, dtype, ragged_rank=1, row_splits_dtype=splits)


def unchecked(values, splits):
    return tf.RaggedTensor.from_row_splits(values, tf.constant(splits, tf.int64), validate=False)


def with_true_as(byte, flags):
    """Booleans as tf.io.decode_raw can give them, with another byte than 1 for true."""
    stored = np.uint8(flags) * np.uint8(byte)
    return tf.reshape(tf.io.decode_raw(stored.tobytes(), tf.bool), stored.shape)


def to_lists(result):
    def convert(x):
        if isinstance(x, tf.SparseTensor):
            return [part.numpy().tolist() for part in (x.indices, x.values, x.dense_shape)]
        return x.to_list() if isinstance(x, tf.RaggedTensor) else np.asarray(x).tolist()

    return [convert(x) for x in tf.nest.flatten(result)]


def assert_close(actual, expected):
    """Compares two structures: floats to rounding, and all else exactly."""
    pairs = (tf.nest.flatten(x, expand_composites=True) for x in (actual, expected))
    for a, b in zip(*pairs, strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.dtype.kind == "f":
            tolerance = max(1e-5, np.finfo(a.dtype).eps)
            np.testing.assert_allclose(a, b, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(a, b)


def rows_in(gradient):
    """The kernels give each row once, ascending. Stock ops give it once for each use."""
    rows = gradient.indices.numpy()
    return (np.unique(rows) if _library._asked_for_mode.get() else rows).tolist()


def with_gradients(function, *variables):
    """Gives the result, and the dense gradients for the arguments and `variables`."""

    def run(*arguments):
        with tf.GradientTape() as tape:
            tape.watch(arguments)
            result = function(*arguments)
        floats = [x for x in tf.nest.flatten(result) if x.dtype.is_floating]
        # Uneven, because a sum of probabilities is constant.
        ramps = [tf.reshape(tf.range(tf.size(x)) % 3 + 1, tf.shape(x)) for x in floats]
        cotangents = [tf.cast(ramp, x.dtype) for ramp, x in zip(ramps, floats, strict=True)]
        gradients = tape.gradient(floats, [*arguments, *variables], cotangents)
        return result, [tf.convert_to_tensor(x) for x in gradients if x is not None]

    return run
