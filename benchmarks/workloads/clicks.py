"""An epoch of the standard click model: 26 tables with one id each, and three dense layers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import LIMIT, OURS, Contender
from benchmarks.workloads.bags import fbgemm_tables, random_table
from benchmarks.workloads.common import BATCHES, Workload, skewed

MILLION = 1_000_000
# These are the sizes of the columns in Criteo's Kaggle data, capped at a million.
ROWS = [1460, 583, MILLION, MILLION, 305, 24, 12517, 633, 3, 93145, 5683, MILLION, 3194, 27]
ROWS += [14992, MILLION, 10, 5652, 2173, 4, MILLION, 18, 15, 286181, 105, 142572]
NAMES = [f"C{i + 1:02}" for i in range(len(ROWS))]
DIM, UNITS, RATE = 16, (128, 64, 1), 0.05
WATCHED = ROWS.index(24)  # The check compares the rows of this table after training.


def first_rows(column: int) -> tf.Tensor:
    return 0.03 * random_table(ROWS[column] + column, DIM)[column:]


def first_kernels() -> list[np.ndarray]:
    shapes = zip((DIM * len(ROWS), *UNITS), UNITS, strict=False)
    return [keras.initializers.GlorotUniform(seed=1)(shape).numpy() for shape in shapes]


def compiled(inputs: Any, x: Any, optimizer: Callable[..., keras.Optimizer]) -> keras.Model:
    for kernel in first_kernels():
        start, units = keras.initializers.Constant(kernel), kernel.shape[1]
        x = keras.layers.Dense(units, "relu" if units > 1 else None, kernel_initializer=start)(x)
    model = keras.Model(inputs, x)
    model.compile(optimizer(RATE), keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def fitting(model: keras.Model, batches: Any, table: Any) -> Callable[[], Any]:
    data = tf.data.Dataset.from_tensor_slices(batches).cache()

    def epoch() -> Any:
        return model.fit(data, shuffle=False, verbose=0).history["loss"][0], np.array(table)

    return epoch


def named_inputs() -> dict[str, keras.KerasTensor]:
    return {name: keras.Input((), dtype="int64", name=name) for name in NAMES}


def by_name(ids: np.ndarray) -> dict[str, np.ndarray]:
    return {name: ids[..., column] for column, name in enumerate(NAMES)}


def in_tf_ops(ids: np.ndarray, labels: np.ndarray, packed: bool) -> Contender:
    tables = {
        name: {"input_dim": ROWS[column], "output_dim": DIM, "weights": [first_rows(column)]}
        for column, name in enumerate(NAMES)
    }
    group = partial(tf_ops.layers.GroupedEmbeddingBag, tables, {name: name for name in NAMES})
    if packed:
        inputs, layer = keras.Input((len(NAMES),), dtype="int64"), group(concatenate=True)
        x = layer(inputs)
    else:
        inputs, layer = named_inputs(), group()
        x = keras.layers.Concatenate()(list(layer(inputs).values()))
    model = compiled(inputs, x, tf_ops.optimizers.Adagrad)
    table = layer.tables[NAMES[WATCHED]].embeddings
    epoch = fitting(model, (ids if packed else by_name(ids), labels), table)
    return Contender(OURS, "GroupedEmbeddingBag, Adagrad", epoch, [()], tolerance=2e-3)


def in_keras(ids: np.ndarray, labels: np.ndarray) -> Contender:
    inputs = named_inputs()
    layers = [keras.layers.Embedding(n, DIM, weights=[first_rows(i)]) for i, n in enumerate(ROWS)]
    x = keras.layers.Concatenate()([f(x) for f, x in zip(layers, inputs.values(), strict=True)])
    model = compiled(inputs, x, keras.optimizers.Adagrad)
    epoch = fitting(model, (by_name(ids), labels), layers[WATCHED].embeddings)
    # Keras updates repeated ids wrongly, so its loss agrees but its rows do not.
    return Contender("Keras", "Embedding, Adagrad", epoch, [()], arrays_that_agree=1)


def in_pytorch(ids: np.ndarray, labels: np.ndarray) -> Contender:
    import torch

    tables = fbgemm_tables(list(map(first_rows, range(len(ROWS)))), learning_rate=RATE, eps=0)
    for (accumulator,) in tables.split_optimizer_states():
        accumulator.fill_(0.1)
    layers: list[torch.nn.Module] = []
    for kernel in first_kernels():
        linear = torch.nn.Linear(*kernel.shape)
        linear.weight.data.copy_(torch.tensor(kernel.T))
        linear.bias.data.zero_()
        layers += [linear, torch.nn.ReLU(inplace=True)]
    dense = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adagrad(
        dense.parameters(), RATE, initial_accumulator_value=0.1, fused=True
    )
    batches = [
        (torch.tensor(x.T.ravel()), torch.tensor(y)) for x, y in zip(ids, labels, strict=True)
    ]
    splits = torch.arange(ids[0].size + 1)

    def epoch() -> Any:
        total = 0.0
        for x, y in batches:
            optimizer.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(dense(tables(x, splits)), y)
            loss.backward()
            optimizer.step()
            total += loss.item()
        return total / len(batches), tables.split_embedding_weights()[WATCHED].numpy().copy()

    return Contender("FBGEMM", "batched tables, EXACT_ADAGRAD", epoch, [()])


def dense_layers_alone(rng: np.random.Generator, labels: np.ndarray) -> Contender:
    """The same model on given vectors, which need no lookup, no gradient and no update."""
    inputs = keras.Input((DIM * len(ROWS),))
    model = compiled(inputs, inputs, keras.optimizers.Adagrad)
    vectors = rng.standard_normal((BATCHES, labels.shape[1], inputs.shape[1]), np.float32)
    data = tf.data.Dataset.from_tensor_slices((0.03 * vectors, labels[:BATCHES])).cache()
    data = data.repeat(len(labels) // BATCHES)
    epoch = partial(model.fit, data, shuffle=False, verbose=0)
    return Contender(LIMIT, "dense layers alone", epoch, [()])


def clicks(
    rng: np.random.Generator, outside: bool, packed: bool, batch: int = 2048, steps: int = 128
) -> Iterator[Contender]:
    columns = [skewed(rng, rows, (steps // BATCHES, batch)).reshape(steps, batch) for rows in ROWS]
    ids = np.stack(columns, -1)
    chances = 0.1 + 0.8 * (columns[WATCHED] % 2)
    labels = (rng.random(chances.shape) < chances).astype(np.float32)[..., None]
    yield in_tf_ops(ids, labels, packed)
    if outside:
        if not packed:
            yield in_keras(ids, labels)
        yield in_pytorch(ids, labels)
        yield dense_layers_alone(rng, labels)


WORKLOADS: dict[str, Workload] = {
    "criteo": partial(clicks, packed=False),
    "criteo-packed": partial(clicks, packed=True),
    "criteo-small": partial(clicks, packed=True, batch=256, steps=512),
}
