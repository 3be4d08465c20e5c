"""The ops of cc/ops in stock TensorFlow ops, under the same names and with the same arguments.

`_library.ops` chooses between the two. Gradients come from TensorFlow's own differentiation, so
most of the ops that serve gradients have no counterpart here.

Whatever may run under XLA (pooling, updates, dense sequences and `span_lengths`) has no tensor
whose size depends on the values of another.

Never negate a comparison of floats: the graph optimizer turns `~(a < b)` into `a >= b`, which is
false for NaN.
"""

from tf_ops._portable.bags import (
    embedding_bag,
    embedding_bag_grad,
    grouped_embedding_bag,
    grouped_embedding_bag_grad,
)
from tf_ops._portable.crf import crf_decode, crf_marginals, crf_score
from tf_ops._portable.crosses import cross, cross_hashed
from tf_ops._portable.decoders import constrained_decode
from tf_ops._portable.distinct import unique, unique_per_row
from tf_ops._portable.layout import match_layout, row_splits_to_sparse, sparse_to_row_splits
from tf_ops._portable.spans import tag_spans
from tf_ops._portable.tables import quantize_table
from tf_ops._portable.tokens import tokenize_from_labels, tokenize_from_logits
from tf_ops._portable.updates import sum_rows, update_rows

resource_embedding_bag = embedding_bag

__all__ = [
    "constrained_decode",
    "crf_decode",
    "crf_marginals",
    "crf_score",
    "cross",
    "cross_hashed",
    "embedding_bag",
    "embedding_bag_grad",
    "grouped_embedding_bag",
    "grouped_embedding_bag_grad",
    "match_layout",
    "quantize_table",
    "resource_embedding_bag",
    "row_splits_to_sparse",
    "sparse_to_row_splits",
    "sum_rows",
    "tag_spans",
    "tokenize_from_labels",
    "tokenize_from_logits",
    "unique",
    "unique_per_row",
    "update_rows",
]
