"""A sharded table on four local parameter servers: `python -m benchmarks.cluster traffic|memory`.

Linux only. Each size of table gets a cluster of its own.
"""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks import loopback
from benchmarks.workloads.common import BATCHES, skewed
from examples.local_cluster import LocalCluster, serve

SERVERS, WIDTH, BAGS, LENGTH = 4, 64, 4096, 32
KEYS = 1_000_000
ROUNDS, STEPS = 5, 8
RATE = 0.01

Pids = dict[tuple[str, int], int]


class Training:
    """A chief with one table. Every size gets the same batches, stretched over its rows."""

    def __init__(self, rows: int, optimizer: str) -> None:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        self.strategy = tf.distribute.ParameterServerStrategy(resolver)
        self.coordinator = tf.distribute.coordinator.ClusterCoordinator(self.strategy)
        self.batches = skewed(np.random.default_rng(0), KEYS, (BAGS, LENGTH)) * rows // KEYS
        with self.strategy.scope():
            self.layer = tf_ops.layers.EmbeddingBag(rows, WIDTH, num_shards=SERVERS)
            self.layer.build()
            self.optimizer = getattr(tf_ops.optimizers, optimizer)(RATE)
            self.optimizer.build(self.layer.trainable_variables)
        self.shards = [shard.value for shard in self.layer.shards]

    def step(self, lookup: Callable[..., Any], update: Callable[..., Any]) -> Callable[..., Any]:
        def train(ids: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                loss = tf.nn.l2_loss(lookup(ids))
            update(tape.gradient(loss, self.shards))

        # The batches are constants of the function, so they do not travel with each step.
        return tf.function(lambda i: self.strategy.run(train, (tf.gather(self.batches, i),)))

    def run(self, step: Callable[..., Any], count: int) -> None:
        for i in range(count):
            self.coordinator.schedule(step, (tf.constant(i % BATCHES),))
        self.coordinator.join()

    def stock_sparse(self, ids: tf.Tensor) -> tf.Tensor:
        ragged = tf.RaggedTensor.from_tensor(ids)
        return tf.nn.embedding_lookup_sparse(self.shards, ragged, None, "sum")

    def stock_dense(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.embedding_lookup(self.shards, ids), 1)

    def stock_adagrad(self, gradients: list[tf.IndexedSlices], has_repeats: bool = False) -> None:
        """Applies TensorFlow's sparse kernel, since Keras' Adagrad would rewrite every row."""
        for shard, slot, g in zip(
            self.shards, self.optimizer.variables[2:], gradients, strict=True
        ):
            ids, values = g.indices, g.values
            if has_repeats:
                ids, positions = tf.unique(ids)
                values = tf.math.unsorted_segment_sum(values, positions, tf.size(ids))
            tf.raw_ops.ResourceSparseApplyAdagrad(
                var=shard.handle, accum=slot.handle, lr=RATE, grad=values, indices=ids
            )


def traffic(rows: int, args: argparse.Namespace, pids: Pids) -> None:
    job = Training(rows, "Adagrad")
    ways: dict[str, tuple[Any, Any]] = {
        "tf_ops": (job.layer, job.optimizer.apply),
        "embedding_lookup_sparse": (job.stock_sparse, job.stock_adagrad),
        "embedding_lookup": (job.stock_dense, lambda g: job.stock_adagrad(g, has_repeats=True)),
    }
    sample = tf.constant(job.batches[0, :64])
    for lookup, _ in ways.values():
        np.testing.assert_allclose(lookup(sample), job.layer(sample), atol=1e-5)
    steps = {name: job.step(*way) for name, way in ways.items()}
    for step in steps.values():
        job.run(step, 2)
    sent: dict[str, list[float]] = {name: [] for name in steps}
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            before, start = loopback.bytes_sent(), time.perf_counter()
            job.run(step, STEPS)
            times[name].append((time.perf_counter() - start) / STEPS * 1e3)
            sent[name].append((loopback.bytes_sent() - before) / STEPS / 1e6)
    distinct = np.mean([len(np.unique(batch)) for batch in job.batches])
    print(f"{rows:,} rows; a step has {BAGS * LENGTH:,} ids, {distinct:,.0f} of them distinct")
    for name, ms in times.items():
        print(
            f"  {name:24} {statistics.median(sent[name]):7.2f} MB "
            f"{statistics.median(ms):6.1f} ms ({min(ms):.1f} to {max(ms):.1f})"
        )


def memory(rows: int, args: argparse.Namespace, pids: Pids) -> None:
    def report(phase: str) -> None:
        peaks: dict[str, int] = {}
        for (task, _), pid in [*pids.items(), (("chief", 0), "self")]:
            status = Path(f"/proc/{pid}/status").read_text()
            peaks[task] = max(peaks.get(task, 0), int(re.findall(r"VmHWM:\s*(\d+)", status)[0]))
        print(f"  {phase:9}", *(f"{task} {kb * 1024 / 1e6:6,.0f}" for task, kb in peaks.items()))

    job = Training(rows, args.optimizer)
    variables = [*job.layer.weights, *job.optimizer.variables[2:]]
    share = sum(4 * x.shape.num_elements() for x in variables) / SERVERS / 1e6
    print(f"{rows:,} rows, {share:,.0f} MB of table and slots a server. The greatest peaks, in MB:")
    report("built")
    job.run(job.step(job.layer, job.optimizer.apply), 50)
    report("trained")
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = tf.train.Checkpoint(layer=job.layer, optimizer=job.optimizer)
        path = checkpoint.write(f"{folder}/checkpoint")
        report("saved")
        if args.restore:
            checkpoint.read(path).assert_consumed()
            report("restored")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    measures = parser.add_subparsers(required=True)
    sent = measures.add_parser("traffic", help="bytes and time of a step, beside stock lookups")
    sent.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    sent.set_defaults(measure=traffic, workers=1)
    held = measures.add_parser("memory", help="peak memory of each kind of process")
    held.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 16_000_000])
    held.add_argument("--optimizer", choices=tf_ops.optimizers.__all__, default="RowwiseAdagrad")
    held.add_argument("--restore", action="store_true", help="which doubles the servers' memory")
    held.set_defaults(measure=memory, workers=2)
    args = parser.parse_args()

    if not loopback.make_private():
        print("Without root's rights, other programs' loopback traffic counts too.")
    for rows in args.rows:
        with LocalCluster(chief=1, ps=SERVERS, worker=args.workers) as cluster:
            cluster.start("ps", serve)
            cluster.start("worker", serve)
            pids = {task: process.pid for task, process in cluster.tasks.items()}
            cluster.start("chief", args.measure, rows, args, pids)
            cluster.wait("chief")


if __name__ == "__main__":
    main()
