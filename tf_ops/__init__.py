"""Fast TensorFlow ops and Keras 3 layers for ranking and tagging models.

Importing the package registers every op, gradient and Keras class, so saved models load.
"""

from tf_ops._runtime import _preflight  # noqa: F401  # isort: skip
from tf_ops import addons, crf, layers, metrics, models, optimizers, tagging
from tf_ops._build_facts import build_info
from tf_ops._cross import cross, cross_hashed, sparse_cross, sparse_cross_hashed
from tf_ops._embedding._functions import embedding_bag, grouped_embedding_bag
from tf_ops._embedding._tables import QuantizedTable, quantize_table
from tf_ops._export._saved_model import export
from tf_ops._runtime._library import portable
from tf_ops._sequence._decode import greedy_constrained_sequence, viterbi_constrained_sequence
from tf_ops._tokenize import (
    SplitMergeFromLogitsTokenizer,
    SplitMergeTokenizer,
    tokenize_from_labels,
    tokenize_from_logits,
)
from tf_ops._unique import unique, unique_all, unique_per_row, unique_with_counts

__all__ = [
    "QuantizedTable",
    "SplitMergeFromLogitsTokenizer",
    "SplitMergeTokenizer",
    "addons",
    "build_info",
    "crf",
    "cross",
    "cross_hashed",
    "embedding_bag",
    "export",
    "greedy_constrained_sequence",
    "grouped_embedding_bag",
    "layers",
    "metrics",
    "models",
    "optimizers",
    "portable",
    "quantize_table",
    "sparse_cross",
    "sparse_cross_hashed",
    "tagging",
    "tokenize_from_labels",
    "tokenize_from_logits",
    "unique",
    "unique_all",
    "unique_per_row",
    "unique_with_counts",
    "viterbi_constrained_sequence",
]
