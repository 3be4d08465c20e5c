"""The layer that pools the rows of many tables in one op."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._embedding._requests import COMBINERS, Request, pool, pool_concatenated
from tf_ops._keras import _batches, _call_arguments
from tf_ops._keras._symbolic import OpLayer
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments
from tf_ops._tensors._arguments import TensorLike
from tf_ops.layers._bag_layer import BagLayer, made_once
from tf_ops.layers._embedding_bag import EmbeddingBag
from tf_ops.layers._keyed_embedding_bag import KeyedEmbeddingBag
from tf_ops.layers._model_quantizing import SameCallWhenQuantized, let_filters_reach_tables

# A config lists the features under this key too, because YAML and some JSON writers sort a dict.
_ORDER = "_feature_order"


@keras.saving.register_keras_serializable("tf_ops")
class GroupedEmbeddingBag(OpLayer, SameCallWhenQuantized, _internals.QuantizedByParts):
    """Many embedding bags in one op. Features may share a table.

    >>> layer = tf_ops.layers.GroupedEmbeddingBag(
    ...     tables={"items": {"input_dim": 1000, "output_dim": 8, "combiner": "mean"}},
    ...     features={"history": "items", "candidate": "items"},
    ... )
    >>> ids = {"history": tf.ragged.constant([[1, 5], []]), "candidate": tf.constant([[7], [9]])}
    >>> layer(ids)["history"].shape
    TensorShape([2, 8])

    A model with one id for each feature is fastest with one matrix in, and one out:

    >>> layer = tf_ops.layers.GroupedEmbeddingBag(
    ...     tables={x: {"input_dim": 1000, "output_dim": 8} for x in ("users", "items")},
    ...     features={"user": "users", "item": "items"},
    ...     concatenate=True,
    ... )
    >>> layer(tf.constant([[3, 7], [4, 9], [3, 1]])).shape
    TensorShape([3, 16])

    Args:
        tables: Dict. For each table's name, a dict of the arguments of an `EmbeddingBag`. With
            `capacity` in place of `input_dim`, they are those of a `KeyedEmbeddingBag`.
        features: Dict. For each feature's name, the name of its table, or a dict
            `{"table": name, "combiner": ...}` for another combiner than the table's.
        concatenate: Boolean. Whether to give one matrix `[batch, sum of widths]`, in the order of
            `features`. Each call then needs ids `[batch, length]` or `[batch]` for every feature.
            Defaults to False.
        **kwargs: Arguments of `keras.layers.Layer`. The tables inherit `dtype` and `trainable`.

    Call arguments:
        ids: Dict. For any of the features, its ids `[..., length]`; dense, ragged or sparse. Or one
            matrix `[batch, features]`, with a column for each feature in the order of `features`.
            A model makes a matrix of a DataFrame and loses its names, so select them in that order.
        weights: Dict. For some of those features, numbers in the layout of their ids. With a matrix
            of ids, a matrix of the same shape. Defaults to None.
        training: Boolean. Whether keyed tables admit keys. Defaults to None.

    Returns:
        A dict with the pooled rows for each given feature, or with `concatenate` one matrix. They
        have this layer's compute type.

    Raises:
        TypeError: If `tables` or `features` is not a dict with strings as keys, or an argument of
            a table has the wrong type.
        ValueError: If a feature names no table, an unknown combiner or another key, or
            `EmbeddingBag` refuses a table's arguments, or these include `activity_regularizer`.
            With `concatenate`, also if there is no feature, or one has the combiner None.
    """

    _converters = _call_arguments.GROUPED_BAGS

    def __init__(
        self,
        tables: Mapping[str, Mapping[str, Any]],
        features: Mapping[str, str | Mapping[str, Any]],
        *,
        concatenate: bool = False,
        **kwargs: Any,
    ) -> None:
        stored_order = kwargs.pop(_ORDER, ())
        super().__init__(**kwargs)
        for name, value in (("tables", tables), ("features", features)):
            if not all(isinstance(key, str) for key in _dict(name, value)):
                raise TypeError(f"the keys of {name} must be strings, but are {list(value)}")
        self._table_names = sorted(tables)
        self._concatenate = _arguments.flag("concatenate", concatenate)
        order = dict.fromkeys([*(x for x in stored_order if x in features), *features])
        known = dict.fromkeys(self._table_names)
        self._features = {x: _checked_feature(x, features[x], known) for x in order}
        # Saved weights are found by this attribute's name, and by this order.
        self._bags = [self._bag(name, tables[name]) for name in self._table_names]
        self.supports_jit = not any(isinstance(x, KeyedEmbeddingBag) for x in self._bags)
        if self._concatenate:
            self._check_can_concatenate()
        let_filters_reach_tables(GroupedEmbeddingBag)

    def _check_can_concatenate(self) -> None:
        if not self._features:
            raise ValueError("concatenate = True needs a feature, but features is empty")
        for feature, _, combiner in self._lookups(self._features):
            if combiner is None:
                raise ValueError(
                    f"concatenate = True needs pooled features, but {feature!r} has the combiner "
                    "None; for one id in each example, use 'sum'"
                )

    def _lookups(self, features: Iterable[str]) -> Iterator[tuple[str, BagLayer, str | None]]:
        """Each of these features, with its table and its combiner."""
        tables = self.tables
        for feature in features:
            entry = self._features[feature]
            if isinstance(entry, str):
                yield feature, tables[entry], tables[entry].combiner
            else:
                yield feature, tables[entry["table"]], entry["combiner"]

    def _padding_at(self, path: tuple[Any, ...]) -> Any:
        """With which id an export may pad the tensor at `path` of the ids. A matrix has none."""
        return next((bag._padding_at(()) for _, bag, _ in self._lookups(path)), None)

    def _bag(self, name: str, arguments: Mapping[str, Any]) -> BagLayer:
        defaults = {"name": name.replace("/", "_"), "dtype": self.dtype_policy}
        defaults["trainable"] = self.trainable
        try:
            config = {**defaults, **_dict("the arguments", arguments)}
            with keras.name_scope(self.name):  # A table with `weights` gets its path right here.
                kind = KeyedEmbeddingBag if "capacity" in config else EmbeddingBag
                bag = made_once(lambda x: kind(**x), config)
            bag._is_in_group = True
            if bag.activity_regularizer is not None:
                raise ValueError("give activity_regularizer to the grouped layer, not to a table")
            return bag
        except (TypeError, ValueError) as error:
            raise type(error)(f"tables[{name!r}]: {error}") from None

    @property
    def tables(self) -> Mapping[str, Any]:
        """The layer that holds each table: `layer.tables["items"].embeddings`."""
        return MappingProxyType(dict(zip(self._table_names, self._bags, strict=True)))

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)
        if save_type == "checkpoint":  # Keras leaves a list of layers out of checkpoints.
            children |= {f"table_{name}": bag for name, bag in self.tables.items()}
        return children

    def build(self, ids_shape: Any = None) -> None:
        """Makes every table. The first call of the layer does this.

        Args:
            ids_shape: Shapes. Unused, because no table depends on them. Defaults to None.
        """
        for bag in self._bags:
            bag.build()

    def call(
        self,
        ids: Mapping[str, TensorLike] | TensorLike,
        weights: Mapping[str, TensorLike] | TensorLike | None = None,
        training: bool | None = None,
    ) -> dict[str, TensorLike] | tf.Tensor:
        """Pools the bags of each given feature.

        Args:
            ids: Dict. For any of the features, its ids `[..., length]`; dense, ragged or sparse. Or
                one matrix `[batch, features]`.
            weights: Dict. For some of those features, numbers in the layout of their ids. With a
                matrix of ids, a matrix of the same shape. Defaults to None.
            training: Boolean. Whether keyed tables admit keys. Defaults to None.

        Returns:
            A dict with `[..., output_dim]` for each given feature, or with `concatenate` one matrix
            `[batch, sum of widths]`. They have this layer's compute type.

        Raises:
            TypeError: If `ids` is neither a dict nor a dense tensor, `weights` is of another kind
                than `ids`, or an entry has the wrong type.
            ValueError: If a key of `ids` is no feature, a key of `weights` is not in `ids`, some
                weights have another shape than their ids, a matrix has not one column for each
                feature, or `concatenate` lacks a feature.
            tf.errors.InvalidArgumentError: If an id is not in its table.
        """
        ask = self._requests_by_key if isinstance(ids, Mapping) else self._requests_by_column
        if not self._concatenate:
            requests = ask(ids, weights, training)
            return dict(zip(requests, pool(list(requests.values())), strict=True))
        with _batches.given_to(self):  # The result has a row for each example, so a vector is one.
            requests = ask(ids, weights, training)
        if missing := [x for x in self._features if x not in requests]:
            raise ValueError(f"concatenate = True needs every feature, but ids lacks {missing}")
        widths = [bag.output_dim for _, bag, _ in self._lookups(self._features)]
        return pool_concatenated([requests[x] for x in self._features], widths)

    def _requests_by_key(self, ids: Any, weights: Any, training: Any) -> dict[str, Request]:
        weights = _dict("weights", {} if weights is None else weights)
        for feature in ids:
            _arguments.choice("a key of ids", feature, self._features)
        for feature in weights:
            _arguments.choice("a key of weights", feature, ids)
        return {
            key: bag._request(self, ids[key], weights.get(key), combiner, f"[{key!r}]", training)
            for key, bag, combiner in self._lookups(ids)
        }

    def _requests_by_column(self, ids: Any, weights: Any, training: Any) -> dict[str, Request]:
        mask = _internals.keras_mask(ids)
        ids, count = _matrix("ids", ids, len(self._features)), len(self._features)
        bags = [bag for _, bag, _ in self._lookups(self._features)]
        # Floats are converted once for all columns. A keyed table refuses them itself.
        if all(isinstance(bag, EmbeddingBag) for bag in bags):
            ids = max(bags, key=lambda x: x.input_dim)._integer_ids(ids)
        columns = tf.split(ids, count, axis=1)
        if mask is not None and mask.shape.rank == 2:
            for column, kept in zip(columns, tf.split(mask, count, axis=1), strict=True):
                _internals.set_keras_mask(column, kept)
        each = [None] * count
        if weights is not None:
            each = tf.split(_matrix("weights", weights, count), count, axis=1)
        # A feature that is not pooled gives the same for one id as its sum.
        return {
            key: bag._request(self, columns[i], each[i], combiner or "sum", f"[:, {i}]", training)
            for i, (key, bag, combiner) in enumerate(self._lookups(self._features))
        }

    quantized_call = call

    def _is_all_quantized(self) -> bool:
        return self.built and all(bag._holds_codes for bag in self._bags)

    def quantize(
        self, mode: str | None = None, type_check: bool = True, config: Any = None
    ) -> None:
        """Quantizes every table as `EmbeddingBag.quantize` does, or none if one is refused.

        Args:
            mode: String. "int8" or "int4". Defaults to None, which takes the mode of `config`.
            type_check: Boolean. Unused; Keras passes it. Defaults to True.
            config: Keras quantization config. Only its `mode` is read. Defaults to None.

        Raises:
            ValueError: If the layer is not built, or all its tables are quantized already.
            NotImplementedError: If the mode is another one.
            tf.errors.InvalidArgumentError: If a row holds NaN or infinity.
        """
        mode = mode or getattr(config, "mode", None)
        remaining = [bag for bag in self._bags if not bag._holds_codes]
        for change in [bag._plan_quantizing(mode) for bag in remaining or self._bags]:
            change()

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        """Works out the mask of each feature, as `EmbeddingBag.compute_mask` does.

        Args:
            inputs: Dict or matrix. The ids of each feature.
            previous_mask: Dict. The mask of each feature's ids, or None. Defaults to None.

        Returns:
            A dict with a mask or None for each key of `inputs`. None if the ids or the result are
            one matrix.
        """
        if self._concatenate or not isinstance(inputs, Mapping):
            return None
        masks = previous_mask or {}
        return {
            key: bag._mask(inputs[key], masks.get(key), combiner)
            for key, bag, combiner in self._lookups(inputs)
        }

    def get_config(self) -> dict[str, Any]:
        """Returns the layer's arguments, as a dict that `from_config` takes."""
        tables = {name: bag.get_config() for name, bag in self.tables.items()}
        features = {k: x if isinstance(x, str) else dict(x) for k, x in self._features.items()}
        config = {**super().get_config(), "tables": tables, "features": features}
        return config | {"concatenate": self._concatenate, _ORDER: list(features)}


