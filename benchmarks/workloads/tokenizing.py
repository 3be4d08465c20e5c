from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks import limits
from benchmarks.timing import OURS, Contender
from benchmarks.workloads.common import BATCHES, Workload, graph

CJK = range(0x4E00, 0xA000)
ASCII = [*b"abcdefghijklmnopqrstuvwxyz     "]
THAI = range(0x0E01, 0x0E2F)
EMOJI = range(0x1F600, 0x1F650)
MIXED = [*map(ord, "abc é\u00a0я“”中文あ\u3000ก😀")]


def tokenize(
    rows: int,
    length: int,
    alphabet: Sequence[int] = CJK,
    *,
    labels: bool = False,
    force_split: bool = True,
    batches: int = BATCHES,
) -> Workload:
    def batch(rng: np.random.Generator, rows: int) -> tuple[tf.Tensor, tf.Tensor]:
        codes = rng.choice(np.array(alphabet, np.int32), (rows, length))
        decisions: np.ndarray
        if labels:
            decisions = rng.integers(2, size=codes.shape, dtype=np.int32)
        else:
            decisions = rng.standard_normal((rows, length, 2), np.float32)
        return tf.strings.unicode_encode(codes, "UTF-8"), tf.constant(decisions)

    def workload(rng: np.random.Generator, outside: bool, scale: int = 1) -> Iterator[Contender]:
        inputs = [batch(rng, scale * rows) for _ in range(batches)]
        force: dict[str, Any] = {} if force_split else {"force_split_at_break_character": False}
        ours = tf_ops.tokenize_from_labels if labels else tf_ops.tokenize_from_logits
        yield graph(OURS, ours.__name__, partial(ours, **force) if force else ours, inputs)
        if outside:
            import tensorflow_text as text

            if labels:
                theirs = partial(text.SplitMergeTokenizer().tokenize_with_offsets, **force)
            else:
                theirs = text.SplitMergeFromLogitsTokenizer(**force).tokenize_with_offsets
            yield graph("TF Text", "tokenize_with_offsets", theirs, inputs)
            count = len(ours(*inputs[0]).tokens.values)
            text_bytes = int(tf.reduce_sum(tf.strings.length(inputs[0][0])))
            # A token is a string of 24 bytes and two offsets.
            yield limits.streaming(text_bytes + inputs[0][1].numpy().nbytes, 40 * count)
            yield limits.strings(count, text_bytes // max(count, 1))

    return workload


WORKLOADS: dict[str, Workload] = {
    "tokenize": tokenize(4096, 128),
}
SWEEP: dict[str, Workload] = {
    "tokenize-ascii": tokenize(1024, 128, ASCII),
    "tokenize-thai": tokenize(1024, 128, THAI),
    "tokenize-emoji": tokenize(1024, 128, EMOJI),
    "tokenize-mixed": tokenize(1024, 128, MIXED),
    "tokenize-over-spaces": tokenize(1024, 128, ASCII, force_split=False),
    "tokenize-labels": tokenize(1024, 128, labels=True),
    "tokenize-one-long": tokenize(1, 131072),
    "tokenize-short": tokenize(32768, 3, ASCII),
    "tokenize-empty": tokenize(100_000, 0),
    "tokenize-10x": tokenize(40960, 128, batches=1),
}
SMALL: dict[str, Workload] = {
    "tokenize-small": tokenize(1, 32),
    "tokenize-small-labels": tokenize(1, 32, labels=True),
}
