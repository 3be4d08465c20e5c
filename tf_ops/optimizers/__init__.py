"""Keras optimizers that update only the rows in a sparse gradient."""

from tf_ops.optimizers._rowwise import RowwiseAdagrad
from tf_ops.optimizers._rules import SGD, Adagrad, Ftrl, LazyAdam

__all__ = ["SGD", "Adagrad", "Ftrl", "LazyAdam", "RowwiseAdagrad"]
