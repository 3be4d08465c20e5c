"""The workloads. Each yields our contender, then TensorFlow's, then those of other libraries."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender, arrays

STOCK = "TensorFlow"
BATCHES = 4

# Takes a random generator, and whether to go beyond stock TensorFlow.
Workload = Callable[[np.random.Generator, bool], Iterator[Contender]]


def graph(
    library: str, way: str, function: Callable[..., Any], batches: Any, **options: Any
) -> Contender:
    return Contender(library, way, tf.function(function), batches, **options)


def skewed(rng: np.random.Generator, keys: int, shape: tuple[int, ...]) -> np.ndarray:
    """Batches of draws from a Zipf law with exponent 1.05 over shuffled keys."""
    weights = np.arange(1, keys + 1) ** -1.05
    return rng.choice(rng.permutation(keys), (BATCHES, *shape), p=weights / weights.sum())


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


def tokenize(rng: np.random.Generator, outside: bool) -> Iterator[Contender]:
    shape = (4096, 128)
    batches = [
        (
            tf.strings.unicode_encode(rng.integers(0x4E00, 0xA000, shape, np.int32), "UTF-8"),
            tf.constant(rng.standard_normal((*shape, 2), np.float32)),
        )
        for _ in range(BATCHES)
    ]
    yield graph(OURS, "tokenize_from_logits", tf_ops.tokenize_from_logits, batches)
    if outside:
        import tensorflow_text

        tokenizer = tensorflow_text.SplitMergeFromLogitsTokenizer()
        yield graph("TF Text", "tokenize_with_offsets", tokenizer.tokenize_with_offsets, batches)


def decode(
    rng: np.random.Generator, outside: bool, method: str, rows: int, states: int
) -> Iterator[Contender]:
    matrix = (states + 1, states + 1)
    options = {
        "allowed_transitions": tf.constant(rng.random(matrix) < 0.8),
        "transition_weights": tf.constant(rng.standard_normal(matrix, np.float32)),
        "use_log_space": True,
        "use_start_and_end_states": True,
    }
    scores = rng.standard_normal((BATCHES, rows, 128, states), np.float32)
    batches = [(tf.constant(batch),) for batch in scores]
    name = f"{method}_constrained_sequence"
    yield graph(OURS, name, partial(getattr(tf_ops, name), **options), batches)
    if outside:
        import tensorflow_text

        yield graph("TF Text", name, partial(getattr(tensorflow_text, name), **options), batches)


WORKLOADS: dict[str, Workload] = {
    "bag-skewed": partial(bag, rows=1_000_000, dim=64),
    "bag-uniform": partial(bag, rows=1_000_000, dim=64, uniform=True),
    "bag-narrow": partial(bag, rows=100_000, dim=16),
    "unique-skewed": partial(unique, kind="skewed"),
    "unique-distinct": partial(unique, kind="distinct"),
    "unique-few": partial(unique, kind="few"),
    "unique-strings": partial(unique, kind="strings"),
    "cross-ints": partial(cross, rows=16384, strings=False, hashed=True),
    "cross-strings": partial(cross, rows=16384, strings=True, hashed=True),
    "cross-joined": partial(cross, rows=4096, strings=True, hashed=False),
    "tokenize": tokenize,
    "viterbi-17": partial(decode, method="viterbi", rows=256, states=17),
    "viterbi-64": partial(decode, method="viterbi", rows=64, states=64),
    "greedy": partial(decode, method="greedy", rows=256, states=64),
}
