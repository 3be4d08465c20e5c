"""Makes `LossScaleOptimizer` fit around the row optimizers.

`compile` does the wrapping itself under "mixed_float16", so a subclass would not be used.
"""

from typing import Any

import keras
import tensorflow as tf

from tf_ops.optimizers._base import RowOptimizer
from tf_ops.optimizers._checkpoints import with_whole_arrays
from tf_ops.optimizers._replicas import has_replicas

_WRAPPER = keras.optimizers.LossScaleOptimizer
_check_finite = _WRAPPER.check_finite


def _check_rows(self: Any, grads: Any) -> Any:
    """To find infinities, Keras makes sparse gradients dense, and asks only the first replica."""
    if not isinstance(self.inner_optimizer, RowOptimizer):
        return _check_finite(self, grads)
    values = [g.values if isinstance(g, tf.IndexedSlices) else g for g in grads]
    finite = _check_finite(self, values)
    if not has_replicas():
        return finite
    return tf.distribute.get_replica_context().all_reduce("SUM", tf.cast(~finite, tf.float32)) == 0


def adapt_wrapper() -> None:
    _WRAPPER.check_finite = _check_rows
    with_whole_arrays(_WRAPPER)
