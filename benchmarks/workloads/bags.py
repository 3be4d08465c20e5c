from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks import limits
from benchmarks.timing import OURS, Contender, arrays
from benchmarks.workloads.common import BATCHES, STOCK, Workload, graph, skewed


def random_table(rows: int, dim: int, dtype: tf.DType = tf.float32) -> tf.Tensor:
    return tf.cast(tf.random.stateless_normal([rows, dim], [1, 2]), dtype)


def bag(
    rng: np.random.Generator,
    outside: bool,
    rows: int,
    dim: int,
    uniform: bool = False,
    shape: tuple[int, int] = (16384, 32),
    scale: int = 1,
) -> Iterator[Contender]:
    bags, length = shape = scale * shape[0], shape[1]
    ids = rng.integers(rows, size=(BATCHES, *shape)) if uniform else skewed(rng, rows, shape)
    constant = random_table(rows, dim)
    # Each side has its own variable, because stock lookups switch theirs to copy-on-read.
    ours, theirs = tf.Variable(constant + 0), tf.Variable(constant + 0)
    dense = [(tf.constant(batch),) for batch in ids]
    sparse = [(tf.RaggedTensor.from_tensor(batch).to_sparse(),) for batch in ids]
    segments = tf.repeat(tf.range(bags), length)

    close = {"tolerance": 1e-4 * max(1, length / 32)}  # Longer sums round more.
    yield graph(OURS, "embedding_bag", lambda x: tf_ops.embedding_bag(ours, x), dense, **close)
    yield graph(
        STOCK, "gather, reduce_sum", lambda x: tf.reduce_sum(tf.gather(theirs, x), 1), dense
    )
    yield graph(
        STOCK,
        "embedding_lookup_sparse",
        lambda x: tf.nn.embedding_lookup_sparse(theirs, x, None, combiner="sum"),
        sparse,
    )
    flat = [(constant, tf.constant(batch.ravel()), segments) for batch in ids]
    yield graph(STOCK, "sparse.segment_sum", tf.sparse.segment_sum, flat)
    if outside:
        import torch

        pool = partial(torch.nn.functional.embedding_bag, mode="sum")
        # NumPy asks for huge pages and PyTorch does not, so where the table came from matters.
        array = constant.numpy().copy()
        tables = {"own memory": torch.tensor(array), "NumPy's memory": torch.from_numpy(array)}
        for memory, table in tables.items():
            batches = [(torch.from_numpy(batch), table) for batch in ids]
            yield Contender("PyTorch", f"embedding_bag, {memory}", pool, batches)
        yield from limits.row_reads(rows, 4 * dim, ids)


def quantized(rng: np.random.Generator, outside: bool, scale: int = 1) -> Iterator[Contender]:
    rows, dim, (bags, length) = 1_000_000, 64, (scale * 16384, 32)
    ids, table = skewed(rng, rows, (bags, length)), tf_ops.quantize_table(random_table(rows, dim))
    batches = [(tf.constant(batch),) for batch in ids]
    yield graph(OURS, "embedding_bag", lambda x: tf_ops.embedding_bag(table, x), batches)
    if outside:
        import torch

        # PyTorch's 8-bit rows have the same layout.
        array, starts = table.data.numpy().copy(), torch.arange(bags) * length
        tables = {"own memory": torch.tensor(array), "NumPy's memory": torch.from_numpy(array)}
        pool = torch.ops.quantized.embedding_bag_byte_rowwise_offsets
        for memory, packed in tables.items():
            flat = [(packed, torch.from_numpy(batch.ravel()), starts) for batch in ids]
            yield Contender("PyTorch", f"embedding_bag_byte_rowwise_offsets, {memory}", pool, flat)
        yield from limits.row_reads(rows, array.shape[1], ids)


def fbgemm_tables(tables: list[tf.Tensor], **options: Any) -> Any:
    import torch
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

    place = (fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)
    specs = [(*table.shape, *place) for table in tables]
    optimizer = fbgemm.OptimType.EXACT_ADAGRAD
    module = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(specs, optimizer=optimizer, **options)
    for weights, table in zip(module.split_embedding_weights(), tables, strict=True):
        weights.data.copy_(torch.from_numpy(table.numpy()))
    return module


