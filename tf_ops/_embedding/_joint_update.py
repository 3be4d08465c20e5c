"""One op for an optimizer's step on many tables, from the gradients of their lookups."""

from typing import Any

import tensorflow as tf

from tf_ops._embedding._embedding_ops import Bags
from tf_ops._embedding._grouped_ops import bag_arguments, other_device
from tf_ops._embedding._tables import Table, Update, doubles, handles, rate_tensor, table_of
from tf_ops._embedding._terms import Term, terms_of
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments

tf.no_gradient("TfOpsUpdateTables")

_ROW_FOR_EACH_ID = -1  # As a column, this tells the op that the gradient is plain IndexedSlices.


def can_update_jointly(variable: Any) -> bool:
    """Whether a variable is in this machine's host memory, and `update_op` does its `update`."""
    stored = _internals.stored_value(variable)
    is_here = _internals.is_on_host(stored) and other_device(stored.handle) is None
    table = table_of(variable)
    return is_here and (table.update is Table.update or table.update_op is not Table.update_op)


def _terms(update: Update, name: str) -> list[Term]:
    variable, gradient = update.variable, update.gradient
    terms = terms_of(gradient, variable.shape)
    if terms and all(term.gradient.dtype == variable.dtype for term in terms):
        return terms
    dtype = _arguments.wide_type(variable.dtype)
    bags = Bags(gradient.indices, [], None, dtype, name=f"{name}: indices")
    return [Term(bags, _arguments.cast(gradient.values, dtype), _ROW_FOR_EACH_ID)]


def update_jointly(updates: list[Update], names: list[str]) -> tf.Operation | None:
    """Takes one optimizer's step, and gives its op if there is a graph.

    Unlike with `Table.update`, a gradient may have a row several times. Its ids are checked before
    any variable is written.

    Args:
        updates: For distinct variables with one `update_op`. They share rule, rate and step.
        names: What messages call each gradient.
    """
    first, by_table = updates[0], list(map(_terms, updates, names))
    terms = [term for own in by_table for term in own]
    with tf.device(first.variable.device):
        return table_of(first.trained).update_op(updates)(
            params=handles([x.variable for x in updates]),
            slots=handles([slot for x in updates for slot in x.rule.slots]),
            gradient=[term.gradient for term in terms],
            settings=doubles(first.rule.settings),
            learning_rate=rate_tensor(first.learning_rate),
            weight_decays=doubles([x.weight_decay for x in updates]),
            steps_before=tf.convert_to_tensor(first.steps_before),
            rule=first.rule.name,
            seeds=[x.seed for x in updates],
            tables=[i for i, own in enumerate(by_table) for _ in own],
            columns=[term.column for term in terms],
            **bag_arguments([term.bags for term in terms]),
        )
