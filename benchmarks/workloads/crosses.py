from collections.abc import Iterator
from functools import partial

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender, arrays
from benchmarks.workloads.common import BATCHES, STOCK, Workload, graph


def cross(
    rng: np.random.Generator, outside: bool, rows: int, strings: bool, hashed: bool
) -> Iterator[Contender]:
    def column() -> tf.RaggedTensor:
        lengths = rng.integers(1, 8, rows)
        values = tf.constant(rng.integers(1_000_000, size=lengths.sum()))
        values = "v" + tf.as_string(values) if strings else values
        return tf.RaggedTensor.from_row_lengths(values, lengths)

    ragged = [([column() for _ in range(3)],) for _ in range(BATCHES)]
    sparse = [([x.to_sparse() for x in columns],) for (columns,) in ragged]
    suffix, options = ("cross_hashed", {"num_buckets": 1_000_003}) if hashed else ("cross", {})
    yield graph(OURS, suffix, partial(getattr(tf_ops, suffix), **options), ragged)
    yield graph(STOCK, f"ragged.{suffix}", partial(getattr(tf.ragged, suffix), **options), ragged)
    yield graph(
        STOCK,
        f"sparse.{suffix}",
        partial(getattr(tf.sparse, suffix), **options),
        sparse,
        comparable=lambda result: arrays(tf.RaggedTensor.from_sparse(result)),
    )


WORKLOADS: dict[str, Workload] = {
    "cross-ints": partial(cross, rows=16384, strings=False, hashed=True),
    "cross-strings": partial(cross, rows=16384, strings=True, hashed=True),
    "cross-joined": partial(cross, rows=4096, strings=True, hashed=False),
}
SWEEP: dict[str, Workload] = {}
SMALL: dict[str, Workload] = {}
