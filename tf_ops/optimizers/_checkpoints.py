"""Makes an optimizer's checkpoints independent of the number of shards.

Keras stores its lists of variables and slots by position. Here each list gets a stand-in, in which
the shards of an array take one position together. Without shards, nothing changes.
"""

from collections.abc import Sequence
from typing import Any

from tf_ops._embedding._shards import Shards, place_of
from tf_ops._runtime import _internals


class _WholeArrays(_internals.Trackable):
    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        arrays = {}
        for i, item in enumerate(self.items):
            place = place_of(item)
            arrays[place.shards if place else i] = place.shards if place else item
        listed = enumerate(arrays.values())
        return {str(i): x for i, x in listed if isinstance(x, _internals.Trackable)}


def _stand_in(optimizer: Any, name: str, value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    known = optimizer.__dict__.setdefault("_stand_ins", {})  # TensorFlow goes by identity.
    if name not in known or known[name].items is not value:
        known[name] = _WholeArrays(value)
    return known[name]


def with_whole_arrays(cls: Any) -> Any:
    """Changes an optimizer class in place."""
    children, restore_deferred = cls._trackable_children, cls._handle_deferred_dependencies

    def whole_children(self: Any, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        found = children(self, save_type, **kwargs)
        if save_type != "checkpoint":
            return found
        return {name: _stand_in(self, name, child) for name, child in found.items()}

    def restore_whole(self: Any, name: str, trackable: Any) -> None:
        restore_deferred(self, name, _stand_in(self, name, trackable))

    cls._trackable_children, cls._handle_deferred_dependencies = whole_children, restore_whole
    return cls


def track_slot(optimizer: Any, slot: Any, variable: Any, name: str | None) -> None:
    """Joins a shard's new slot to its fellows, and restores it if a checkpoint was read before."""
    if place := place_of(variable):
        slots = optimizer.__dict__.setdefault("_sharded_slots", {})
        shards = slots.setdefault((place.shards, name), Shards(place.shards.bounds))
        shards.put(place.position, slot)
    _restore_deferred(_stand_in(optimizer, "_variables", optimizer._variables))


def track_trained(optimizer: Any) -> None:
    """Restores what a checkpoint, read before `build`, holds only among the trained variables.

    Those of early releases hold the tables of a `GroupedEmbeddingBag` nowhere else.
    """
    if listed := optimizer.__dict__.get("_stand_ins", {}).get("_trainable_variables"):
        listed.items = optimizer._trainable_variables
        _restore_deferred(listed)


def _restore_deferred(listed: _WholeArrays) -> None:
    listed._maybe_initialize_trackable()
    if listed._deferred_dependencies:
        for position, array in listed._trackable_children().items():
            if not isinstance(array, Shards) or array.is_complete:
                listed._handle_deferred_dependencies(position, array)
