import itertools
import warnings
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding import _tables
from tf_ops._embedding._shard_lookup import ShardedTable
from tf_ops._embedding._shard_values import shard_initializer
from tf_ops._embedding._shards import Shards, even_bounds
from tf_ops._keras._functions import embedding_bag
from tf_ops._keras._symbolic import OpLayer
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments
from tf_ops.layers._stored_table import StoredTable, record_format

_BITS = {"int8": 8, "int4": 4}


def _bits(mode: Any) -> int:
    if mode not in _BITS:  # For this error, model.quantize skips the layer.
        raise NotImplementedError(f"mode = {mode!r} is not one of 'int8', 'int4'")
    return _BITS[mode]


def _check_row_by_row(name: str, rule: Any) -> None:
    """Keras applies it to each shard alone."""
    norms = keras.constraints.MaxNorm | keras.constraints.MinMaxNorm | keras.constraints.UnitNorm
    spans_rows = isinstance(rule, norms) and keras.tree.flatten(rule.axis) not in ([1], [-1])
    if spans_rows or isinstance(rule, keras.regularizers.OrthogonalRegularizer):
        raise ValueError(
            f"{name} = {type(rule).__name__}({rule.get_config()}) works across rows, which a table "
            "with several shards does not allow; a norm of each row, with axis=1, does work"
        )


