import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.keyed.helpers import KEYS, LABELS, gradients_of, held, ranker, step
from tests.support.helpers import our_warnings, to_lists
from tests.support.processes import python
from tf_ops import optimizers
from tf_ops.layers import KeyedEmbeddingBag

ci = pytest.mark.ci


def bag(capacity, **options):
    layer = KeyedEmbeddingBag(capacity, 2, seed=1, **options)
    layer.build()
    return layer


@pytest.mark.filterwarnings("ignore:Each step walks")
@pytest.mark.parametrize("is_traced", [False, pytest.param(True, marks=ci)])
@pytest.mark.parametrize(
    ("name", "options", "dtype"),
    [
        ("SGD", {"momentum": 0.9, "clipnorm": 0.5}, "float32"),
        ("Adagrad", {"initial_accumulator_value": 3.0, "weight_decay": 0.1}, "float64"),
        ("RowwiseAdagrad", {"initial_accumulator_value": 3.0}, "bfloat16"),
        ("LazyAdam", {"amsgrad": True, "use_ema": True}, "float32"),
        ("Ftrl", {"gradient_accumulation_steps": 2}, "float32"),
    ],
)
def test_a_reused_row_trains_as_a_fresh_one(name, options, dtype, is_traced):
    def state_of_last_key(capacity):
        layer, optimizer = bag(capacity, dtype=dtype), getattr(optimizers, name)(0.1, **options)
        train = lambda key: step(layer, optimizer, [key])  # noqa: E731
        train = tf.function(train) if is_traced else train
        for key in (1, 1, 2, 2):
            train(key)
        assert layer.stats()["evicted"] == 2 - capacity
        return [x.numpy()[-1].astype(float) for x in (layer.embeddings, *optimizer.variables[2:])]

    # A half type's rounding is random, and depends on the row.
    for reused, fresh in zip(state_of_last_key(1), state_of_last_key(2), strict=True):
        np.testing.assert_allclose(reused, fresh, 0.02 if dtype == "bfloat16" else 0)


def test_a_dense_gradient_resets_slots_and_ends_the_step():
    layer, optimizer = bag(1), optimizers.Adagrad(0.1)
    for key in (1, 2):
        gradients = list(map(tf.convert_to_tensor, gradients_of(layer, [key])))
        our_warnings(lambda x=gradients: optimizer.apply(x, layer.trainable_variables))
    assert held(layer) == [2]
    np.testing.assert_allclose(optimizer.variables[-1], [[1.1, 1.1]])


@pytest.mark.parametrize("optimizer", [optimizers.Adagrad, keras.optimizers.SGD])
@pytest.mark.parametrize("is_traced", [False, True])
def test_all_calls_of_a_step_protect_their_keys_from_the_first_step_on(optimizer, is_traced):
    layer, optimizer = bag(3), optimizer()

    def train(first):
        with tf.GradientTape() as tape:
            loss = sum(layer(first + tf.constant([x]), training=True) for x in ([0, 1], [2, 3]))
        optimizer.apply(tape.gradient(loss, layer.trainable_variables), layer.trainable_variables)

    train = tf.function(train) if is_traced else train
    for number in (1, 2):
        train(tf.constant(10 * number))
        assert held(layer) == [10 * number + i for i in range(3)]
        assert (layer.stats()["refused"], layer.stats()["steps"]) == (number, number)


def test_each_tape_is_a_step_also_where_it_is_told_to_watch_the_table():
    layer = bag(2)
    for first in (0, 10):
        with tf.GradientTape() as tape:
            tape.watch(layer.embeddings.value)
            for key in range(first, first + 3):
                layer([[key]], training=True)
        assert held(layer) == [first, first + 1]


@pytest.mark.filterwarnings("ignore:Each step walks")
@pytest.mark.parametrize("options", [{}, {"ema_overwrite_frequency": 1}])
def test_a_moving_average_never_gives_a_key_the_vector_of_another(options):
    layer, keys = bag(2), np.array([[1], [2], [1], [2], [3], [4]])
    model = keras.Sequential([keras.Input((1,), dtype="int64"), layer])
    optimizer = optimizers.SGD(0.0, use_ema=True, gradient_accumulation_steps=2, **options)
    model.compile(optimizer, "mse")
    model.fit(keys, np.zeros(6), 2, shuffle=False, verbose=0)  # It ends within an accumulation.
    np.testing.assert_allclose(layer(keys[4:]), bag(2)(keys[4:], training=True), 1e-6)
    step(layer, optimizer, [3])
    layer.remove([4])
    layer.assign([9], [[9, 9]])
    layer.remove([3])
    optimizer.finalize_variable_values(layer.trainable_variables)
    assert layer.embeddings.numpy().tolist() == [[0, 0], [9, 9]]


