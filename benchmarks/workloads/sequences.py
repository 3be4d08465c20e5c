from collections.abc import Iterator
from functools import partial

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender
from benchmarks.workloads.common import BATCHES, Workload, graph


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
    "viterbi-17": partial(decode, method="viterbi", rows=256, states=17),
    "viterbi-64": partial(decode, method="viterbi", rows=64, states=64),
    "greedy": partial(decode, method="greedy", rows=256, states=64),
}
SWEEP: dict[str, Workload] = {}
SMALL: dict[str, Workload] = {}
