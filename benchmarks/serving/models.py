"""The served models, each with one request, and the same weights in stock ops."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.workloads import tagger
from benchmarks.workloads.models import in_stock_ops
from benchmarks.workloads.stock_segmenter import FORBIDDEN, best_tags
from examples import ranking

CANDIDATES, WORDS = 100, 25
LABELS = ["O", *(f"{prefix}-{kind}" for kind in "ABCDEFGH" for prefix in "BI")]


class Served(NamedTuple):
    ours: keras.Model
    stock: keras.Model
    request: dict[str, Any]  # By the names of `serving_default`.
    converts: bool = True


def _randomized(model: keras.Model, rng: np.random.Generator) -> keras.Model:
    """Weights that start at zero would hide a wrong result."""
    model.set_weights([x + rng.normal(0, 0.1, x.shape) for x in model.get_weights()])
    return model


def of_strings(rng: np.random.Generator) -> Served:
    """The example's model. One person's history and device go with each candidate."""
    task = ranking.click_log(4000)
    model = _randomized(ranking.build_model(ranking.features(task.train), task.crosses), rng)
    rows = task.test[:CANDIDATES].assign(history="chess|art|chess|music|art", device="phone")
    request: dict[str, Any] = {}
    for name, x in ranking.features(rows).items():
        request |= {f"{name}_values": x.values, f"{name}_row_splits": x.row_splits}
    return Served(model, in_stock_ops(model), request, converts=False)


def of_ids(rng: np.random.Generator) -> Served:
    """26 tables of 10,000 x 16 with one id each, and two hidden layers."""
    names, rows = [f"feature_{i}" for i in range(26)], 10_000
    ids = keras.Input((len(names),), dtype="int64", name="ids")
    tables = {x: {"input_dim": rows, "output_dim": 16} for x in names}
    bags = tf_ops.layers.GroupedEmbeddingBag(tables, {x: x for x in names}, concatenate=True)
    hidden = [keras.layers.Dense(x, activation="relu") for x in (64, 32)]
    top = keras.Sequential([*hidden, keras.layers.Dense(1, activation="sigmoid")])
    ours = keras.Model(ids, top(bags(ids)))
    columns = [
        keras.layers.Embedding(rows, 16, weights=bags.tables[name].get_weights())(column)
        for name, column in zip(names, keras.ops.unstack(ids, axis=1), strict=True)
    ]
    stock = keras.Model(ids, top(keras.layers.Concatenate()(columns)))
    return Served(ours, stock, {"ids": rng.integers(rows, size=(CANDIDATES, len(names)))})


class StockViterbi(keras.layers.Layer):
    def __init__(self, crf: tf_ops.layers.CRF) -> None:
        super().__init__()
        penalties = np.where(crf.allowed_transitions, 0, FORBIDDEN)
        self.chain = np.float32(crf.get_weights()[0] + penalties)

    def call(self, scores: tf.Tensor) -> tf.Tensor:
        steps = tf.transpose(scores, [1, 0, 2])
        return tf.transpose(best_tags(steps, None, tf.constant(self.chain)))

    def compute_output_spec(self, scores: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(scores.shape[:2], "int32")


def _crf() -> tf_ops.layers.CRF:
    return tf_ops.layers.CRF(allowed_transitions=tf_ops.tagging.allowed_transitions(LABELS))


def tagging(rng: np.random.Generator) -> Served:
    """The BiLSTM tagger of the training benchmark."""
    encoder, crf = tagger.encoder(), _crf()
    words = keras.Input((None,), dtype="int64", name="words")
    model = tf_ops.models.CRFTagger(keras.Model(words, encoder(words)), allowed_transitions=crf)
    table, *rest = _randomized(model, rng).encoder.layers[-1].layers
    x = keras.layers.Embedding(tagger.WORDS, tagger.DIM, weights=table.get_weights())(words)
    for layer in (*rest, StockViterbi(crf)):
        x = layer(x)
    request = {"words": rng.integers(tagger.WORDS, size=(1, WORDS))}
    return Served(model, keras.Model(words, x), request)


def decoding(rng: np.random.Generator) -> Served:
    scores, crf = keras.Input((None, len(LABELS)), name="scores"), _crf()
    model = _randomized(keras.Model(scores, crf(scores)), rng)
    request = {"scores": rng.standard_normal((1, WORDS, len(LABELS)), np.float32)}
    return Served(model, keras.Model(scores, StockViterbi(crf)(scores)), request)


MODELS: dict[str, Callable[[np.random.Generator], Served]] = {
    "ranking": of_strings,
    "ranking-ids": of_ids,
    "tagging": tagging,
    "decoding": decoding,
}
