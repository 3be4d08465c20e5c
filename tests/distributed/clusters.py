"""Strategies over real processes. test_distributed.py runs this.

The functions that are not tests run as tasks, which report through files and their exit codes.
"""

import os
import re
import resource
import runpy
import signal
import sys
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from examples.local_cluster import LocalCluster, serve
from tests.embedding.test_shards import arrays_of, copies_in_export
from tests.keyed import helpers as keyed
from tests.support.helpers import our_warnings, refuses
from tests.support.processes import ROOT, python
from tf_ops import optimizers
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag, KeyedEmbeddingBag

TIMEOUT = 400
RNG = np.random.default_rng(0)
# The ids of the last batch all lie in the first shard, which leaves the others without gradient.
BATCHES = [
    (np.concatenate([[0], np.cumsum(lengths)]), RNG.integers(rows, size=lengths.sum()))
    for lengths, rows in zip(RNG.integers(5, size=(4, 16)), (50, 50, 50, 5), strict=True)
]


def batch(number):
    splits, values = BATCHES[number]
    ids = tf.RaggedTensor.from_row_splits(values, splits)
    return ids, tf.cast(tf.reduce_sum(ids % 2, 1), tf.float32)


def ranker(num_shards, rows=50, seed=0):
    keras.utils.set_random_seed(seed)
    tables = {
        "deep": {"input_dim": rows, "output_dim": 32, "combiner": "mean", "num_shards": num_shards},
        "peak": {"input_dim": 50, "output_dim": 2, "combiner": "max", "num_shards": num_shards},
        "whole": {"input_dim": 50, "output_dim": 1, "padding_id": 0},
        "whole_too": {"input_dim": 50, "output_dim": 3, "combiner": "sqrtn"},
    }
    ids = keras.Input((None,), dtype="int64", ragged=True)
    bags = GroupedEmbeddingBag(tables, {name: name for name in tables}, name="bags")
    pooled = bags(dict.fromkeys(tables, ids))
    joined = keras.layers.Concatenate()([pooled[name] for name in tables])
    model = keras.Model(ids, keras.layers.Dense(1)(joined))
    model.compile(optimizers.LazyAdam(0.02, global_clipnorm=1.0, weight_decay=0.1), "mse")
    model.optimizer.build(model.trainable_variables)
    return model


def trained_here():
    model = ranker(1)
    for number in range(len(BATCHES)):
        model.train_step(batch(number))
    return model


KEYED_BATCHES = [(keyed.KEYS[i : i + 16], keyed.LABELS[i : i + 16]) for i in range(0, 64, 16)]


def keyed_ranker(num_shards, seed=0):
    model = keyed.ranker(optimizers.Adagrad(0.1), seed=seed, num_shards=num_shards)
    model.optimizer.build(model.trainable_variables)
    return model


def assert_trained_by_keys(checkpoint):
    expected = keyed_ranker(1)
    for data in KEYED_BATCHES:
        expected.train_step(tuple(map(tf.constant, data)))
    restored = keyed_ranker(1, seed=1)
    tf.train.Checkpoint(restored).read(checkpoint).assert_consumed()
    keyed.assert_same_tables(restored, expected, 1e-5)


def save_state(model, path):
    np.savez(path, *arrays_of(model))


