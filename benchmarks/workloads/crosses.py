from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks import limits
from benchmarks.timing import OURS, Contender, arrays
from benchmarks.workloads.common import BATCHES, STOCK, Workload, graph

# Such a function draws the lengths of one column's rows.
Lengths = Callable[[np.random.Generator, int], np.ndarray]


def between(least: int, most: int) -> Lengths:
    return lambda rng, rows: rng.integers(least, most + 1, rows)


SHORT = between(1, 7)


def one_long_row(rng: np.random.Generator, rows: int, length: int = 64) -> np.ndarray:
    return np.where(np.arange(rows) == rows // 2, length, rng.integers(1, 3, rows))


def cross(
    rows: int,
    columns: int = 3,
    lengths: Lengths = SHORT,
    *,
    prefix: str | None = None,
    hashed: bool = True,
    layout: str = "ragged",
    batches: int = BATCHES,
) -> Workload:
    """Values are integers, or strings if they have a `prefix`."""

    def column(rng: np.random.Generator, rows: int) -> tf.RaggedTensor:
        sizes = lengths(rng, rows)
        values = tf.constant(rng.integers(1_000_000, size=sizes.sum()))
        values = values if prefix is None else prefix + tf.as_string(values)
        return tf.RaggedTensor.from_row_lengths(values, sizes)

    def workload(rng: np.random.Generator, outside: bool, scale: int = 1) -> Iterator[Contender]:
        drawn = [[column(rng, scale * rows) for _ in range(columns)] for _ in range(batches)]
        if layout == "dense":
            ragged = sparse = [([x.to_tensor() for x in batch],) for batch in drawn]
        else:
            ragged = [(batch,) for batch in drawn]
            sparse = [([x.to_sparse() for x in batch],) for batch in drawn]
        name, options = ("cross_hashed", {"num_buckets": 1_000_003}) if hashed else ("cross", {})

        def contender(library: str, way: str, function: Callable[..., Any]) -> Contender:
            inputs = sparse if "sparse" in way else ragged
            return graph(library, way, partial(function, **options), inputs, comparable=as_ragged)

        ours = f"sparse_{name}" if layout == "sparse" else name
        yield contender(OURS, ours, getattr(tf_ops, ours))
        if layout != "sparse":
            yield contender(STOCK, f"ragged.{name}", getattr(tf.ragged, name))
        yield contender(STOCK, f"sparse.{name}", getattr(tf.sparse, name))
        if not outside:
            return
        count = int(np.prod([x.row_lengths() for x in drawn[0]], axis=0).sum())
        if hashed:
            texts = 0 if prefix is None else sum(len(x.values) for x in drawn[0])
            yield from limits.hashed_crosses(count, texts, options["num_buckets"])
        else:
            text_bytes = int(tf.reduce_sum(tf.strings.length(tf_ops.cross(drawn[0]).values)))
            yield limits.joined_crosses(count, text_bytes // count)

    return workload


def as_ragged(result: Any) -> list[np.ndarray]:
    is_sparse = isinstance(result, tf.SparseTensor)
    return arrays(tf.RaggedTensor.from_sparse(result) if is_sparse else result)


WORKLOADS: dict[str, Workload] = {
    "cross-ints": cross(16384),
    "cross-strings": cross(16384, prefix="v"),
    "cross-joined": cross(4096, prefix="v", hashed=False),
}
SWEEP: dict[str, Workload] = {
    "cross-2-columns": cross(16384, 2),
    "cross-4-columns": cross(1024, 4),
    "cross-6-columns": cross(64, 6),
    "cross-6-joined": cross(256, 6, between(1, 3), prefix="v", hashed=False),
    "cross-long-row": cross(1024, lengths=one_long_row),
    "cross-long-row-joined": cross(64, lengths=partial(one_long_row, length=32), hashed=False),
    "cross-mostly-empty": cross(65536, lengths=between(0, 1), prefix="v"),
    "cross-dense": cross(65536, 2, between(1, 1), layout="dense"),
    "cross-sparse": cross(4096, prefix="v", layout="sparse"),
    "cross-long-strings": cross(256, prefix="path/" * 40, hashed=False),
    "cross-ints-10x": cross(163840, batches=1),
    "cross-strings-10x": cross(163840, prefix="v", batches=1),
    "cross-joined-10x": cross(40960, prefix="v", hashed=False, batches=1),
}
SMALL: dict[str, Workload] = {
    "cross-small": cross(1, prefix="v"),
    "cross-small-joined": cross(1, prefix="v", hashed=False),
    "cross-small-dense": cross(1, 2, between(1, 1), prefix="v", layout="dense"),
    "cross-small-sparse": cross(1, prefix="v", layout="sparse"),
}
