"""The CRF functions of TensorFlow Addons' `tfa.text`, on this package's kernels."""

from tf_ops._sequence._addons import (
    crf_binary_score,
    crf_constrained_decode,
    crf_decode,
    crf_filtered_inputs,
    crf_log_likelihood,
    crf_log_norm,
    crf_multitag_sequence_score,
    crf_sequence_score,
    crf_unary_score,
    viterbi_decode,
)

__all__ = [
    "crf_binary_score",
    "crf_constrained_decode",
    "crf_decode",
    "crf_filtered_inputs",
    "crf_log_likelihood",
    "crf_log_norm",
    "crf_multitag_sequence_score",
    "crf_sequence_score",
    "crf_unary_score",
    "viterbi_decode",
]
