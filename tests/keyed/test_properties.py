"""Generated runs of training, editing and storing, against a plain dictionary."""

import functools
import tempfile
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import tf_ops
from tests.reference import keyed as reference
from tests.support.helpers import ragged, refuses
from tf_ops.layers import KeyedEmbeddingBag

DIM, RATE, SEED = 3, 0.125, 5
UNIVERSE = [0, -1, 1, 2**63 - 1, -(2**63), *(x << 40 for x in range(1, 12))]
KEYS = st.lists(st.sampled_from(UNIVERSE), max_size=6)
BAGS = st.lists(KEYS, min_size=1, max_size=3)
OPTIMIZERS = {
    "SGD": {"momentum": 0.5},
    "Adagrad": {"initial_accumulator_value": 0.3},
    "RowwiseAdagrad": {},
    "LazyAdam": {"amsgrad": True},
    "Ftrl": {},
}


@functools.cache
def first_vectors():
    """From a roomy table that meets the keys in another order than any run does."""
    layer = KeyedEmbeddingBag(100, DIM, seed=SEED, combiner=None, dtype="float64")
    vectors = layer(tf.constant(UNIVERSE[::-1], tf.int64), training=True).numpy()
    return dict(zip(UNIVERSE[::-1], vectors, strict=True))


class Runs(RuleBasedStateMachine):
    @initialize(
        capacity=st.integers(3, 9),
        num_shards=st.sampled_from([1, 1, 2, 3]),
        min_count=st.sampled_from([1, 1, 2, 3]),
        padding=st.sampled_from([None, 0, -1]),
        name=st.sampled_from(list(OPTIMIZERS)),
    )
    def start(self, capacity, num_shards, min_count, padding, name):
        self.name = name
        self.table = reference.Table(
            capacity, num_shards, min_count, padding, lambda key: first_vectors()[key].copy()
        )
        self.make(num_shards)

    def make(self, num_shards, is_built=True):
        table = self.table
        options = {"min_count": table.min_count, "padding_key": table.padding, "seed": SEED}
        self.layer = KeyedEmbeddingBag(
            table.capacity, DIM, combiner="mean", num_shards=num_shards, dtype="float64", **options
        )
        self.model = keras.Sequential([keras.Input((None,), dtype="int64"), self.layer])
        self.model.compile(getattr(tf_ops.optimizers, self.name)(RATE, **OPTIMIZERS[self.name]))
        if is_built:
            self.model.optimizer.build(self.model.trainable_variables)

    def held(self):
        return self.layer.items()[0].numpy().tolist()

    def expected(self, bags):
        """The mean of each bag, and the keys that count in it."""
        known = [[x for x in bag if x in self.table.entries] for bag in bags]
        rows = [[self.table.entries[x].vector for x in bag] or [np.zeros(DIM)] for bag in known]
        return np.array([np.mean(x, 0) for x in rows]), known

    @rule(calls=st.lists(BAGS, min_size=1, max_size=2))
    def train(self, calls):
        gradients, loss = {}, 0
        with tf.GradientTape() as tape:
            for bags in calls:
                pooled = self.layer(ragged(bags), training=True)
                with tape.stop_recording():
                    self.table.admit([x for bag in bags for x in bag], self.held())
                means, known = self.expected(bags)
                np.testing.assert_allclose(pooled, means, 1e-6, 1e-6)
                loss += tf.reduce_sum((pooled - 1) ** 2) / 2
                for mean, bag in zip(means, known, strict=True):
                    for key in bag:
                        gradients[key] = gradients.get(key, 0) + (mean - 1) / len(bag)
        variables = self.layer.trainable_variables
        self.model.optimizer.apply(tape.gradient(loss, variables), variables)
        self.table.end_step(gradients, self.name, RATE, **OPTIMIZERS[self.name])

    @rule(bags=BAGS)
    def look_up(self, bags):
        np.testing.assert_allclose(self.layer(ragged(bags)), self.expected(bags)[0], 1e-6, 1e-6)
        vectors, found = self.layer.lookup(UNIVERSE)
        assert found.numpy().tolist() == [x in self.table.entries for x in UNIVERSE]
        np.testing.assert_allclose(vectors, self.expected([[x] for x in UNIVERSE])[0], 1e-6, 1e-6)

    @rule(keys=KEYS, first=st.integers(-3, 3))
    def assign(self, keys, first):
        vectors = first + np.arange(len(keys) * DIM).reshape(-1, DIM) / 4
        if self.table.fits(keys):
            self.layer.assign(keys, vectors)
            self.table.assign(keys, vectors, self.held())
        else:
            with refuses("distinct keys for"):
                self.layer.assign(keys, vectors)

    @rule(keys=KEYS)
    def remove(self, keys):
        assert self.layer.remove(keys) == self.table.remove(keys)

    @rule(max_age=st.integers(0, 3))
    def expire(self, max_age):
        assert self.layer.expire(max_age) == self.table.expire(max_age)

    @rule(suffix=st.sampled_from([".keras", ".weights.h5"]))
    def save_and_load(self, suffix):
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/model{suffix}"
            if suffix == ".keras":
                self.model.save(path)
                self.model = keras.saving.load_model(path)
                self.layer = self.model.layers[0]
            else:
                self.model.save_weights(path)
                self.make(self.table.num_shards)
                self.model.load_weights(path)

    @rule(num_shards=st.integers(1, 3), is_built=st.booleans())
    def restore(self, num_shards, is_built):
        with (
            tempfile.TemporaryDirectory() as folder,
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always", UserWarning)
            path = tf.train.Checkpoint(self.model).write(f"{folder}/checkpoint")
            self.make(num_shards, is_built)
            status = tf.train.Checkpoint(self.model).read(path)
            if not is_built:  # The slots are read now, long after the keys have moved.
                self.model.optimizer.build(self.model.trainable_variables)
            status.assert_consumed()
        size = len(self.table.entries)
        self.table.reshard(num_shards, self.held())
        has_warned = any("has evicted" in str(x.message) for x in caught)
        assert has_warned == (len(self.table.entries) < size)

    @invariant()
    def holds_what_the_dictionary_holds(self):
        keys, vectors = (x.numpy() for x in self.layer.items())
        assert sorted(keys.tolist()) == sorted(self.table.entries)
        for key, vector in zip(keys.tolist(), vectors, strict=True):
            np.testing.assert_allclose(vector, self.table.entries[key].vector, 1e-6, 1e-6)
        sizes = {"size": len(keys), "capacity": self.table.capacity}
        assert self.layer.stats() == sizes | self.table.stats


@pytest.mark.parametrize("share", [0.125, pytest.param(0.5, marks=pytest.mark.ci)])
def test_generated_runs_equal_a_dictionary(share):
    runs = settings(max_examples=int(settings().max_examples * share), stateful_step_count=20)
    run_state_machine_as_test(Runs, settings=runs)
