"""Times workloads beside their peers, and prints Markdown tables."""

import argparse
import fnmatch
import json
import os
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from tqdm import tqdm

import tf_ops
from benchmarks import limits, report
from benchmarks.measure import Method, Record, measure, measure_threads
from benchmarks.workloads import SUITES

CORES = os.cpu_count() or 1
BRIEF = ["bag-narrow", "cross-strings", "unique-distinct", "tokenize", "viterbi-17"]
# Each suite has a number of rounds, and seconds for each contender in a round.
EFFORT = {"main": (9, 0.15), "sweep": (5, 0.03), "small": (5, 0.03), "models": (5, 0.2)}


def parse() -> tuple[argparse.Namespace, list[tuple[str, str]]]:
    """The flags, and the suite and name of each chosen workload."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    suites = ", ".join([*SUITES, "limits", "threads"])
    add("workloads", nargs="*", help=f"names, patterns such as 'bag-*', or suites: {suites}")
    add("--list", action="store_true", help="print the workloads' names")
    add("--brief", action="store_true", help="a rough look, beside stock TensorFlow alone")
    add("--against", nargs="+", metavar="LIBRARY", help="only these peers, or 'hardware'")
    add("--alone", action="store_true", help="no peers")
    add("--rounds", type=int, help="by default 9 for the main suite, else 5")
    add("--threads", type=int, default=0, help="for TensorFlow's ops; by default one a core")
    add("--json", type=Path, metavar="FILE", help="where to write the figures")
    add("--chart", type=Path, metavar="FILE", help="where to draw the models' and the main ratios")
    args = parser.parse_args()
    if args.list:
        parser.exit(message="".join(f"{x}: {' '.join(names)}\n" for x, names in SUITES.items()))

    args.workloads = args.workloads or (BRIEF if args.brief else ["models", "main", "limits"])
    everything = [(suite, name) for suite, names in SUITES.items() for name in names]
    chosen = []
    for pattern in (x for x in args.workloads if x not in ("limits", "threads")):
        found = [x for x in everything if x[0] == pattern or fnmatch.fnmatch(x[1], pattern)]
        if not found:
            parser.error(f"no workload matches {pattern!r}; see --list")
        chosen += found
    return args, list(dict.fromkeys(chosen))


def measure_all(args: argparse.Namespace, chosen: list[tuple[str, str]]) -> Iterator[Record]:
    for suite, name in (progress := tqdm(chosen, leave=False, disable=None)):
        progress.set_description(name)
        rounds, seconds = (2, 0.03) if args.brief else EFFORT[suite]
        outside, against = not (args.brief or args.alone), [] if args.alone else args.against
        yield from measure(suite, name, Method(args.rounds or rounds, seconds, outside, against))
    if "limits" in args.workloads:
        yield from ({"suite": "limits", **rate} for rate in limits.measure_rates())
    if "threads" in args.workloads:
        yield from measure_threads(list(SUITES["main"]), max(2, CORES))


def write(records: list[Record], args: argparse.Namespace) -> None:
    machine = {**tf_ops.build_info(), "cores": CORES}
    print("\nTensorFlow {tensorflow}, {simd}, {cores} cores".format(**machine))
    report.print_tables(records)
    if args.json:
        args.json.write_text(json.dumps({"machine": machine, "records": records}, indent=1))
    if args.chart and any(record["suite"] in report.CHARTED for record in records):
        report.draw_chart(records, args.chart)


def main() -> None:
    args, chosen = parse()
    tf.config.threading.set_intra_op_parallelism_threads(args.threads)
    tf.get_logger().setLevel("ERROR")  # The many small functions would cause retracing warnings.
    records: list[Record] = []
    try:
        records.extend(measure_all(args, chosen))
    finally:  # The figures so far are kept after a failure or Ctrl-C.
        write(records, args)


if __name__ == "__main__":
    main()