def assert_state(model, path, tolerance=0):
    with np.load(path) as saved:
        for actual, expected in zip(arrays_of(model), saved.values(), strict=True):
            np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def mirrored_worker(folder):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    index = strategy.cluster_resolver.task_id
    with strategy.scope():
        model = ranker(3, seed=index)  # The first worker's initial values must win.
    step = tf.function(lambda *data: strategy.run(model.train_step, (data,)), reduce_retracing=True)
    for number in range(len(BATCHES)):
        step(*(x[8 * index : 8 * index + 8] for x in batch(number)))
    save_state(model, folder / f"{index}.npz")
    tf.train.Checkpoint(model).write(folder / f"checkpoint_{index}")

    with strategy.scope():
        model = keyed_ranker(2, seed=index)
    step = tf.function(lambda *data: strategy.run(model.train_step, (data,)))
    for keys, labels in KEYED_BATCHES:
        step(*(x[8 * index : 8 * index + 8] for x in (keys, labels)))
    np.savez(folder / f"keyed_{index}.npz", *model.get_weights())
    tf.train.Checkpoint(model).write(folder / f"keyed_{index}")

    # Collectives lack the types of these tables. Each worker must get the first one's values.
    values = np.arange(32.0).reshape(2, 16) * [[1], [-(2.0**100)]]
    with strategy.scope():
        bag = EmbeddingBag(2, 16, lambda shape, dtype: values * (1 - index), dtype="bfloat16")
        bag.build()
        optimizer = optimizers.SGD(1.0)
        optimizer.build(bag.trainable_variables)
    tf.function(lambda: strategy.run(lambda: keyed.step(bag, optimizer, [0])))()
    values[0] -= 2
    np.testing.assert_array_equal(bag.embeddings.numpy(), values)
    with strategy.scope():
        bag.quantize("int8")
    np.testing.assert_array_equal(bag.embeddings.data.numpy(), tf_ops.quantize_table(values).data)


def test_two_mirrored_workers_give_the_weights_of_one(tmp_path):
    with LocalCluster(worker=2) as cluster:
        cluster.start("worker", mirrored_worker, tmp_path)
        cluster.wait("worker", TIMEOUT)
    assert_state(trained_here(), tmp_path / "0.npz", 1e-5)
    restored = ranker(2)
    tf.train.Checkpoint(restored).read(tmp_path / "checkpoint_0")
    assert_state(restored, tmp_path / "1.npz")

    with np.load(tmp_path / "keyed_0.npz") as first, np.load(tmp_path / "keyed_1.npz") as second:
        assert [x.tobytes() for x in first.values()] == [x.tobytes() for x in second.values()]
    assert_trained_by_keys(tmp_path / "keyed_0")


def server():
    # Python ignores this signal, which is how a test ends a server in the middle of a file.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    serve()


def run_chief(function, folder, ps, worker):
    with LocalCluster(chief=1, ps=ps, worker=worker) as cluster:
        cluster.start("ps", server)
        cluster.start("worker", serve)
        pids = {task: process.pid for task, process in cluster.tasks.items()}
        cluster.start("chief", function, folder, pids)
        cluster.wait("chief", TIMEOUT)
        return {task: process.exitcode for task, process in cluster.tasks.items()}


class Job:
    """What a chief holds. Each table has a shard for each server."""

    def __init__(self, folder, rows=50):
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        self.strategy = tf.distribute.ParameterServerStrategy(resolver)
        self.coordinator = tf.distribute.coordinator.ClusterCoordinator(self.strategy)
        with self.strategy.scope():
            self.model = ranker(resolver.cluster_spec().num_tasks("ps"), rows)
        self.saved = tf.train.CheckpointManager(tf.train.Checkpoint(self.model), folder, 2)

        @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)] * 2)
        def step(splits, values):
            ids = tf.RaggedTensor.from_row_splits(values, splits)
            labels = tf.cast(tf.reduce_sum(ids % 2, 1), tf.float32)
            self.strategy.run(self.model.train_step, ((ids, labels),))

        self.step = step

    def schedule(self, epochs):
        for arrays in BATCHES * epochs:
            self.coordinator.schedule(self.step, arrays)

    def train(self, epochs):
        self.schedule(epochs)
        self.coordinator.join()

    def wait_for_step(self, number):
        while self.model.optimizer.iterations.numpy() < number:
            time.sleep(0.01)

    def error(self):
        ids, labels = batch(0)
        return float(np.mean((self.model(ids)[:, 0] - labels) ** 2))


def server_of(variable):
    return int(re.search(r"job:ps/.*task:(\d+)", variable.value.device)[1])


