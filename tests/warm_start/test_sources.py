"""Sources that Keras loads in part, or whose state it does not know."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import our_warnings
from tests.warm_start.models import chain
from tf_ops.layers import EmbeddingBag


@pytest.fixture
def set_policy():
    yield keras.config.set_dtype_policy
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("old", ["float32", "mixed_float16"])
@pytest.mark.parametrize("new", ["float32", "mixed_float16"])
def test_the_state_in_a_folder_arrives_under_any_policy(old, new, set_policy, tmp_path):
    def built(rows, policy):
        set_policy(policy)
        model, optimizer = chain(EmbeddingBag(rows, 2)), tf_ops.optimizers.Adagrad()
        model.compile(optimizer, "mse")
        model.optimizer.build(model.weights)
        return model, optimizer

    source, optimizer = built(2, old)
    optimizer.set_weights([np.array(7), np.array(0.001), np.full((2, 2), 5.0)])
    source.save(tmp_path / "folder", zipped=False)
    model, optimizer = built(3, new)
    assert our_warnings(lambda: tf_ops.warm_start(model, tmp_path / "folder")) == []
    assert int(optimizer.iterations) == 7 and keras.config.dtype_policy().name == new
    np.testing.assert_allclose(optimizer.variables[2][:, 0], [5, 5, 0.1])


class Own(keras.Layer):
    def __init__(self, rows):
        super().__init__()
        self.table = self.add_weight(shape=(rows, 2), name="table")
        self.bare = tf.Variable(1.0)

    def call(self, ids):
        return tf_ops.embedding_bag(self.table, ids) * self.bare


def test_a_weight_that_a_bag_reads_grows_and_a_bare_variable_is_named():
    source, model = chain(Own(2)), chain(Own(3))
    (message,) = our_warnings(lambda: tf_ops.warm_start(model, source))
    assert "holds 'bare'" in message
    np.testing.assert_array_equal(model.weights[0][:2], source.weights[0])
