"""Steps of a BiLSTM tagger with a CRF, beside the same model in PyTorch with pytorch-crf."""

from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import LIMIT, OURS, Contender
from benchmarks.workloads.common import BATCHES, Workload, skewed
from benchmarks.workloads.sequences import torch_crf

WORDS, DIM, UNITS, TAGS, RATE = 20_000, 100, 128, 17, 0.01
STEPS, BATCH, LENGTH = 16, 32, 48


def encoder() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((None,), dtype="int64"),
            tf_ops.layers.EmbeddingBag(WORDS, DIM, combiner=None),
            keras.layers.Bidirectional(keras.layers.LSTM(UNITS, return_sequences=True)),
            keras.layers.Dense(TAGS),
        ]
    )


def in_pytorch(weights: list[np.ndarray], words: np.ndarray, tags: np.ndarray) -> Contender:
    """`weights` are the encoder's, and then the transitions."""
    import torch

    table = torch.nn.Embedding.from_pretrained(torch.tensor(weights[0]), freeze=False, sparse=True)
    lstm, dense = torch.nn.LSTM(DIM, UNITS, bidirectional=True), torch.nn.Linear(2 * UNITS, TAGS)
    copies = [x for name, x in lstm.named_parameters() if "bias_hh" not in name]
    for parameter, values in zip([*copies, *dense.parameters()], weights[1:-1], strict=True):
        parameter.data.copy_(torch.tensor(values.T))
    for second_bias in (lstm.bias_hh_l0, lstm.bias_hh_l0_reverse):  # Keras has only one.
        second_bias.requires_grad_(False).zero_()
    crf = torch_crf(weights[-1])
    parameters = [table.weight, *copies, *dense.parameters(), *crf.parameters()]
    optimizer = torch.optim.Adagrad(parameters, RATE, initial_accumulator_value=0.1)
    batches = [(torch.tensor(x.T), torch.tensor(y.T)) for x, y in zip(words, tags, strict=True)]

    def steps() -> float:
        total = 0.0
        for x, y in batches:
            optimizer.zero_grad()
            loss = -crf(dense(lstm(table(x))[0]), y, reduction="mean")
            loss.backward()
            optimizer.step()
            total += loss.item()
        return total / len(batches)

    return Contender("pytorch-crf", "LSTM, CRF, Adagrad", steps, [()])


def bilstm(rng: np.random.Generator, outside: bool) -> Iterator[Contender]:
    words = skewed(rng, WORDS, (STEPS // BATCHES, BATCH, LENGTH)).reshape(STEPS, BATCH, LENGTH)
    tags = words % TAGS
    data = tf.data.Dataset.from_tensor_slices((words, tags)).cache()

    def fitting(library: str, way: str, model: keras.Model, **loss: keras.Loss) -> Contender:
        model.compile(tf_ops.optimizers.Adagrad(RATE), **loss)

        def steps() -> float:
            return float(model.fit(data, shuffle=False, verbose=0).history["loss"][0])

        return Contender(library, way, steps, [()], tolerance=1e-3)

    layers = encoder()
    tagger = tf_ops.models.CRFTagger(layers)
    tagger(words[0])
    weights = [*layers.get_weights(), *tagger.crf.get_weights()]
    yield fitting(OURS, "CRFTagger, Adagrad", tagger)
    if outside:
        yield in_pytorch(weights, words, tags)
        softmax = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        yield fitting(LIMIT, "the encoder alone", encoder(), loss=softmax)


WORKLOADS: dict[str, Workload] = {"tagger-bilstm": bilstm}