def train_and_export(folder, pids):
    job = Job(folder)
    model, bags = job.model, job.model.get_layer("bags")
    assert [server_of(shard) for shard in bags.tables["deep"].shards] == [0, 1, 2]
    assert server_of(bags.tables["whole"].embeddings) != server_of(bags.weights[-1])
    slots = model.optimizer.variables[2:]
    assert list(map(server_of, slots)) == [server_of(x) for x in model.weights for _ in "mv"]

    job.train(1)
    job.saved.save()
    model.save(folder / "model.keras")
    tf_ops.export(model, folder / "float")
    with refuses("ids['deep'][0, 1] = 50 is not in [0, 50)"):
        bags({"deep": tf.constant([[1, 50]])})
    with job.strategy.scope():
        bags.quantize("int8")
    assert [server_of(shard.data) for shard in bags.tables["deep"].shards] == [0, 1, 2]
    tf_ops.export(model, folder / "int8")


def test_servers_train_as_one_machine_and_hand_over_to_one(tmp_path):
    run_chief(train_and_export, tmp_path, ps=3, worker=1)  # One worker takes its steps in order.
    expected, (ids, _) = trained_here(), batch(0)
    save_state(expected, tmp_path / "expected.npz")
    restored = ranker(1, seed=1)
    tf.train.Checkpoint(restored).restore(tf.train.latest_checkpoint(tmp_path)).assert_consumed()
    for model in (restored, keras.saving.load_model(tmp_path / "model.keras")):
        assert_state(model, tmp_path / "expected.npz", 1e-5)
    assert len(list(tmp_path.glob("ckpt-1.data-*"))) == 4  # Each server's own, and the chief's.

    shard, kernel = (copies_in_export(tmp_path / "float", x) for x in ([16, 32], [38, 1]))
    assert 1 == shard <= kernel < 3  # No slots. Keras exports its own variables twice here.
    for name in ("float", "int8"):
        served = tf.saved_model.load(tmp_path / name)
        np.testing.assert_allclose(served.serve(ids), restored(ids), 1e-5, 1e-6)
        if name == "float":
            restored.get_layer("bags").quantize("int8")


def train_by_keys(folder, pids):
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model, resumed = keyed_ranker(2), keyed_ranker(3, seed=1)
        bag, optimizer = (
            KeyedEmbeddingBag(8, 1, "zeros", combiner=None, num_shards=2),
            optimizers.SGD(1.0),
        )
        bag.build()
        optimizer.build(bag.trainable_variables)
        gate = tf.Variable(0)
    for table in model.get_layer("bags").tables.values():
        servers = [{server_of(x) for x in table.weights if f"shard_{i}" in x.name} for i in (0, 1)]
        assert sorted(map(list, servers)) == [[0], [1]]

    step = tf.function(lambda *data: strategy.run(model.train_step, (data,)))
    for data in KEYED_BATCHES:
        assert our_warnings(lambda x=data: coordinator.schedule(step, x).fetch()) == []
    tf.train.Checkpoint(resumed).read(tf.train.Checkpoint(model).write(folder / "keyed"))
    keyed.assert_same_tables(resumed, model)

    def lower_by_key(keys, waits):
        """Takes each key from its own vector. A step may wait between its lookup and its update."""
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(bag(keys, training=True)[:, 0] * tf.cast(keys, tf.float32))
        gradients = tape.gradient(loss, bag.trainable_variables)
        if waits:
            with tf.control_dependencies([loss]):
                gate.assign(1)
            (passed,) = tf.while_loop(lambda x: x < 2, lambda x: [gate.read_value()], [0])
            gradients = [
                tf.IndexedSlices(x.values * tf.cast(passed - 1, tf.float32), x.indices)
                for x in gradients
            ]
        optimizer.apply(gradients, bag.trainable_variables)

    run = tf.function(lambda *x: strategy.run(lower_by_key, x), autograph=False)
    late = coordinator.schedule(run, (np.array([1, 2, 1000]), True))
    while gate.numpy() == 0:
        time.sleep(0.01)
    coordinator.schedule(run, (np.array([1000]), False)).fetch()
    coordinator.schedule(run, (np.array([1000, *range(10, 40)]), False)).fetch()
    gate.assign(2)
    late.fetch()
    keys, vectors = keyed.contents(bag)
    assert len(keys) == 8 and keys.min() >= 10
    np.testing.assert_array_equal(vectors[:, 0], np.where(keys == 1000, -3000, -keys))


