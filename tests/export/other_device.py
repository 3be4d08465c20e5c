"""Loads exports where variables go to the stand-in for a GPU. test_devices.py runs each check."""

import functools
import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tests.support.devices import STAND_IN, nodes_of
from tests.support.helpers import assert_close, refuses
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag, KeyedEmbeddingBag

IDS = tf.constant([[1, 4, 1], [0, 9, 2]], tf.int64)


def model_of_every_table():
    ids = keras.Input((None,), dtype="int64", name="ids")
    tables = {x: {"input_dim": 11, "output_dim": 6} for x in "ab"}
    packed = EmbeddingBag(11, 6, dtype="int4_from_float32")
    pooled = [
        EmbeddingBag(11, 6)(ids),
        EmbeddingBag(11, 6, num_shards=2)(ids),
        packed(ids),
        GroupedEmbeddingBag(tables, {x: x for x in tables}, concatenate=True)({"a": ids, "b": ids}),
    ]
    tags = tf_ops.layers.CRF()(EmbeddingBag(11, 3, combiner=None)(ids))
    score = keras.layers.Dense(1, name="dense")(keras.layers.Concatenate()(pooled))
    return keras.Model(ids, [score, tags])


def saved(write):
    folder = tempfile.TemporaryDirectory()
    write(folder.name)
    return folder


def loaded_there(folder):
    with tf.device(STAND_IN):
        return tf.saved_model.load(folder.name)


def on_host(variables):
    return ["/device:CPU:0" in x.device for x in variables]


def tables_stay_with_the_kernels_and_other_weights_move():
    model = model_of_every_table()
    folder = saved(lambda x: tf_ops.export(model, x))
    loaded = loaded_there(folder)
    assert_close(loaded.serve(IDS), model(IDS))
    assert_close(loaded.signatures["serving_default"](ids=IDS)["output_0"], model(IDS)[0])
    is_table = ["embedding_bag" in x.path for x in model.variables]
    assert on_host(loaded.variables) == is_table and sum(is_table) == 7 < len(is_table)
    # So no table is copied: the only variables that are read as tensors are the others.
    nodes = nodes_of(loaded.serve.concrete_functions[0].graph)
    assert sum(x.op == "ReadVariableOp" for x in nodes) == is_table.count(False)
    with refuses("11 is not in [0, 11)"):
        loaded.serve(IDS + 2)

    again = loaded_there(saved(lambda x: tf.saved_model.save(loaded, x)))
    assert_close(again.serve(IDS), model(IDS))
    strategy = tf.distribute.MirroredStrategy([STAND_IN])
    with strategy.scope():
        mirrored = tf.saved_model.load(folder.name)
    assert on_host(mirrored.variables) == is_table
    assert_close(mirrored.serve(IDS), model(IDS))


def keras_and_tensorflow_write_such_exports_too():
    model = keras.Sequential([keras.Input((None,), dtype="int64"), EmbeddingBag(11, 6)])
    exported = loaded_there(saved(model.export))
    assert_close(exported.serve(IDS), model(IDS))
    whole = loaded_there(saved(lambda x: tf.saved_model.save(model, x)))
    assert_close(*whole.signatures["serving_default"](IDS).values(), model(IDS))

    module, optimizer = tf.Module(), tf_ops.optimizers.Adagrad(0.1)
    module.table = tf.Variable(np.ones([11, 2], np.float32))
    optimizer.build([module.table])
    module.state = [x.value for x in optimizer.variables]

    def step(ids):
        with tf.GradientTape() as tape:
            pooled = tf_ops.embedding_bag(module.table, ids)
        optimizer.apply([tape.gradient(pooled, module.table)], [module.table])
        return pooled

    module.step = tf.function(step, input_signature=[tf.TensorSpec([None, None], tf.int64)])
    loaded = loaded_there(saved(lambda x: tf.saved_model.save(module, x)))
    for _ in range(2):
        assert_close(loaded.step(IDS), module.step(IDS))


def a_portable_export_moves_its_tables():
    model = keras.Sequential([keras.Input((None,), dtype="int64"), EmbeddingBag(11, 6)])
    loaded = loaded_there(saved(lambda x: tf_ops.export(model, x, portable=True)))
    assert on_host(loaded.variables) == [False]
    assert_close(loaded.serve(IDS), model(IDS))


def keyed_tables_serve_in_both_kinds_of_export():
    ids = keras.Input((None,), dtype="int64")
    layers = [KeyedEmbeddingBag(11, 6, num_shards=count) for count in (1, 2)]
    for layer in layers:
        layer.assign([0, 4, 9], np.arange(18).reshape(3, 6))
    model = keras.Model(ids, [layer(ids) for layer in layers])
    for portable in (False, True):
        loaded = loaded_there(saved(functools.partial(tf_ops.export, model, portable=portable)))
        assert on_host(loaded.variables) == ([False] * 3 if portable else [True] * 9)
        assert_close(loaded.serve(IDS), model(IDS))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
