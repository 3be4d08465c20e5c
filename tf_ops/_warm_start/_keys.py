"""Plans the move of a keyed table's keys, and copies the state that goes with them."""

from typing import NamedTuple

import numpy as np

from tf_ops._embedding._keyed._moving import Move, bounds_of, copy_counts
from tf_ops._embedding._keyed._owners import states_of
from tf_ops._embedding._tables import Table


def plan(where: str, new: Table, old: Table) -> Move | None:
    """Where each key goes. None for tables without keys, and for one that both models share."""
    now, before = states_of(new), states_of(old)
    if not (now and before) or new is old:
        return None
    capacity, old_bounds = bounds_of(new.variables)[-1], bounds_of(old.variables)
    if capacity < old_bounds[-1]:
        raise ValueError(
            f"{where} has capacity = {capacity}, but {old_bounds[-1]} in source. A keyed table "
            "needs at least its old capacity; to fill a smaller one, assign it some of the old "
            "layer's items()"
        )
    move = Move(before, [x.read_counters() for x in before], old_bounds, now)
    if move.lost:
        raise ValueError(
            f"{where} has no room for {move.lost:,} of the source's keys, because their hashes do "
            f"not fill its {len(now)} shards evenly. Give it capacity = "
            f"{move.most_keys * len(now)} or more, in place of {capacity}"
        )
    return move


class KeysCopy(NamedTuple):
    """A copy of a table's keys, ages, marks, counts and counters."""

    new: Table
    old: Table
    move: Move
    seed: int | None  # The one that the new layer names.

    def run(self) -> None:
        new, old = (
            [x.counts for x in states_of(table) if x.counts is not None]
            for table in (self.new, self.old)
        )
        if new and old:
            copy_counts(new, old, bounds_of(old))
        else:
            for counts in new:
                counts.assign(np.zeros(counts.shape, np.int64))
        self.move.copy_state(self.seed)
