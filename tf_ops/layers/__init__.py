"""Keras 3 layers."""

from tf_ops._keras._crf_layer import CRF
from tf_ops.layers._constrained_decoder import ConstrainedDecoder
from tf_ops.layers._embedding_bag import EmbeddingBag
from tf_ops.layers._feature_cross import FeatureCross
from tf_ops.layers._grouped_embedding_bag import GroupedEmbeddingBag
from tf_ops.layers._keyed_embedding_bag import KeyedEmbeddingBag
from tf_ops.layers._logits_tokenizer import LogitsTokenizer
from tf_ops.layers._unique import Unique

__all__ = [
    "CRF",
    "ConstrainedDecoder",
    "EmbeddingBag",
    "FeatureCross",
    "GroupedEmbeddingBag",
    "KeyedEmbeddingBag",
    "LogitsTokenizer",
    "Unique",
]
