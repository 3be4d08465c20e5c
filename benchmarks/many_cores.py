"""Estimates how much faster the kernels of the main workloads would run on many cores.

Each call is divided for that many threads, but its tasks run one after another, and each task and
each serial phase is timed. Handing those tasks to the threads in their order gives the longest
path. The speed-up compares that with the same call divided for one thread.

This is an estimate, not a measurement. It leaves out the bandwidth of memory, data that moves
between the caches of cores, and contention for locks. It also leaves out all that happens between
our kernels: Python, TensorFlow's executor, stock ops, and freeing the results.
"""

import argparse
import functools
import inspect
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from benchmarks.estimate.recording import Recorder, typical_kernels
from benchmarks.estimate.schedule import Work, barriers, longest_path, total
from benchmarks.timing import Contender

LEAST_MS = 5  # A workload is enlarged until its kernels take this long on one thread.
BARRIER_US = 20  # It takes about this long to wake a sleeping thread.
COLUMNS = "Workload,Enlarged,1 thread ms,Longest path ms,Speed-up (estimate),Barriers"


class Timings(NamedTuple):
    """What the kernels did with one batch."""

    undivided_ms: float
    kernels: list[Work]

    @property
    def work(self) -> Work:
        return [phase for kernel in self.kernels for phase in kernel]


def time_batches(recorder: Recorder, ours: Contender, threads: int, rounds: int) -> list[Timings]:
    calls = [functools.partial(ours.run, *batch) for batch in ours.batches]
    logs = [
        [[recorder.record(call, count) for call in calls] for count in (1, threads)]
        for _ in range(1 + rounds)
    ][1:]  # The first round traces and warms up.
    return [
        Timings(
            sum(map(total, typical_kernels([undivided[i] for undivided, _ in logs]))),
            typical_kernels([divided[i] for _, divided in logs]),
        )
        for i in range(len(calls))
    ]


def enlarge(recorder: Recorder, workload: Callable[..., Any]) -> tuple[int, Contender]:
    """Doubles the batches until they take long enough. Returns the factor, and our contender."""
    scale = 1
    while True:
        ours = next(workload(np.random.default_rng(0), False, scale=scale))
        ms = statistics.median(x.undivided_ms for x in time_batches(recorder, ours, 1, rounds=2))
        if ms >= LEAST_MS:
            return scale, ours
        scale *= 2 ** int(np.ceil(np.log2(LEAST_MS / ms)))


def describe_phases(timings: Timings, path: Callable[[Work], float]) -> Iterator[str]:
    for number, kernel in enumerate(timings.kernels, 1):
        yield f"  kernel {number}"
        for phase in kernel:
            line = f"    {path([phase]) * 1e3:7.0f} us  "
            if isinstance(phase, list):
                tasks = [total(task) * 1e3 for task in phase]
                line += f"{len(tasks)} tasks of {sum(tasks):.0f} us, the longest {max(tasks):.0f}"
                inner = barriers([phase]) - 1
                yield line + (f", with up to {inner} barriers in a task" if inner else "")
            else:
                yield line + "serial"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.many_cores", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="by default, all kernel workloads of the main suite")
    add("--threads", type=int, default=32, help="how many the work is divided for")
    add("--barrier", type=float, default=BARRIER_US, metavar="US", help="the cost of each")
    add("--rounds", type=int, default=5, help="each time is the median of this many calls")
    add("--phases", action="store_true", help="also print each phase's part of the longest path")
    args = parser.parse_args()
    if min(args.threads, args.rounds) < 1 or not args.barrier >= 0:
        parser.error("--threads and --rounds must be positive, and --barrier must not be negative")

    # With more threads, a kernel would find its inputs in the cache of another core.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.get_logger().setLevel("ERROR")  # The many small functions would cause retracing warnings.
    recorder = Recorder()
    from benchmarks.workloads import SUITES  # This imports tf_ops, so it comes after the recorder.

    known = {x: f for x, f in SUITES["main"].items() if "scale" in inspect.signature(f).parameters}
    if unknown := set(args.workloads) - set(known):
        parser.error(f"{min(unknown)!r} is not one of: {', '.join(known)}")

    path = functools.partial(longest_path, threads=args.threads, barrier=0)
    print(f"An estimate for {args.threads} threads\n")
    columns = [*COLUMNS.split(","), f"With {args.barrier:g} us for each"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for name in args.workloads or known:
        scale, ours = enlarge(recorder, known[name])
        batches = time_batches(recorder, ours, args.threads, args.rounds)
        batches.sort(key=lambda x: x.undivided_ms / path(x.work))
        typical = batches[(len(batches) - 1) // 2]
        one, work = typical.undivided_ms, typical.work
        figures = f"{one:.1f} | {path(work):.3f} | {one / path(work):.1f} | {barriers(work)}"
        slowed = one / longest_path(work, args.threads, args.barrier / 1e3)
        print(f"| {name} | {scale}x | {figures} | {slowed:.1f} |", flush=True)
        if args.phases:
            print(*describe_phases(typical, path), sep="\n")


if __name__ == "__main__":
    main()
