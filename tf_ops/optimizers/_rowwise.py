"""Adagrad with one accumulator for each row."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._embedding._looked_up import was_looked_up
from tf_ops._embedding._tables import Rule, is_table
from tf_ops._embedding._weight_files import stored_entry
from tf_ops._runtime import _internals
from tf_ops._runtime._internals import slots, trained_variables, variable_indexer
from tf_ops.optimizers._base import RowOptimizer


def _is_free(variable: Any) -> bool:
    """Whether this is a matrix outside any layer, which may or may not be a table."""
    in_layer = isinstance(variable, keras.Variable) and "/" in variable.path
    return len(variable.shape) > 1 and not in_layer and not is_table(variable)


@keras.saving.register_keras_serializable("tf_ops")
class RowwiseAdagrad(RowOptimizer, keras.optimizers.Adagrad):
    """Adagrad with one accumulator for each row of a table, which saves nearly half the memory.

    A step is `h += mean(g**2)` over the row and `w -= learning_rate * g / sqrt(h + epsilon)`, on
    the rows in a sparse gradient. Other weights get the step of `keras.optimizers.Adagrad`.
    Pass it to `model.compile`, or call `apply(gradients, variables)`.

    The state is made before any gradient is seen. So a weight of another library's layer gets the
    small state only if its name ends in "embeddings". Under another name it gets the same steps,
    with the memory of `Adagrad`, if its gradient is sparse or `tf_ops.embedding_bag` reads it.

    >>> table, optimizer = tf.Variable(tf.ones([3, 8])), tf_ops.optimizers.RowwiseAdagrad(0.1)
    >>> optimizer.apply([tf.IndexedSlices(tf.ones([1, 8]), tf.constant([1]))], [table])
    >>> tuple(optimizer.variables[-1].shape)
    (3,)

    Args:
        learning_rate: Float, `keras.optimizers.schedules.LearningRateSchedule`, or a function
            without arguments that gives a float. Defaults to 0.001.
        initial_accumulator_value: Float, 0 or more. The first value of `h`. Defaults to 0.1.
        epsilon: Float. Added to `h` under the root. Defaults to 1e-07.
        weight_decay: Float. Each step first takes `weight_decay * learning_rate` of their value
            from the rows that it updates. Defaults to None.
        clipnorm: Float. The greatest norm of each variable's gradient. The shards of a table have
            one norm. Defaults to None.
        clipvalue: Float. The greatest magnitude of each value in a gradient. Defaults to None.
        global_clipnorm: Float. The greatest norm of all gradients together. Defaults to None.
        use_ema: Boolean. Whether to keep a moving average of the weights, which replaces them at
            the end of `fit`. It walks the whole table at every step. Defaults to False.
        ema_momentum: Float. The share of the old average in the new one. Defaults to 0.99.
        ema_overwrite_frequency: Integer. The average also replaces the weights once in this many
            steps. Defaults to None.
        loss_scale_factor: Float. `scale_loss` multiplies the loss by it, and `apply` divides the
            gradients by it. Defaults to None.
        gradient_accumulation_steps: Integer, 2 or more. The weights are updated once in this many
            steps, by the mean gradient, on the rows that any of them touched. Defaults to None.
        name: String. A name for the optimizer's variables. Defaults to None, which makes one up.

    Raises:
        ValueError: If an argument is unknown or out of range, `learning_rate` is an integer, or
            more than one of `clipnorm`, `clipvalue` and `global_clipnorm` is set.
    """

    @functools.cached_property  # Keras would add a dict that is assigned in `build` to checkpoints.
    def _added_slots(self) -> dict[int, keras.Variable]:
        """A free matrix starts with a slot of rows. If it proves no table, it gets a full one."""
        return {}

    def _slot_shape(self, variable: Any) -> tuple[int, ...]:
        by_row = is_table(variable) or _is_free(variable)
        return tuple(variable.shape[:1] if by_row else variable.shape)

    def _has_row_slot(self, index: int) -> bool:
        (slot,) = slots(self, index, "accumulators")
        return len(slot.shape) < len(trained_variables(self)[index].shape)

    def _full_slot(self, index: int) -> keras.Variable:
        if index not in self._added_slots:
            variable = trained_variables(self)[index]
            start = keras.initializers.Constant(self.initial_accumulator_value)
            slot = self._add_state(variable, "dense_accumulator", variable.shape, start)
            self._added_slots[index] = slot
        return self._added_slots[index]

    def _is_table(self, index: int) -> bool:
        variable = trained_variables(self)[index]
        return is_table(variable) or was_looked_up(variable)

    def _takes_rows(self, gradient: Any, variable: Any) -> bool:
        index = variable_indexer(self)(variable)
        by_row = self._has_row_slot(index) or self._is_table(index)
        return by_row or super()._takes_rows(gradient, variable)

    def _rule(self, index: int) -> Rule:
        added = self._added_slots.get(index) if self.gradient_accumulation_steps else None
        return self._rule_on("rowwise", index, added)

    def _dense_rule(self, index: int) -> Rule:
        if self._is_table(index):
            return self._rule_on("rowwise", index, self._added_slots.get(index))
        is_free = _is_free(trained_variables(self)[index])
        return self._rule_on("adagrad", index, self._full_slot(index) if is_free else None)

    def _rule_on(self, name: str, index: int, added: keras.Variable | None) -> Rule:
        state = slots(self, index, "accumulators") if added is None else [added]
        return Rule(name, state, [self.epsilon])

    def _backend_update_step(self, grads: Any, variables: Any, learning_rate: Any) -> None:
        # Earlier releases added a full slot to a free table too, if its gradient was dense or
        # accumulated. It holds the table's history, so a checkpoint that has it is given one.
        indices = [
            variable_indexer(self)(variable)
            for gradient, variable in zip(grads, variables, strict=True)
            if self.gradient_accumulation_steps or not isinstance(gradient, tf.IndexedSlices)
        ]
        free = [i for i in indices if _is_free(trained_variables(self)[i])]
        if free and len(free) == _internals.count_waiting_variables(self):
            for index in free:
                self._full_slot(index)
        super()._backend_update_step(grads, variables, learning_rate)

    def save_own_variables(self, store: Any) -> None:
        """Writes the optimizer's state. Keras calls this when it saves a model.

        Args:
            store: Dict-like. Gets an entry for each variable, and lists those added after `build`.
        """
        super().save_own_variables(store)
        if self._added_slots:
            store["added_slots"] = np.array(list(self._added_slots))

    def load_own_variables(self, store: Any) -> None:
        """Reads the optimizer's state. Keras calls this when it loads a model.

        Args:
            store: Dict-like. What `save_own_variables` wrote.
        """
        values = {x: stored_entry(store, x) for x in store.keys()}  # noqa: SIM118  (it is no dict)
        for index in np.asarray(values.pop("added_slots", [])).tolist():
            if self.built:
                self._full_slot(index)
        super().load_own_variables(values)
