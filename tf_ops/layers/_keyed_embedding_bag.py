"""The layer that pools the rows of a table that is keyed by raw ids."""

import random
import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._embedding import _blocks, _shard_lists, _tables
from tf_ops._embedding._embedding_ops import KeyUse
from tf_ops._embedding._keyed import _editing, _state
from tf_ops._embedding._keyed._checkpoints import KeyedRows
from tf_ops._embedding._keyed._first_rows import first_rows_of
from tf_ops._embedding._keyed._keys import as_keys, checked_padding, padding_bits
from tf_ops._embedding._keyed._lookup import Rules, Shard
from tf_ops._embedding._keyed._owners import state_among
from tf_ops._embedding._keyed._steps import Steps
from tf_ops._embedding._keyed._table import KeyedTable, ShardedKeyedTable, fetch
from tf_ops._embedding._requests import COMBINERS, Request, pool
from tf_ops._embedding._tables import WholeTable
from tf_ops._keras import _call_arguments
from tf_ops._keras._tagger._padding import is_in_tagger
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments
from tf_ops._tensors._arguments import TensorLike
from tf_ops._tensors._checks import shape_of, with_shape
from tf_ops.layers._bag_layer import BagLayer, as_bags, check_not_listed, with_kept

_ROW_ARGUMENTS = ("input_dim", "embeddings_regularizer", "embeddings_constraint", "on_host")


