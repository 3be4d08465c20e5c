"""The inputs behind the stored results, which is why they are not shared with other tests."""

import math

import keras
import numpy as np
import tensorflow as tf


def numbers(*shape):
    """Scattered over (-1, 1). NumPy does not promise that its generators keep their streams."""
    steps = np.arange(1, math.prod(shape) + 1)
    return np.float32(steps**2 * 7919 % 1009 / 505 - 1).reshape(shape)


LABELS = ["O", "B-X", "I-X"]
IDS = tf.ragged.constant([[1, 1, 4, 9], [6, 0], [], [3]], tf.int64)
BATCH = {
    "ids": IDS,
    "sparse": (9 - IDS).to_sparse(),
    "words": tf.constant(["ab c", "né", "", "x"]),
    "scores": tf.constant(2 * numbers(4, 4, 3)),
    "tags": tf.constant([[1, 2, 0, 1], [0, 1, 2, 2], [1, 1, 0, 0], [0, 0, 1, 2]]),
}


def keras_inputs(*names):
    options = {
        "ids": {"shape": (None,), "dtype": "int64", "ragged": True},
        "sparse": {"shape": (None,), "dtype": "int64", "sparse": True},
        "words": {"shape": (), "dtype": "string"},
        "scores": {"shape": (None, 3)},
        "tags": {"shape": (None,), "dtype": "int32"},
    }
    return {name: keras.Input(name=name, **options[name]) for name in names or options}


def batch_for(model):
    return {name: BATCH[name] for name in model.input}
