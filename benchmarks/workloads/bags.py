from collections.abc import Iterator
from functools import partial

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender
from benchmarks.workloads.common import BATCHES, STOCK, Workload, graph, skewed


def bag(
    rng: np.random.Generator, outside: bool, rows: int, dim: int, uniform: bool = False
) -> Iterator[Contender]:
    bags, length = shape = (16384, 32)
    ids = rng.integers(rows, size=(BATCHES, *shape)) if uniform else skewed(rng, rows, shape)
    constant = tf.random.stateless_normal([rows, dim], [1, 2])
    # A variable each: stock lookups switch theirs to copy-on-read.
    ours, theirs = tf.Variable(constant + 0), tf.Variable(constant + 0)
    dense = [(tf.constant(batch),) for batch in ids]
    sparse = [(tf.RaggedTensor.from_tensor(batch).to_sparse(),) for batch in ids]
    segments = tf.repeat(tf.range(bags), length)

    yield graph(OURS, "embedding_bag", lambda x: tf_ops.embedding_bag(ours, x), dense)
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


WORKLOADS: dict[str, Workload] = {
    "bag-skewed": partial(bag, rows=1_000_000, dim=64),
    "bag-uniform": partial(bag, rows=1_000_000, dim=64, uniform=True),
    "bag-narrow": partial(bag, rows=100_000, dim=16),
}
SWEEP: dict[str, Workload] = {}
SMALL: dict[str, Workload] = {}
