"""Prints how the step of a full, evicting table depends on its capacity, beside known rows.

All capacities get the same batches. By default there are enough steps to replace the whole of the
largest table, so one that walked a table now and then would show as the slowest. It needs 12 GB.
"""

import argparse
import gc
import time

import numpy as np

from benchmarks.timing import Contender, check_agreement
from benchmarks.workloads import keyed

KEYS, CAPACITIES = 100_000, (100_000, 1_000_000, 10_000_000)
ROUNDS = 10


def milliseconds(contender: Contender, steps: int) -> list[float]:
    """The time of each step, over whole rotations of the batches."""
    times: list[float] = []
    while len(times) < steps:
        for batch in contender.batches:
            start = time.perf_counter()
            contender.run(*batch)
            times.append(1e3 * (time.perf_counter() - start))
    return times


def measure(capacity: int, steps: int) -> list[float]:
    """The median, the 99th percentile and the slowest step of each contender."""
    ours, known = keyed.evicting(np.random.default_rng(0), False, capacity, KEYS)
    check_agreement(ours, [known])
    gc.collect()
    gc.freeze()  # Python's collector would otherwise make the slowest step.
    rounds = [[milliseconds(x, -(-steps // ROUNDS)) for x in (ours, known)] for _ in range(ROUNDS)]
    gc.unfreeze()
    each = np.concatenate(rounds, axis=1)
    return np.quantile(each, [0.5, 0.99, 1], axis=1).T.ravel().tolist()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.keyed_growth", description=__doc__)
    parser.add_argument("--capacities", type=int, nargs="+", default=CAPACITIES)
    parser.add_argument("--steps", type=int, default=5000, help="at each capacity")
    args = parser.parse_args()
    if args.steps < 1 or any(x < KEYS or x % KEYS for x in args.capacities):
        parser.error(f"--steps must be positive, and each capacity a multiple of {KEYS}")

    print("| Capacity | Keyed: median, ms | p99 | Slowest | Known rows: median | p99 | Slowest |")
    print("|---" * 7 + "|")
    for capacity in args.capacities:
        times = (f"{x:.2f}" for x in measure(capacity, args.steps))
        print(f"| {capacity:,} | {' | '.join(times)} |", flush=True)
        gc.collect()


if __name__ == "__main__":
    main()