@keras.saving.register_keras_serializable("tf_ops")
class KeyedEmbeddingBag(BagLayer):
    """Looks up raw integers or strings `[..., length]`, and pools them to `[..., output_dim]`.

    It needs no vocabulary. Training gives each new key a row of its own, and once the table is
    full, takes that row from the key that is longest unused. A key that is not held is padding.

    >>> layer = tf_ops.layers.KeyedEmbeddingBag(1000, 8)
    >>> layer(tf.ragged.constant([["ann", "bo"], ["ann"]]), training=True).shape
    TensorShape([2, 8])
    >>> layer.lookup(["bo", "cy"])[1].numpy().tolist()
    [True, False]

    In a functional or Sequential model, keys `[batch]` are one key for each example. Anywhere else
    they are pooled as one bag, with a warning. The table is always in host memory.

    Args:
        capacity: Integer. How many keys the table holds before it evicts one.
        output_dim: Integer. The width of a row.
        embeddings_initializer: Keras initializer, or the name of one: a constant, uniform, normal
            or truncated normal one. It gives each new key's vector. Defaults to "uniform".
        combiner: String or None. "sum", "mean", "sqrtn" or "max", as in `tf_ops.embedding_bag`.
            None does not pool. Defaults to "sum".
        padding_key: Integer or string. A key that is never admitted. Keys that a Keras mask hides
            are padding too. Defaults to None.
        min_count: Integer. A key is admitted at this occurrence in training. Counts may err
            upwards. Defaults to 1.
        num_shards: Integer. Into how many parts the keys are divided by their hash, each with an
            equal share of `capacity`. Under `ParameterServerStrategy` they spread over the
            servers. Defaults to 1.
        seed: Integer. A key's first vector depends on this and on the key alone. Defaults to None,
            for a seed that the table draws and stores.
        mask_unknown: Boolean. In a result of rank 3 or more, whether the Keras mask hides steps
            without a held key, as it hides padding. Loss and metrics skip hidden steps. Within a
            `CRFTagger` they are never hidden. Defaults to True.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`, `dtype` and `trainable`.

    Call arguments:
        keys: Integers or strings; dense, ragged or sparse. The keys of each bag, `[..., length]`.
        weights: Numbers in the layout of `keys`. One factor for each key. Defaults to None.
        training: Boolean. Whether to admit keys, and to count them as used. Defaults to None.

    Raises:
        TypeError: If a size, `min_count` or `seed` is not an integer, `padding_key` is neither an
            integer nor a string, `mask_unknown` is no boolean, or an argument is one that only
            `EmbeddingBag` has.
        ValueError: If a size or `min_count` is below 1, `combiner` is unknown, the initializer is
            of another kind, or there are too many shards for the capacity.
    """

    _converters = _call_arguments.KEYED_BAGS
    _host_reason = "is keyed, and so stays in host memory"
    _table: KeyedTable

    def __init__(
        self,
        capacity: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        *,
        combiner: str | None = "sum",
        padding_key: int | str | None = None,
        min_count: int = 1,
        num_shards: int = 1,
        seed: int | None = None,
        mask_unknown: bool = True,
        **kwargs: Any,
    ) -> None:
        for name in {*_ROW_ARGUMENTS, "weights", "mask_zero", "padding_id"} & kwargs.keys():
            raise TypeError(
                f"a keyed table takes no {name}; it has capacity, padding_key and assign, is "
                "always on the host, and is regularized by the optimizer's weight_decay"
            )
        capacity = _arguments.integer("capacity", capacity, least=1)
        rules = embeddings_initializer, None, None
        super().__init__(capacity, output_dim, *rules, num_shards, on_host=True, **kwargs)
        self.capacity = capacity
        self.combiner = _arguments.choice("combiner", combiner, COMBINERS)
        self.padding_key = checked_padding(padding_key)
        self.min_count = _arguments.integer("min_count", min_count, 1, 2**31 - 1)
        self.seed = None if seed is None else _arguments.integer("seed", seed)
        self.mask_unknown = _arguments.flag("mask_unknown", mask_unknown)
        self._padding = padding_bits(self.padding_key)
        first_rows_of(self.embeddings_initializer)
        blocks, bits = _state.counts_shape(capacity, self.min_count)
        _arguments.integer("num_shards", num_shards, 1, blocks if bits else capacity)
        if (least := -(-capacity // _state.MOST_ROWS)) > self.num_shards:
            raise ValueError(f"capacity = {capacity} needs num_shards = {least} or more")

    def _new_shards(self, bits: int) -> list[keras.Variable]:
        seed = random.getrandbits(63) if self.seed is None else self.seed
        sizes, count = (self.capacity, self.min_count), self.num_shards
        states = [_state.new_state(self.add_weight, *sizes, seed, i, count) for i in range(count)]
        self._take_state(states)
        variables = []
        for index, state in enumerate(states):
            with _blocks.beside(state.keys):
                variables.append(self.add_weight(**self._weight(index, bits, "zeros")))
        return variables

    def _replaced_shards(self, packed: list[tf.Tensor], bits: int) -> list[keras.Variable]:
        """A function that was traced earlier keeps the old rows, so it must keep their keys too."""

        def copied(old: keras.Variable | None) -> Any:
            if old is None:
                return None
            layout = {"name": old.name, "shape": old.shape, "dtype": old.dtype}
            return self._replaced(
                old, _blocks.copies_of(old)[0].read_value(), trainable=False, **layout
            )

        self._take_state([_state.State(*map(copied, x.state)) for x in self._table.shards])
        return super()._replaced_shards(packed, bits)

    def _take_state(self, states: list[_state.State]) -> None:
        first_rows, steps = first_rows_of(self.embeddings_initializer), Steps(self.name, states)
        rules = Rules(self.name, self.min_count, self.num_shards, first_rows, steps)
        # Keras would track the states as an attribute, and checkpoints would list them twice.
        self._with_rows = lambda i, rows: Shard(rows, states[i], rules, i)

    def _hold(self, parts: list[WholeTable]) -> None:
        _shard_lists.patch_wrappers_lists()
        kind = KeyedTable if self.num_shards == 1 else ShardedKeyedTable
        self._table = kind([self._with_rows(i, rows) for i, rows in enumerate(parts)])
        _tables.register(self._table, also_stored_values=True)
        self._embeddings = KeyedRows(self._bounds, self._table)

    def _rows_and_state(self) -> list[keras.Variable]:
        return [*self._table.variables, *state_among(self._table.variables)]

    def _saved_variables(self) -> list[Any]:
        return [*self._rows_and_state(), *self._table.steps.flags]

    def _entries(self) -> dict[str, keras.Variable]:
        """Quantizing changes Keras' order of the weights, and this one stays."""
        own = {id(x): x for x in self._rows_and_state()} if self.built else {}
        variables = own | {id(x): x for x in super()._entries().values()}
        return {str(i): x for i, x in enumerate(variables.values())}

    def _load_in_place_of_floats(self, stored: Any, mode: str) -> None:
        before = state_among(self._table.variables)
        super()._load_in_place_of_floats(stored, mode)
        for old, new in zip(before, state_among(self._table.variables), strict=True):
            old.assign(_internals.stored_value(new))

    def _built_table(self) -> KeyedTable:
        if not self.built:
            self.build()
        return self._table

    def _padding_at(self, path: tuple[Any, ...]) -> int | str | None:
        return self.padding_key

    def call(
        self, keys: TensorLike, weights: TensorLike = None, training: bool | None = None
    ) -> TensorLike:
        """Pools the rows of each bag.

        Args:
            keys: Integers or strings; dense, ragged or sparse. The bags, `[..., length]`.
            weights: Numbers in the layout of `keys`. One factor for each key. Defaults to None.
            training: Boolean. Whether to admit keys, and to count them as used. A frozen or
                quantized layer does neither. Defaults to None.

        Returns:
            `[..., output_dim]`, in the layer's compute type. A bag without a held key gives zeros.
            A result of rank 3 or more has a Keras mask.

        Raises:
            TypeError: If `keys` is a list of tensors, holds floats, or is of another kind than
                `padding_key`, or if `training` is a symbolic tensor.
            ValueError: If `weights` has another shape than `keys`, or is given with "max".
        """
        check_not_listed("keys", keys)
        return pool([self._request(self, keys, weights, self.combiner, training=training)])[0]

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
        argument = "keys" if layer is self else "ids"
        mask, name = _internals.keras_mask(ids), f"{argument}{label}"
        keys, kept = with_kept(self._keys(name, ids), mask, spreads=True)
        if tf.is_symbolic_tensor(training):
            raise TypeError("training must be True, False or None, but is a symbolic tensor")
        table, dtype = self._table, tf.as_dtype(layer.compute_dtype)
        table.steps.note_call(training)
        admits = bool(training) and self.trainable and table.variables[0].trainable
        kept = None if kept is None else tf.reshape(kept, [-1])
        use = KeyUse(admits, kept, masks_unknown=self.mask_unknown and not is_in_tagger())
        keys = as_bags(layer, name, keys, combiner)
        return Request(table, dtype, keys, weights, combiner, self._padding, label, argument, use)

    def _keys(self, name: str, given: Any) -> TensorLike:
        is_text = isinstance(self.padding_key, str)
        x = _arguments.discrete(name, given, tf.string if is_text else tf.int64)
        keys = as_keys(name, x)
        has_values = _arguments.flat_values(x).shape.num_elements() != 0
        if self.padding_key is not None and is_text != (x.dtype == tf.string) and has_values:
            raise TypeError(
                f"{name} has dtype {x.dtype.name}, so none of it can be padding_key = "
                f"{self.padding_key!r}"
            )
        return keys

    def _mask(self, inputs: Any, previous_mask: Any, combiner: str | None) -> Any:
        return None  # The mask depends on which keys are held, so the call sets it.

    def lookup(self, keys: TensorLike) -> tuple[TensorLike, TensorLike]:
        """Reads the vector of each key, and changes nothing.

        Args:
            keys: Integers or strings; dense, ragged or sparse, of any rank.

        Returns:
            The vectors `[..., output_dim]`, with zeros for keys that are not held, and booleans
            `[...]` that tell which are. Both are ragged for ragged keys, and else dense. The
            vectors have the table's type, or float32 if it is quantized.

        Raises:
            TypeError: If `keys` holds neither integers nor strings.
        """
        keys = as_keys("keys", keys)
        values = _arguments.flat_values(keys)
        vectors, found = fetch(self._built_table(), tf.reshape(values, [-1]), self._padding)
        outer = keys.dense_shape if isinstance(keys, tf.SparseTensor) else shape_of(values)
        shape = tf.concat([outer, [self.output_dim]], 0)
        if isinstance(keys, tf.SparseTensor):
            found = tf.scatter_nd(keys.indices, tf.cast(found, tf.int32), outer) > 0
            return tf.scatter_nd(keys.indices, vectors, shape), found
        vectors = tf.ensure_shape(tf.reshape(vectors, shape), values.shape + [self.output_dim])
        found = tf.ensure_shape(tf.reshape(found, outer), values.shape)
        return _arguments.with_flat_values(keys, vectors), _arguments.with_flat_values(keys, found)

    def items(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Reads all that the table holds, in the order of its rows.

        Returns:
            The keys, as int64 `[size]`, and their vectors `[size, output_dim]`. A string is given
            as its fingerprint, and a uint64 as the int64 with the same bits.

        Raises:
            RuntimeError: If it is called while a `tf.function` is being traced.
        """
        table = self._eager_table("items")
        keys = tf.concat(list(map(_editing.held_keys, table.shards)), 0)
        vectors, found = fetch(table, keys, None)
        if tf.reduce_all(found):
            return keys, vectors
        return keys[found], vectors[found]  # Another thread has evicted keys meanwhile.

    def assign(self, keys: TensorLike, vectors: TensorLike) -> None:
        """Gives keys these vectors, and admits those that are new, whatever `min_count` is.

        The keys count as used by the last step, and may evict others. A key that was held keeps
        its optimizer slots. The padding key is left out.

        Args:
            keys: Dense integers or strings, of any rank. Of a repeated key, the last counts.
            vectors: Dense numbers. A vector for each key, `[..., output_dim]`.

        Raises:
            TypeError: If `keys` holds neither integers nor strings, or `vectors` no numbers.
            ValueError: If `vectors` has another shape.
            tf.errors.InvalidArgumentError: If there are more distinct keys than the table or one
                of its shards holds, or a quantized table is given NaN. Nothing has changed then.
        """
        table, dim = self._built_table(), self.output_dim
        keys = _arguments.dense("keys", as_keys("keys", keys))
        rows = _arguments.dense("vectors", _arguments.floats("vectors", vectors, table.dtype))
        rows = _arguments.with_hidden_axes(vectors, rows, keys.shape + [dim])
        _arguments.check_shape("vectors", rows, keys.shape + [dim])
        rows = with_shape("vectors", rows, "keys", tf.concat([shape_of(keys), [dim]], 0))
        keys, rows = tf.reshape(keys, [-1]), tf.reshape(rows, [-1, dim])
        if table.bits:
            rows = self._packed(rows, table.bits, 0, "")
        if self._padding is not None:
            keys, rows = keys[keys != self._padding], rows[keys != self._padding]
        refused = _editing.assign(table, keys, rows)
        if tf.executing_eagerly() and refused:
            warnings.warn(
                f"layer {self.name!r} has refused {refused} of the keys, because a training step "
                "that its optimizer has not ended yet uses the other rows",
                stacklevel=2,
            )

    def remove(self, keys: TensorLike) -> tf.Tensor:
        """Removes keys, and clears their vectors. Those that are not held are ignored.

        Args:
            keys: Integers or strings; dense, ragged or sparse, of any rank.

        Returns:
            How many keys have gone, as an int64 scalar.

        Raises:
            TypeError: If `keys` holds neither integers nor strings.
        """
        values = _arguments.flat_values(as_keys("keys", keys))
        return _editing.remove(self._built_table(), tf.reshape(values, [-1]))

    def expire(self, max_age: int) -> tf.Tensor:
        """Removes the keys that the last `max_age` training steps did not use.

        Unlike a step, this reads the age of every row.

        Args:
            max_age: Integer, 0 or more. How many steps a key may have gone unused.

        Returns:
            How many keys have gone, as an int64 scalar.

        Raises:
            TypeError: If `max_age` is not an integer.
            ValueError: If `max_age` is negative.
        """
        max_age = _arguments.integer("max_age", max_age, least=0)
        return _editing.remove(self._built_table(), tf.zeros([0], tf.int64), max_age)

    def stats(self) -> dict[str, int]:
        """Tells how full the table is, and what has happened to it since it was first built.

        Returns:
            A dict of integers. "size" and "capacity" are numbers of keys. "admitted" counts the
            keys that got a row, "evicted" those that lost theirs to another, and "refused" those
            that found none. "steps" counts the training steps.

        Raises:
            RuntimeError: If it is called while a `tf.function` is being traced.
        """
        each = [x.state.read_counters() for x in self._eager_table("stats").shards]
        names = ("size", "admitted", "evicted", "refused")
        totals = {name: sum(getattr(x, name) for x in each) for name in names}
        steps = max(x.steps + x.is_step_running for x in each)
        return {"size": totals.pop("size"), "capacity": self.capacity, **totals, "steps": steps}

    def _eager_table(self, method: str) -> KeyedTable:
        if not tf.executing_eagerly():
            raise RuntimeError(f"{method} of layer {self.name!r} does not work in a tf.function")
        return self._built_table()

    def _check_entries(self, stored: Any, entries: dict[str, keras.Variable]) -> None:
        """Keys and rows that came from different files would give wrong vectors."""
        for key, variable in entries.items():
            entry = stored.peek(key)
            if np.shape(entry) != tuple(variable.shape):
                raise ValueError(
                    f"layer {self.name!r} needs {variable.name} of shape {tuple(variable.shape)}, "
                    f"but the file has {np.shape(entry)}; load it with the capacity, output_dim, "
                    "min_count, num_shards and quantizing that it was saved with, and then use "
                    "tf_ops.warm_start"
                )

    def get_config(self) -> dict[str, Any]:
        """Returns the layer's arguments, as a dict that `from_config` takes."""
        config = {k: x for k, x in super().get_config().items() if k not in _ROW_ARGUMENTS}
        own = ("capacity", "combiner", "padding_key", "min_count", "seed", "mask_unknown")
        return config | {name: getattr(self, name) for name in own}
