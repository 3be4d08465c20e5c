"""Reads pandas' columns and frames without importing pandas, and without rounding an integer."""

from typing import Any

import numpy as np


class Gap:
    """Stands for an entry that pandas knows to be missing. No tensor can be made of it."""

    def __init__(self, shown: str) -> None:
        self._shown = shown

    def __repr__(self) -> str:
        return self._shown


def is_frame(value: Any) -> bool:
    return hasattr(value, "isna") and hasattr(value, "columns")


def to_array(data: Any) -> np.ndarray:
    """`np.asarray`, except where that would put floats in the place of gaps or of integers."""
    array = np.asarray(data)
    if array.dtype.kind not in "fO" or not hasattr(data, "isna"):
        return array
    dtypes = list(data.dtypes) if is_frame(data) else [data.dtype]
    # NumPy's own types have no mark for a gap, so their NaN may be a number.
    marks_gaps = [not isinstance(x, np.dtype) for x in dtypes]
    if any(marks_gaps) and (gaps := np.asarray(data.isna()) & marks_gaps).any():
        array, first = np.array(data.astype(object)), tuple(np.argwhere(gaps)[0])
        array[first] = Gap(str(array[first]))
        return array
    is_whole = [x.kind in "iu" for x in dtypes]
    if array.dtype.kind == "f" and array.ndim == 2 and any(is_whole):
        may_be_rounded = np.any(np.abs(array[:, is_whole]) >= 2**53)
        if all(is_whole) or may_be_rounded:
            return np.asarray(data.astype(object))
    return array