def test_a_step_spans_nested_functions_and_accumulated_batches():
    layer, optimizer = bag(3), optimizers.SGD(gradient_accumulation_steps=2)
    tower = tf.function(lambda keys: layer(keys, training=True))

    @tf.function
    def train(first):
        with tf.GradientTape() as tape:
            loss = tower(first) + tower(first + 1)
        optimizer.apply(tape.gradient(loss, layer.trainable_variables), layer.trainable_variables)

    for first, expected in [(0, [0, 1]), (2, [0, 1, 2]), (4, [2, 4, 5])]:
        train(tf.constant([[first]]))
        assert held(layer) == expected


def test_each_call_is_a_step_again_once_our_optimizer_is_gone_or_replaced():
    layer, optimizer = bag(1), optimizers.SGD()
    step(layer, optimizer, [1])
    del optimizer
    gc.collect()
    for key in (2, 3):
        layer([[key]], training=True)
    ours, other = optimizers.SGD(), keras.optimizers.SGD()
    for key, optimizer in [(4, ours), (5, other), (6, other)]:
        step(layer, optimizer, [key])
        assert held(layer) == [key]


def test_our_first_step_does_not_continue_the_last_one_of_another_optimizer():
    layer = bag(1)
    for key, optimizer in [(1, keras.optimizers.SGD()), (2, optimizers.SGD())]:
        optimizer.build(layer.trainable_variables)
        step(layer, optimizer, [key])
    assert (held(layer), layer.stats()["steps"]) == ([2], 2)


def test_a_step_ends_where_the_loss_has_not_used_the_table():
    layer, optimizer, other = bag(1), optimizers.SGD(), keras.Variable(1.0)
    for key in (1, 2, 3):
        layer([[key]], training=True)
        optimizer.apply([None, tf.ones([])], [layer.embeddings, other])
    assert held(layer) == [3]


def test_an_optimizer_may_be_given_the_variable_behind_the_weight():
    layer, optimizer = bag(1), optimizers.Adagrad()
    for key in (1, 2):
        optimizer.apply(gradients_of(layer, [key]), [layer.embeddings.value])
    np.testing.assert_allclose(optimizer.variables[-1], [[1.1, 1.1]])


@pytest.mark.parametrize("num_shards", [1, 2])
@pytest.mark.parametrize("options", [{}, {"clipnorm": 100.0}])
@pytest.mark.parametrize("late_calls", [([1, 2, 3] * 500,), ([1], [2, 3])])
def test_a_late_gradient_reaches_only_the_keys_that_are_still_there(
    late_calls, options, num_shards
):
    layer = bag(6, num_shards=num_shards, embeddings_initializer="zeros")
    optimizer = optimizers.SGD(1.0, momentum=0.5, **options)
    late = gradients_of(layer, *late_calls)
    step(layer, optimizer, [3])
    for _ in range(2):
        step(layer, optimizer, [3, *range(10, 30)])
    keys, before = (x.numpy() for x in layer.items())
    assert {1, 2, 3} & set(keys) == {3}
    slots = [x.numpy() for x in optimizer.variables[2:]]
    optimizer.apply(late, layer.trainable_variables)
    is_changed = (layer.items()[1].numpy() != before).any(1)
    assert keys[is_changed].tolist() == [3]
    assert (
        sum(
            (x.numpy() != y).any(1).sum()
            for x, y in zip(optimizer.variables[2:], slots, strict=True)
        )
        == 1
    )


