"""The one interface to embedding tables, and the simplest table that has it."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import keras
import tensorflow as tf

from tf_ops._embedding._embedding_ops import Bags
from tf_ops._embedding._grouped_ops import Lookup, Matrix, pool_group
from tf_ops._embedding._loading import note_handle_use
from tf_ops._embedding._looked_up import note_lookup
from tf_ops._runtime import _internals
from tf_ops._runtime._library import ops
from tf_ops._tensors import _arguments

tf.no_gradient("TfOpsSumRows")
tf.no_gradient("TfOpsUpdateRows")


class Rule(NamedTuple):
    """An optimizer's arithmetic. cc/lib/embedding/update.h lists what each name takes."""

    name: str
    slots: Sequence[keras.Variable] = ()
    settings: Sequence[Any] = ()
    starts: Sequence[float] = ()  # The first value of each slot.


class Update(NamedTuple):
    """One step on one variable."""

    variable: tf.Variable  # Under a mirrored strategy, one replica's copy.
    gradient: tf.IndexedSlices  # It has each row once.
    rule: Rule
    learning_rate: Any
    weight_decay: Any
    steps_before: Any
    seed: int  # For the random rounding of half types.
    trained: Any = None  # The variable as the optimizer was given it, which leads to its table.
    average: Any = None  # The moving average of the variable, if the optimizer keeps one.


def handles(variables: Sequence[Any]) -> list[tf.Tensor]:
    """For an op that writes these variables."""
    stored = list(map(_internals.stored_value, variables))
    note_handle_use(*stored)
    return [x.handle for x in stored]


def doubles(value: Any) -> tf.Tensor:
    if isinstance(value, list | tuple):
        items = [doubles(x) if tf.is_tensor(x) else x for x in value]
        return tf.convert_to_tensor(items, tf.float64)
    return tf.cast(value, tf.float64) if tf.is_tensor(value) else tf.constant(value, tf.float64)


def rate_tensor(learning_rate: Any) -> tf.Tensor:
    rate = tf.convert_to_tensor(learning_rate, dtype_hint=tf.float64)
    return _arguments.cast(rate, _arguments.wide_type(rate.dtype))


class Table(Protocol):
    """What functions, layers and optimizers may ask of a table, however it keeps its rows.

    The three operations are static and take lists, because one op on many tables is much faster
    than an op on each. A lookup hands all tables that have the same function to one call of it.
    So whole, quantized and sharded tables, which all inherit `pool`, are pooled by one op. Keras
    steps one variable at a time, so `update` gets lists of one. Where they can, the optimizers
    replace the calls of `update` with one `update_op` for all tables that have the same one.

    Attributes:
        variables: What holds the rows, in their order. A function may have been given a tensor.
        dtype: The type of the pooled rows.
        bits: The size of a code if the rows are quantized, or else 0.
        steps: None, unless rows change hands. It is then told of the optimizer, each of whose steps
            must go through `update`, even without a gradient.
    """

    variables: Sequence[Any]
    dtype: tf.DType
    bits: int
    steps: Any = None

    @staticmethod
    def find_rows(asked: list[tuple[Any, Bags]]) -> list[Lookup]:
        """Turns ids into rows.

        For each table and its bags, gives a matrix that holds the rows in question, and the bags
        with ids that index this matrix. All bags on one table get the same matrix, so that its
        gradient has each row once.
        """

    @staticmethod
    def pool(lookups: list[Lookup], name: str | None = None) -> list[tf.Tensor]:
        """Pools each lookup that `find_rows` gave. Gradients reach `variables` as sparse rows."""
        return pool_group(lookups, name)

    @staticmethod
    def update(updates: list[Update]) -> None:
        """Takes an optimizer's step on some rows of `variables`, and on the same rows of slots."""
        for variable, gradient, rule, rate, decay, steps_before, seed, *_ in updates:
            with tf.device(variable.device):
                ops.on(variable).tf_ops_update_rows(
                    *handles([variable]),
                    handles(rule.slots),
                    gradient.indices,
                    gradient.values,
                    doubles(rule.settings),
                    rate_tensor(rate),
                    doubles(decay),
                    tf.convert_to_tensor(steps_before),
                    rule=rule.name,
                    seed=seed,
                )

    @staticmethod
    def update_op(updates: list[Update]) -> Callable[..., Any]:
        """The op that takes these updates at once, given the arguments of `TfOpsUpdateTables`."""
        return ops.tf_ops_update_tables

    def restart_average(self, variable: Any, average: Any) -> None:
        """Where rows have changed hands since the last update, gives `average` their values."""
        return


class WholeTable(Table):
    """A table in one tensor or variable, of floats or of quantized rows."""

    def __init__(self, values: Any, bits: int = 0, dim: int = 0) -> None:
        self.variables, self.bits, self._dim = (values,), bits, dim if bits else 0
        self.dtype = tf.float32 if bits else tf.as_dtype(values.dtype)

    def matrix(self) -> Matrix:
        """The rows for one call. A variable is read in place, by its handle."""
        values = _internals.stored_value(self.variables[0])
        handle = _internals.watched_handle(values)
        if handle is None:
            return Matrix(_arguments.tensor("params", values), self.bits, self._dim)
        note_handle_use(values)
        return Matrix(handle, self.bits, self._dim)

    @staticmethod
    def find_rows(asked: list[tuple["WholeTable", Bags]]) -> list[Lookup]:
        matrices = {table: table.matrix() for table in dict(asked)}
        return [(matrices[table], bags) for table, bags in asked]


def check_floats(name: str, dtype: tf.DType) -> None:
    if dtype not in (tf.float16, tf.bfloat16, tf.float32, tf.float64):
        raise TypeError(
            f"{name} must be float16, bfloat16, float32 or float64, but is {dtype.name}"
        )


def table_of_floats(name: str, params: Any) -> WholeTable:
    """Checks the argument `name`, which is a variable or anything that converts to a matrix."""
    values = _internals.stored_value(params)
    if not isinstance(values, tf.Variable):
        values = _arguments.dense(name, _arguments.tensor(name, values, tf.float32))
    _arguments.check_rank(name, values, 2)
    check_floats(name, values.dtype)
    if isinstance(values, tf.Variable):
        note_lookup(values)
    return WholeTable(values)


# Keras gives an optimizer nothing but variables, so this leads from each back to its layer's table.
# A table keeps its variables alive, so none of these ids can be reused while it is listed.
_TABLES: weakref.WeakValueDictionary[int, Table] = weakref.WeakValueDictionary()


def register(table: Table, also_stored_values: bool = False) -> None:
    stored = map(_internals.stored_value, table.variables) if also_stored_values else ()
    _TABLES.update(dict.fromkeys(map(id, (*table.variables, *stored)), table))


def table_of(variable: Any) -> Table:
    """The registered table that `variable` is part of, or else the variable as a table."""
    return _TABLES.get(id(variable)) or WholeTable(variable)


def is_table(variable: Any) -> bool:
    """Whether `variable` is part of a registered table, or is named like Keras' own tables."""
    is_named = variable.name.removesuffix(":0").endswith("embeddings")
    return id(variable) in _TABLES or (is_named and len(variable.shape) > 1)
