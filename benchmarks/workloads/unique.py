from collections.abc import Iterator
from functools import partial

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender, arrays
from benchmarks.workloads.common import BATCHES, STOCK, Workload, graph, skewed


def spread_keys(rng: np.random.Generator, count: int) -> np.ndarray:
    """Distinct keys all over 64 bits: multiplying by an odd number is one to one."""
    return (np.arange(count) + rng.integers(2**62)) * (rng.integers(2**61, 2**62) * 2 + 1)


def unique_values(rng: np.random.Generator, kind: str) -> np.ndarray:
    size, keys = 1_000_000, 10_000_000
    if kind == "distinct":
        return np.stack([rng.permutation(spread_keys(rng, size)) for _ in range(BATCHES)])
    if kind == "few":
        return rng.choice(spread_keys(rng, 1000), (BATCHES, size))
    draws = skewed(rng, keys, (size,))
    if kind == "strings":
        return np.char.add(b"item", draws.astype("S")).astype(object)
    return spread_keys(rng, keys)[draws]


def unique(rng: np.random.Generator, outside: bool, kind: str) -> Iterator[Contender]:
    values = unique_values(rng, kind)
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


WORKLOADS: dict[str, Workload] = {
    "unique-skewed": partial(unique, kind="skewed"),
    "unique-distinct": partial(unique, kind="distinct"),
    "unique-few": partial(unique, kind="few"),
    "unique-strings": partial(unique, kind="strings"),
}
SWEEP: dict[str, Workload] = {}
SMALL: dict[str, Workload] = {}
