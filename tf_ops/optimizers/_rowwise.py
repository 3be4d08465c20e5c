from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops.optimizers._base import RowOptimizer, Rule, is_named_as_table


def _is_free(variable: Any) -> bool:
    """A matrix outside any layer, of which nothing says whether it is a table."""
    in_layer = isinstance(variable, keras.Variable) and "/" in variable.path
    return len(variable.shape) > 1 and not in_layer and not is_named_as_table(variable)


@keras.saving.register_keras_serializable("tf_ops")
class RowwiseAdagrad(RowOptimizer, keras.optimizers.Adagrad):
    """Adagrad with one accumulator for each row of a table, which grows by the row's mean `g²`.

    It takes the arguments of `keras.optimizers.Adagrad`, and is that for dense variables.
    """

    # Slots are made before any gradient is seen, and must come out the same when a model is loaded.
    # So a layer's weight counts as a table by its name. Under another name it gets a full slot,
    # and the same updates. A free matrix gets a second, full slot with its first dense gradient.

    def _slot_shape(self, variable: Any) -> tuple[int, ...]:
        by_row = is_named_as_table(variable) or _is_free(variable)
        return tuple(variable.shape[:1] if by_row else variable.shape)

    def _has_row_slot(self, index: int) -> bool:
        return len(self._accumulators[index].shape) < len(self._trainable_variables[index].shape)

    def _full_slot(self, index: int) -> keras.Variable:
        added = self.__dict__.setdefault("_added_slots", {})
        if index not in added:
            variable = self._trainable_variables[index]
            start = keras.initializers.Constant(self.initial_accumulator_value)
            # Or the initial value would wait for the step's checks, which older Keras cannot lift.
            with tf.control_dependencies(None):
                added[index] = self._add_state(variable, "dense_accumulator", variable.shape, start)
        return added[index]

    def _takes_rows(self, gradient: Any, variable: Any) -> bool:
        has_row_slot = self._has_row_slot(self._get_variable_index(variable))
        return has_row_slot or super()._takes_rows(gradient, variable)

    def _rule(self, index: int) -> Rule:
        return Rule("rowwise", [self._accumulators[index]], [self.epsilon])

    def _dense_rule(self, index: int) -> Rule:
        if _is_free(self._trainable_variables[index]):
            return Rule("adagrad", [self._full_slot(index)], [self.epsilon])
        rule = self._rule(index)
        return rule if self._has_row_slot(index) else rule._replace(name="adagrad")

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if added := self.__dict__.get("_added_slots"):
            store["added_slots"] = np.array(list(added))

    def load_own_variables(self, store: Any) -> None:
        values = {key: store[key] for key in store.keys()}  # noqa: SIM118  (it is no dict)
        for index in np.asarray(values.pop("added_slots", [])).tolist():
            if self.built:
                self._full_slot(index)
        super().load_own_variables(values)