def test_the_row_of_a_removed_key_waits_for_the_end_of_its_step():
    layer, optimizer = (
        bag(1, embeddings_initializer="zeros"),
        optimizers.SGD(gradient_accumulation_steps=2),
    )
    step(layer, optimizer, [1])
    layer.remove([1])
    (message,) = our_warnings(lambda: layer.assign([5], [[1, 1]]))
    assert "has refused 1 of the keys" in message
    step(layer, optimizer, [2])
    assert held(layer) == []
    layer([[2]], training=True)
    assert to_lists(layer.items()) == [[2], [[0, 0]]]


@pytest.mark.parametrize(
    ("optimizer", "count"),
    [(keras.optimizers.Adam, 2), (keras.optimizers.SGD, 0), (optimizers.LazyAdam, 0)],
)
def test_an_optimizer_that_cannot_reset_its_slots_warns_once_for_each_table(optimizer, count):
    model = ranker(optimizer())
    messages = our_warnings(lambda: model.fit(KEYS, LABELS, 24, 2, verbose=0))
    assert ["trained by Adam, which cannot reset" in x for x in messages] == [True] * count


def test_two_optimizers_in_turn_warn():
    layer, pair = bag(1), (optimizers.Adagrad(), optimizers.Adagrad())
    assert our_warnings(lambda: [step(layer, x, [1]) for x in (*pair, pair[1])]) == []
    (message,) = our_warnings(lambda: [step(layer, x, [1]) for x in pair * 2])
    assert "two optimizers in turn" in message


class Forgetful(keras.Model):
    def __init__(self):
        super().__init__()
        self.bag = KeyedEmbeddingBag(99, 1)

    def call(self, keys):
        return self.bag(keys)


class Mindful(Forgetful):
    def call(self, keys, training=None):
        return self.bag(keys)


@pytest.mark.parametrize("kind", [Forgetful, Mindful])
def test_a_fit_that_training_never_reaches_warns_once(kind):
    model = kind()
    model.compile(optimizers.SGD(), "mse")
    messages = our_warnings(lambda: model.fit(KEYS, LABELS, 24, 2, verbose=0))
    assert model.bag.stats()["size"] == (len(np.unique(KEYS)) if kind is Mindful else 0)
    assert ["called without `training`" in x for x in messages] == [True] * (kind is Forgetful)


@ci
@pytest.mark.parametrize("wrapper", ["loss scale", "multi", "several steps"])
def test_fit_learns_and_evicts_within_wrappers(wrapper):
    optimizer = optimizers.Adagrad(0.3)
    if wrapper == "multi":
        if not hasattr(keras.optimizers, "MultiOptimizer"):
            pytest.skip("this Keras has no MultiOptimizer")
        by_name = keras.optimizers.OptimizerMap(
            keras.optimizers.Adam(), {".*embeddings": optimizer}
        )
        optimizer = keras.optimizers.MultiOptimizer(by_name)
    elif wrapper == "loss scale":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=8.0)
    model = ranker(
        optimizer, capacity=36, dtype="mixed_float16" if wrapper == "loss scale" else None
    )
    model.compile(optimizer, "mse", steps_per_execution=3 if wrapper == "several steps" else 1)
    before = model.evaluate(KEYS, LABELS, verbose=0)
    assert our_warnings(lambda: model.fit(KEYS, LABELS, 8, 10, verbose=0)) == []
    assert model.evaluate(KEYS, LABELS, verbose=0) < before / 3
    stats = model.get_layer("bags").tables["items"].stats()
    assert (stats["steps"], stats["refused"], stats["evicted"] > 0) == (80, 0, True)


DIGEST = """
import hashlib, sys, numpy as np, tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
import tf_ops
from tests.keyed.helpers import step
layer = tf_ops.layers.KeyedEmbeddingBag(30_000, 4, "random_normal", min_count=2, seed=1)
optimizer = tf_ops.optimizers.Adagrad()
for keys in np.random.default_rng(0).zipf(1.1, (8, 300_000)):
    step(layer, optimizer, keys)
assert layer.stats()["evicted"] > 10_000, layer.stats()
arrays = [x.numpy().tobytes() for x in layer.weights + optimizer.variables]
print(hashlib.sha256(b"".join(arrays)).hexdigest())
"""


@ci
def test_the_same_batches_give_the_same_bits_on_any_threads_and_under_any_secret():
    assert python("-c", DIGEST, 1).stdout == python("-c", DIGEST, 7).stdout != ""
