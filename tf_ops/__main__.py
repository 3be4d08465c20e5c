"""`python -m tf_ops`: prints the build facts, and runs each family of ops on a known case."""

import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import tf_ops


def _bag_gradient() -> Any:
    table = tf.Variable([[1.0], [2.0], [4.0]])
    with tf.GradientTape() as tape:
        loss = tf_ops.embedding_bag(table, [[0, 2, 2]]) ** 2
    return tf.convert_to_tensor(tape.gradient(loss, table)).numpy().tolist()


def _checks() -> dict[str, tuple[Callable[[], Any], Any]]:
    """For each family, a computation and what it must give."""
    columns = [tf.constant([["a", "b"]]), tf.constant([[7]])]
    return {
        "embedding_bag": (_bag_gradient, [[18.0], [0.0], [36.0]]),
        "cross": (
            lambda: tf_ops.cross_hashed(columns).to_list(),
            tf.ragged.cross_hashed(columns).to_list(),
        ),
        "unique": (lambda: tf_ops.unique([7, 3, 7]).idx.numpy().tolist(), [0, 1, 0]),
        "tokenize": (
            lambda: tf_ops.tokenize_from_labels(["itis"], [[0, 1, 0, 1]]).tokens.to_list(),
            [[b"it", b"is"]],
        ),
        "decode": (
            lambda: tf_ops.viterbi_constrained_sequence(
                [[0.6, 0.4], [0.1, 0.9]], None, [[1, 0], [0, 1]], use_start_and_end_states=False
            ).to_list(),
            [[1, 1]],
        ),
        "crf": (
            lambda: tf_ops.crf.marginals(tf.zeros([1, 2]), tf.zeros([2, 2])).numpy().tolist(),
            [[0.5, 0.5]],
        ),
    }


def _main() -> int:
    for name, fact in tf_ops.build_info().items():
        print(f"{name:14}{' '.join(fact) if isinstance(fact, list) else fact}")
    failures = 0
    for name, (compute, expected) in _checks().items():
        result = compute()
        failures += result != expected
        print(f"{name:14}{'ok' if result == expected else f'FAILED: {result}, not {expected}'}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(_main())
