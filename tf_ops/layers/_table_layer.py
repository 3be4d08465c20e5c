"""The base of the layers that own an embedding table: it builds, quantizes and stores it."""

import contextlib
import functools
import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._embedding import _blocks, _quantized, _shard_lists, _shards, _tables
from tf_ops._embedding._initial_values import given_matrix, shard_initializer, whole_initializer
from tf_ops._embedding._quantized import QuantizedTable, row_bytes
from tf_ops._embedding._sharded_table import ShardedTable
from tf_ops._embedding._tables import WholeTable, table_of
from tf_ops._embedding._weight_files import read_variables, write_variables
from tf_ops._keras._symbolic import OpLayer
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments
from tf_ops.layers._model_quantizing import count_whole_tables
from tf_ops.layers._stored_table import StoredTable, record_format
from tf_ops.layers._table_placement import in_any_type, on_the_host

_BITS = {"int8": 8, "int4": 4}


def _bits(mode: Any) -> int:
    if mode not in _BITS:  # `model.quantize` skips a layer that raises this kind of error.
        raise NotImplementedError(f"mode = {mode!r} is not one of 'int8', 'int4'")
    return _BITS[mode]


def _check_row_by_row(name: str, rule: Any) -> None:
    """Refuses a constraint or regularizer that needs all rows. Keras gives it one shard."""
    norms = keras.constraints.MaxNorm | keras.constraints.MinMaxNorm | keras.constraints.UnitNorm
    spans_rows = isinstance(rule, norms) and keras.tree.flatten(rule.axis) not in ([1], [-1])
    if spans_rows or isinstance(rule, keras.regularizers.OrthogonalRegularizer):
        raise ValueError(
            f"{name} = {type(rule).__name__}({rule.get_config()}) works across rows, which a table "
            "with several shards does not allow; a norm of each row, with axis=1, does work"
        )


