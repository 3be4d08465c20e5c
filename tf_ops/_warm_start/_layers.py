"""Pairs the layers and the weights of two models, and refuses what does not fit."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding._keyed._moving import Move
from tf_ops._embedding._keyed._owners import state_among
from tf_ops._embedding._looked_up import was_looked_up
from tf_ops._embedding._tables import Table, is_table, table_of
from tf_ops._keras._symbolic import VariableArgument
from tf_ops._runtime import _internals
from tf_ops._warm_start import _keys, _settings
from tf_ops._warm_start._arrays import Array, Copy, shape_of
from tf_ops._warm_start._graphs import SAME_STRUCTURE, paired_operations
from tf_ops._warm_start._members import Path, by_path, kind_of, leaves, lined_up
from tf_ops.layers import KeyedEmbeddingBag


class Pairing:
    """Checks `model` against `source`, and changes neither.

    Attributes:
        weights: A copy for each weight, where the shards of a table count as one.
        keys: A copy for the state of each keyed table.
        seeds: A copy for the state of each seed generator.
    """

    def __init__(self, model: keras.Model, source: keras.Model) -> None:
        self.weights: list[Copy] = []
        self.keys: list[_keys.KeysCopy] = []
        self.seeds: list[Copy] = []
        self._moves: dict[Table, Move | None] = {}
        self._old_of: dict[int, Any] = {}
        self._new_of: dict[int, Any] = {}
        self._pair(model, source, ())

    def _is_first_meeting(self, where: str, new: Any, old: Any) -> bool:
        """Notes a pair of layers or weights. What one model shares, the other must share too."""
        is_first = id(new) not in self._old_of
        partners = self._old_of.setdefault(id(new), old), self._new_of.setdefault(id(old), new)
        if partners[0] is not old or partners[1] is not new:
            sharer, other = ("model", "source") if partners[0] is not old else ("source", "model")
            raise ValueError(f"{where} is shared in {sharer}, but not in {other}. {SAME_STRUCTURE}")
        return is_first

    def _pair(self, new: Any, old: Any, names: tuple[str, ...]) -> None:
        noun = "layer" if isinstance(new, keras.Layer) else "op"
        where = f"{noun} {'/'.join(names)!r}" if names else "model"
        if kind_of(new) != kind_of(old):
            raise ValueError(
                f"{where} is of class {kind_of(new)}, but in its place source has {old.name!r} of "
                f"class {kind_of(old)}. {SAME_STRUCTURE}"
            )
        if not self._is_first_meeting(where, new, old):
            return
        _settings.check_layer(where, new, old)
        if isinstance(new, keras.Layer):
            if bool(new.weights) != bool(old.weights) and new.built != old.built:
                unbuilt = "source" if new.built else "model"
                raise ValueError(f"{where} is not built; first call {unbuilt} on a batch of inputs")
            self._pair_children(where, new, old, names)
            self._pair_weights(where, new, old)
            self._pair_keys(new, old)
            self._pair_seeds(new, old)
            _warn_of_foreign_state(where, new)

    def _pair_children(self, where: str, new: Any, old: Any, names: tuple[str, ...]) -> None:
        pairs: list[tuple[Any, Any]] = []
        if isinstance(new, keras.Function):
            for pair in paired_operations(where, new, old):
                self._pair(*pair, (*names, pair[0].name))
                pairs.append(pair)
        now, before = (_children(x, {id(p[i]) for p in pairs}) for i, x in enumerate((new, old)))
        for pair in lined_up(now, before):
            self._pair(*pair, (*names, pair[0].name))
            pairs.append(pair)
        _check_count(where, "layers", now.values(), before.values())
        _warn_of_swaps(where, pairs)

    def _pair_weights(self, where: str, new: Any, old: Any) -> None:
        now, before = _own_weights(new), _own_weights(old)
        if now and before and new.quantization_mode != old.quantization_mode:
            raise ValueError(
                f"{where} holds {new.quantization_mode or 'floats'}, but "
                f"{old.quantization_mode or 'floats'} in source. Quantize both alike, or start "
                "from a source of floats and quantize after warm_start"
            )
        _check_count(where, "weights", now.values(), before.values())
        for first, old_first in lined_up(now, before):
            what = f"{where}: weight {re.sub('^shard_0_', '', first.name)!r}"
            if self._is_first_meeting(what, first, old_first):
                table, old_table = table_of(first), table_of(old_first)
                move = self._moves[table] = _keys.plan(where, table, old_table)
                arrays = table.variables, old_table.variables
                by_rows = _has_row_for_each_id(new, first)
                _check_fit(what, *arrays, by_rows)
                self.weights.append(Copy(*arrays, by_rows, move))

    def _pair_keys(self, new: Any, old: Any) -> None:
        is_keyed = isinstance(new, KeyedEmbeddingBag) and new.built
        if is_keyed and (move := self._moves[new._table]):
            self.keys.append(_keys.KeysCopy(new._table, old._table, move, new.seed))

    def _pair_seeds(self, new: Any, old: Any) -> None:
        now, before = _own_seed_states(new), _own_seed_states(old)
        # A dropout at a rate of 0 has no generator. Another seed asks for other random numbers.
        seed, old_seed = (getattr(x, "seed", None) for x in (new, old))
        if len(now) == len(before) and (not isinstance(seed, int) or seed == old_seed):
            self.seeds.append(Copy(now, before, by_rows=False))


def _children(layer: keras.Layer, known: set[int]) -> dict[Path, Any]:
    """The layers directly within `layer`, but for those whose `id` is `known`."""
    if isinstance(layer, keras.Sequential):  # It also holds an input and a functional twin.
        return {(position,): x for position, x in enumerate(layer.layers)}
    rest = [x for x in _internals.layers_directly_within(layer) if id(x) not in known]
    if isinstance(layer, keras.Function):  # Its attributes list the layers by Keras' order.
        return {(position,): x for position, x in enumerate(rest)}
    return by_path(layer, rest)


def _own(layer: keras.Layer, variables: list[keras.Variable]) -> list[keras.Variable]:
    inner = {id(x) for child in _internals.layers_directly_within(layer) for x in child.variables}
    return [x for x in variables if id(x) not in inner]


def _own_weights(layer: keras.Layer) -> dict[Path, Any]:
    """A table in shards is listed as its first one, and a keyed table as its rows."""
    state = set(map(id, state_among(layer.weights)))
    own = [x for x in _own(layer, layer.weights) if id(x) not in state]
    return by_path(layer, [x for x in own if table_of(x).variables[0] is x])


def _own_seed_states(layer: keras.Layer) -> list[keras.Variable]:
    weights = set(map(id, layer.weights))
    return [x for x in _own(layer, layer.variables) if id(x) not in weights]


def _has_row_for_each_id(layer: keras.Layer, variable: keras.Variable) -> bool:
    if isinstance(layer, keras.layers.Embedding):  # Quantizing and LoRA add weights to its table.
        return tuple(variable.shape[:1]) == (layer.input_dim,)
    is_argument = isinstance(layer, VariableArgument) and len(variable.shape) == 2
    return is_argument or is_table(variable) or was_looked_up(variable)


def _check_count(where: str, what: str, new: Iterable[Any], old: Iterable[Any]) -> None:
    now, before = [x.name for x in new], [x.name for x in old]
    if len(now) != len(before):
        raise ValueError(f"{where} has the {what} {now}, but {before} in source. {SAME_STRUCTURE}")


def _check_fit(what: str, new: Array, old: Array, may_grow: bool) -> None:
    if new[0].dtype != old[0].dtype:
        raise ValueError(
            f"{what} is {new[0].dtype}, but {old[0].dtype} in source. Give the layer its old dtype"
        )
    now, before = shape_of(new), shape_of(old)
    if now == before or (may_grow and now[1:] == before[1:] and now > before):
        return
    advice = 'Only a table, or a weight whose name ends in "embeddings", can gain rows'
    if may_grow:
        advice = "A table keeps its width, and needs at least its old number of rows"
    raise ValueError(f"{what} has shape {now}, but {before} in source. {advice}")


def _warn_of_swaps(where: str, pairs: list[tuple[Any, Any]]) -> None:
    """Names do not pair layers, but a chosen name in another place is most likely a mistake."""
    old_names = {old.name for _, old in pairs}
    for new, old in pairs:
        stem, old_stem = (re.sub(r"_\d+$", "", x.name) for x in (new, old))
        if stem != old_stem and new.name in old_names:  # Generated names differ only in a number.
            warnings.warn(
                f"In {where}, {new.name!r} takes the place of {old.name!r}, though source has a "
                f"{new.name!r} too. Layers pair by order; if these have changed places, restore "
                "the old order.",
                stacklevel=2,
            )
            return


def _warn_of_foreign_state(where: str, layer: keras.Layer) -> None:
    """Keras does not count TensorFlow's own variables and lookup tables among a layer's weights."""
    if type(layer).__module__.split(".")[0] in ("keras", "tf_ops"):
        return
    kinds = tf.Variable | tf.saved_model.experimental.TrackableResource
    is_lookup = isinstance(layer, keras.layers.StringLookup | keras.layers.IntegerLookup)
    for path, x in leaves(_internals.own_attributes(layer)):
        if isinstance(x, kinds) and not is_lookup:
            warnings.warn(
                f"{where} holds {path[0]!r}, a {type(x).__name__}, which is neither copied nor "
                "compared. Use add_weight and Keras' lookup layers, or carry it over yourself.",
                stacklevel=2,
            )
