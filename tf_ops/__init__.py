"""Fast TensorFlow ops and Keras 3 layers for ranking and tagging models.

Importing the package registers every op, gradient and Keras class, so saved models load.
"""

from tf_ops._runtime import _preflight  # noqa: F401  # isort: skip
from tf_ops import _portable  # noqa: F401  # isort: skip  (registers the twins of the kernels)
from tf_ops import addons, crf, layers, metrics, models, optimizers, tagging
from tf_ops._build_facts import build_info
from tf_ops._embedding._quantized import QuantizedTable, quantize_table
from tf_ops._export._export import export, library_path
from tf_ops._keras._functions import (
    cross,
    cross_hashed,
    embedding_bag,
    greedy_constrained_sequence,
    grouped_embedding_bag,
    sparse_cross,
    sparse_cross_hashed,
    tokenize_from_labels,
    tokenize_from_logits,
    unique,
    unique_all,
    unique_per_row,
    unique_with_counts,
    viterbi_constrained_sequence,
)
from tf_ops._keras._tokenizers import SplitMergeFromLogitsTokenizer, SplitMergeTokenizer
from tf_ops._runtime._library import portable
from tf_ops._warm_start._start import warm_start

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
    "library_path",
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
    "warm_start",
]
