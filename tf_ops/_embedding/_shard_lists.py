"""Makes an optimizer's checkpoints independent of the number of shards.

Keras stores an optimizer's lists of variables and slots by position. Here each list gets a
stand-in, in which the shards of an array take one position together. Without shards, a stand-in
stores what its list would.
"""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import keras

from tf_ops._embedding._shards import Shards, place_of
from tf_ops._runtime import _internals


class _WholeArrays(_internals.Trackable):
    items: Sequence[Any] = ()

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        arrays = {}
        for i, item in enumerate(self.items):
            place = place_of(item)
            arrays[place.shards if place else i] = place.shards if place else item
        listed = enumerate(arrays.values())
        return {str(i): x for i, x in listed if isinstance(x, _internals.Trackable)}


# TensorFlow knows an object by its identity, so each list of an optimizer keeps one stand-in.
_STAND_INS: weakref.WeakKeyDictionary[Any, dict[str, _WholeArrays]] = weakref.WeakKeyDictionary()


def stand_in(optimizer: Any, name: str, child: Any) -> Any:
    """What a checkpoint sees in the place of an optimizer's attribute `name`."""
    if not isinstance(child, list | tuple):
        return child
    arrays = _STAND_INS.setdefault(optimizer, {}).setdefault(name, _WholeArrays())
    arrays.items = child
    return arrays


def with_stand_ins(optimizer: Any, children: dict[str, Any], save_type: str) -> dict[str, Any]:
    if save_type != "checkpoint":
        return children
    return {name: stand_in(optimizer, name, child) for name, child in children.items()}


def restore_new_variables(optimizer: Any) -> None:
    """Restores what an optimizer has gained since a checkpoint was read into it.

    A sharded array waits for its last shard.
    """
    for child in optimizer._trackable_children().values():
        if isinstance(child, _WholeArrays):
            _internals.restore_waiting_children(
                child, lambda array: not isinstance(array, Shards) or array.is_complete
            )


@functools.cache
def patch_wrappers_lists() -> None:
    """Gives stand-ins to a `LossScaleOptimizer` that trains shards, which it lists as well."""

    def _trackable_children(stock: Any, self: Any, save_type: str = "checkpoint", **kw: Any) -> Any:
        found = stock(self, save_type, **kw)
        listed = (x for child in found.values() if isinstance(child, list | tuple) for x in child)
        return with_stand_ins(self, found, save_type) if any(map(place_of, listed)) else found

    _internals.patch(keras.optimizers.LossScaleOptimizer, _trackable_children)
    if multi_optimizer := getattr(keras.optimizers, "MultiOptimizer", None):
        _patch_trained_list(multi_optimizer)


def _patch_trained_list(cls: type) -> None:
    """Does the same for a `MultiOptimizer`, which would store each shard a second time.

    The stand-in has a name of its own, because earlier checkpoints list the shards one by one.
    """
    old, new = "_trainable_variables", "_trained_arrays"

    def _trackable_children(stock: Any, self: Any, save_type: str = "checkpoint", **kw: Any) -> Any:
        found = dict(stock(self, save_type, **kw))
        if save_type == "checkpoint" and any(map(place_of, found.get(old, ()))):
            found[new] = stand_in(self, new, found.pop(old))
        return found

    def _lookup_dependency(stock: Any, self: Any, name: str, *args: Any, **kw: Any) -> Any:
        if name not in (old, new):
            return stock(self, name, *args, **kw)
        return stock(self, old) if name == old else stand_in(self, new, stock(self, old))

    _internals.patch(cls, _trackable_children, _lookup_dependency)
