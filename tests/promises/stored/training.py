"""Takes a training step, and reads what it changed."""

import numpy as np
import tensorflow as tf

from tests.promises.stored.inputs import batch_for, numbers
from tf_ops._embedding import _shards


def loss_of(outputs):
    """Weighted unevenly, because a sum of probabilities is constant."""
    tensors = tf.nest.flatten(outputs, expand_composites=True)
    floats = [tf.reshape(tf.cast(x, tf.float32), [-1]) for x in tensors if x.dtype.is_floating]
    values = tf.concat(floats, 0)
    return tf.reduce_sum(tf.sin(values + tf.cast(tf.range(tf.size(values)) % 3, tf.float32)))


def step(model):
    """Unlike `fit`, it takes outputs of any type and layout."""
    with tf.GradientTape() as tape:
        loss = model.optimizer.scale_loss(loss_of(model(batch_for(model), training=True)))
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)


def fill(model):
    """Weights that are far from any initial ones, so that a load which skips one shows."""
    for index, weight in enumerate(model.trainable_weights):
        weight.assign(tf.cast(numbers(index + 1, *weight.shape)[-1], weight.dtype))
    return model


def whole_arrays(variables):
    """With shards joined."""
    arrays = {}
    for variable in variables:
        place = _shards.place_of(variable)
        key = id(place.shards if place else variable)
        arrays.setdefault(key, []).append(np.atleast_1d(variable.numpy()))
    return [np.concatenate(parts) for parts in arrays.values()]


def state_after_a_step(model):
    return {
        "next weights": whole_arrays(model.weights),
        "next optimizer state": whole_arrays(model.optimizer.variables),
    }


def outputs_of(model):
    return dict(model(batch_for(model)))


def outputs_and_next_step(model):
    outputs = outputs_of(model)
    step(model)
    return outputs | state_after_a_step(model)
