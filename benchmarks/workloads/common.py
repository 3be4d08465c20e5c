"""What the workloads share."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.timing import Contender

STOCK = "TensorFlow"
# Keyed tables are measured against our own code on an easier job. These stand for it as libraries.
KNOWN_ROWS, RANDOM_KEYS = "known rows", "random keys"
BATCHES = 4

# A workload takes a random generator, and whether libraries other than TensorFlow compete. It
# yields our contender, then TensorFlow's, then those of other libraries.
Workload = Callable[[np.random.Generator, bool], Iterator[Contender]]


def graph(
    library: str, way: str, function: Callable[..., Any], batches: Any, **options: Any
) -> Contender:
    # The lambda hides the defaults of `function`, which tf.function would bind on every call.
    traced = tf.function(lambda *arguments: function(*arguments))
    return Contender(library, way, traced, batches, **options)


def skewed(rng: np.random.Generator, keys: int, shape: tuple[int, ...]) -> np.ndarray:
    """Batches of draws from a Zipf law with exponent 1.05 over shuffled keys."""
    weights = np.arange(1, keys + 1) ** -1.05
    return rng.choice(rng.permutation(keys), (BATCHES, *shape), p=weights / weights.sum())
