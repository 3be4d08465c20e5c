"""The linear-chain conditional random field."""

from tf_ops._keras._functions import (
    decode,
    decode_top_k,
    log_likelihood,
    log_partition,
    marginals,
    partial_log_likelihood,
    span_probabilities,
)

__all__ = [
    "decode",
    "decode_top_k",
    "log_likelihood",
    "log_partition",
    "marginals",
    "partial_log_likelihood",
    "span_probabilities",
]
