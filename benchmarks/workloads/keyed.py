"""Tables keyed by raw ids, beside known rows, beside Keras' lookups, and on hostile keys."""

from collections.abc import Callable, Iterator
from functools import partial

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender
from benchmarks.workloads.bags import random_table, training_step
from benchmarks.workloads.common import KNOWN_ROWS, RANDOM_KEYS, Workload, graph, skewed
from tf_ops.layers import EmbeddingBag, KeyedEmbeddingBag

# A spread turns ids into keys, and keeps distinct ids distinct.
Spread = Callable[[np.ndarray], np.ndarray]
IDS, RATE = 1_000_000, 0.01
_PIECE = 2**13  # So many keys are assigned at a time, and have one age.

# A hash is a list of stages, each of which computes (x ^ x >> shift) * factor. Shift 64 gives x.
Hash = list[tuple[int, int]]
_SPLITMIX = [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]
_MURMUR = [(33, 0xFF51AFD7ED558CCD), (33, 0xC4CEB9FE1A85EC53), (33, 1)]
_FIBONACCI = [(64, 0x9E3779B97F4A7C15)]


def scattered(ids: np.ndarray) -> np.ndarray:
    """Keys that look random in all 64 bits."""
    x = ids.astype(np.uint64)
    for shift, factor in _MURMUR:
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return x.view(np.int64)


def colliding(stages: Hash, ids: np.ndarray) -> np.ndarray:
    """Keys whose hashes are `ids << 22`, and so agree in their top and their bottom 22 bits."""
    x = ids.astype(np.uint64) << np.uint64(22)
    for shift, factor in reversed(stages):
        x = x * np.uint64(pow(factor, -1, 2**64))
        x = np.bitwise_xor.reduce([x >> np.uint64(bits) for bits in range(0, 64, shift)])
    return x.view(np.int64)


def names(ids: np.ndarray) -> np.ndarray:
    """Strings of about 11 bytes."""
    return np.char.add(b"user_", ids.astype("S"))


def holding(keys: np.ndarray, vectors: tf.Tensor | tf.Variable) -> KeyedEmbeddingBag:
    """A full table. Its rows lie as in `vectors`, so that it has no better locality than a bag."""
    layer = KeyedEmbeddingBag(*vectors.shape, seed=0)
    for start in range(0, len(keys), 32 * _PIECE):
        part = slice(start, start + 32 * _PIECE)
        layer.assign(keys[part], vectors[part])
    return layer


def adagrad_step(layer: keras.Layer, bags: int) -> Callable[[tf.Tensor], tf.Tensor]:
    target = random_table(bags, layer.output_dim)
    return training_step(layer, tf_ops.optimizers.Adagrad(RATE), target)


def constants(batches: np.ndarray) -> list[tuple[tf.Tensor]]:
    return [(tf.constant(batch),) for batch in batches]


def train(rng: np.random.Generator, outside: bool, scale: int = 1) -> Iterator[Contender]:
    """The step of bag-train, on a table that holds all its keys."""
    ids, bag = skewed(rng, IDS, (scale * 4096, 32)), EmbeddingBag(IDS, 64)
    bag.build()
    layer = holding(scattered(np.arange(IDS)), bag.embeddings.value)
    ours, theirs = (adagrad_step(x, ids.shape[1]) for x in (layer, bag))
    yield graph(OURS, "KeyedEmbeddingBag, Adagrad", ours, constants(scattered(ids)))
    yield graph(KNOWN_ROWS, "EmbeddingBag, Adagrad", theirs, constants(ids))


