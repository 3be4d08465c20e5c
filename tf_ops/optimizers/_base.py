"""Sends sparse gradients through the row update, and leaves dense ones to Keras.

Keras decays, clips and allocates before `update_step`, its one public hook, and each of those would
walk the whole table. So this overrides those private steps too.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops._embedding._shards import place_of
from tf_ops._runtime import _internals
from tf_ops._runtime._library import ops
from tf_ops._tensors import _arguments
from tf_ops.optimizers._checkpoints import track_slot, track_trained, with_whole_arrays
from tf_ops.optimizers._replicas import has_replicas, sum_over_replicas

for _op in ("TfOpsSumRows", "TfOpsUpdateRows"):
    tf.no_gradient(_op)

_HALF_TYPES = (tf.float16, tf.bfloat16)


class Rule(NamedTuple):
    """The arguments of a step. cc/lib/embedding/update.h lists them for each name."""

    name: str
    slots: Sequence[keras.Variable] = ()
    settings: Sequence[Any] = ()


class _Rows(tf.IndexedSlices):
    """A sparse gradient with each row once, in the type of the update's arithmetic."""

    def __truediv__(self, scale: Any) -> "_Rows":
        # Keras undoes `loss_scale_factor` this way, which a plain IndexedSlices refuses.
        return self.with_values(self.values / scale)

    def with_values(self, values: tf.Tensor) -> "_Rows":
        return _Rows(values, self.indices, self.dense_shape)


class _Fill(keras.initializers.Initializer):
    """Keras' Constant holds two arrays of the table's size at once."""

    def __init__(self, value: float) -> None:
        self.value = value

    def __call__(self, shape: Any, dtype: Any = None) -> tf.Tensor:
        return tf.fill(tf.constant(shape, tf.int64), tf.constant(self.value, dtype))


def backing(variable: Any) -> tf.Variable:
    return _internals.stored_value(variable) if isinstance(variable, keras.Variable) else variable


def name_of(variable: Any) -> str:
    return str(getattr(variable, "path", variable.name))


def is_named_as_table(variable: Any) -> bool:
    return len(variable.shape) > 1 and variable.name.removesuffix(":0").endswith("embeddings")


def _summed(gradient: tf.IndexedSlices, variable: Any) -> _Rows:
    dtype = _arguments.wide_type(tf.as_dtype(variable.dtype))
    stored = backing(variable)
    ids, values = ops.tf_ops_sum_rows(
        _arguments.integers("indices", gradient.indices),
        _arguments.cast(tf.convert_to_tensor(gradient.values), dtype),
        stored.shape[0] if stored.shape[0] is not None else tf.shape(stored, tf.int64)[0],
        ids_name=f"the gradient of {name_of(variable)}: indices",
    )
    _arguments.check_shape(
        f"the gradient of {name_of(variable)}", values, [None, *stored.shape[1:]]
    )
    return _Rows(values, ids, gradient.dense_shape)


