"""The linear-chain conditional random field."""

from tf_ops._sequence._crf import (
    decode,
    decode_top_k,
    log_likelihood,
    log_partition,
    marginals,
    partial_log_likelihood,
)

__all__ = [
    "decode",
    "decode_top_k",
    "log_likelihood",
    "log_partition",
    "marginals",
    "partial_log_likelihood",
]
