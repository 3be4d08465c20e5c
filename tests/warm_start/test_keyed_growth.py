"""A keyed table's keys move with their rows, slots, ages and counts."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import raises
from tests.support.processes import python
from tests.warm_start.models import (
    WIDTH,
    assert_same_state,
    bag,
    chain,
    compiled,
    dense,
    saved_in,
    state_of,
)
from tf_ops import optimizers
from tf_ops.layers import GroupedEmbeddingBag, KeyedEmbeddingBag

SMALL, LARGE = 40, 90
KEYS = np.array([0, -(2**63), 2**63 - 1, *(np.arange(1, 400) << 33)])
ci = pytest.mark.ci


def keyed(capacity, **options):
    return KeyedEmbeddingBag(capacity, WIDTH, **{"seed": 5, "name": "users", **options})


def build(capacity, make_optimizer=lambda: optimizers.Adagrad(0.1), **options):
    return compiled(chain(keyed(capacity, **options), dense()), make_optimizer())


def train(model, distinct, steps=3):
    rng = np.random.default_rng(distinct)
    for _ in range(steps):
        keys = KEYS[rng.integers(distinct, size=(8, 3))]
        model.train_on_batch(keys, rng.normal(size=(8, 1)))
    return model


def check_goes_on(make, through=lambda x: x):
    """Every variable is compared, so vacant rows count too. The last steps evict."""

    def go_on(model):
        train(train(model, 30), len(KEYS), steps=6)
        return state_of(model)

    always_large, source = train(make(LARGE), 12), train(make(SMALL), 12)
    grown, before = make(LARGE), state_of(source)
    tf_ops.warm_start(grown, through(source))
    assert_same_state(state_of(grown), state_of(always_large))
    assert_same_state(go_on(grown), go_on(always_large))
    assert_same_state(state_of(source), before)
    return grown


OPTIMIZERS = {
    "sgd": lambda: optimizers.SGD(0.1, momentum=0.9, weight_decay=0.1),
    "adagrad": lambda: optimizers.Adagrad(0.1, initial_accumulator_value=0.3),
    "rowwise": lambda: optimizers.RowwiseAdagrad(0.1),
    "adam": lambda: optimizers.LazyAdam(0.1, amsgrad=True),
    "ftrl": lambda: optimizers.Ftrl(0.1),
    "averages": lambda: optimizers.Adagrad(0.1, use_ema=True),
    # The source stops between the two halves of a step.
    "accumulating": lambda: optimizers.LazyAdam(0.1, gradient_accumulation_steps=2),
    "scaled": lambda: keras.optimizers.LossScaleOptimizer(optimizers.Ftrl(0.1), 8.0),
    "of keras": lambda: keras.optimizers.Adagrad(0.1),
}
if hasattr(keras.optimizers, "MultiOptimizer"):
    OPTIMIZERS["several"] = lambda: keras.optimizers.MultiOptimizer(
        keras.optimizers.OptimizerMap(
            keras.optimizers.Adam(), {".*embeddings": optimizers.RowwiseAdagrad(0.1)}
        )
    )
SHORT = [("rowwise", 1), ("accumulating", 3)]


@pytest.mark.filterwarnings("ignore:Each step walks", "ignore:.*cannot reset the slots")
@pytest.mark.parametrize(
    ("name", "num_shards"),
    [
        pytest.param(x, count, marks=() if (x, count) in SHORT else ci)
        for x in OPTIMIZERS
        for count in (1, 3)
    ],
)
def test_training_goes_on_as_if_the_table_had_always_been_large(name, num_shards):
    def make(capacity):
        return build(capacity, OPTIMIZERS[name], num_shards=num_shards)

    if num_shards == 1:
        assert check_goes_on(make).layers[0].stats()["evicted"] > 0
        return
    # One shard has the totals of the counters, so those are compared through `stats`.
    always_large, grown = train(make(LARGE), 12), make(LARGE)
    tf_ops.warm_start(grown, train(build(SMALL, OPTIMIZERS[name]), 12))
    for distinct in (None, 30, len(KEYS)):
        models = [x if distinct is None else train(x, distinct) for x in (grown, always_large)]
        assert_same_state(*map(without_counters, models))
        assert grown.layers[0].stats() == always_large.layers[0].stats()


def without_counters(model):
    variables = (*model.variables, *model.optimizer.variables)
    return [x.numpy() for x in variables if not x.name.endswith("counters")]


@ci
@pytest.mark.parametrize("options", [{"num_shards": 2}, {"dtype": "bfloat16"}], ids=str)
def test_from_a_file(options, tmp_path):
    check_goes_on(lambda capacity: build(capacity, **options), through=saved_in(tmp_path))


@ci
def test_grouped_tables_and_the_gaps_of_removed_keys():
    def make(capacity):
        users = {"capacity": capacity, "output_dim": 2, "seed": 1, "padding_key": 0}
        tables = {"a": users, "b": users | {"num_shards": 2}}
        grouped = GroupedEmbeddingBag(tables, {"x": "a", "y": "a", "z": "b"}, concatenate=True)
        model = train(compiled(chain(grouped, dense()), optimizers.LazyAdam(0.1)), 20, steps=1)
        for layer in grouped.tables.values():
            layer.remove(KEYS[12:20])
        return model

    check_goes_on(make)


def by_key(model):
    """For each key its vector, its age, its mark and its slot."""
    found = {}
    for shard, slot in zip(
        model.layers[0]._table.shards, model.optimizer._accumulators, strict=False
    ):
        keys, last_used, is_new = (x.numpy() for x in shard.state[:3])
        for row in np.flatnonzero(last_used >= 0):
            arrays = shard.variable.numpy(), last_used, is_new, slot.numpy()
            found[keys[row]] = [x[row] for x in arrays]
        assert (slot.numpy()[last_used < 0] == np.float32(0.1)).all()
    return found


@pytest.mark.parametrize(("old", "new"), [(3, 2), pytest.param(2, 1, marks=ci)])
def test_a_full_table_replaces_all_that_the_model_held(old, new):
    source = train(build(SMALL, num_shards=old), len(KEYS), steps=4)
    source.layers[0].assign([0, 77], np.ones([2, WIDTH]))
    model = train(build(LARGE, num_shards=new), len(KEYS) - 1, steps=5)
    tf_ops.warm_start(model, source)
    np.testing.assert_equal(by_key(model), by_key(source))
    assert model.layers[0].stats() == source.layers[0].stats() | {"capacity": LARGE}
    assert source.layers[0].stats()["evicted"] > 0
    np.testing.assert_equal(*([*map(np.array, x.layers[0].lookup(KEYS))] for x in (model, source)))


def test_without_the_sources_optimizer_no_key_gets_the_slots_of_another():
    source, model = chain(keyed(SMALL), dense()), train(build(LARGE), 30, steps=1)
    source(KEYS[None, 40:43], training=True)
    tf_ops.warm_start(model, source)
    assert (model.optimizer._accumulators[0].numpy() == np.float32(0.1)).all()


@pytest.mark.parametrize(("named", "used"), [(None, 5), (6, 6)])
def test_the_seed_is_the_sources_unless_the_layer_names_one(named, used):
    model, expected = chain(keyed(LARGE, seed=named, num_shards=2)), keyed(9, seed=used)
    tf_ops.warm_start(model, chain(keyed(SMALL)))
    keys = KEYS[:9].reshape(3, 3)
    np.testing.assert_allclose(model(keys, training=True), expected(keys, training=True), 0, 1e-7)


@pytest.mark.parametrize(("old", "new"), [(6, 6), (6, 8), (6, 20), (6, 3), (6, 1), (1, 3)])
def test_counts_go_on_under_any_min_count(old, new):
    def show(model, times):
        model.layers[0](np.repeat(KEYS[:6], times)[None], training=True)

    source, model = (
        chain(keyed(500, min_count=old)),
        chain(keyed(3000, min_count=new, num_shards=2)),
    )
    counts = np.arange(6) if old > 1 else np.zeros(6, int)
    show(source, counts)
    show(model, new - 1)  # These are forgotten.
    tf_ops.warm_start(model, source)
    show(model, np.maximum(new - 1 - counts, 0))
    assert model.layers[0].stats()["size"] == 0
    show(model, 1)
    assert model.layers[0].stats()["size"] == 6


def test_a_layer_that_both_models_share_keeps_its_keys_and_gives_its_slots():
    layer = keyed(SMALL, num_shards=2, seed=None, min_count=2)
    source, model = (compiled(chain(layer, dense()), optimizers.Adagrad(0.1)) for _ in range(2))
    before = state_of(train(source, 12))
    tf_ops.warm_start(model, source)
    assert_same_state(state_of(model), before)
    assert_same_state(state_of(source), before)


@ci
def test_quantized_rows_move_with_their_keys():
    layers = [KeyedEmbeddingBag(x, 16, num_shards=count) for x, count in [(SMALL, 1), (LARGE, 3)]]
    source, model = map(chain, layers)
    source(KEYS[:30].reshape(-1, 3), training=True)
    for layer in layers:
        layer.quantize("int4")
    tf_ops.warm_start(model, source)
    np.testing.assert_equal(*([*map(np.array, x.lookup(KEYS))] for x in layers))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: keyed(SMALL - 1), "layer 'users' has capacity = 39, but 40 in source"),
        (lambda: keyed(LARGE, padding_key=0), "has padding_key = 0, but None in source"),
        (lambda: keyed(LARGE, combiner="max"), "has combiner = 'max', but 'sum' in source"),
        (lambda: keyed(LARGE, dtype="float16"), "is float16, but float32 in source"),
        (lambda: keyed(SMALL, num_shards=4), "shards evenly. Give it capacity = "),
        (lambda: bag(LARGE), "of class tf_ops KeyedEmbeddingBag"),
    ],
)
def test_a_mismatch_is_refused_before_anything_changes(make, message):
    source, model = chain(keyed(SMALL), dense()), chain(make(), dense())
    source.layers[0].assign(KEYS[:SMALL], np.ones([SMALL, WIDTH]))
    source.layers[1].bias.assign([1.0])
    before = state_of(model)
    with raises(ValueError, message) as refusal:
        tf_ops.warm_start(model, source)
    assert_same_state(state_of(model), before)
    if advised := str(refusal.value).partition("Give it capacity = ")[2].split()[:1]:
        tf_ops.warm_start(chain(keyed(int(*advised), num_shards=4), dense()), source)


@ci
def test_a_table_of_several_blocks():
    source, model = (
        chain(KeyedEmbeddingBag(x, 64, num_shards=x // 20_000)) for x in (40_000, 60_000)
    )
    keys = tf.range(30_000, dtype=tf.int64)
    source.layers[0](keys[:, None], training=True)
    tf_ops.warm_start(model, source)
    np.testing.assert_array_equal(*(x.layers[0].lookup(keys)[0] for x in (model, source)))


MIRRORED = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.warm_start.test_keyed_growth import *

source, expected = train(build(SMALL, min_count=2), 12), build(LARGE, num_shards=2, min_count=2)
tf_ops.warm_start(expected, source)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
with strategy.scope():
    model = build(LARGE, num_shards=2, min_count=2)
tf_ops.warm_start(model, source)
variables = [x.value for x in (*model.variables, *model.optimizer.variables)]
for index in range(2):
    replicas = [strategy.experimental_local_results(x)[index] for x in variables]
    assert_same_state([x.numpy() for x in replicas], state_of(expected))
back = build(LARGE, num_shards=2, min_count=2)
tf_ops.warm_start(back, model)
assert_same_state(state_of(back), state_of(expected))
"""

MEMORY = """
from pathlib import Path
from tests.support import process_memory
from tests.warm_start.test_keyed_growth import *

def make(capacity, shards):
    model = chain(KeyedEmbeddingBag(capacity, 128, num_shards=shards), dense())
    compiled(model, optimizers.Adagrad()).optimizer.build(model.trainable_variables)
    for first in range(0, capacity, 10_000):
        model.layers[0](np.arange(first, first + 10_000)[:, None], training=True)
        model.optimizer.apply([None] * (shards + 1) + [tf.zeros([1])])
    return model

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

process_memory.give_freed_blocks_back()
source, model = make(500_000, 1), make(600_000, 2)
Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
before = peak()
tf_ops.warm_start(model, source)
print(peak() - before)
"""


@ci
def test_every_mirrored_copy_gets_the_keys():
    python("-c", MIRRORED)


@pytest.mark.long
def test_no_further_table_is_held():
    grown = int(python("-c", MEMORY, env={"TF_ENABLE_ONEDNN_OPTS": "0"}, fresh=True).stdout)
    assert grown < 500_000 * 128 * 4 / 4