def _widened(gradient: Any, variable: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return _summed(gradient, variable)
    is_half = gradient is not None and tf.as_dtype(variable.dtype) in _HALF_TYPES
    return tf.cast(gradient, tf.float32) if is_half else gradient


def _doubles(value: Any) -> tf.Tensor:
    if isinstance(value, list | tuple):
        return tf.convert_to_tensor(
            [_doubles(x) if tf.is_tensor(x) else x for x in value], tf.float64
        )
    return tf.cast(value, tf.float64) if tf.is_tensor(value) else tf.constant(value, tf.float64)


@with_whole_arrays
class RowOptimizer(keras.optimizers.Optimizer):
    """Stands before a Keras optimizer among the bases of a class, which then defines `_rule`."""

    def _rule(self, index: int) -> Rule:
        """For the variable at `index` of those that the optimizer was built on."""
        raise NotImplementedError

    def _dense_rule(self, index: int) -> Rule:
        """For a dense gradient that `_takes_rows` accepts."""
        return self._rule(index)

    def _slot_shape(self, variable: Any) -> tuple[int, ...]:
        return tuple(variable.shape)

    def _takes_rows(self, gradient: Any, variable: Any) -> bool:
        """Keras' own arithmetic would lose the small steps of a half variable, dense or not."""
        if isinstance(gradient, tf.IndexedSlices):
            return True
        stored = backing(variable)
        is_half = stored.dtype in _HALF_TYPES
        return is_half and stored.shape.rank > 0 and _internals.is_on_host(stored)

    def build(self, variables: Any) -> None:
        super().build(variables)
        track_trained(self)
        # Keras reads the count and then assigns it, so workers would lose each other's steps.
        self._iterations.assign_add = backing(self._iterations).assign_add

    def add_variable_from_reference(
        self, reference_variable: Any, name: str | None = None, initializer: Any = "zeros"
    ) -> keras.Variable:
        if name == "average":  # Is assigned to the variable, so it has that type.
            average = super().add_variable_from_reference(reference_variable, name, initializer)
            track_slot(self, average, reference_variable, name)
            return average
        is_slot = name != "gradient_accumulator"
        shape = self._slot_shape(reference_variable) if is_slot else reference_variable.shape
        return self._add_state(reference_variable, name, shape, initializer)

    def _add_state(self, variable: Any, name: Any, shape: Any, initializer: Any) -> keras.Variable:
        if isinstance(initializer, keras.initializers.Constant):
            initializer = _Fill(initializer.value)
        dtype = tf.as_dtype(variable.dtype)
        strategy = self._distribution_strategy
        # Older Keras would make the initial value inside the step, where it waits for the checks.
        with tf.init_scope(), strategy.extended.colocate_vars_with(backing(variable)):
            state = self.add_variable(
                tuple(shape),
                initializer,
                "float32" if dtype in _HALF_TYPES else dtype.name,
                name=f"{name_of(variable)}_{name}".replace("/", "_").replace(":", "_"),
            )
        track_slot(self, state, variable, name)
        return state

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        grads = list(grads)
        if trainable_variables is not None:
            trainable_variables = list(trainable_variables)
        variables = (
            self._trainable_variables if trainable_variables is None else trainable_variables
        )
        if len(grads) == len(variables):  # Keras has the message for the rest.
            grads = list(map(_widened, grads, variables))
            if has_replicas():  # Keras would add them up only after clipping each.
                grads = list(map(_widened, sum_over_replicas(grads, variables), variables))
            grads = list(map(self._prepared, grads, variables))
        # Every id of every gradient is checked before anything is written.
        with tf.control_dependencies([g.indices for g in grads if isinstance(g, _Rows)]):
            super().apply(grads, trainable_variables)

    def _prepared(self, gradient: Any, variable: Any) -> Any:
        if gradient is None:
            return None
        is_sparse = isinstance(gradient, tf.IndexedSlices)
        self._warn_of_whole_tables(variable, is_sparse)
        if is_sparse and self.gradient_accumulation_steps:
            ids = tf.cast(gradient.indices, tf.int64)
            return tf.scatter_nd(ids[:, None], gradient.values, variable.shape)
        return gradient

    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        return grads_and_vars  # `apply` has done it.

    def _warn_of_whole_tables(self, variable: Any, is_sparse: bool) -> None:
        causes = {
            "use_ema averages every row": is_sparse and self.use_ema,
            "gradient_accumulation_steps keeps a dense sum of the gradients": is_sparse
            and self.gradient_accumulation_steps,
            "its constraint is applied to every row": is_sparse and variable.constraint is not None,
            "its gradient is dense, as a regularizer or a lookup in tf.while_loop makes it": (
                not is_sparse and is_named_as_table(variable)
            ),
        }
        for cause in (cause for cause, holds in causes.items() if holds):
            warned = self.__dict__.setdefault("_warned", set())
            if cause not in warned:
                warned.add(cause)
                message = f"Each step walks the whole of {name_of(variable)}, because {cause}."
                warnings.warn(message, stacklevel=2)

    def _backend_apply_gradients(self, grads: Any, variables: Any) -> None:
        # Keras does not tell `_clip_gradients` whose gradients it has.
        self.__dict__["_sharded_tables"] = [x and x.shards for x in map(place_of, variables)]
        super()._backend_apply_gradients(grads, variables)

    def _clip_gradients(self, grads: list[Any]) -> list[Any]:
        # The other rows are zeros, which count in no norm and which no clipping changes.
        given = [g.values if isinstance(g, _Rows) else g for g in grads]
        values = list(super()._clip_gradients(given))
        if self.clipnorm and self.clipnorm > 0:  # The shards of a table have one norm.
            tables = self._sharded_tables
            for table in filter(None, dict.fromkeys(tables)):
                indices = [i for i, other in enumerate(tables) if other is table]
                clipped, _ = tf.clip_by_global_norm([given[i] for i in indices], self.clipnorm)
                for i, value in zip(indices, clipped, strict=True):
                    values[i] = value
        pairs = zip(grads, values, strict=True)
        return [g.with_values(v) if isinstance(g, _Rows) else v for g, v in pairs]

    def _apply_weight_decay(self, variables: Any) -> None:
        """Left to `_backend_update_step`, which sees the gradients too."""

    def _backend_update_step(self, grads: Any, variables: Any, learning_rate: Any) -> None:
        pairs = zip(grads, variables, strict=True)
        super()._apply_weight_decay([v for g, v in pairs if not self._takes_rows(g, v)])
        super()._backend_update_step(grads, variables, learning_rate)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if not self._takes_rows(gradient, variable):
            super().update_step(gradient, variable, learning_rate)
            return
        table = backing(variable)
        index = self._get_variable_index(variable)
        if isinstance(gradient, tf.IndexedSlices):
            rule = self._rule(index)
            if not isinstance(gradient, _Rows):  # The call did not come through `apply`.
                gradient = _summed(gradient, variable)
        else:
            rule = self._dense_rule(index)
            values = _arguments.floats("grads", gradient, _arguments.wide_type(table.dtype))
            gradient = _Rows(values, tf.range(tf.shape(values, tf.int64)[0]))
        decays = self.weight_decay is not None and self._use_weight_decay(variable)
        rate = tf.convert_to_tensor(learning_rate, dtype_hint=tf.float64)
        with tf.device(table.device):
            ops.on(table).tf_ops_update_rows(
                table.handle,
                [backing(slot).handle for slot in rule.slots],
                gradient.indices,
                gradient.values,
                _doubles(rule.settings),
                _arguments.cast(rate, _arguments.wide_type(rate.dtype)),
                _doubles(self.weight_decay if decays else 0),
                tf.convert_to_tensor(self.iterations),
                rule=rule.name,
                seed=index,
            )
