"""For any sizes, shards and blocks, a warm start is NumPy's `new[: len(old)] = old`."""

from unittest import mock

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tf_ops._embedding import _blocks


class Holder(keras.Model):
    """A table and its slots, with values that tell each from all others."""

    def __init__(self, rows, shards, first):
        super().__init__()
        self.bag = tf_ops.layers.EmbeddingBag(rows, 2, "zeros", num_shards=min(rows, shards))
        self.bag.build()
        self.optimizer = tf_ops.optimizers.RowwiseAdagrad()
        self.optimizer.build(self.weights)
        for variable in (*self.weights, *self.optimizer.variables[2:]):
            size = np.prod(variable.shape)
            variable.assign(np.arange(first, first := first + size).reshape(variable.shape))

    def arrays(self):
        lists = self.weights, self.optimizer.variables[2:]
        return [np.concatenate([x.numpy() for x in shards]) for shards in lists]


small = st.integers(1, 4)


@pytest.mark.ci
@given(st.integers(1, 12), st.integers(0, 6), small, small, st.integers(1, 9))
def test_old_rows_are_copied_and_new_ones_stay(rows, more, old_shards, new_shards, block):
    source, model = Holder(rows, old_shards, 0), Holder(rows + more, new_shards, 100)
    expected = model.arrays()
    for new, old in zip(expected, source.arrays(), strict=True):
        new[:rows] = old
    with mock.patch.object(_blocks, "_BLOCK_VALUES", block):
        tf_ops.warm_start(model, source)
    for actual, wanted in zip(model.arrays(), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