def test_servers_share_out_keys_and_a_late_gradient_lands_on_no_other_key(tmp_path):
    run_chief(train_by_keys, tmp_path, ps=2, worker=2)
    assert_trained_by_keys(tmp_path / "keyed")


ROWS = 30_000  # So that each server has megabytes to write.


def lose_a_worker_and_then_a_server(folder, pids):
    job = Job(folder, ROWS)
    first_error = job.error()
    job.train(10)
    assert job.model.optimizer.iterations.numpy() == 40  # The workers lose none of each other's.

    job.schedule(15)
    job.wait_for_step(45)
    os.kill(pids["worker", 0], signal.SIGKILL)
    assert not job.coordinator.done()
    job.coordinator.join()
    assert job.model.optimizer.iterations.numpy() >= 100  # The step that was cut short runs again.
    assert job.error() < first_error / 5
    job.saved.save()
    save_state(job.model, folder / "first.npz")

    job.schedule(100)
    job.wait_for_step(110)
    os.kill(pids["ps", 1], signal.SIGKILL)
    with pytest.raises(tf.errors.UnavailableError):
        job.coordinator.join()


def resume_and_lose_a_server_while_saving(folder, pids):
    job = Job(folder, ROWS)
    job.saved.restore_or_initialize()
    assert_state(job.model, folder / "first.npz")
    job.train(1)
    job.saved.save()
    save_state(job.model, folder / "second.npz")

    job.train(1)
    resource.prlimit(pids["ps", 2], resource.RLIMIT_FSIZE, (2**20, 2**20))
    with pytest.raises(tf.errors.OpError):
        job.saved.save()


def resume(folder, pids):
    job = Job(folder, ROWS)
    assert job.saved.restore_or_initialize().endswith("ckpt-2")
    assert_state(job.model, folder / "second.npz")
    job.train(1)
    job.saved.save()  # In the place of the broken one.
    save_state(job.model, folder / "third.npz")


@pytest.mark.long
def test_kills_of_a_worker_a_server_and_a_server_that_saves(tmp_path):
    codes = run_chief(lose_a_worker_and_then_a_server, tmp_path, ps=2, worker=2)
    assert codes["worker", 0] == codes["ps", 1] == -signal.SIGKILL

    codes = run_chief(resume_and_lose_a_server_while_saving, tmp_path, ps=3, worker=1)
    assert codes["ps", 2] == -signal.SIGXFSZ
    assert 2**20 in [path.stat().st_size for path in tmp_path.glob("ckpt-3_temp/*")]

    run_chief(resume, tmp_path, ps=2, worker=1)
    restored = ranker(1, ROWS)
    tf.train.Checkpoint(restored).restore(tmp_path / "ckpt-3").assert_consumed()
    assert_state(restored, tmp_path / "third.npz")


def example_task(*arguments):
    sys.path.insert(0, str(ROOT / "examples"))
    sys.argv = ["distributed.py", *map(str, arguments)]
    runpy.run_path(ROOT / "examples" / "distributed.py", run_name="__main__")


def test_the_example_alone_and_then_under_tf_config(tmp_path):
    options = ["--checkpoints", tmp_path, "--epochs"]
    printed = python("examples/distributed.py", *options, 2).stdout
    assert float(re.search(r"Epoch 2: .*\nTest AUC ([\d.]+)", printed)[1]) > 0.78

    with LocalCluster(chief=1, ps=3, worker=1) as cluster:
        for job in ("ps", "worker", "chief"):
            cluster.start(job, example_task, *options, 3, "--export", tmp_path / "exported")
        cluster.wait("chief", TIMEOUT)
    steps = "model/optimizer/_iterations/.ATTRIBUTES/VARIABLE_VALUE"
    assert tf.train.load_variable(tmp_path / "ckpt-3", steps) == 3 * 62
    served = tf.saved_model.load(tmp_path / "exported")
    fields = {"history": "chess", "device": "phone", "format": "video"}
    inputs = {name: tf.ragged.constant([[value]] * 2) for name, value in fields.items()}
    liked, other = served.serve({**inputs, "topic": tf.ragged.constant([["chess"], ["cars"]])})
    assert liked > 0.5 > other
