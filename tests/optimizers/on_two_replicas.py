"""Accumulation under MirroredStrategy, which takes a new process: test_devices.py runs this."""

import keras
import pytest
import tensorflow as tf

from tests.distributed.mirrored import STRATEGY, assert_trains_as_one_device
from tests.optimizers.test_accumulation import accumulating, by_checkpoint, rows
from tests.optimizers.test_training import model_with
from tests.optimizers.test_updates import ours


@pytest.mark.parametrize("is_traced", [False, True])
def test_replicas_resume_in_the_middle_of_an_accumulation(is_traced, tmp_path):
    _, source = accumulating()
    source.apply([rows([5])])
    with STRATEGY.scope():
        table, optimizer = accumulating()

    def step():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        optimizer.apply([tf.IndexedSlices(tf.ones([1, 2]), tf.reshape(replica, [1]))])

    run = tf.function(STRATEGY.run) if is_traced else STRATEGY.run
    run(step)
    by_checkpoint(source, optimizer, tmp_path)
    for _ in range(3):
        run(step)
    for copy in STRATEGY.experimental_local_results(table):
        assert copy.numpy()[:, 0].tolist() == [0.25, 0.25, 1, 1, 1, 0.75]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Each step walks")
@pytest.mark.parametrize(
    ("name", "options", "is_scaled"),
    [
        ("Ftrl", {"global_clipnorm": 0.05}, True),
        ("RowwiseAdagrad", {"weight_decay": 0.1}, False),
        ("LazyAdam", {"use_ema": True}, False),
    ],
)
def test_fit_accumulates_as_on_one_device(name, options, is_scaled):
    def make():
        optimizer = ours(name, 0.05, gradient_accumulation_steps=3, **options)
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 8.0) if is_scaled else optimizer
        return model_with(optimizer, num_shards=2)

    assert_trains_as_one_device(make)