def training_step(
    layer: keras.Layer, optimizer: keras.Optimizer, target: tf.Tensor, pool: Any = tf.identity
) -> Callable[[tf.Tensor], tf.Tensor]:
    """Forward, squared loss, backward and update. A step gives its pooled rows, for the check."""
    optimizer.build(layer.trainable_variables)

    def step(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            pooled = pool(layer(x, training=True))
            loss = tf.reduce_sum(tf.square(pooled - target))
        optimizer.apply(tape.gradient(loss, layer.trainable_variables))
        return pooled

    return step


def train(
    rng: np.random.Generator,
    outside: bool,
    rows: int = 1_000_000,
    keys: int = 1_000_000,
    scale: int = 1,
) -> Iterator[Contender]:
    """A training step with Adagrad."""
    dim, shape, rate = 64, (scale * 4096, 32), 0.01
    ids = skewed(rng, keys, shape) * (rows // keys)
    start, target = random_table(rows, dim), random_table(shape[0], dim)
    batches = [(tf.constant(batch),) for batch in ids]

    def trainer(layer: keras.Layer, optimizer: keras.Optimizer, pool: Any = tf.identity) -> Any:
        layer.build(shape)
        layer.embeddings.assign(start + 0)
        return training_step(layer, optimizer, target, pool)

    step = trainer(tf_ops.layers.EmbeddingBag(rows, dim), tf_ops.optimizers.Adagrad(rate))
    yield graph(OURS, "EmbeddingBag, Adagrad", step, batches)
    if not outside:
        return
    import torch

    layer, optimizer = keras.layers.Embedding(rows, dim), keras.optimizers.Adagrad(rate)
    step = trainer(layer, optimizer, partial(tf.reduce_sum, axis=1))
    # Keras updates repeated ids wrongly, so it agrees only before its first update.
    yield graph("Keras", "Embedding, Adagrad", step, batches, batches_that_agree=1)

    module, goal = fbgemm_tables([start], learning_rate=rate, eps=0), torch.tensor(target.numpy())
    module.split_optimizer_states()[0][0].fill_(0.1)
    splits = torch.arange(shape[0] + 1) * shape[1]

    def fused_step(x: Any) -> Any:
        pooled = module(x, splits)
        (pooled - goal).square().sum().backward()
        return pooled.detach()

    flat = [(torch.from_numpy(batch.ravel()),) for batch in ids]
    yield Contender("FBGEMM", "batched tables, EXACT_ADAGRAD", fused_step, flat)
    # A step touches a table row for each id, and an accumulator row for each distinct id.
    touched = [np.append(batch, rows + np.unique(batch)) for batch in ids]
    yield from limits.row_reads(2 * rows, 4 * dim, touched)


def grouped(
    rng: np.random.Generator, outside: bool, count: int = 26, bags: int = 2048, scale: int = 1
) -> Iterator[Contender]:
    rows, dim, bags = 100_000, 32, scale * bags
    tables = [random_table(rows, dim) + i for i in range(count)]
    ours, theirs = ([tf.Variable(table + 0) for table in tables] for _ in range(2))
    lengths = rng.integers(1, 21, (count, BATCHES, bags))
    draws = [skewed(rng, rows, (20 * bags,)) for _ in range(count)]
    ids = [[draws[t][b, : lengths[t, b].sum()] for t in range(count)] for b in range(BATCHES)]
    batches = [
        (list(map(tf.RaggedTensor.from_row_lengths, ids[b], lengths[:, b])),)
        for b in range(BATCHES)
    ]
    yield graph(OURS, "grouped_embedding_bag", partial(tf_ops.grouped_embedding_bag, ours), batches)
    lookup = partial(tf.nn.embedding_lookup_sparse, sp_weights=None, combiner="sum")
    yield graph(STOCK, "embedding_lookup_sparse", lambda x: list(map(lookup, theirs, x)), batches)
    if outside:
        import torch

        splits = [np.append(0, np.cumsum(lengths[:, b])) for b in range(BATCHES)]
        flat = [
            (torch.tensor(np.concatenate(x)), torch.tensor(s))
            for x, s in zip(ids, splits, strict=True)
        ]
        yield Contender(
            "FBGEMM",
            "batched tables",
            torch.no_grad()(fbgemm_tables(tables)),
            flat,
            lambda result: arrays(np.hsplit(result.numpy(), count)),
        )
        everywhere = [np.concatenate([x + t * rows for t, x in enumerate(batch)]) for batch in ids]
        yield from limits.row_reads(count * rows, 4 * dim, everywhere)


def uneven(
    rng: np.random.Generator,
    outside: bool,
    lengths: Any = (16,) * 8192,
    hot: bool = False,
    sparse: bool = False,
    weighted: bool = False,
    dtype: tf.DType = tf.float32,
    backward: bool = False,
) -> Iterator[Contender]:
    """Means of ragged or sparse bags. `hot` puts one id in every bag."""
    rows, dim, size = 100_000, 32, sum(lengths)
    constant = random_table(rows, dim, dtype)
    ours, theirs = tf.Variable(constant + 0), tf.Variable(constant + 0)
    batches = []
    for ids in rng.integers(rows, size=(BATCHES, size)):
        ids[np.cumsum(lengths) - 1 if hot else []] = 7
        x = tf.RaggedTensor.from_row_lengths(ids, np.array(lengths))
        x = x.to_sparse() if sparse else x
        batches.append((x, x.with_values(rng.random(size, np.float32)) if weighted else None))

    def contender(library: str, lookup: Any, table: tf.Variable) -> Contender:
        def run(x: Any, weights: Any) -> Any:
            with tf.GradientTape(watch_accessed_variables=backward) as tape:
                pooled = lookup(table, x, weights, combiner="mean")
            return tape.gradient(pooled, table) if backward else pooled

        def comparable(result: Any) -> list[np.ndarray]:
            return arrays(tf.cast(tf.convert_to_tensor(result), tf.float32))

        tolerance = 1e-2 if dtype.size == 2 else 1e-4
        return graph(
            library, lookup.__name__, run, batches, comparable=comparable, tolerance=tolerance
        )

    yield contender(OURS, tf_ops.embedding_bag, ours)
    yield contender(STOCK, tf.nn.embedding_lookup_sparse, theirs)
    if not (weighted or backward or sparse):
        flat = [(constant, x.values, tf.cast(x.value_rowids(), tf.int32)) for x, _ in batches]
        yield graph(
            STOCK,
            "sparse.segment_mean",
            tf.sparse.segment_mean,
            flat,
            comparable=lambda result: arrays(tf.cast(result, tf.float32)),
        )


def grown(rows: int) -> Workload:
    """The same batches, spread over a table of any size. Keras' step would take seconds."""
    return lambda rng, outside: train(rng, False, rows, keys=100_000)


def sized(dim: int, length: int, ids: int = 2**16) -> Workload:
    return partial(bag, rows=2**24 // max(dim, 16), dim=dim, shape=(max(1, ids // length), length))


WORKLOADS: dict[str, Workload] = {
    "bag-skewed": partial(bag, rows=1_000_000, dim=64),
    "bag-uniform": partial(bag, rows=1_000_000, dim=64, uniform=True),
    "bag-narrow": partial(bag, rows=100_000, dim=16),
    "bag-int8": quantized,
    "bag-grouped": grouped,
    "bag-train": train,
}
SWEEP: dict[str, Workload] = {
    **{f"bag-width-{dim}": sized(dim, 16) for dim in (1, 3, 8, 31, 85, 163, 256, 1024)},
    **{f"bag-of-{length}": sized(32, length) for length in (1, 2, 100, 10_000)},
    **{f"bag-of-1-width-{dim}": sized(dim, 1, 2**22 // dim) for dim in (85, 1024)},
    "bag-one-huge": partial(uneven, lengths=(2,) * 4096 + (100_000,)),
    "bag-one-hot-id": partial(uneven, hot=True),
    "bag-one-hot-id-backward": partial(uneven, hot=True, backward=True),
    "bag-ragged": uneven,
    "bag-sparse": partial(uneven, sparse=True),
    "bag-weighted": partial(uneven, weighted=True),
    "bag-float16": partial(uneven, dtype=tf.float16),
    "bag-bfloat16": partial(uneven, dtype=tf.bfloat16),
    "bag-1x": sized(32, 32, 2**18),
    "bag-10x": sized(32, 32, 10 * 2**18),
    "bag-train-100k-rows": grown(100_000),
    "bag-train-1m-rows": grown(1_000_000),
    "bag-train-10m-rows": grown(10_000_000),
}
SMALL: dict[str, Workload] = {
    "bag-small": partial(bag, rows=100_000, dim=64, shape=(1, 32)),
    "bag-grouped-small": partial(grouped, bags=1),
}
