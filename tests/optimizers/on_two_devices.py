"""One optimizer for tables on the host and on a stand-in for a GPU: test_devices.py runs this."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.optimizers.test_accumulation import long
from tests.optimizers.test_updates import ours, random_gradient, state_of
from tests.support.devices import STAND_IN, nodes_of, ops_without_gpu_kernel
from tests.support.helpers import refuses

HOST = "/device:CPU:0"
SPECS = {x: tf.TensorSpec([None], x) for x in (tf.int32, tf.int64)}
RULES = [
    ("SGD", {"momentum": 0.5, "nesterov": True, "clipnorm": 1.0}),
    ("RowwiseAdagrad", {"gradient_accumulation_steps": 2, "global_clipnorm": 1.0}),
    ("LazyAdam", {"amsgrad": True, "weight_decay": 0.1, "clipvalue": 1.0}),
    ("Ftrl", {"loss_scale_factor": 2.0}),
]


def table_on(device, dtype="float32"):
    with tf.device(device):
        return keras.Variable("ones", (977, 3), dtype, name="embeddings")


def traced_step(optimizer, tables, index_type=tf.int64, default=STAND_IN):
    def step(ids, values):
        with tf.device(default):
            optimizer.apply([tf.IndexedSlices(values, ids)] * len(tables), tables)

    values = tf.TensorSpec([None, 3], tables[0].dtype)
    return tf.function(step, autograph=False).get_concrete_function(SPECS[index_type], values)


@pytest.mark.parametrize("default", [HOST, STAND_IN])
def test_state_is_made_on_its_variables_device(default):
    made_on = []

    def spy(create, initial_value, **options):
        def initialize():
            value = initial_value()
            made_on.extend([value.device] * (value.shape == (977, 3)))
            return value

        is_keras = callable(initial_value) and options["name"] is not None
        return create(initial_value=initialize if is_keras else initial_value, **options)

    @tf.function(autograph=False)
    def build():
        with tf.device(default):
            optimizer.build(tables)

    tables = [table_on(HOST), table_on(STAND_IN)]
    optimizer = ours("Ftrl", use_ema=True, gradient_accumulation_steps=2)
    with tf.variable_creator_scope(spy):
        build.get_concrete_function()
    host, other = (x.value.device for x in tables)
    devices = [x.value.device for x in optimizer.variables[2:]]
    assert devices == made_on == [host, other, host, other, host, host, other, other]


@pytest.mark.parametrize(
    ("name", "options"),
    [RULES[1], *(long(*x) for x in RULES[::2] + RULES[3:])],
)
def test_both_devices_take_the_same_steps_and_the_host_keeps_the_kernels(name, options):
    tables, optimizer = [table_on(HOST), table_on(STAND_IN)], ours(name, 0.1, **options)
    step, rng = traced_step(optimizer, tables), np.random.default_rng(0)
    assert [x.op for x in nodes_of(step.graph)].count("TfOpsUpdateTables") == 1
    for _ in range(2):
        gradient = random_gradient(rng, tf.zeros([10, 3]))
        step(gradient.indices, gradient.values)
    assert np.any(tables[0].numpy() != 1)
    np.testing.assert_allclose(tables[1].numpy(), tables[0].numpy(), 1e-5, 1e-6)


@pytest.mark.parametrize("is_traced", [False, True])
def test_a_bad_id_is_named_and_nothing_is_written(is_traced):
    table, optimizer = table_on(STAND_IN), ours("Adagrad")
    step = traced_step(optimizer, [table])
    step = step if is_traced else lambda ids, x: optimizer.apply([tf.IndexedSlices(x, ids)])
    before = state_of(optimizer, table)
    with refuses("indices[1] = 977 is not in [0, 977)"):
        step(tf.constant([0, 977], tf.int64), tf.ones([2, 3]))
    assert state_of(optimizer, table) == before


@pytest.mark.parametrize(("name", "options"), RULES)
@pytest.mark.parametrize(
    ("dtype", "index_type"),
    [
        ("bfloat16", tf.int64),
        long("float32", tf.int64),
        long("float16", tf.int32),
        long("float64", tf.int32),
    ],
)
def test_a_step_off_the_host_has_only_ops_that_a_gpu_runs(name, options, dtype, index_type):
    graph = traced_step(ours(name, **options), [table_on(STAND_IN, dtype)], index_type).graph
    assert not [x.op for x in nodes_of(graph) if x.op.startswith("TfOps")]
    assert not [x for op in graph.get_operations() for x in op.outputs if x.shape[:1] == [977]]
    if tf.test.is_built_with_cuda():
        assert ops_without_gpu_kernel(graph) == []
