"""Prints how a training step's time depends on the size of its table, in several setups."""

import argparse
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender, time_block
from tf_ops._runtime import _internals

SIZES, WIDTH, BAGS, LENGTH = (200_000, 2_000_000), 64, 256, 32
SETUPS: dict[str, dict[str, Any]] = {
    "The kernels": {},
    "The stock ops of another device, on the CPU": {"off_host": True},
    "Accumulating 4 steps": {"optimizer": {"gradient_accumulation_steps": 4}},
    "`MultiOptimizer`, `mixed_float16`": {"mixed": True},
}


def milliseconds(rows: int, setup: dict[str, Any]) -> float:
    keras.config.set_dtype_policy("mixed_float16" if setup.get("mixed") else "float32")
    ids = keras.Input((None,), dtype="int64", ragged=True)
    pooled = tf_ops.layers.EmbeddingBag(rows, WIDTH)(ids)
    model = keras.Model(ids, keras.layers.Dense(1, dtype="float32")(pooled))
    optimizer = tf_ops.optimizers.Adagrad(0.1, **setup.get("optimizer", {}))
    if setup.get("mixed"):
        optimizers = keras.optimizers.OptimizerMap(keras.optimizers.Adam(), {".*bag.*": optimizer})
        optimizer = keras.optimizers.MultiOptimizer(optimizers)
    model.compile(optimizer, "mse")
    step = tf.function(model.train_step)

    def four_steps(*batches: Any) -> None:
        for batch in batches:
            step((batch, tf.ones([BAGS, 1])))["loss"].numpy()

    # All ids are distinct, so that a step touches as many rows in either table.
    drawn = np.random.default_rng(0).choice(rows, (4, BAGS, LENGTH), replace=False)
    batches = tuple(map(tf.RaggedTensor.from_tensor, drawn))
    contender = Contender(OURS, "", four_steps, [batches])
    with mock.patch.object(_internals, "is_host", lambda device: not setup.get("off_host")):
        four_steps(*batches)  # This traces the step.
    return time_block(contender, 2) / 4


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks.table_growth", description=__doc__).parse_args()
    print("| Step | {:,} rows, ms | {:,} rows, ms |\n|---|---|---|".format(*SIZES))
    for name, setup in SETUPS.items():
        times = (f"{milliseconds(rows, setup):.1f}" for rows in SIZES)
        print(f"| {name} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