def _checked_feature(feature: str, entry: Any, tables: Collection[str]) -> str | dict[str, Any]:
    name = f"features[{feature!r}]"
    if not isinstance(entry, Mapping):
        return _arguments.choice(name, entry, tables)
    for key in entry:
        _arguments.choice(f"a key of {name}", key, ["table", "combiner"])
    table = _arguments.choice(f"{name}['table']", entry.get("table"), tables)
    if "combiner" not in entry:
        return table
    combiner = _arguments.choice(f"{name}['combiner']", entry["combiner"], COMBINERS)
    return {"table": table, "combiner": combiner}


def _dict(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict, but is a {type(value).__name__}")
    return value


def _matrix(name: str, value: Any, features: int) -> tf.Tensor:
    """Checks an argument that has a column for each feature."""
    if not features or not isinstance(value, tf.Tensor | tf.Variable | keras.Variable | np.ndarray):
        wanted = "a dict, or a dense matrix" if name == "ids" else "a dense matrix like ids,"
        kind = "Tensor" if isinstance(value, tf.Tensor) else type(value).__name__
        raise TypeError(f"{name} must be {wanted} with a column for each feature, but is a {kind}")
    value = _arguments.tensor(name, value, tf.int64)
    if not value.shape.is_compatible_with([None, features]):
        raise ValueError(
            f"{name} must be a dict, or have shape [batch, {features}] with a column for each "
            f"feature, but has shape {value.shape}"
        )
    return value if value.shape[1:] == [features] else tf.ensure_shape(value, [None, features])