class TableLayer(OpLayer):
    """Holds an embedding table: whole or in shards, as floats or quantized."""

    _host_reason = "has on_host=True"

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any,
        embeddings_regularizer: Any,
        embeddings_constraint: Any,
        num_shards: int,
        *,
        weights: Any = None,
        on_host: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.input_dim = _arguments.integer("input_dim", input_dim, least=1)
        self.output_dim = _arguments.integer("output_dim", output_dim, least=1)
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.embeddings_regularizer = keras.regularizers.get(embeddings_regularizer)
        self.embeddings_constraint = keras.constraints.get(embeddings_constraint)
        self.num_shards = _arguments.integer("num_shards", num_shards, 1, self.input_dim)
        self.supports_jit = self.num_shards == 1
        if self.num_shards > 1:
            _check_row_by_row("embeddings_constraint", self.embeddings_constraint)
            _check_row_by_row("embeddings_regularizer", self.embeddings_regularizer)
        self.on_host = _arguments.flag("on_host", on_host)
        self.supports_jit &= not self.on_host  # Keras may choose XLA before the layer is built.
        self._given: np.ndarray | None = None
        if weights is not None:
            self._given = given_matrix(weights, (self.input_dim, self.output_dim))
            with _internals.at_once():
                if type(self).build is TableLayer.build:
                    self.build()
                else:  # A subclass's `build` needs its attributes, and so waits for a call.
                    TableLayer.build(self)
            self._given = None

    @property
    def embeddings(self) -> keras.Variable | QuantizedTable:
        """The table `[input_dim, output_dim]`: a variable, or a `QuantizedTable`.

        Raises:
            AttributeError: If the layer is not built, or has several `shards`.
        """
        if self.num_shards > 1:
            raise AttributeError(
                f"layer {self.name!r} has num_shards = {self.num_shards}, so its table is not one "
                "variable; use .shards"
            )
        return self.shards[0]

    @property
    def shards(self) -> tuple[keras.Variable | QuantizedTable, ...]:
        """The table's ranges of rows, in order: variables, or a `QuantizedTable` for each.

        Where the rows do not divide evenly, the first shards have one more.

        Raises:
            AttributeError: If the layer is not built.
        """
        if not self.built:
            raise AttributeError(f"layer {self.name!r} has no embeddings until it is built")
        variables, bits = self._table.variables, self._table.bits
        return tuple(QuantizedTable(x, self.output_dim, bits) if bits else x for x in variables)

    @property
    def _holds_codes(self) -> bool:
        """A quantized policy does not tell this: setting one is also a way to ask for codes."""
        return self.built and self._table.bits > 0

    @property
    def _bounds(self) -> tuple[int, ...]:
        return _shards.even_bounds(self.input_dim, self.num_shards)

    def build(self, ids_shape: Any = None) -> None:
        """Makes the table, unless the layer has one. The first call of the layer does this.

        Args:
            ids_shape: Shape. Unused, because the table does not depend on it. Defaults to None.

        Raises:
            ValueError: If the table has shards, and its initializer cannot fill it block by block,
                or if `on_host` is set and a strategy puts variables on another device.
            TypeError: If the layer's type is not float16, bfloat16, float32 or float64.
        """
        if hasattr(self, "_table"):
            return
        bits = 0 if self.quantization_mode is None else _bits(self.quantization_mode)
        _tables.check_floats("embeddings", tf.as_dtype(self.variable_dtype))
        if self.variable_dtype == "float16":  # A waiting checkpoint is read as a weight is added.
            _internals.offer_restores_to(_shards.restore_float16)
        anywhere = contextlib.nullcontext()
        place = on_the_host(self.name, self._host_reason) if self.on_host else anywhere
        with _internals.never_put_off():
            with place, in_any_type():
                variables = self._new_shards(bits)
            self._keep(variables, bits)
        self.supports_jit &= all(map(_internals.is_within_reach_of_xla, self.weights))

    def _keep(self, variables: list[keras.Variable], bits: int) -> None:
        if bits:
            _internals.mark_quantized(self)
            count_whole_tables(TableLayer)
        self._hold([WholeTable(x, bits, self.output_dim) for x in variables])

    def _hold(self, parts: list[WholeTable]) -> None:
        """Makes `parts` the table. Checkpoints find them as `_embeddings`, in any number."""
        if is_sharded := self.num_shards > 1:
            _shard_lists.patch_wrappers_lists()
        self._table: _tables.Table = ShardedTable(parts, self._bounds) if is_sharded else parts[0]
        _tables.register(self._table)
        (first,) = parts[0].variables
        self._embeddings = _shards.Shards(self._bounds, self._table) if is_sharded else first

    def _saved_variables(self) -> list[Any]:
        """All that a saved function may capture of the table."""
        return list(self._table.variables)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)
        if save_type == "savedmodel" and isinstance(children.get("_embeddings"), _shards.Shards):
            children["_embeddings"] = self._saved_variables()
        return children

    def _new_shards(self, bits: int) -> list[keras.Variable]:
        return [self._new_shard(index, bits) for index in range(self.num_shards)]

    def _new_shard(self, index: int, bits: int) -> keras.Variable:
        first_row, shape = self._bounds[index], (self.input_dim, self.output_dim)
        initializer: Any
        if self._given is not None:
            initializer = functools.partial(self._copied, self._given, first_row, bits)
        elif bits:
            initializer = "zeros"
        elif self.num_shards == 1:
            initializer = whole_initializer(self.embeddings_initializer, shape)
        else:
            initializer = shard_initializer(self.embeddings_initializer, shape, first_row)
        # A graph would work out all blocks at once. A user's own initializer may need the graph.
        with (
            contextlib.nullcontext()
            if initializer is self.embeddings_initializer
            else tf.init_scope()
        ):
            return self.add_weight(**self._weight(index, bits, initializer))

    def _copied(
        self, matrix: np.ndarray, first_row: int, bits: int, shape: Any, dtype: Any
    ) -> tf.Tensor:
        """A shard's rows of `matrix`, in the type of the layer, or packed."""
        floats = tf.as_dtype(self.variable_dtype).as_numpy_dtype

        def block(part: slice) -> Any:
            rows = np.ascontiguousarray(matrix[part], floats)
            return self._packed(rows, bits, part.start, "a block of weights") if bits else rows

        parts = _blocks.row_blocks((shape[0], self.output_dim), first_row)
        return _blocks.joined(map(block, parts), shape, dtype)

    def _weight(self, index: int, bits: int, initializer: Any) -> dict[str, Any]:
        """The arguments of `add_weight` for one shard."""
        name = "embeddings" if self.num_shards == 1 else f"shard_{index}_embeddings"
        rows = range(*self._bounds[index : index + 2])
        if bits:
            layout = {"shape": (len(rows), row_bytes(self.output_dim, bits)), "dtype": "uint8"}
            return {"name": name, "initializer": initializer, "trainable": False, **layout}
        return {
            "name": name,
            "shape": (len(rows), self.output_dim),
            "initializer": initializer,
            "regularizer": self.embeddings_regularizer,
            "constraint": self.embeddings_constraint,
            "autocast": False,  # A mixed policy would cast the whole table at every step.
        }

    def quantize(
        self, mode: str | None = None, type_check: bool = True, config: Any = None
    ) -> None:
        """Packs the table into "int8" or "int4" rows, for serving. `model.quantize` calls this.

        A table so narrow that its rows would not shrink stays as it is.

        Args:
            mode: String. "int8" or "int4". Defaults to None, which takes the mode of `config`.
            type_check: Boolean. Unused; Keras passes it. Defaults to True.
            config: Keras quantization config. Only its `mode` is read. Defaults to None.

        Raises:
            ValueError: If the layer is not built, or is quantized already.
            NotImplementedError: If the mode is another one.
            tf.errors.InvalidArgumentError: If a row holds NaN or infinity. The layer is unchanged.
        """
        self._plan_quantizing(mode or getattr(config, "mode", None))()

    def _plan_quantizing(self, mode: Any, only_to_shrink: bool = True) -> Callable[[], None]:
        """Does all that can fail, and returns the step that changes the layer."""
        if not self.built:
            raise ValueError(f"layer {self.name!r} must be built before it is quantized")
        if self._holds_codes:
            raise ValueError(f"layer {self.name!r} is already quantized")
        bits, compute, stored = _bits(mode), self.compute_dtype, self.variable_dtype
        float_bytes = self.output_dim * tf.as_dtype(stored).size
        shrinks = row_bytes(self.output_dim, bits) < float_bytes
        if only_to_shrink and self.quantization_mode is None and not shrinks:
            return lambda: None
        packed = [
            self._packed(shard, bits, self._bounds[i], f"shard {i}" if self.num_shards > 1 else "")
            for i, shard in enumerate(self._table.variables)
        ]
        source = compute if compute == stored else f"mixed_{compute}"
        if (mode, compute) == ("int8", "float16"):  # Keras has no such policy.
            source = "float32"
        policy = keras.dtype_policies.get(f"{mode}_from_{source}")

        def change() -> None:
            self._keep(self._replaced_shards(packed, bits), bits)
            self.dtype_policy = policy

        return change

    def _packed(self, rows: Any, bits: int, first_row: int, part: str) -> tf.Tensor:
        try:
            return _quantized.pack(rows, bits)[0]
        except tf.errors.InvalidArgumentError as error:
            where = f"layer {self.name!r}"
            if part:
                where += f", counting from row {first_row}, the first of {part}"
            raise tf.errors.InvalidArgumentError(None, None, f"{where}: {error.message}") from None

    def _replaced_shards(self, packed: list[tf.Tensor], bits: int) -> list[keras.Variable]:
        return [
            self._replaced(old, rows, **self._weight(index, bits, None))
            for index, (old, rows) in enumerate(zip(self._table.variables, packed, strict=True))
        ]

    def _replaced(self, old: keras.Variable, value: tf.Tensor, **weight: Any) -> keras.Variable:
        weight["initializer"] = lambda shape, dtype: value
        with _blocks.beside(old), in_any_type():
            return _internals.replace_weight(self, old, **weight)

    def _entries(self) -> dict[str, keras.Variable]:
        """The layer's own variables, under the keys that Keras gives them in a file."""
        entries: dict[str, keras.Variable] = {}
        super().save_own_variables(entries)
        return entries

    def save_own_variables(self, store: Any) -> None:
        """Writes the table. Keras calls this when it saves a model or its weights.

        Args:
            store: Dict-like. Gets an entry for each shard, and the format of quantized rows.
        """
        write_variables(store, self._entries())
        if self._holds_codes:
            record_format(store, self.output_dim, self._table.bits)

    def load_own_variables(self, store: Any) -> None:
        """Reads the table. Keras calls this when it loads a model or its weights.

        Quantized rows quantize a layer of floats, with a warning.

        Args:
            store: Dict-like. What `save_own_variables` wrote.

        Raises:
            ValueError: If the stored table has other shards, rows or width, or if the layer is
                quantized and the stored table is not in the same mode.
        """
        stored, count = StoredTable(store), len(self._entries())
        is_whole = self.built and len(stored.keys()) == count
        if not is_whole or (count > self.num_shards and not stored.put_codes_first()):
            self._load(stored)
            return
        modes = [f"int{n}" for n in stored.checked_bits(self.name, self._bounds, self.output_dim)]
        if self._holds_codes and self.quantization_mode not in modes:
            raise ValueError(
                f"layer {self.name!r} is quantized to {self.quantization_mode}, but the stored "
                f"table is {modes[0] if modes else 'of floats; load it first, and then quantize'}"
            )
        if modes and not self._holds_codes:
            self._load_in_place_of_floats(stored, modes[0])
        else:
            self._load(stored)

    def _load(self, stored: StoredTable) -> None:
        entries = self._entries()
        if len(stored.keys()) != len(entries):
            super().load_own_variables(stored)  # This raises, and names what is missing.
        if stored.has_codes_first:
            ordered = sorted(entries.values(), key=lambda x: table_of(x) is not self._table)
            entries = dict(zip(entries, ordered, strict=True))
        self._check_entries(stored, entries)
        read_variables(stored, entries)

    def _check_entries(self, stored: StoredTable, entries: dict[str, keras.Variable]) -> None:
        """Lets a layer whose variables belong together refuse a file before any is assigned."""

    def _load_in_place_of_floats(self, stored: StoredTable, mode: str) -> None:
        """Quantizes the layer and loads the codes.

        A subclassed model makes its layers anew on loading, so no config tells them their mode.
        """
        floats = self._table.variables
        self._plan_quantizing(mode, only_to_shrink=False)()
        self._load(stored)
        # A function that was traced earlier still reads the old variables, so they get the rows.
        for old, new in zip(floats, self.shards, strict=True):
            _blocks.overwrite(old, _quantized.unpacker(new))
        warnings.warn(
            f"layer {self.name!r} is now quantized to {mode}, like the stored table, and does not "
            "train; if its model has been fitted, call compile again before fit or save",
            stacklevel=1,
        )

    def get_config(self) -> dict[str, Any]:
        """Returns the arguments that concern the table, as a dict that `from_config` takes."""
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
            "embeddings_regularizer": keras.regularizers.serialize(self.embeddings_regularizer),
            "embeddings_constraint": keras.constraints.serialize(self.embeddings_constraint),
            "num_shards": self.num_shards,
            **({"on_host": True} if self.on_host else {}),  # Other configs stay as they were.
        }
