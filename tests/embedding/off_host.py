"""Checks of tables on the stand-in for a GPU. test_off_host.py runs each in a process."""

import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tests.support.devices import STAND_IN, nodes_of
from tests.support.helpers import assert_close, ragged, refuses, rows_in, with_gradients
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag, KeyedEmbeddingBag

TABLE = np.random.default_rng(0).random((11, 6), np.float32)
IDS = ragged([[1, 4, 1], [], [0, 9]])
COMBINERS = ["sum", "mean", "sqrtn", "max", None]


def off_host(values):
    with tf.device(STAND_IN):
        return tf.Variable(values)


def lookups_give_the_results_and_rows_of_the_kernels():
    tables = tf.Variable(TABLE), off_host(TABLE)
    for ids in (IDS, IDS.to_tensor(), IDS.to_sparse()):
        for combiner in COMBINERS:

            def pool(table, ids=ids, combiner=combiner):
                pooled = tf_ops.embedding_bag(table, ids, combiner=combiner, padding_id=0)
                return getattr(pooled, "flat_values", pooled)

            assert_close(*(with_gradients(lambda x=x: pool(x), x)() for x in tables))
    for ids, expected in [(IDS, [1, 4, 9]), ([[0, 0]], [])]:
        with tf.GradientTape() as tape:
            pooled = tf_ops.grouped_embedding_bag([tables[1]] * 2, [ids] * 2, padding_id=0)
        assert sorted(rows_in(tape.gradient(pooled, tables[1]))) == expected
    for run in (tf_ops.embedding_bag, tf.function(tf_ops.embedding_bag)):
        with refuses("ids[0, 1] = 11 is not in [0, 11)"):
            run(tables[1], tf.constant([[1, 11]]))


def a_model_with_tables_on_two_devices_trains_and_exports():
    def trained(device, optimizer):
        tables = {"far": {}, "near": {"on_host": True}, "sharded": {"num_shards": 2}}
        shared = {"input_dim": 11, "output_dim": 6, "weights": [TABLE], "combiner": "mean"}
        ids = keras.Input((None,), dtype="int64", ragged=True)
        with tf.device(device):
            bags = GroupedEmbeddingBag(
                {k: x | shared for k, x in tables.items()}, {x: x for x in tables}
            )
        pooled = bags(dict.fromkeys(tables, ids))
        model = keras.Model(ids, keras.layers.Multiply()(list(pooled.values())))
        model.compile(optimizer(0.1), "mse")
        model.fit(IDS, tf.ones([3, 6]), epochs=2, shuffle=False, verbose=0)
        return model

    for optimizer in (keras.optimizers.Adagrad, tf_ops.optimizers.Adagrad):
        model, expected = (trained(x, optimizer) for x in (STAND_IN, "CPU"))
        assert_close(model.get_weights(), expected.get_weights())
    assert ["XLA" in x.value.device for x in model.weights] == [True, False, True, True]
    with tempfile.TemporaryDirectory() as folder:
        tf_ops.export(model, folder)
        loaded = tf.saved_model.load(folder)
    assert_close(loaded.serve(IDS), expected(IDS))
    nodes = nodes_of(loaded.serve.concrete_functions[0].graph)
    assert {"TfOpsGroupedEmbeddingBag", "ResourceGather"} <= {x.op for x in nodes}
    assert {x.device for x in nodes} <= {"", "/device:CPU:0"}


def xla_stays_off_for_a_table_that_it_could_not_reach():
    with tf.device(STAND_IN):
        far = EmbeddingBag(11, 6, weights=[TABLE])
    model = keras.Sequential([keras.Input((1,), dtype="int64"), far, keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    assert not model.jit_compile
    assert np.isfinite(model.train_on_batch(np.array([[1]]), np.ones(1)))


def a_keyed_table_stays_on_the_host():
    keys = keras.Input((2,), dtype="int64")
    with tf.device(STAND_IN):
        bag = KeyedEmbeddingBag(3, 6, min_count=2, num_shards=2)
        model = keras.Model(keys, keras.layers.Dense(1)(bag(keys)))
    model.compile(tf_ops.optimizers.Adagrad(0.1), "mse")
    model.fit(np.array([[1, 1], [2, 9]]), np.ones(2), verbose=0)
    assert bag.items()[0].numpy().tolist() == [1]
    is_off_host = ["XLA" in x.value.device for x in model.weights + model.optimizer.variables[2:]]
    assert is_off_host == [False] * 12 + [True] * 2 + [False] * 2 + [True] * 2


def a_quantized_table_is_pooled_there():
    with tf.device(STAND_IN):
        far = EmbeddingBag(11, 6, weights=[TABLE])
    near = EmbeddingBag(11, 6, weights=[TABLE])
    for layer in (far, near):
        layer.quantize("int4")
    assert "XLA" in far.weights[0].value.device
    assert_close(far(IDS), near(IDS))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
