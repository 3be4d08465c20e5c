from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import keras

from tf_ops._embedding._functions import pool
from tf_ops._keras._symbolic import OpLayer
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments
from tf_ops._tensors._arguments import TensorLike
from tf_ops.layers._embedding_bag import EmbeddingBag


@keras.saving.register_keras_serializable("tf_ops")
class GroupedEmbeddingBag(OpLayer):
    """Many embedding bags in one op. Features may share a table.

    >>> layer = tf_ops.layers.GroupedEmbeddingBag(
    ...     tables={"items": {"input_dim": 1000, "output_dim": 8, "combiner": "mean"}},
    ...     features={"history": "items", "candidate": "items"},
    ... )
    >>> ids = {"history": tf.ragged.constant([[1, 5], []]), "candidate": tf.constant([[7], [9]])}
    >>> layer(ids)["history"].shape
    TensorShape([2, 8])

    Args:
        tables: For each table's name, the arguments of an `EmbeddingBag`.
        features: For each feature's name, the name of its table.

    Call arguments:
        ids: A dict of any of the features, each dense, ragged or sparse.
        weights: A dict for those of them that have weights.

    Returns:
        A dict with the keys of `ids`, in this layer's compute type.
    """

    def __init__(
        self, tables: Mapping[str, Mapping[str, Any]], features: Mapping[str, str], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.supports_jit = True
        for name, value in (("tables", tables), ("features", features)):
            if not all(isinstance(key, str) for key in _dict(name, value)):
                raise TypeError(f"the keys of {name} must be strings, but are {list(value)}")
        self._table_names = sorted(tables)
        self._features = {
            feature: _arguments.choice(f"features[{feature!r}]", table, self._table_names)
            for feature, table in features.items()
        }
        # Saved weights are found by this attribute's name, and by this order.
        self._bags = [self._bag(name, tables[name]) for name in self._table_names]

    def _bag(self, name: str, arguments: Mapping[str, Any]) -> EmbeddingBag:
        defaults = {"name": name.replace("/", "_"), "dtype": self.dtype_policy}
        defaults["trainable"] = self.trainable
        try:
            bag = EmbeddingBag(**{**defaults, **_dict("the arguments", arguments)})
            if bag.activity_regularizer is not None:
                raise ValueError("give activity_regularizer to the grouped layer, not to a table")
            return bag
        except (TypeError, ValueError) as error:
            raise type(error)(f"tables[{name!r}]: {error}") from None

    @property
    def tables(self) -> Mapping[str, EmbeddingBag]:
        """The layer that holds each table: `layer.tables["items"].embeddings`."""
        return MappingProxyType(dict(zip(self._table_names, self._bags, strict=True)))

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)
        if save_type == "checkpoint":  # Keras leaves lists of layers out of these.
            children |= {f"table_{name}": bag for name, bag in self.tables.items()}
        return children

    def build(self, ids_shape: Any = None) -> None:
        for bag in self._bags:
            bag.build()

    def call(
        self, ids: Mapping[str, TensorLike], weights: Mapping[str, TensorLike] | None = None
    ) -> dict[str, TensorLike]:
        weights = _dict("weights", {} if weights is None else weights)
        for feature in _dict("ids", ids):
            _arguments.choice("a key of ids", feature, list(self._features))
        for feature in weights:
            _arguments.choice("a key of weights", feature, list(ids))
        tables, dtype = self.tables, self.compute_dtype
        requests = [
            tables[self._features[key]]._request(value, weights.get(key), dtype, f"[{key!r}]")
            for key, value in ids.items()
        ]
        return dict(zip(ids, pool(requests), strict=True))

    quantized_call = call

    def quantize(
        self, mode: str | None = None, type_check: bool = True, config: Any = None
    ) -> None:
        """Quantizes every table as `EmbeddingBag.quantize` does, or none if one is refused."""
        mode = mode or getattr(config, "mode", None)
        remaining = [bag for bag in self._bags if not _internals.is_quantized(bag)]
        for change in [bag._plan_quantizing(mode) for bag in remaining or self._bags]:
            change()

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        tables, masks = self.tables, previous_mask or {}
        return {
            key: tables[self._features[key]].compute_mask(ids, masks.get(key))
            for key, ids in inputs.items()
        }

    def get_config(self) -> dict[str, Any]:
        tables = {name: bag.get_config() for name, bag in self.tables.items()}
        return {**super().get_config(), "tables": tables, "features": dict(self._features)}


def _dict(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict, but is a {type(value).__name__}")
    return value
