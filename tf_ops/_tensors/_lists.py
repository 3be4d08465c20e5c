"""Makes tensors of lists and arrays, with the same values eagerly and in a graph.

TensorFlow alone does not. In a graph it takes listed NumPy doubles and huge integers for float32,
and an array within an array of objects for a string of its bytes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._tensors import _pandas

ERRORS = (
    TypeError,
    ValueError,
    OverflowError,
    RecursionError,
    NotImplementedError,  # NumPy raises it for a symbolic tensor.
    tf.errors.InvalidArgumentError,
)

_LISTS, _STRINGS, _NUMPY = list | tuple, str | bytes, np.ndarray | np.generic
# These are kinds of NumPy dtype. "O" is text, since `unpacked` leaves no other array of objects.
_TEXT, _WHOLE, _REAL = set("SUO"), set("biu"), set("biuf")
_KINDS = {bool: "b", int: "i", float: "f", str: "U", bytes: "S"}
_MOST_AXES = 254  # TensorFlow aborts the process on a tensor with more.


def unpacked(value: Any) -> Any:
    """Pandas data as an array, and an array of objects as lists, unless they are all strings."""
    array = _pandas.to_array(value) if hasattr(value, "to_numpy") else value
    if not isinstance(array, np.ndarray) or array.dtype != object:
        return array
    is_text = all(issubclass(x, _STRINGS) for x in set(map(type, array.flat)))
    return array if is_text else array.tolist()


def to_tensor(value: Any, hint: tf.DType | None) -> tf.Tensor | tf.RaggedTensor:
    """Uneven rows become ragged. Numbers take the float type `hint`, if there is one."""
    if isinstance(value, np.ndarray):
        return _even_or_ragged(value, hint)
    scalars, others, is_packed = _contents(value)
    if not isinstance(value, _LISTS):
        return _even_or_ragged(value, hint)
    if is_packed:
        return to_tensor(tf.nest.map_structure(unpacked, value), hint)
    tensor = next((x for x in others if not isinstance(x, _NUMPY) and tf.is_tensor(x)), None)
    if tensor is not None:
        return _from_tensors(value, hint, tensor.dtype)

    arrays = [x for x in others if isinstance(x, _NUMPY)]
    filled = [x for x in arrays if x.size]  # An empty array is float64 by default.
    kinds = {x.dtype.kind for x in filled} | {_KINDS[x] for x in scalars}
    if kinds & _TEXT and kinds & _REAL:
        raise TypeError("it holds both strings and numbers")
    all_numpy = not scalars and len(arrays) == len(others) > 0
    result = _even_or_ragged(value, hint or _overlooked_type(filled, all_numpy), all_numpy)
    if kinds & _WHOLE and hint is None and result.dtype.is_floating:
        if kinds <= _WHOLE:
            raise TypeError("its integers have no common type; give an array of int64 or of uint64")
        _check_not_rounded(value, result.dtype)
    return result


def leaves(value: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each scalar, typed array and empty list in `value`, in order, after its position."""
    seen = {}  # A list may hold itself.

    def within(place: tuple[int, ...], x: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
        items = x if type(x) in _KINDS else unpacked(x)
        if not (isinstance(items, _LISTS) and items):
            yield place, items
        elif id(x) not in seen and len(place) < _MOST_AXES:
            seen[id(x)] = x
            for i, item in enumerate(items):
                yield from within((*place, i), item)

    return within((), value)


def kind_of(leaf: Any) -> str | None:
    return leaf.dtype.kind if isinstance(leaf, _NUMPY) else _KINDS.get(type(leaf))


def _check_not_rounded(value: Any, dtype: tf.DType) -> None:
    for _, x in leaves(value):
        is_small = type(x) is int and abs(x) <= 256  # Every float type holds those.
        for number in np.ravel(x).tolist() if kind_of(x) in _WHOLE and not is_small else []:
            if float(dtype.as_numpy_dtype(number)) != number:
                raise TypeError(f"the floats in it would round {number} to {dtype.name}")


def _contents(value: Any) -> tuple[set[type], list[Any], bool]:
    """The types of Python's own values in `value`, its other items, and whether any is packed.

    It reads a level at a time, which is faster than `tf.nest`, and refuses too many axes.
    """
    scalars, others, is_packed = set(), [], False
    level, room = [value], _MOST_AXES
    while not (types := set(map(type, level))) <= _KINDS.keys():
        scalars |= types & _KINDS.keys()
        distinct = dict(zip(map(id, level), level, strict=True))  # A list may hold itself twice.
        level = []
        for x in distinct.values():
            axes = 1
            if isinstance(x, _LISTS):
                level += x
            elif (inner := unpacked(x)) is not x:
                level.append(inner)
                is_packed = True
            elif hasattr(x, "shape") or isinstance(x, _STRINGS) or not hasattr(x, "__getitem__"):
                others += [] if type(x) in _KINDS else [x]
                axes = len(getattr(x, "shape", None) or ())
            else:  # TensorFlow takes the depth of an outermost sequence from its first item.
                items = x.items() if isinstance(x, Mapping) else x
                level += islice(items, 1 if x is value else len(x))
            if axes > room:
                raise ValueError(f"it is nested more than {_MOST_AXES} deep")
        room -= 1
    return scalars | types, others, is_packed


def _overlooked_type(arrays: list[Any], all_numpy: bool) -> tf.DType | None:
    """The type that listed arrays need, where TensorFlow might choose one that loses values."""
    dtypes = {x.dtype for x in arrays}
    for widest in (np.float64, np.float32):
        if np.dtype(widest) in dtypes:
            return tf.as_dtype(widest)
    is_huge = dtypes == {np.dtype(np.uint64)} and any(x.max() > tf.int64.max for x in arrays)
    return tf.uint64 if is_huge and all_numpy else None  # A Python -1 beside them would wrap.


def _even_or_ragged(
    value: Any, dtype: tf.DType | None, all_numpy: bool = False
) -> tf.Tensor | tf.RaggedTensor:
    try:
        return _even(_stacked(value) if all_numpy else value, dtype)
    except ERRORS as error:
        if not isinstance(value, Collection):
            raise
        try:
            return tf.ragged.constant(value, dtype)
        except ERRORS:
            raise error from None


def _stacked(arrays: Any) -> Any:
    """Stacks arrays as TensorFlow does, but only eagerly: integers that fit become int32."""
    array = np.array(arrays)
    if array.dtype.kind in "iu" and np.array_equal(narrow := array.astype(np.int32), array):
        return narrow
    return array


def _from_tensors(
    rows: Sequence[Any], hint: tf.DType | None, dtype: tf.DType
) -> tf.Tensor | tf.RaggedTensor:
    for x in tf.nest.flatten(rows) if dtype.is_integer else []:
        if not (tf.is_tensor(x) or np.array_equal(np.asarray(x).astype(dtype.name), x)):
            raise TypeError(f"{x!r} does not fit the {dtype.name} of the tensors beside it")
    try:
        return _even(rows, hint)
    except ERRORS:
        rows = [x if tf.is_tensor(x) else tf.convert_to_tensor(x, dtype) for x in rows]
        return tf.ragged.stack(rows)


def _even(value: Any, hint: tf.DType | None) -> tf.Tensor:
    result = tf.convert_to_tensor(value, dtype_hint=hint)
    # After an empty first row TensorFlow reads no further, and would drop all other rows.
    is_empty = isinstance(value, Sequence) and result.shape.num_elements() == 0
    if is_empty and not _has_shape(value, result.shape.as_list()):
        raise ValueError("its rows are uneven")
    return result


def _has_shape(value: Any, shape: list[int]) -> bool:
    if not isinstance(value, Sequence):
        return list(np.shape(value)) == shape
    return shape[:1] == [len(value)] and all(_has_shape(x, shape[1:]) for x in value)
