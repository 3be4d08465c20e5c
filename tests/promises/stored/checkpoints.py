"""Checkpoints of sharded tables with their slots, of a tagger, and of quantized tables."""

import keras
import tensorflow as tf

import tf_ops
from tests.promises.stored import keras_files, training
from tests.promises.stored.fixture import Fixture
from tests.promises.stored.inputs import IDS, keras_inputs, numbers
from tf_ops import layers, optimizers


def _write(folder, saved):
    tf.train.Checkpoint(saved=saved).write(folder / "checkpoint")
    return saved


def _read(folder, fresh):
    status = tf.train.Checkpoint(saved=fresh).read(str(folder / "checkpoint"))
    if isinstance(fresh, keras.Model):
        fresh.optimizer.build(fresh.trainable_variables)
    status.assert_consumed()
    return fresh


def sharded_model(num_shards):
    x = keras_inputs("ids")
    table = {"input_dim": 10, "output_dim": 2}
    grouped = layers.GroupedEmbeddingBag({"t": table | {"num_shards": num_shards}}, {"ids": "t"})
    outputs = {
        **grouped(x),
        # Shards of this type are stored as int16.
        "half": layers.EmbeddingBag(**table, num_shards=num_shards, dtype="float16")(x["ids"]),
        "whole": layers.EmbeddingBag(**table)(x["ids"]),
    }
    model = keras.Model(x, outputs)
    model.compile(optimizers.LazyAdam(0.1, amsgrad=True))
    return model


def _save_sharded(folder):
    model = training.fill(sharded_model(3))
    training.step(model)
    return _write(folder, model)


def load_sharded(folder, num_shards=3):
    return _read(folder, sharded_model(num_shards))


def _quantized(rows):
    # An odd width leaves half a byte over at 4 bits.
    return {f"{bits} bits": tf_ops.quantize_table(rows, bits) for bits in (8, 4)}


def _observe_quantized(tables):
    results = {}
    for name, table in tables.items():
        results[f"bytes at {name}"] = table.data.numpy()
        results[f"bytes at {name}, packed anew"] = _quantized(numbers(10, 19))[name].data.numpy()
        results[f"pooled at {name}"] = tf_ops.embedding_bag(table, IDS, combiner="mean")
    return results


FIXTURES = {
    "sharded_checkpoint": Fixture(_save_sharded, load_sharded, training.outputs_and_next_step),
    "tagger_checkpoint": Fixture(
        lambda folder: _write(folder, keras_files.trained_tagger()),
        lambda folder: _read(folder, keras_files.tagger()),
        keras_files.observe_tagger,
    ),
    "quantized_tables": Fixture(
        lambda folder: _write(folder, _quantized(numbers(10, 19))),
        lambda folder: _read(folder, _quantized(tf.zeros([10, 19]))),
        _observe_quantized,
    ),
}
