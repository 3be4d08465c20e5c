"""The memory that a warm start takes, and tables that are not simply on the host."""

import pytest

from tests.support.devices import STAND_IN_ENV
from tests.support.processes import python

MEMORY = """
import keras, tf_ops
from pathlib import Path
from tests.support import process_memory
from tests.warm_start.models import chain, compiled, dense, train

def build(rows, shards):
    model = chain(tf_ops.layers.EmbeddingBag(rows, 64, num_shards=shards), dense())
    return train(compiled(model, tf_ops.optimizers.Adagrad()), 5, steps=1)

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

process_memory.give_freed_blocks_back()
source, model = build(500_000, 1), build(600_000, 2)
for table in (*source.layers[0].shards, *model.layers[0].shards):
    table.value.sparse_read([0])  # From now on, reading it whole copies it.
Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
before = peak()
tf_ops.warm_start(model, source)
print(peak() - before)
"""

DEVICES = """
import keras, numpy as np, tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
import tf_ops
from tests.support.devices import STAND_IN
from tests.warm_start.models import *

def build(rows, shards):
    return compiled(chain(bag(rows, num_shards=shards), dense()), tf_ops.optimizers.Adagrad())

source, expected = train(build(OLD_ROWS, 1), OLD_ROWS), build(NEW_ROWS, 2)
tf_ops.warm_start(expected, source)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
for place, count in [(strategy.scope(), 2), (tf.device(STAND_IN), 1)]:
    with place:
        model = build(NEW_ROWS, 2)
    tf_ops.warm_start(model, source)
    variables = [x.value for x in (*model.variables, *model.optimizer.variables)]
    for index in range(count):
        replicas = [strategy.experimental_local_results(x)[index] for x in variables]
        assert_same_state([x.numpy() for x in replicas], state_of(expected))
    print(replicas[0].device.partition("device:")[2])
    back = build(NEW_ROWS, 2)
    tf_ops.warm_start(back, model)
    assert_same_state(state_of(back), state_of(expected))
"""


@pytest.mark.long
def test_no_further_table_is_held():
    # Without oneDNN, TensorFlow has no pool that could hide a copy in memory that it holds already.
    grown = int(python("-c", MEMORY, env={"TF_ENABLE_ONEDNN_OPTS": "0"}, fresh=True).stdout)
    assert grown < 500_000 * 64 * 4 / 4


@pytest.mark.ci
def test_mirrored_tables_and_those_on_another_device_are_read_and_written():
    assert python("-c", DEVICES, env=STAND_IN_ENV).stdout.split() == ["CPU:1", "XLA_CPU:0"]
