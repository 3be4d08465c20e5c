import itertools
from collections.abc import Callable
from typing import Any

import keras
import ml_dtypes
import tensorflow as tf

from tf_ops import _arguments, _inputs, _internals, _tables
from tf_ops._arguments import TensorLike
from tf_ops._embedding import COMBINERS, Request, embedding_bag, pool
from tf_ops._shard_lookup import ShardedTable
from tf_ops._shard_values import shard_initializer
from tf_ops._shards import Shards, even_bounds
from tf_ops._symbolic import OpLayer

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


@keras.saving.register_keras_serializable("tf_ops")
class EmbeddingBag(OpLayer):
    """Looks up ids `[..., length]` and pools them to `[..., output_dim]`.

    >>> layer = tf_ops.layers.EmbeddingBag(1000, 8, combiner="mean")
    >>> layer(tf.ragged.constant([[1, 5], [7], []])).shape
    TensorShape([3, 8])

    Args:
        input_dim: The number of rows in the table.
        output_dim: The width of a row.
        embeddings_initializer: As in `keras.layers.Embedding`.
        embeddings_regularizer: Likewise. It reads the whole table at every step.
        embeddings_constraint: Likewise.
        mask_zero: Whether id 0 is padding.
        combiner: As in `tf_ops.embedding_bag`.
        padding_id: Likewise. Ids that a Keras mask hides are padding too.
        num_shards: The number of variables that hold the table, each an equal range of its rows.
            Under `ParameterServerStrategy` they spread over the servers.

    Call arguments:
        ids: Dense, ragged or sparse.
        weights: One for each id, in the same layout.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        combiner: str = "sum",
        *,
        padding_id: int | None = None,
        num_shards: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.input_dim = _arguments.integer("input_dim", input_dim, least=1)
        self.output_dim = _arguments.integer("output_dim", output_dim, least=1)
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.embeddings_regularizer = keras.regularizers.get(embeddings_regularizer)
        self.embeddings_constraint = keras.constraints.get(embeddings_constraint)
        self.mask_zero = _arguments.flag("mask_zero", mask_zero)
        self.combiner = _arguments.choice("combiner", combiner, COMBINERS)
        self.padding_id = (
            None if padding_id is None else _arguments.integer("padding_id", padding_id)
        )
        self.num_shards = _arguments.integer("num_shards", num_shards, 1, self.input_dim)
        self.supports_jit = self.num_shards == 1
        if self.num_shards > 1:
            _check_row_by_row("embeddings_constraint", self.embeddings_constraint)
            _check_row_by_row("embeddings_regularizer", self.embeddings_regularizer)
        if mask_zero and padding_id not in (None, 0):
            raise ValueError(f"mask_zero=True makes 0 the padding, but padding_id = {padding_id}")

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

    @property
    def _padding(self) -> int | None:
        return 0 if self.mask_zero else self.padding_id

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

    def _plan_quantizing(self, mode: Any) -> Callable[[], None]:
        """Does all that can fail, and returns the step that changes the layer."""
        if not self.built:
            raise ValueError(f"layer {self.name!r} must be built before it is quantized")
        if _internals.is_quantized(self):
            raise ValueError(f"layer {self.name!r} is already quantized")
        bits, compute, stored = _bits(mode), self.compute_dtype, self.variable_dtype
        float_bytes = self.output_dim * tf.as_dtype(stored).size
        if (
            self.quantization_mode is None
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

    def load_own_variables(self, store: Any) -> None:
        """Takes quantized rows too: a layer that a subclass makes anew has no config to say so."""
        mode = None if _internals.is_quantized(self) else self._mode_of_stored_rows(store)
        if mode is None:
            super().load_own_variables(store)
            return
        floats = self._variables_of_table
        self.quantize(mode)
        super().load_own_variables(store)
        # A function that was traced before still reads these.
        for old, new in zip(floats, self.shards, strict=True):
            rows = embedding_bag(new, tf.range(old.shape[0], dtype=tf.int64)[:, None])
            old.assign(tf.cast(rows, old.dtype))

    def _mode_of_stored_rows(self, store: Any) -> str | None:
        if not self.built or len(store.keys()) != self.num_shards or store["0"].dtype != "uint8":
            return None
        rows = self._bounds[1]
        modes = {(rows, _tables.row_bytes(self.output_dim, n)): mode for mode, n in _BITS.items()}
        return modes.get(tuple(store["0"].shape))

    def call(self, ids: TensorLike, weights: TensorLike = None) -> TensorLike:
        if isinstance(ids, list | tuple) and any(map(tf.is_tensor, ids)):
            raise TypeError("ids must be one tensor, but is a list; call layer(ids, weights)")
        return pool([self._request(ids, weights, self.compute_dtype)])[0]

    quantized_call = call

    def _request(self, ids: Any, weights: Any, result_type: str, label: str = "") -> Request:
        mask, padding = _internals.keras_mask(ids), self._padding
        ids = self._integer_ids(_arguments.tensor(f"ids{label}", ids, tf.int64))
        if mask is not None and mask.shape.rank == ids.shape.rank:
            padding = tf.int64.min if padding is None else padding
            ids, kept = _inputs.aligned("mask", _arguments.booleans("mask", mask), "ids", ids)
            values = tf.cast(_arguments.flat_values(ids), tf.int64)
            ids = _arguments.with_flat_values(ids, tf.where(kept, values, padding))
        views = [_tables.view("embeddings", shard) for shard in self.shards]
        table: Any = views[0]._replace(result_type=tf.as_dtype(result_type))
        if self.num_shards > 1:
            table = ShardedTable(self._embeddings, views, table.dtype, table.result_type)
        return Request(table, ids, weights, self.combiner, padding, label)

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
        values = _arguments.flat_values(ids)
        whole = tf.cast(values, tf.int64)
        check = tf.debugging.assert_equal(
            values, tf.cast(whole, values.dtype), "ids must be whole numbers"
        )
        with tf.control_dependencies([check]):
            # XLA skips the check, and gives NaN for an id that is in no table.
            whole = tf.where(values == tf.cast(whole, values.dtype), whole, tf.int64.max)
            return _arguments.with_flat_values(ids, whole)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        """For a sequence of bags, hides the steps whose bags are all padding."""
        if isinstance(inputs, list | tuple):
            return None
        rank = len(inputs.shape)
        if previous_mask is not None and len(previous_mask.shape) == rank - 1:
            return previous_mask
        is_dense = _arguments.layout(inputs) == "dense" and not (
            isinstance(inputs, keras.KerasTensor) and (inputs.ragged or inputs.sparse)
        )
        # A mask on [batch, dim] would drop the examples with empty bags from the loss.
        if rank < 3 or not is_dense:
            return None
        kept = previous_mask
        if self._padding is not None:
            real = keras.ops.not_equal(keras.ops.cast(inputs, "int64"), self._padding)
            kept = real if kept is None else keras.ops.logical_and(kept, real)
        return None if kept is None else keras.ops.any(kept, axis=-1)

    def compute_output_shape(self, ids_shape: Any) -> tuple[int | None, ...]:
        return (*ids_shape[:-1], self.output_dim)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
            "embeddings_regularizer": keras.regularizers.serialize(self.embeddings_regularizer),
            "embeddings_constraint": keras.constraints.serialize(self.embeddings_constraint),
            "mask_zero": self.mask_zero,
            "combiner": self.combiner,
            "padding_id": self.padding_id,
            "num_shards": self.num_shards,
        }
