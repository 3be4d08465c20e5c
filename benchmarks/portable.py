"""Prints a Markdown table of what the main workloads cost in stock ops, beside the kernels."""

import argparse
import dataclasses
from collections.abc import Iterator

import numpy as np

import tf_ops
from benchmarks.timing import Contender, compare
from benchmarks.workloads import SUITES

# Stock ops can look keys up, but cannot admit them.
NAMES = [x for x in SUITES["main"] if not x.startswith("keyed-train")]


def contenders(name: str) -> Iterator[Contender]:
    """Builds the workload twice, because a training step changes its tables."""
    kernels, same = (next(SUITES["main"][name](np.random.default_rng(0), False)) for _ in range(2))
    yield kernels
    yield dataclasses.replace(same, library="portable", run=tf_ops.portable()(same.run))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.portable", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of: {', '.join(NAMES)}")
    print("| Workload | Kernels, ms | Portable, ms | Times slower |\n|---|---|---|---|")
    for name in parser.parse_args().workloads or NAMES:
        kernels, stock = compare(list(contenders(name)), rounds=3, seconds=0.05)
        ratio = np.median(stock.rounds / kernels.rounds)
        print(f"| {name} | {kernels.ms:.2f} | {stock.ms:.1f} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
