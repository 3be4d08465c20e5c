"""Prints a Markdown table of each workload's time beside its peers'."""

import argparse
import os
import statistics
from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

import tf_ops
from benchmarks.timing import compare, time_block
from benchmarks.workloads import SMALL, SWEEP, WORKLOADS

EVERY = {**WORKLOADS, **SWEEP, **SMALL}
BRIEF = ["bag-narrow", "cross-strings", "unique-distinct", "tokenize", "viterbi-17"]
HEADER = ("Workload", "tf_ops, ms", "Peer", "Peer, ms", "Times faster", "Spread")


def measure(name: str, brief: bool) -> Iterator[tuple[str, ...]]:
    contenders = list(EVERY[name](np.random.default_rng(0), not brief))
    rounds, seconds = (2, 0.03) if brief else (9, 0.2) if name in WORKLOADS else (5, 0.04)
    if len(contenders) == 1:
        time_block(contenders[0], seconds)  # The warm-up.
        yield name, f"{time_block(contenders[0], seconds):.2f}", "no stock op", "", "", ""
        return
    for result in compare(contenders, rounds, seconds):
        yield (
            name,
            f"{result.our_ms:.2f}",
            f"{result.library}: {result.way}",
            f"{result.peer_ms:.1f}",
            f"{statistics.median(result.ratios):.1f}",
            f"{min(result.ratios):.1f}-{max(result.ratios):.1f}",
        )


def print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(HEADER, *rows, strict=True)]
    for row in (HEADER, tuple("-" * width for width in widths), *rows):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument(
        "--brief", action="store_true", help="a rough look, beside stock TensorFlow alone"
    )
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(EVERY):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    names = args.workloads or (BRIEF if args.brief else list(WORKLOADS))
    rows = [row for name in tqdm(names, "Timing", leave=False) for row in measure(name, args.brief)]
    info = tf_ops.build_info()
    print(f"\nTensorFlow {info['tensorflow']}, {info['simd']}, {os.cpu_count()} cores\n")
    print_table(rows)


if __name__ == "__main__":
    main()
