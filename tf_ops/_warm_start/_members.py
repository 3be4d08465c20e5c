"""Finds where a layer or an optimizer keeps what it holds, and lines two of them up."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras

from tf_ops._runtime import _internals

Path = tuple[Any, ...]  # Such as an attribute's name, and then the keys and positions within it.


def leaves(nest: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Unlike `keras.tree`, this leaves a dict in its own order, and takes keys of any type."""
    if isinstance(nest, Mapping | list | tuple):
        for key, value in nest.items() if isinstance(nest, Mapping) else enumerate(nest):
            yield from leaves(value, (*path, key))
    else:
        yield path, nest


def by_path(owner: Any, members: Sequence[Any]) -> dict[Path, Any]:
    """The members in their order, each under its attribute's path, or else under its position."""
    paths: dict[int, Path] = {id(x): (position,) for position, x in enumerate(members)}
    if members:  # A layer without any may still hold a list of a million tokens.
        paths |= {
            id(x): path for path, x in leaves(_internals.own_attributes(owner)) if id(x) in paths
        }
    return {paths[id(x)]: x for x in members}


def lined_up(new: Mapping[Any, Any], old: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """Pairs values in order, and stops at the shorter dict.

    Where both have the same keys, those decide: a dict that is filled from a set has another order
    in each process. Keys that differ may be generated names, whose sorted order means nothing.
    """
    if new.keys() == old.keys():
        return [(value, old[key]) for key, value in new.items()]
    return list(zip(new.values(), old.values(), strict=False))


def kind_of(x: Any) -> str:
    """The class of a layer or an optimizer, by a name that survives defining the class again."""
    if isinstance(x, keras.Function):
        return "Functional"
    return str(keras.saving.get_registered_name(type(x))).replace("tf_ops>", "tf_ops ")
