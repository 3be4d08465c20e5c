"""Makes `LossScaleOptimizer` fit around the row optimizers.

`compile` does the wrapping itself under "mixed_float16", so a subclass would not be used.
"""

from typing import Any

import keras
import tensorflow as tf

from tf_ops.optimizers._base import RowOptimizer
from tf_ops.optimizers._checkpoints import with_whole_arrays

_WRAPPER = keras.optimizers.LossScaleOptimizer
_check_finite = _WRAPPER.check_finite


def _check_rows(self: Any, grads: Any) -> Any:
    """Keras makes sparse gradients dense to look for infinities, and asks only the first replica."""
    if not isinstance(self.inner_optimizer, RowOptimizer):
        return _check_finite(self, grads)
    values = [g.values if isinstance(g, tf.IndexedSlices) else g for g in grads]
    finite, replica = _check_finite(self, values), tf.distribute.get_replica_context()
    if replica is None or replica.num_replicas_in_sync == 1:
        return finite
    return replica.all_reduce("SUM", tf.cast(~finite, tf.float32)) == 0


def adapt_wrapper() -> None:
    _WRAPPER.check_finite = _check_rows
    with_whole_arrays(_WRAPPER)
