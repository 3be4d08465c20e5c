from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_ops._cross import checked_hash_key, named_tensors
from tf_ops._keras._call_arguments import Converters
from tf_ops._keras._functions import cross_hashed
from tf_ops._keras._masks import without_masked
from tf_ops._keras._symbolic import OpLayer
from tf_ops._tensors import TensorLike, _arguments


@keras.saving.register_keras_serializable("tf_ops")
class FeatureCross(OpLayer):
    """Hashes each combination of a list of columns to ragged ids, as `tf_ops.cross_hashed`.

    Every dense value is crossed unless a Keras mask hides it, so pass padded columns as ragged.
    Bucket 0 is a real id: do not follow this layer with `mask_zero=True`.

    >>> layer = tf_ops.layers.FeatureCross(1000)
    >>> layer([tf.constant(["x"]), tf.constant([["a", "b"]])]).row_lengths().numpy().tolist()
    [2]

    Args:
        num_bins: Positive integer. Ids are in `[0, num_bins)`.
        hash_key: Integer of 64 bits. Where the hash starts. Defaults to None, which gives the ids
            of `keras.layers.HashedCrossing`.
        **kwargs: Keyword arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Call arguments:
        inputs: List of tensors. The columns, of strings, integers or booleans: dense `[B]` or
            `[B, n]`, ragged or sparse. A scalar is a column of one row.

    Returns:
        A ragged int64 tensor `[B, None]`. The last column varies fastest.

    Raises:
        TypeError: If `num_bins` or `hash_key` is no integer, or a column holds floats or a missing
            value.
        ValueError: If `num_bins` or `hash_key` is out of range, or the columns differ in their
            rows.
        tf.errors.ResourceExhaustedError: If the result would exceed `TF_OPS_MAX_CROSSES`.
    """

    _converters: ClassVar[Converters] = {"inputs": lambda _, x: list(named_tensors(x).values())}

    def __init__(self, num_bins: int, *, hash_key: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_bins = _arguments.integer("num_bins", num_bins, least=1)
        checked_hash_key(hash_key)
        self.hash_key = None if hash_key is None else int(hash_key)

    def call(self, inputs: Sequence[TensorLike]) -> tf.RaggedTensor:
        columns = map(without_masked, named_tensors(inputs).values())
        rows = [x[None] if _arguments.rank_of(x) == 0 else x for x in columns]
        return cross_hashed(rows, self.num_bins, self.hash_key)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_bins": self.num_bins, "hash_key": self.hash_key}
