"""Calls a function in one of TensorFlow's modes, and compares what comes back."""

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

from tests.support.helpers import to_lists
from tests.support.strategies import BFLOAT16

_TENSORS = (tf.Tensor, tf.RaggedTensor, tf.SparseTensor)


def _without_sizes(x):
    shape = [None] * x.shape.rank
    if isinstance(x, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, x.dtype, x.ragged_rank, x.row_splits.dtype)
    return (tf.TensorSpec if isinstance(x, tf.Tensor) else tf.SparseTensorSpec)(shape, x.dtype)


def _traced(function, arguments, spec_of):
    """Tensors become inputs of the graph, and all else is captured."""
    leaves = tf.nest.flatten(arguments)
    tensors = [x for x in leaves if isinstance(x, _TENSORS)]

    def on_tensors(inputs):
        inputs = iter(inputs)
        filled = [next(inputs) if isinstance(x, _TENSORS) else x for x in leaves]
        args, kwargs = tf.nest.pack_sequence_as(arguments, filled)
        return function(*args, **kwargs)

    graph = tf.function(on_tensors, autograph=False)
    return graph.get_concrete_function(list(map(spec_of, tensors)))(tensors)


def call(data, function, *args, **kwargs):
    """Mostly eagerly, because tracing is slow."""
    modes = ["eager"] * 14 + ["known sizes", "unknown sizes"]
    mode = data.draw(st.sampled_from(modes), label="mode")
    if mode == "eager":
        return function(*args, **kwargs)
    spec_of = tf.type_spec_from_value if mode == "known sizes" else _without_sizes
    return _traced(function, (args, kwargs), spec_of)


def flat(x):
    return np.asarray(x.flat_values if isinstance(x, tf.RaggedTensor) else x)


def as_lists(x):
    return to_lists(x)[0]


def assert_in_layout(x, layout, item_shape=()):
    """`x` has the rows of `layout`."""
    items = np.zeros((layout.size, *item_shape))
    assert as_lists(tf.zeros_like(x, tf.float32)) == layout.nest(items)


def assert_rounded(actual, expected, dtype, roundings=0, scale=0):
    """`actual` is the float64 `expected` in `dtype`, to within a number of roundings.

    Where terms cancel, the error is in proportion to their `scale` and not to the result.
    """
    actual = flat(actual)
    assert actual.dtype == dtype
    epsilon = 2**-7 if dtype == BFLOAT16 else float(np.finfo(dtype).eps)
    np.testing.assert_allclose(
        actual.astype(float).ravel(),
        np.asarray(expected, float).astype(dtype).astype(float).ravel(),
        rtol=roundings * epsilon,
        atol=roundings * epsilon * scale,
    )
