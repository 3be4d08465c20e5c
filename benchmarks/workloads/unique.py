from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks import limits
from benchmarks.timing import OURS, Contender, arrays
from benchmarks.workloads.common import BATCHES, STOCK, Workload, graph, skewed

# Such a function makes one input of a given size.
Values = Callable[[np.random.Generator, int], Any]


def spread_keys(rng: np.random.Generator, count: int) -> np.ndarray:
    """Distinct keys all over 64 bits: multiplying by an odd number is one to one."""
    return (np.arange(count) + rng.integers(2**62)) * (rng.integers(2**61, 2**62) * 2 + 1)


def unique_values(rng: np.random.Generator, kind: str, size: int) -> np.ndarray:
    keys = 10_000_000
    if kind == "distinct":
        return np.stack([rng.permutation(spread_keys(rng, size)) for _ in range(BATCHES)])
    if kind == "few":
        return rng.choice(spread_keys(rng, 1000), (BATCHES, size))
    draws = skewed(rng, keys, (size,))
    if kind == "strings":
        return np.char.add(b"item", draws.astype("S")).astype(object)
    return spread_keys(rng, keys)[draws]


def unique(
    rng: np.random.Generator, outside: bool, kind: str, scale: int = 1
) -> Iterator[Contender]:
    values = unique_values(rng, kind, scale * 1_000_000)
    batches = [(tf.constant(batch),) for batch in values]
    yield graph(OURS, "unique", tf_ops.unique, batches)
    yield graph(STOCK, "unique", tf.unique, batches)
    if outside:
        import pandas
        import pyarrow

        yield Contender(
            "Arrow or pandas",
            "Arrow dictionary_encode",
            lambda x: x.dictionary_encode(),
            [(pyarrow.array(batch),) for batch in values],
            lambda result: [np.asarray(result.dictionary), np.asarray(result.indices)],
        )
        yield Contender(
            "Arrow or pandas",
            "pandas factorize",
            pandas.factorize,
            [(batch,) for batch in values],
            lambda result: arrays(result[::-1]),
        )
        distinct = len(pandas.unique(values[0]))
        if kind == "strings":
            yield limits.unique_strings(len(values[0]), distinct, len(values[0, 0]))
        else:
            yield limits.unique_integers(values, distinct)


def zipf(rng: np.random.Generator, size: int) -> np.ndarray:
    """Approximates `skewed` with ten times as many keys as draws, and is far quicker."""
    return rng.uniform((10 * size) ** -0.05, 1, size) ** -20 // 1


def skewed_integers(rng: np.random.Generator, size: int) -> np.ndarray:
    return zipf(rng, size).astype(np.int64) * spread_keys(rng, 1)


def skewed_strings(rng: np.random.Generator, size: int, prefix: str = "item") -> tf.Tensor:
    return prefix + tf.as_string(skewed_integers(rng, size) % 99_999_989)


def few(rng: np.random.Generator, size: int, keys: int = 1000) -> np.ndarray:
    return rng.choice(spread_keys(rng, keys), size)


def distinct(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.permutation(spread_keys(rng, size))


def half_padding(rng: np.random.Generator, size: int) -> np.ndarray:
    return distinct(rng, size) * rng.integers(2, size=size)


def stock_unique_along(x: tf.Tensor, axis: int) -> Any:
    return tf.raw_ops.UniqueV2(x=x, axis=[axis])


def stock_unique_per_row(x: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    """Runs one `tf.unique` over keys that hold both row and id. Ids must be below 2**32."""
    rows = tf.shape(x, tf.int64)[0]
    keys, _, counts = tf.unique_with_counts(tf.reshape(x + tf.range(rows)[:, None] * 2**32, [-1]))
    values = tf.RaggedTensor.from_value_rowids(keys % 2**32, keys // 2**32, rows, validate=False)
    return values, values.with_values(counts)


def beside_stock(
    values: Values,
    size: int = 100_000,
    ours: Callable[..., Any] = tf_ops.unique,
    stock: Callable[..., Any] = tf.unique,
) -> Workload:
    def workload(rng: np.random.Generator, outside: bool) -> Iterator[Contender]:
        count = BATCHES if size <= 1_000_000 else 1  # A larger input overflows the cache by itself.
        batches = [(tf.constant(values(rng, size)),) for _ in range(count)]
        yield graph(OURS, "unique", ours, batches)
        yield graph(STOCK, "unique", stock, batches)

    return workload


def along(axis: int, width: int, size: int) -> Workload:
    def slices(rng: np.random.Generator, size: int) -> np.ndarray:
        rows = rng.integers(1000, size=(size // 3, width))[rng.integers(size // 3, size=size)]
        return np.moveaxis(rows, 0, axis)

    ours, stock = (partial(f, axis=axis) for f in (tf_ops.unique, stock_unique_along))
    return beside_stock(slices, size, ours, stock)


def with_counts(size: int) -> Workload:
    return beside_stock(skewed_integers, size, tf_ops.unique_with_counts, tf.unique_with_counts)


def per_row(rows: int, length: int) -> Workload:
    def ids(rng: np.random.Generator, size: int) -> np.ndarray:
        return zipf(rng, size).astype(np.int64).reshape(rows, length)

    return beside_stock(ids, rows * length, tf_ops.unique_per_row, stock_unique_per_row)


WORKLOADS: dict[str, Workload] = {
    "unique-skewed": partial(unique, kind="skewed"),
    "unique-distinct": partial(unique, kind="distinct"),
    "unique-few": partial(unique, kind="few"),
    "unique-strings": partial(unique, kind="strings"),
}
SWEEP: dict[str, Workload] = {
    "unique-10": beside_stock(skewed_integers, 10),
    "unique-1k": beside_stock(skewed_integers, 1000),
    "unique-100k": beside_stock(skewed_integers),
    "unique-equal": beside_stock(partial(few, keys=1)),
    "unique-all-distinct": beside_stock(distinct),
    "unique-sorted": beside_stock(lambda rng, size: np.sort(rng.integers(size, size=size))),
    "unique-half-padding": beside_stock(half_padding),
    "unique-low-bits": beside_stock(lambda rng, size: rng.permutation(size) - 2**62),
    "unique-high-bits": beside_stock(lambda rng, size: rng.permutation(size) << 46),
    "unique-bytes": beside_stock(lambda rng, size: rng.integers(256, size=size, dtype=np.uint8)),
    "unique-floats": beside_stock(lambda rng, size: zipf(rng, size).astype(np.float32)),
    "unique-long-prefix": beside_stock(partial(skewed_strings, prefix="path/" * 40), 50_000),
    "unique-axis-0": along(0, width=4, size=30_000),
    "unique-axis-0-wide": along(0, width=256, size=3000),
    "unique-axis-1": along(1, width=16, size=30_000),
    "unique-counts": with_counts(100_000),
    "unique-short-rows": per_row(10_000, 10),
    "unique-long-row": per_row(1, 100_000),
    "unique-skewed-10x": beside_stock(skewed_integers, 10_000_000),
    "unique-distinct-10x": beside_stock(distinct, 10_000_000),
    "unique-few-10x": beside_stock(few, 10_000_000),
    "unique-strings-10x": beside_stock(skewed_strings, 10_000_000),
}
SMALL: dict[str, Workload] = {
    "unique-small": beside_stock(skewed_integers, 32),
    "unique-small-counts": with_counts(32),
    "unique-small-per-row": per_row(1, 32),
}