class TableLayer(OpLayer):
    """Holds an embedding table: whole or in shards, as floats or quantized."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any,
        embeddings_regularizer: Any,
        embeddings_constraint: Any,
        num_shards: int,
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

    @property
    def embeddings(self) -> keras.Variable | _tables.QuantizedTable:
        """The table, `[input_dim, output_dim]`, unless it has several `shards`."""
        if self.num_shards > 1:
            raise AttributeError(
                f"layer {self.name!r} has num_shards = {self.num_shards}, so its table is not one "
                "variable; use .shards"
            )
        return self.shards[0]

    @property
    def shards(self) -> tuple[keras.Variable | _tables.QuantizedTable, ...]:
        """The table's rows, in order. Where they do not divide, the first shards have one more."""
        if not self.built:
            raise AttributeError(f"layer {self.name!r} has no embeddings until it is built")
        variables = self._variables_of_table
        if variables[0].dtype != "uint8":
            return variables
        bits = _bits(self.quantization_mode)
        return tuple(_tables.QuantizedTable(x, self.output_dim, bits) for x in variables)

    @property
    def _variables_of_table(self) -> tuple[keras.Variable, ...]:
        return tuple(self._embeddings.variables) if self.num_shards > 1 else (self._embeddings,)

    @property
    def _bounds(self) -> tuple[int, ...]:
        return even_bounds(self.input_dim, self.num_shards)

    def _table_for_lookups(self, result_type: str) -> Any:
        views = [_tables.view("embeddings", shard) for shard in self.shards]
        table: Any = views[0]._replace(result_type=tf.as_dtype(result_type))
        if self.num_shards > 1:
            table = ShardedTable(self._embeddings, views, table.dtype, table.result_type)
        return table

    def build(self, ids_shape: Any = None) -> None:
        if not self.built:
            self._add_table()
            self.supports_jit &= all(map(_internals.is_within_reach_of_xla, self.weights))

    def _add_table(self) -> None:
        if self.quantization_mode is not None:
            _internals.mark_quantized(self)
        ranges = itertools.starmap(range, itertools.pairwise(self._bounds))
        self._keep([self.add_weight(**self._weight(*shard)) for shard in enumerate(ranges)])

    def _keep(self, variables: list[keras.Variable]) -> None:
        # Checkpoints find the table by this attribute's name, however many shards it has.
        if self.num_shards == 1:
            self._embeddings = variables[0]
            return
        shards = Shards(self._bounds)
        for index, variable in enumerate(variables):
            shards.put(index, variable)
        self._embeddings = shards

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)
        if save_type == "savedmodel" and self.built and self.num_shards > 1:
            children["_embeddings"] = self._embeddings.variables  # Its functions capture each.
        return children

    def _weight(self, index: int, rows: range) -> dict[str, Any]:
        # Optimizers know a table by how its name ends.
        name = "embeddings" if self.num_shards == 1 else f"shard_{index}_embeddings"
        if self.quantization_mode is not None:
            return self._packed_weight(name, len(rows), _bits(self.quantization_mode), "zeros")
        initializer = self.embeddings_initializer
        if self.num_shards > 1:
            table_shape = (self.input_dim, self.output_dim)
            initializer = shard_initializer(initializer, table_shape, rows.start)
        return {
            "name": name,
            "shape": (len(rows), self.output_dim),
            "initializer": initializer,
            "regularizer": self.embeddings_regularizer,
            "constraint": self.embeddings_constraint,
            "autocast": False,  # A mixed policy would cast the whole table at every step.
        }

    def _packed_weight(self, name: str, rows: int, bits: int, initializer: Any) -> dict[str, Any]:
        shape = (rows, _tables.row_bytes(self.output_dim, bits))
        fixed = {"dtype": "uint8", "trainable": False}
        return {"name": name, "shape": shape, "initializer": initializer, **fixed}

    def quantize(
        self, mode: str | None = None, type_check: bool = True, config: Any = None
    ) -> None:
        """Packs the table into "int8" or "int4" rows, for serving. `model.quantize` calls this.

        A table so narrow that its rows would not shrink stays as it is.
        """
        self._plan_quantizing(mode or getattr(config, "mode", None))()

    def _plan_quantizing(self, mode: Any, only_to_shrink: bool = True) -> Callable[[], None]:
        """Does all that can fail, and returns the step that changes the layer."""
        if not self.built:
            raise ValueError(f"layer {self.name!r} must be built before it is quantized")
        if _internals.is_quantized(self):
            raise ValueError(f"layer {self.name!r} is already quantized")
        bits, compute, stored = _bits(mode), self.compute_dtype, self.variable_dtype
        float_bytes = self.output_dim * tf.as_dtype(stored).size
        if (
            only_to_shrink
            and self.quantization_mode is None
            and _tables.row_bytes(self.output_dim, bits) >= float_bytes
        ):
            return lambda: None
        packed = [self._packed(index, bits) for index in range(self.num_shards)]
        source = compute if compute == stored else f"mixed_{compute}"
        if (mode, compute) == ("int8", "float16"):  # Keras has no such policy.
            source = "float32"
        policy = keras.dtype_policies.get(f"{mode}_from_{source}")

        def change() -> None:
            pairs = zip(self._variables_of_table, packed, strict=True)
            self._keep([self._replaced(old, rows, bits) for old, rows in pairs])
            _internals.mark_quantized(self)
            self.dtype_policy = policy

        return change

    def _packed(self, index: int, bits: int) -> tf.Tensor:
        try:
            return _tables.pack(self._variables_of_table[index], bits)[0]
        except tf.errors.InvalidArgumentError as error:
            where = f"layer {self.name!r}"
            if self.num_shards > 1:
                where += f", counting from row {self._bounds[index]}, the first of shard {index}"
            raise tf.errors.InvalidArgumentError(None, None, f"{where}: {error.message}") from None

    def _replaced(self, old: keras.Variable, packed: tf.Tensor, bits: int) -> keras.Variable:
        weight = self._packed_weight(old.name, old.shape[0], bits, lambda shape, dtype: packed)
        with tf.distribute.get_strategy().extended.colocate_vars_with(_internals.stored_value(old)):
            return _internals.replace_weight(self, old, **weight)

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.built and _internals.is_quantized(self):
            record_format(store, self.output_dim, _bits(self.quantization_mode))

    def load_own_variables(self, store: Any) -> None:
        stored = StoredTable(store)
        if not self.built or len(stored.keys()) != self.num_shards:
            super().load_own_variables(stored)  # Keras says what is missing.
            return
        modes = [f"int{n}" for n in stored.checked_bits(self.name, self._bounds, self.output_dim)]
        is_quantized = _internals.is_quantized(self)
        if is_quantized and self.quantization_mode not in modes:
            raise ValueError(
                f"layer {self.name!r} is quantized to {self.quantization_mode}, but the stored "
                f"table is {modes[0] if modes else 'of floats; load it first, and then quantize'}"
            )
        if modes and not is_quantized:
            self._load_in_place_of_floats(stored, modes[0])
        else:
            super().load_own_variables(stored)

    def _load_in_place_of_floats(self, stored: StoredTable, mode: str) -> None:
        """A layer that a subclassed model makes anew has no config to say that it was quantized."""
        floats = self._variables_of_table
        self._plan_quantizing(mode, only_to_shrink=False)()
        super().load_own_variables(stored)
        # A function that was traced before still reads these.
        for old, new in zip(floats, self.shards, strict=True):
            rows = embedding_bag(new, tf.range(old.shape[0], dtype=tf.int64)[:, None])
            old.assign(tf.cast(rows, old.dtype))
        warnings.warn(
            f"layer {self.name!r} is now quantized to {mode}, like the stored table, and does not "
            "train; if its model has been fitted, call compile again before fit or save",
            stacklevel=1,
        )

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
            "embeddings_regularizer": keras.regularizers.serialize(self.embeddings_regularizer),
            "embeddings_constraint": keras.constraints.serialize(self.embeddings_constraint),
            "num_shards": self.num_shards,
        }
