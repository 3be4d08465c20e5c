"""Keras 3 metrics."""

from tf_ops._keras._span_f1 import SpanF1

__all__ = ["SpanF1"]
