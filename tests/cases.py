"""One call of each public function for each layout, for the tests that apply to all of them."""

import numpy as np
import tensorflow as tf

import tf_ops
from tests.helpers import ragged

TABLE = np.arange(15, dtype=np.float32).reshape(5, 3)
IDS = ragged([[1, 1, 4], [2], []])
WEIGHTS = ragged([[1, 2, 1], [3], []], tf.float32)
WORDS = tf.constant(["ab c", "é", ""])
SCORES = tf.constant(np.random.default_rng(0).random((3, 4, 2), np.float32))
RAGGED_SCORES = tf.RaggedTensor.from_tensor(SCORES, [4, 2, 0])
LABELS = tf.constant([[0, 1, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0]])
ALLOWED = [[True, False, True], [True, True, True], [True, True, True]]


def bag(ids, weights=None):
    return tf_ops.embedding_bag(TABLE, ids, weights, combiner="mean", padding_id=0)


def viterbi(scores, lengths=None):
    return tf_ops.viterbi_constrained_sequence(scores, lengths, ALLOWED)


# name: (function, arguments, the static shape of its first result)
CASES = {
    "dense bag": (bag, [IDS.to_tensor(), WEIGHTS.to_tensor()], [3, 3]),
    "ragged bag": (bag, [IDS, WEIGHTS], [3, 3]),
    "sparse bag": (bag, [IDS.to_sparse(), WEIGHTS.to_sparse()], [3, 3]),
    "cross": (lambda *x: tf_ops.cross(x), [IDS, WORDS, IDS.to_sparse()], [3, None]),
    "cross_hashed": (lambda *x: tf_ops.cross_hashed(x, 9, name="x"), [LABELS, IDS], [3, None]),
    "sparse_cross": (lambda *x: tf_ops.sparse_cross(x), [WORDS, IDS.to_sparse()], [3, None]),
    "sparse_cross_hashed": (lambda x: tf_ops.sparse_cross_hashed([x, x]), [LABELS], [3, None]),
    "unique": (lambda x: tf_ops.unique(x, tf.int64), [LABELS], [None]),
    "unique_with_counts": (lambda x: tf_ops.unique_with_counts(x, counts=x), [LABELS], [None]),
    "unique_all": (lambda x: tf_ops.unique_all(x, axis=1), [LABELS], [3, None]),
    "dense unique_per_row": (tf_ops.unique_per_row, [LABELS], [3, None]),
    "ragged unique_per_row": (tf_ops.unique_per_row, [IDS], [3, None]),
    "dense logits": (tf_ops.tokenize_from_logits, [WORDS, SCORES], [3, None]),
    "ragged logits": (tf_ops.tokenize_from_logits, [WORDS, RAGGED_SCORES], [3, None]),
    "labels": (tf_ops.tokenize_from_labels, [WORDS, LABELS], [3, None]),
    "tokenizer class": (tf_ops.SplitMergeTokenizer().tokenize, [WORDS, LABELS], [3, None]),
    "dense viterbi": (viterbi, [SCORES, tf.constant([4, 1, 0])], [3, None]),
    "ragged viterbi": (viterbi, [RAGGED_SCORES], [3, None]),
    "greedy": (tf_ops.greedy_constrained_sequence, [SCORES], [3, None]),
}


def loose_spec(x, known_rank=True):
    shape = [None] * x.shape.rank if known_rank else None
    if isinstance(x, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, x.dtype, x.ragged_rank)
    return (tf.SparseTensorSpec if isinstance(x, tf.SparseTensor) else tf.TensorSpec)(
        shape, x.dtype
    )
