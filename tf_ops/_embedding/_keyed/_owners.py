"""Leads from a table's rows to its state, which Keras lists as weights like any others."""

from collections.abc import Iterable
from typing import Any

import keras

from tf_ops._embedding._keyed._state import State
from tf_ops._embedding._tables import table_of


def states_of(table: Any) -> list[State]:
    """The state of each shard. A table whose rows never change hands has none."""
    return [shard.state for shard in table.shards] if table.steps else []


def state_among(variables: Iterable[keras.Variable]) -> list[keras.Variable]:
    """The state of all keyed tables that have rows among these variables."""
    tables = dict.fromkeys(map(table_of, variables))
    return [x for table in tables for state in states_of(table) for x in state if x is not None]
