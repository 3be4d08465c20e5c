"""The ops of cc/ops in stock TensorFlow ops, under the same names and with the same arguments.

Importing this package hands each such twin to the runtime, which chooses between it and its kernel.
Gradients come from TensorFlow's own differentiation, so most gradient ops have no twin.

Whatever may run under XLA (pooling, updates, dense sequences and `span_lengths`) has no tensor
whose size depends on the values of another.

Never negate a comparison of floats: the graph optimizer turns `~(a < b)` into `a >= b`, which is
false for NaN.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._portable import _cross, _tokenize, _unique
from tf_ops._portable._embedding import _bags, _keys, _tables, _updates
from tf_ops._portable._sequence import _crf, _decoders, _span_probabilities, _spans
from tf_ops._portable._tensors import _layout
from tf_ops._runtime import _library
from tf_ops._tensors import _arguments

# On dense input, these keep to the operators that ONNX or LiteRT has.
_CONVERTIBLE = {
    *(_bags.embedding_bag, _bags.grouped_embedding_bag, _bags.grouped_embedding_bag_concat),
    *(_keys.find_sorted_keys, _keys.grouped_keyed_bag),
    *(_decoders.constrained_decode, _crf.crf_decode, _crf.crf_marginals, _crf.crf_score),
    *(_layout.match_layout, _layout.sparse_to_row_splits),  # These leave the refusal to `Rows`.
}


def _for_stock_ops(argument: Any) -> Any:
    if isinstance(argument, list):
        return list(map(_for_stock_ops, argument))
    is_bool = isinstance(argument, tf.Tensor) and argument.dtype.is_bool
    return _arguments.plain_booleans(argument) if is_bool else argument


def _called_like_an_op(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        with tf.name_scope(name or function.__name__):
            if _library.is_tracing("converted") and function not in _CONVERTIBLE:
                scope = tf.get_current_name_scope()
                raise ValueError(f"{scope}: the format has no operators for {function.__name__}")
            kwargs = {key: _for_stock_ops(x) for key, x in kwargs.items()}
            return function(*map(_for_stock_ops, args), **kwargs)

    return tf.autograph.experimental.do_not_convert(call)


def _register(*twins: Callable[..., Any]) -> None:
    for twin in twins:
        _library.register_twin(f"tf_ops_{twin.__name__}", _called_like_an_op(twin))


_register(_layout.match_layout, _layout.row_splits_to_sparse, _layout.sparse_to_row_splits)
_register(_bags.embedding_bag, _bags.embedding_bag_grad, _tables.quantize_table)
_register(_bags.grouped_embedding_bag, _bags.grouped_embedding_bag_grad)
_register(_bags.grouped_embedding_bag_concat)
_library.register_twin("tf_ops_resource_embedding_bag", _called_like_an_op(_bags.embedding_bag))
_register(_keys.fingerprint_keys, _keys.find_keys, _keys.find_sorted_keys, _keys.grouped_keyed_bag)
_register(_updates.sum_rows, _updates.update_rows)
_register(_crf.crf_decode, _crf.crf_marginals, _crf.crf_score)
_register(_decoders.constrained_decode, _spans.tag_spans)
_register(_span_probabilities.crf_span_probabilities)
_register(_cross.cross, _cross.cross_hashed)
_register(_unique.unique, _unique.unique_per_row)
_register(_tokenize.tokenize_from_labels, _tokenize.tokenize_from_logits)
