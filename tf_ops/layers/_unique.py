from typing import ClassVar

import keras
import tensorflow as tf

from tf_ops._keras import _batches
from tf_ops._keras._call_arguments import Converters
from tf_ops._keras._functions import unique_per_row
from tf_ops._keras._masks import without_masked
from tf_ops._keras._symbolic import OpLayer
from tf_ops._tensors import TensorLike, _arguments
from tf_ops._unique import UniquePerRow


@keras.saving.register_keras_serializable("tf_ops")
class Unique(OpLayer):
    """Gives each row's distinct values and their counts, as `tf_ops.unique_per_row`.

    Entries that a Keras mask hides are left out. In a functional or Sequential model, a vector has
    one value for each example.

    >>> values, counts = tf_ops.layers.Unique()(tf.constant([[4, 4, 2]]))
    >>> values.to_list(), counts.to_list()
    ([[4, 2]], [[2, 1]])

    Args:
        **kwargs: Keyword arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Call arguments:
        inputs: Tensor of integers, floats, booleans or strings: dense, ragged or sparse. Rows run
            along its last axis.

    Returns:
        A named tuple of ragged `values`, in order of first occurrence, and int32 `counts`.

    Raises:
        TypeError: If `inputs` has another dtype.
        ValueError: If `inputs` is a scalar.
    """

    _converters: ClassVar[Converters] = {"inputs": _arguments.tensor}

    def call(self, inputs: TensorLike) -> UniquePerRow:
        x = without_masked(inputs)
        if tf.is_tensor(x) and _arguments.rank_of(x) == 1 and _batches.gets_batches(self):
            x = _batches.as_batch(x)
        return unique_per_row(x)