class FreshKeys:
    """Batches in which a tenth of the distinct keys have never occurred, however often they rotate.

    After each rotation it checks that each such key, and no other, has evicted one.
    """

    def __init__(self, rng: np.random.Generator, keys: np.ndarray, layer: KeyedEmbeddingBag):
        self._keys, self._layer, self._rng = keys, layer, rng
        chosen = [rng.choice(x, len(x) // 10, replace=False) for x in map(np.unique, keys)]
        self.is_fresh = np.array(list(map(np.isin, keys, chosen)))
        self.a_rotation, self._given = sum(map(len, chosen)), 0

    def __iter__(self) -> Iterator[tuple[tf.Tensor]]:
        for batch, is_fresh in zip(self._keys, self.is_fresh, strict=True):
            yield (tf.constant(batch ^ is_fresh * self._rng.integers(2**63)),)
        self._given += self.a_rotation
        stats = self._layer.stats()
        if (stats["evicted"], stats["refused"]) != (self._given, 0):
            raise AssertionError(f"expected {self._given} evictions, but the table has {stats}")


def evicting(
    rng: np.random.Generator, outside: bool, capacity: int = IDS, keys: int = IDS
) -> Iterator[Contender]:
    """The step of bag-train on a full table. The batches depend on `keys`, not on `capacity`."""
    ids, bag = skewed(rng, keys, (4096, 32)), EmbeddingBag(capacity, 64)
    bag.build()
    stride = capacity // keys  # The batches' rows are spread over the whole table.
    held = scattered(np.arange(capacity).reshape(stride, keys).T.ravel())
    layer = holding(held, bag.embeddings.value)
    batches = FreshKeys(rng, scattered(ids), layer)

    # In a table that has been in use, the oldest rows are not neighbours, and cost cache misses.
    use = tf.function(lambda x: layer(x[None], training=True), [tf.TensorSpec([None], tf.int64)])
    for piece in [*np.array_split(rng.permutation(held), capacity // _PIECE), scattered(ids)]:
        use(piece.ravel())

    # A new key has no row in the bag, so only the first step's bags without one can agree.
    is_known = ~batches.is_fresh[0].any(axis=1)
    check = {"comparable": lambda pooled: [pooled.numpy()[is_known]], "batches_that_agree": 1}
    ours, theirs = (adagrad_step(x, ids.shape[1]) for x in (layer, bag))
    yield graph(OURS, "KeyedEmbeddingBag, Adagrad", ours, batches, **check)
    yield graph(KNOWN_ROWS, "EmbeddingBag, Adagrad", theirs, constants(ids * stride), **check)


def lookup(
    rng: np.random.Generator,
    outside: bool,
    spread: Spread = scattered,
    rows: int = IDS,
    shape: tuple[int, int] = (16384, 32),
    scale: int = 1,
) -> Iterator[Contender]:
    """The lookup of bag-skewed, on keys that are all held."""
    batches = constants(spread(skewed(rng, rows, (scale * shape[0], shape[1]))))
    keys, table = spread(np.arange(rows)), tf.Variable(random_table(rows + 1, 64))
    yield graph(OURS, "KeyedEmbeddingBag", holding(keys, table[1:]), batches)

    kind = keras.layers.IntegerLookup if keys.dtype == np.int64 else keras.layers.StringLookup
    find = kind(vocabulary=tf.constant(keys))  # It keeps row 0 for unknown keys.
    way = f"{kind.__name__}, then our bag"
    yield graph("Keras", way, lambda x: tf_ops.embedding_bag(table, find(x)), batches)


def hostile(
    rng: np.random.Generator, outside: bool, spread: Spread, training: bool
) -> Iterator[Contender]:
    """The same ids as hostile and as random keys. Rows are narrow, so that the index counts most.

    In training the table is too small for a rotation, so each step finds, evicts and admits keys.
    """
    ids, dim = skewed(rng, IDS, (4096, 32)), 8
    for library, keys_of in ((OURS, spread), (RANDOM_KEYS, scattered)):
        if training:
            layer = KeyedEmbeddingBag(IDS // 16, dim, "zeros")
            layer.build()
            run = adagrad_step(layer, ids.shape[1])
        else:
            run = holding(keys_of(np.arange(IDS)), random_table(IDS, dim))
        yield graph(library, "KeyedEmbeddingBag", run, constants(keys_of(ids)))


_HOSTILE: dict[str, Spread] = {
    "high-bits": lambda ids: ids << 44,
    "multiples": lambda ids: ids << 32,
    "splitmix": partial(colliding, _SPLITMIX),
    "murmur": partial(colliding, _MURMUR),
    "fibonacci": partial(colliding, _FIBONACCI),
}

WORKLOADS: dict[str, Workload] = {
    "keyed-train": train,
    "keyed-train-evicting": evicting,
    "keyed-lookup": lookup,
    "keyed-lookup-strings": partial(lookup, spread=names),
}
SWEEP: dict[str, Workload] = {
    f"keyed-hostile-{job}-{name}": partial(hostile, spread=spread, training=job == "train")
    for job in ("train", "lookup")
    for name, spread in _HOSTILE.items()
}
SMALL: dict[str, Workload] = {"keyed-small": partial(lookup, rows=100_000, shape=(1, 32))}
