"""Prints the bytes a key that a keyed table takes beside its rows and slots, as new keys pour in.

Linux only. Each `min_count` runs in a new process. "Stored" is the size of the weights. The other
figures are the growth of resident memory, which includes the index that the kernels keep, once so
many times the capacity in distinct keys have been trained on.
"""

import argparse
import multiprocessing
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.table_memory import status_bytes
from benchmarks.workloads.keyed import adagrad_step, scattered

MULTIPLES = (1, 2, 10, 100)
_DISTINCT = 2**14  # The keys of a step.
_ROW_AND_SLOT = 8  # Rows are one float32 wide, and so is Adagrad's slot.


def train(layer: tf_ops.layers.KeyedEmbeddingBag) -> Iterator[None]:
    """Pauses at each multiple. Every key occurs just often enough to be admitted."""
    layer.build()
    step, seen = tf.function(adagrad_step(layer, _DISTINCT)), 0
    for multiple in MULTIPLES:
        while seen < multiple * layer.capacity:
            keys = scattered(np.arange(seen, seen + _DISTINCT))
            step(tf.constant(np.repeat(keys[:, None], layer.min_count, axis=1)))
            seen += _DISTINCT
        stats = layer.stats()
        if (stats["size"], stats["evicted"]) != (layer.capacity, seen - layer.capacity):
            raise AssertionError(f"after {seen} keys, the table has {stats}")
        yield


def measure(capacity: int, min_count: int) -> None:
    # A small table first loads the code, and lets the allocator grow to the needs of a step.
    small = tf_ops.layers.KeyedEmbeddingBag(_DISTINCT, 1, min_count=min_count)
    list(train(small))
    before = status_bytes("VmRSS")
    layer = tf_ops.layers.KeyedEmbeddingBag(capacity, 1, min_count=min_count)
    resident = [(status_bytes("VmRSS") - before) / capacity - _ROW_AND_SLOT for _ in train(layer)]
    stored = sum(x.numpy().nbytes for x in layer.non_trainable_weights) / capacity
    print(f"| {min_count} |", *(f"{x:.1f} |" for x in (stored, *resident)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.keyed_memory", description=__doc__)
    parser.add_argument("--capacity", type=int, default=4_000_000)
    parser.add_argument("--min-counts", type=int, nargs="+", default=(1, 2))
    args = parser.parse_args()
    if args.capacity < _DISTINCT:
        parser.error(f"--capacity must hold the {_DISTINCT} keys of a step")

    print("| `min_count` | Stored |", *(f"Resident, {x}x |" for x in MULTIPLES))
    print("|---" * (2 + len(MULTIPLES)) + "|", flush=True)
    # Forking saves each process the imports, and is safe because this one runs no op.
    processes = multiprocessing.get_context("fork")
    for min_count in args.min_counts:
        process = processes.Process(target=measure, args=(args.capacity, min_count))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"min_count {min_count} ended with exit code {process.exitcode}")


if __name__ == "__main__":
    main()
