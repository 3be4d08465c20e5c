import keras
import numpy as np
import tensorflow as tf

from tf_ops.layers import GroupedEmbeddingBag

RNG = np.random.default_rng(0)
KEYS = RNG.integers(-(2**63), 2**63 - 1, 40)[RNG.integers(40, size=(64, 3))]
LABELS = (KEYS[:, :1] % 2).astype("float32")


def held(layer):
    return sorted(layer.items()[0].numpy().tolist())


def contents(layer):
    keys, vectors = (x.numpy() for x in layer.items())
    return keys[np.argsort(keys)], vectors[np.argsort(keys)]


def assert_same_tables(model, other, tolerance=0):
    for name in ("users", "items"):
        first, second = (x.get_layer("bags").tables[name] for x in (model, other))
        assert first.stats() == second.stats()
        (keys, vectors), (other_keys, other_vectors) = contents(first), contents(second)
        np.testing.assert_array_equal(keys, other_keys)
        np.testing.assert_allclose(vectors, other_vectors, tolerance, tolerance)


def ranker(optimizer, capacity=200, seed=0, **options):
    """Two features share a keyed table, and a third has one that counts."""
    keras.utils.set_random_seed(seed)
    shared = {"capacity": capacity, "output_dim": 16, **options}
    tables = {"users": {**shared, "min_count": 2}, "items": shared}
    features = {"user": "users", "item": "items", "last": "items"}
    bags = GroupedEmbeddingBag(tables, features, concatenate=True, name="bags")
    keys = keras.Input((3,), dtype="int64")
    model = keras.Model(keys, keras.layers.Dense(1)(bags(keys)))
    model.compile(optimizer, "mse")
    return model


def gradients_of(layer, *calls):
    """The gradient of the sum of all that training calls on these keys give."""
    with tf.GradientTape() as tape:
        loss = sum(tf.reduce_sum(layer(tf.constant([x], tf.int64), training=True)) for x in calls)
    return tape.gradient(loss, layer.trainable_variables)


def step(layer, optimizer, *calls):
    optimizer.apply(gradients_of(layer, *calls), layer.trainable_variables)
