from collections.abc import Iterator

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import OURS, Contender
from benchmarks.workloads.common import BATCHES, Workload, graph


def tokenize(rng: np.random.Generator, outside: bool) -> Iterator[Contender]:
    shape = (4096, 128)
    batches = [
        (
            tf.strings.unicode_encode(rng.integers(0x4E00, 0xA000, shape, np.int32), "UTF-8"),
            tf.constant(rng.standard_normal((*shape, 2), np.float32)),
        )
        for _ in range(BATCHES)
    ]
    yield graph(OURS, "tokenize_from_logits", tf_ops.tokenize_from_logits, batches)
    if outside:
        import tensorflow_text

        tokenizer = tensorflow_text.SplitMergeFromLogitsTokenizer()
        yield graph("TF Text", "tokenize_with_offsets", tokenizer.tokenize_with_offsets, batches)


WORKLOADS: dict[str, Workload] = {
    "tokenize": tokenize,
}
SWEEP: dict[str, Workload] = {}
SMALL: dict[str, Workload] = {}
