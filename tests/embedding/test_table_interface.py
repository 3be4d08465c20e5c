"""A new kind of table needs only the three operations of `Table`."""

import gc
import weakref

import keras
import pytest
import tensorflow as tf

from tests.support.helpers import raises, to_lists
from tf_ops import optimizers
from tf_ops._embedding import _tables
from tf_ops._embedding._requests import Request, pool
from tf_ops._embedding._shards import place_of
from tf_ops.layers import EmbeddingBag


class Folded(_tables.WholeTable):
    """Takes any id, modulo its number of rows, and notes what it is asked."""

    calls = []

    @staticmethod
    def find_rows(asked):
        Folded.calls.append(("find_rows", len(asked)))
        folded = [(x, bags._replace(ids=bags.ids % x.variables[0].shape[0])) for x, bags in asked]
        return _tables.WholeTable.find_rows(folded)

    @staticmethod
    def update(updates):
        Folded.calls.append(("update", len(updates)))
        _tables.WholeTable.update(updates)


def test_another_kind_of_table_is_pooled_and_trained_beside_ours(monkeypatch):
    monkeypatch.setattr(Folded, "calls", [])
    variables = [keras.Variable([[1.0], [2.0]], name=name) for name in ("folded", "whole")]
    folded, whole = Folded(variables[0]), _tables.WholeTable(variables[1])
    _tables.register(folded)
    asked = [(folded, [[7, 9]]), (whole, [[0]]), (folded, [[4]])]
    with tf.GradientTape() as tape:
        pooled = pool([Request(x, tf.float32, ids, None, "sum", None) for x, ids in asked])
    assert to_lists(pooled) == [[[4]], [[1]], [[1]]]
    optimizers.SGD(0.5).apply(tape.gradient(pooled, variables), variables)
    assert to_lists(variables) == [[[0.5], [1]], [[0.5], [2]]]
    assert Folded.calls == [("find_rows", 2), ("update", 1)]
    assert list(map(_tables.is_table, variables)) == [True, False]


def test_nothing_keeps_a_table_or_its_slots_alive(tmp_path):
    layer, optimizer = EmbeddingBag(4, 2, num_shards=2), optimizers.Adagrad()
    layer.build()
    optimizer.build(layer.weights)
    checkpoint = tf.train.Checkpoint(layer=layer, optimizer=optimizer)
    checkpoint.read(checkpoint.write(tmp_path / "checkpoint"))
    assert place_of(layer.weights[1]).position == place_of(optimizer.variables[-1]).position == 1
    references = [weakref.ref(x) for x in (layer.weights[0], optimizer.variables[-1])]
    del layer, optimizer, checkpoint
    for _ in range(2):  # The first pass frees the optimizer, and with it the entries of its lists.
        gc.collect()
    assert [x() for x in references] == [None, None]


def test_shards_that_quantizing_left_to_the_optimizer_are_stored_as_one_array(tmp_path):
    def checkpoint(num_shards):
        layer, optimizer = EmbeddingBag(10, 16, num_shards=num_shards), optimizers.SGD()
        layer.build()
        optimizer.build(layer.weights)
        layer.quantize("int8")
        gc.collect()
        return tf.train.Checkpoint(layer=layer, optimizer=optimizer)

    stored, restored, ids = checkpoint(2), checkpoint(3), tf.range(10)[:, None]
    restored.read(stored.write(tmp_path / "checkpoint")).assert_consumed()
    assert to_lists(restored.layer(ids)) == to_lists(stored.layer(ids))


def test_shards_that_outlive_their_layer_have_one_norm():
    layer = EmbeddingBag(2, 1, num_shards=2, embeddings_initializer="zeros")
    layer.build()
    shards = layer.weights
    del layer
    gc.collect()
    gradients = [tf.IndexedSlices(tf.constant([[x]]), tf.constant([0])) for x in (3.0, 4.0)]
    optimizers.SGD(5.0, clipnorm=1.0).apply(gradients, shards)
    assert [x.numpy().item() for x in shards] == pytest.approx([-3, -4])


def test_a_table_of_integers_is_refused():
    with raises(
        TypeError, "embeddings must be float16, bfloat16, float32 or float64, but is int32"
    ):
        EmbeddingBag(4, 2, dtype="int32", embeddings_initializer="ones").build()
