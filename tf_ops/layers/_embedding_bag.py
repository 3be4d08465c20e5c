"""The layer that pools the rows of one table."""

from typing import Any

import keras
import ml_dtypes
import tensorflow as tf

from tf_ops._embedding._requests import COMBINERS, Request, pool
from tf_ops._keras import _call_arguments
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments
from tf_ops._tensors._arguments import TensorLike
from tf_ops.layers._bag_layer import BagLayer, as_bags, check_not_listed, with_kept


@keras.saving.register_keras_serializable("tf_ops")
class EmbeddingBag(BagLayer):
    """Looks up ids `[..., length]` and pools them to `[..., output_dim]`.

    >>> layer = tf_ops.layers.EmbeddingBag(1000, 8, combiner="mean")
    >>> layer(tf.ragged.constant([[1, 5], [7], []])).shape
    TensorShape([3, 8])

    In a functional or Sequential model, ids `[batch]` are one id for each example. Anywhere else
    they are pooled as one bag, with a warning.

    Args:
        input_dim: Integer. The number of rows in the table.
        output_dim: Integer. The width of a row.
        embeddings_initializer: Keras initializer, or the name of one. It gives the table's first
            values. Defaults to "uniform".
        embeddings_regularizer: Keras regularizer, or the name of one. It reads the whole table at
            every step. Defaults to None.
        embeddings_constraint: Keras constraint, or the name of one. It rewrites the whole table at
            every step. Defaults to None.
        mask_zero: Boolean. Whether id 0 is padding. Defaults to False.
        combiner: String or None. "sum", "mean", "sqrtn" or "max", as in `tf_ops.embedding_bag`.
            None does not pool, like `keras.layers.Embedding`. Defaults to "sum".
        padding_id: Integer. An id, in the table or not, that counts in neither result nor
            gradient. Ids that a Keras mask hides are padding too. Defaults to None.
        num_shards: Integer. The number of variables that hold the table, each an equal range of
            its rows. Under `ParameterServerStrategy` they spread over the servers. Defaults to 1.
        weights: Matrix `[input_dim, output_dim]`, alone or in a list. The table's first values.
            The layer is built at once, and its config does not hold them. Defaults to None.
        on_host: Boolean. Whether to keep the table and its optimizer state in host memory, with
            the kernels, on a machine with a GPU. Defaults to False.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`, `dtype` and `trainable`.

    Call arguments:
        ids: Integers; dense, ragged or sparse. The rows of each bag, `[..., length]`.
        weights: Numbers in the layout of `ids`. One factor for each id. Defaults to None.

    Raises:
        TypeError: If a size or `padding_id` is not an integer, or a flag is not a boolean.
        ValueError: If a size is below 1, `combiner` is unknown, `mask_zero` contradicts
            `padding_id`, `weights` has another shape, there are more shards than rows, or a table
            with shards gets a constraint or regularizer that works across rows.
    """

    _converters = _call_arguments.BAGS

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        combiner: str | None = "sum",
        *,
        padding_id: int | None = None,
        num_shards: int = 1,
        weights: Any = None,
        on_host: bool = False,
        **kwargs: Any,
    ) -> None:
        rules = embeddings_initializer, embeddings_regularizer, embeddings_constraint
        kwargs |= {"weights": weights, "on_host": on_host}
        super().__init__(input_dim, output_dim, *rules, num_shards, **kwargs)
        self.mask_zero = _arguments.flag("mask_zero", mask_zero)
        self.combiner = _arguments.choice("combiner", combiner, COMBINERS)
        self.padding_id = (
            None if padding_id is None else _arguments.integer("padding_id", padding_id)
        )
        if mask_zero and padding_id not in (None, 0):
            raise ValueError(f"mask_zero=True makes 0 the padding, but padding_id = {padding_id}")

    @property
    def _padding(self) -> int | None:
        return 0 if self.mask_zero else self.padding_id

    def _padding_at(self, path: tuple[Any, ...]) -> int | None:
        return self._padding

    def call(self, ids: TensorLike, weights: TensorLike = None) -> TensorLike:
        """Pools the rows of each bag.

        Args:
            ids: Integers or whole floats; dense, ragged or sparse. The bags, `[..., length]`.
            weights: Numbers in the layout of `ids`. One factor for each id. Defaults to None.

        Returns:
            `[..., output_dim]`, in the layer's compute type. An empty bag gives zeros. Without a
            combiner the result has all axes of `ids`, and padding gives zeros and a Keras mask.

        Raises:
            TypeError: If `ids` is a list of tensors, or of a type that cannot name every row.
            ValueError: If `weights` has another shape than `ids`, or is given with "max".
            tf.errors.InvalidArgumentError: If an id is not in the table, or is not whole.
        """
        check_not_listed("ids", ids)
        return pool([self._request(self, ids, weights, self.combiner)])[0]

    quantized_call = call

    def _request(
        self,
        layer: keras.Layer,
        ids: Any,
        weights: Any,
        combiner: str | None,
        label: str = "",
        training: Any = None,
    ) -> Request:
        mask, padding = _internals.keras_mask(ids), self._padding
        ids = self._integer_ids(_arguments.tensor(f"ids{label}", ids, tf.int64))
        ids, kept = with_kept(ids, mask, spreads=combiner is None)
        if kept is not None:
            padding = tf.int64.min if padding is None else padding
            values = tf.cast(_arguments.flat_values(ids), tf.int64)
            ids = _arguments.with_flat_values(ids, tf.where(kept, values, padding))
        ids = as_bags(layer, f"ids{label}", ids, combiner)
        dtype = tf.as_dtype(layer.compute_dtype)
        return Request(self._table, dtype, ids, weights, combiner, padding, label)

    def _integer_ids(self, ids: TensorLike) -> TensorLike:
        """Takes whole floats too, because a keras.Input is float32 unless it says otherwise."""
        if not ids.dtype.is_floating:
            return ids
        if self.input_dim > 2 ** (ml_dtypes.finfo(ids.dtype.as_numpy_dtype).nmant + 1):
            raise TypeError(
                f"ids of dtype {ids.dtype.name} cannot tell {self.input_dim} rows apart; "
                'declare them with keras.Input(..., dtype="int64"), without which Keras makes '
                "the input of a Sequential model float"
            )
        return _arguments.whole_numbers("ids", ids)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        """Hides the steps of a sequence that are padding: single ids, or whole bags.

        Args:
            inputs: Tensor. The ids.
            previous_mask: Boolean tensor. The mask of the ids or of the bags. Defaults to None.

        Returns:
            A mask with one value for each row of the result, or None if no row is to be hidden.
            Only dense ids with a result of rank 3 or more get a new mask.
        """
        return self._mask(inputs, previous_mask, self.combiner)

    def _mask(self, inputs: Any, previous_mask: Any, combiner: str | None) -> Any:
        if isinstance(inputs, list | tuple):
            return None
        rank = len(inputs.shape)
        if previous_mask is not None and len(previous_mask.shape) == rank - 1:
            if combiner is not None:
                return previous_mask
            previous_mask = None  # `call` spreads it over the ids.
        is_dense = _arguments.layout(inputs) == "dense" and not (
            isinstance(inputs, keras.KerasTensor) and (inputs.ragged or inputs.sparse)
        )
        # A mask on [batch, dim] would drop the examples with empty bags from the loss.
        if rank < (2 if combiner is None else 3) or not is_dense:
            return None
        kept = previous_mask
        if self._padding is not None:
            real = keras.ops.not_equal(keras.ops.cast(inputs, "int64"), self._padding)
            kept = real if kept is None else keras.ops.logical_and(kept, real)
        return kept if kept is None or combiner is None else keras.ops.any(kept, axis=-1)

    def get_config(self) -> dict[str, Any]:
        """Returns the layer's arguments, as a dict that `from_config` takes."""
        own = ("mask_zero", "combiner", "padding_id")
        return super().get_config() | {name: getattr(self, name) for name in own}
