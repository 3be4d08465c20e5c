"""The examples' models on their default data, beside the same models written in stock ops."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender
from benchmarks.workloads.common import STOCK, Workload, graph
from benchmarks.workloads.stock_segmenter import StockSegmenter
from examples import ranking, segmentation
from tf_ops._unique import UniquePerRow


class StockLayer(keras.layers.Layer):
    """Runs `function` where a model had `layer`, and on that layer's weights."""

    def __init__(self, layer: keras.Layer, function: Callable[..., Any]) -> None:
        super().__init__(name=layer.name)
        self.layer, self.function = layer, function

    def call(self, *inputs: Any) -> Any:
        return self.function(self.layer, *inputs)

    def compute_output_spec(self, *inputs: Any) -> Any:
        return self.layer.compute_output_spec(*inputs)


def segment_mean(table: tf.Variable, ids: tf.RaggedTensor) -> tf.Tensor:
    return tf.sparse.segment_mean(table, ids.values, ids.value_rowids(), num_segments=ids.nrows())


def in_stock_ops(model: keras.Model) -> keras.Model:
    """The ranking model. A plain mean needs no counts, so nothing takes the place of `Unique`."""
    functions: dict[type, Callable[..., Any]] = {
        tf_ops.layers.FeatureCross: lambda layer, x: tf.ragged.cross_hashed(x, layer.num_bins),
        tf_ops.layers.Unique: lambda layer, x: UniquePerRow(x, x),
        tf_ops.layers.GroupedEmbeddingBag: lambda layer, ids, _: {
            name: segment_mean(layer.tables[name].embeddings.value, x) for name, x in ids.items()
        },
    }

    def replace(layer: keras.Layer) -> keras.Layer:
        return StockLayer(layer, functions[type(layer)]) if type(layer) in functions else layer

    return keras.models.clone_model(model, model.input, replace)


def epoch(library: str, way: str, model: keras.Model, data: Any) -> Contender:
    """Gives the loss. Only the first epoch is compared, since rounding errors then grow apart."""

    def fit() -> float:
        return float(model.fit(data, shuffle=False, verbose=0).history["loss"][0])

    return Contender(library, way, fit, [()], tolerance=1e-2)


def rank(rng: np.random.Generator, outside: bool, train: bool) -> Iterator[Contender]:
    task = ranking.click_log()
    features, labels = ranking.features(task.train), task.train["label"].to_numpy(np.float32)
    data = tf.data.Dataset.from_tensor_slices((features, labels)).batch(512).cache()
    for library, way in ((OURS, "the example"), (STOCK, "ragged.cross_hashed, segment_mean")):
        keras.utils.set_random_seed(0)
        model, optimizer = ranking.build_model(features, task.crosses), ranking.adagrad()
        if library == STOCK:
            model, optimizer = in_stock_ops(model), ranking.adagrad(keras.optimizers.Adagrad)
        if train:
            model.compile(optimizer, "binary_crossentropy")
            yield epoch(library, way, model, data)
        else:
            yield graph(library, way, model, [(x,) for x, _ in data.take(4)])


def segment(rng: np.random.Generator, outside: bool, train: bool) -> Iterator[Contender]:
    data = segmentation.batches(segmentation.python_manual()).cache()
    list(data)  # Filling the cache fixes the order of the batches.
    for library, way in ((OURS, "the example"), (STOCK, "Embedding, a CRF in tf.scan")):
        keras.utils.set_random_seed(0)
        tagger, segmenter = segmentation.build_models()
        if library == STOCK:  # It starts from the same weights, and has the same dropout.
            _, _, table, *stack = tagger.encoder.layers
            (rows,), (transitions,) = table.get_weights(), tagger.crf.get_weights()
            tagger = segmenter = StockSegmenter(rows, stack, transitions)
        if train:
            tagger.compile(keras.optimizers.Adam(3e-3))
            yield epoch(library, way, tagger, data)
        else:
            yield graph(library, way, segmenter, [(x,) for x, _ in data.take(4)])


WORKLOADS: dict[str, Workload] = {
    "ranking-epoch": partial(rank, train=True),
    "ranking-prediction": partial(rank, train=False),
    "segmentation-epoch": partial(segment, train=True),
    "segmentation-prediction": partial(segment, train=False),
}
