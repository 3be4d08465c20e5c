"""What the layers that pool one table share, whether they take rows or keys."""

from collections.abc import Callable
from typing import Any, TypeVar

import keras
import tensorflow as tf

from tf_ops._embedding._requests import Request
from tf_ops._keras import _batches
from tf_ops._keras._warnings import named, warn_once
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments, _inputs
from tf_ops._tensors._arguments import TensorLike
from tf_ops.layers._model_quantizing import SameCallWhenQuantized
from tf_ops.layers._table_layer import TableLayer

# In a `.keras` file, this entry ties a grouped layer's table to the same table used on its own.
_IDENTITY = "table_identity"

_Bag = TypeVar("_Bag", bound="BagLayer")


class BagLayer(TableLayer, SameCallWhenQuantized):
    """A table that serves a call of its own, or of the grouped layer that holds it."""

    combiner: str | None
    _is_in_group = False

    def _request(
        self,
        layer: keras.Layer,
        ids: Any,
        weights: Any,
        combiner: str | None,
        label: str = "",
        training: Any = None,
    ) -> Request:
        """A lookup in this table, for a call of `layer`: this one, or the group that holds it."""
        raise NotImplementedError

    def _mask(self, inputs: Any, previous_mask: Any, combiner: str | None) -> Any:
        """The mask of the result, if it can be told from the ids alone."""
        raise NotImplementedError

    def _padding_at(self, path: tuple[Any, ...]) -> Any:
        """With which value an export may pad the tensor at `path` of the ids."""
        raise NotImplementedError

    def compute_output_shape(self, ids_shape: Any) -> tuple[int | None, ...]:
        """Works out the shape of the result.

        Args:
            ids_shape: Tuple. The shape of the ids.

        Returns:
            `ids_shape` without the pooled axis, which is never the batch, and then `output_dim`.
        """
        pools = self.combiner is not None and len(ids_shape) > 1
        return (*(ids_shape[:-1] if pools else ids_shape), self.output_dim)

    def get_config(self) -> dict[str, Any]:
        """Returns the layer's arguments, as a dict that `from_config` takes."""
        is_stored = self._is_in_group and _internals.shared_objects() is not None
        return {**super().get_config(), **({_IDENTITY: id(self)} if is_stored else {})}

    @classmethod
    def from_config(cls: type[_Bag], config: dict[str, Any]) -> _Bag:
        """Makes a layer from its config.

        Args:
            config: Dict. What `get_config` gave.

        Returns:
            The layer. Within one `.keras` file, all uses of a grouped table get the same one.
        """
        return made_once(super().from_config, config)


def made_once(make: Callable[[dict[str, Any]], Any], config: dict[str, Any]) -> Any:
    """`make(config)`, unless the file that is being read has already given this table."""
    config, made = dict(config), _internals.shared_objects()
    key = _IDENTITY, config.pop(_IDENTITY, None)
    if made is None or key[1] is None:
        return make(config)
    if key not in made:
        made[key] = make(config)
    return made[key]


def check_not_listed(name: str, ids: Any) -> None:
    if isinstance(ids, list | tuple) and any(map(tf.is_tensor, ids)):
        raise TypeError(f"{name} must be one tensor, but is a list; call layer({name}, weights)")


def with_kept(ids: TensorLike, mask: Any, spreads: bool) -> tuple[TensorLike, tf.Tensor | None]:
    """The ids, and which of their flat values a Keras mask keeps, if it is one of single ids.

    With `spreads`, a mask of whole bags counts for each of their ids.
    """
    if mask is None:
        return ids, None
    rank = ids.shape.rank
    if spreads and _arguments.layout(ids) == "dense" and rank and mask.shape.rank == rank - 1:
        mask = tf.broadcast_to(mask[..., None], tf.shape(ids))
    if mask.shape.rank != rank:
        return ids, None
    return _inputs.aligned("mask", _arguments.booleans("mask", mask), "ids", ids)


def as_bags(layer: keras.Layer, name: str, ids: TensorLike, combiner: str | None) -> TensorLike:
    """Marks a vector as one id for each example, where `layer` is known to get batches."""
    if combiner is None or _arguments.rank_of(ids) != 1:
        return ids
    if _batches.gets_batches(layer):
        return _batches.as_batch(ids)
    warn_once(
        layer,
        f"{named(layer)} pools all of {name}, a vector, into one row. If they are "
        f"one id for each example, pass {name.partition('[')[0]}[:, None], or set combiner=None.",
        topic="a vector of ids",
    )
    return ids
