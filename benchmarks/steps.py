"""Prints a Markdown table of how the CRF's cost in stock ops grows with the number of steps."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops import crf

ROWS, STATES = 32, 17
Job = Callable[..., Any]
JOBS: dict[str, Job] = {
    "likelihood": lambda scores, weights, tags: crf.log_likelihood(scores, tags, weights),
    "marginals": lambda scores, weights, _: crf.marginals(scores, weights) ** 2,
    "decode": lambda scores, weights, _: crf.decode(scores, weights).score,
}


def with_gradients(job: Job) -> Job:
    def run(scores: tf.Tensor, weights: tf.Tensor, tags: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch([scores, weights])
            result = job(scores, weights, tags)
        return result, tape.gradient(result, [scores, weights])

    return run


def traced(job: Job, **options: Any) -> Job:
    function: Job = tf.function(job, autograph=False, **options)
    return function


UNKNOWN = [tf.TensorSpec([None] * 3), tf.TensorSpec([None] * 2), tf.TensorSpec([None] * 2, "int32")]
MODES: dict[str, Callable[[Job], Job]] = {
    "xla": lambda job: traced(with_gradients(job), jit_compile=True),
    "xla-tape-outside": lambda job: with_gradients(traced(job, jit_compile=True)),
    "portable": lambda job: traced(with_gradients(job)),
    "portable-unknown-shapes": lambda job: traced(with_gradients(job), input_signature=UNKNOWN),
    "portable-eager": with_gradients,
}


def milliseconds(run: Job, steps: int, calls: int) -> float:
    """The least CPU time of a call, on all threads together. The first call also compiles."""
    rng = np.random.default_rng(0)
    scores = tf.constant(rng.standard_normal((ROWS, steps, STATES), np.float32))
    weights = tf.constant(rng.standard_normal((STATES, STATES), np.float32))
    tags = tf.constant(rng.integers(STATES, size=(ROWS, steps), dtype=np.int32))
    times = []
    for _ in range(1 + calls):
        start = time.process_time()
        run(scores, weights, tags)
        times.append(time.process_time() - start)
    return min(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steps", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=["likelihood"])
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--steps", type=int, default=100, help="the shorter of the two lengths")
    parser.add_argument("--calls", type=int, default=4)
    options = parser.parse_args()
    lengths = options.steps, 10 * options.steps
    print("| Job | Mode | {:,} steps, ms | {:,} steps, ms | Ratio |".format(*lengths))
    print("|---|---|---|---|---|")
    for job in options.jobs:
        for mode in options.modes:
            run = tf_ops.portable()(MODES[mode](JOBS[job]))
            short, long = (milliseconds(run, steps, options.calls) for steps in lengths)
            print(f"| {job} | {mode} | {short:.0f} | {long:.0f} | {long / short:.1f} |", flush=True)


if __name__ == "__main__":
    main()
