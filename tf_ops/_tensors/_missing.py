"""Finds the missing value in lists, arrays or pandas data. It is slow, so callers need a cause."""

import math
from typing import Any

import numpy as np

from tf_ops._tensors import _lists
from tf_ops._tensors._pandas import Gap

_FLOATS = float | np.floating


def refuse(name: str, value: Any, takes_nan: bool = False) -> None:
    """Raises for the first missing value, if there is one.

    With `takes_nan`, a NaN is missing only where it stands in the place of a whole row.
    """
    depths = (len(place) + _axes(x) for place, x in _lists.leaves(value))
    rank = max(depths, default=0) if takes_nan else math.inf
    for place, x in _lists.leaves(value):
        if isinstance(x, np.ndarray) and x.dtype.kind == "f" and np.isnan(x).any():
            place, x = (*place, *np.argwhere(np.isnan(x))[0].tolist()), math.nan
        is_nan = isinstance(x, _FLOATS) and math.isnan(x)
        if _is_mark(x) or (is_nan and len(place) < rank):
            raise TypeError(
                f"{name} cannot be made a tensor: {name}{list(place) or ''} is a missing value "
                f"({x}); fill it in or leave it out"
            ) from None


def is_nan_the_only_float(value: Any) -> bool:
    """Whether `value` would make a tensor of another type than float, were it not for NaN."""
    floats = (x for _, x in _lists.leaves(value) if _lists.kind_of(x) == "f")
    return all(np.isnan(x).all() for x in floats)


def _is_mark(x: Any) -> bool:
    return x is None or isinstance(x, Gap) or type(x).__name__ in ("NAType", "NaTType")


def _axes(leaf: Any) -> int:
    return 1 if isinstance(leaf, list | tuple) else len(getattr(leaf, "shape", None) or ())
