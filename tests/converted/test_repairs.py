"""Ordinary code in a user's layers, which a converter alone would refuse or get wrong."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.converted.runtimes import FORMATS, assert_same, converted, inputs
from tf_ops.layers import EmbeddingBag


class Edges(keras.Layer):
    held = tf.range(200.0)

    def call(self, request):
        x, n = request["x"], request["n"]
        return {
            "choice": tf.where(x > 0, tf.math.log(x), x),  # The logarithm is NaN on the other side.
            "held": tf.gather(self.held, tf.cast(x > 0, tf.int32)),
            "new_axes": x[..., None] + x[:, None] + x[..., None, :],
            "quotients": tf.stack([n // 7, n // -7, n % 7, n % -7]),
            "one_hot": tf.one_hot(n, 20),
            "softplus": tf.nn.softplus(100 * x),
            "log1p": tf.math.log1p(abs(x)),
            "argmax": keras.ops.argmax(x, 1),
            "argmin": keras.ops.argmin(x, 1),
        }


@pytest.mark.parametrize("format", FORMATS)
def test_ops_that_need_a_repair(format, tmp_path, rng):
    x = inputs(x=((None,), "float32"), n=((None,), "int32"))
    outputs = Edges()(x) | {"bins": keras.layers.Discretization([-1, 0, 0.5])(x["x"])}
    model = keras.Model(x, outputs)
    request = {"x": rng.normal(size=(3, 20)), "n": np.arange(-30, 30).reshape(3, 20).astype("i")}
    request["x"] = request["x"].round(1).astype("f")
    assert_same(converted(model, tmp_path, format), model, request)


class Traced(keras.Layer):
    def __init__(self):
        super().__init__()
        self.bag, self.lstm = EmbeddingBag(99, 3, combiner=None, num_shards=2), keras.layers.LSTM(2)

    def build(self, shape):
        self.bag.build(shape)
        self.lstm.build((None, None, 3))

    @tf.function
    def call(self, ids):
        return self.lstm(self.bag(ids))


@pytest.mark.ci
@pytest.mark.parametrize("format", FORMATS)
def test_a_nested_function_converts_with_the_weights_of_today(format, tmp_path, rng):
    x, layer = inputs(ids=((None,), "int32")), Traced()
    model, ids = keras.Model(x, layer(x["ids"])), rng.integers(60, 99, (3, 4)).astype("i")
    for _ in range(2):
        assert_same(converted(model, tmp_path, format), model, {"ids": ids})
        shard = layer.bag.weights[-1]
        shard.assign(shard + 1)


@pytest.mark.ci
@pytest.mark.parametrize("format", FORMATS)
def test_a_whole_quantized_model(format, tmp_path, rng):
    x = inputs(ids=((None,), "int32"))
    model = keras.Model(x, keras.layers.Dense(4)(EmbeddingBag(99, 16)(x["ids"])))
    model.quantize("int8")
    ids = rng.integers(0, 99, (3, 4)).astype("i")
    assert_same(converted(model, tmp_path, format), model, {"ids": ids})
