"""One call of each public function for each layout, for the tests that apply to all of them."""

import numpy as np
import tensorflow as tf

import tf_ops
from tests.support.helpers import ragged

TABLE = np.arange(15, dtype=np.float32).reshape(5, 3)
QUANTIZED = tf_ops.QuantizedTable(tf_ops.quantize_table(TABLE, bits=4).data.numpy(), 3, bits=4)
IDS = ragged([[1, 1, 4], [2], []])
WEIGHTS = ragged([[1, 2, 1], [3], []], tf.float32)
WORDS = tf.constant(["ab c", "é", ""])
SCORES = tf.constant(np.random.default_rng(0).random((3, 4, 2), np.float32))
RAGGED_SCORES = tf.RaggedTensor.from_tensor(SCORES, [4, 2, 0])
LABELS = tf.constant([[0, 1, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0]])
ALLOWED = [[True, False, True], [True, True, True], [True, True, True]]
TRANSITIONS = np.float32([[0.5, -1], [2, 0]])
RAGGED_LABELS = tf.RaggedTensor.from_tensor(LABELS, [4, 2, 0])


def bag(ids, weights=None):
    return tf_ops.embedding_bag(TABLE, ids, weights, combiner="mean", padding_id=0)


def grouped(*ids):
    tables = [TABLE, QUANTIZED, -TABLE, TABLE]
    combiners = ["sum", "mean", "max", "sqrtn"]
    return tf_ops.grouped_embedding_bag(tables, [*ids, ids[0]], combiner=combiners)


def viterbi(scores, lengths=None):
    return tf_ops.viterbi_constrained_sequence(scores, lengths, ALLOWED)


def crf(function, *last):
    return lambda *x: function(
        *x, TRANSITIONS, *last, allowed_transitions=ALLOWED if len(x) == 1 else None
    )


def spans(tags):
    return tf_ops.tagging.spans(tags, ["B-X", "I-X"])


def span_probabilities(scores, tags):
    return tf_ops.crf.span_probabilities(scores, tags, TRANSITIONS, ["B-X", "I-X"])


# name: (function, arguments, the static shape of its first result)
CASES = {
    "dense bag": (bag, [IDS.to_tensor(), WEIGHTS.to_tensor()], [3, 3]),
    "ragged bag": (bag, [IDS, WEIGHTS], [3, 3]),
    "sparse bag": (bag, [IDS.to_sparse(), WEIGHTS.to_sparse()], [3, 3]),
    "quantized bag": (lambda x: tf_ops.embedding_bag(QUANTIZED, x), [IDS], [3, 3]),
    "grouped bags": (grouped, [IDS, LABELS, IDS.to_sparse()], [3, 3]),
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
    "dense log_likelihood": (crf(tf_ops.crf.log_likelihood), [SCORES, LABELS], [3]),
    "ragged log_likelihood": (crf(tf_ops.crf.log_likelihood), [RAGGED_SCORES, RAGGED_LABELS], [3]),
    "partial": (crf(tf_ops.crf.partial_log_likelihood), [RAGGED_SCORES, RAGGED_SCORES > 0.2], [3]),
    "log_partition": (crf(tf_ops.crf.log_partition), [SCORES], [3]),
    "dense marginals": (crf(tf_ops.crf.marginals), [SCORES], [3, 4, 2]),
    "ragged marginals": (crf(tf_ops.crf.marginals), [RAGGED_SCORES], [3, None, 2]),
    "dense decode": (crf(tf_ops.crf.decode), [SCORES], [3, 4]),
    "ragged decode": (crf(tf_ops.crf.decode), [RAGGED_SCORES], [3, None]),
    "dense decode_top_k": (crf(tf_ops.crf.decode_top_k, 2), [SCORES], [3, 2, 4]),
    "ragged decode_top_k": (crf(tf_ops.crf.decode_top_k, 2), [RAGGED_SCORES], [3, 2, None]),
    "dense spans": (spans, [LABELS], [3, None]),
    "ragged spans": (spans, [RAGGED_LABELS], [3, None]),
    "dense span_probabilities": (span_probabilities, [SCORES, LABELS], [3, None]),
    "ragged span_probabilities": (span_probabilities, [RAGGED_SCORES, RAGGED_LABELS], [3, None]),
}


def loose_spec(x, known_rank=True):
    shape = [None] * x.shape.rank if known_rank else None
    if isinstance(x, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, x.dtype, x.ragged_rank)
    return (tf.SparseTensorSpec if isinstance(x, tf.SparseTensor) else tf.TensorSpec)(
        shape, x.dtype
    )
