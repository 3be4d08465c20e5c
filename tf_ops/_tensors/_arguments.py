"""Checks and converts arguments. Every error names the argument and what was given."""

from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tf_ops._runtime._library import is_tracing
from tf_ops._tensors import TensorLike, _lists, _missing
from tf_ops._tensors._checks import checked, coordinates, flat, shape_of

_TENSOR_TYPES = (tf.Tensor, tf.RaggedTensor, tf.SparseTensor)
_Choice = TypeVar("_Choice", bound=str | None)


def choice(name: str, value: Any, choices: Collection[_Choice]) -> _Choice:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} = {value!r} is not one of {', '.join(map(repr, choices))}")
    return value  # type: ignore[return-value]


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | int | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, but is {value!r}")
    return bool(value)


def integer(name: str, value: Any, least: int = -(2**63), most: int = 2**63 - 1) -> int:
    is_tensor = not isinstance(value, int) and tf.is_tensor(value)  # tf.is_tensor is slow.
    known = tf.get_static_value(value) if is_tensor else value
    known = known[()] if isinstance(known, np.ndarray) else known
    if isinstance(known, bool) or not isinstance(known, int | np.integer):
        raise TypeError(f"{name} must be an integer, but is {value!r}")
    number = int(known)
    if not least <= number <= most:
        raise ValueError(f"{name} = {number} is not in [{least}, {most}]")
    return number


def tensor(name: str, value: TensorLike, like: tf.DType | None = None) -> TensorLike:
    """Converts to a dense, ragged or sparse tensor. Uneven lists become ragged.

    Python lists carry no dtype: empty ones get `like`, and so do numbers if `like` is a float.
    A missing value is refused by its position.
    """
    if isinstance(value, _TENSOR_TYPES):
        return value
    given, value = value, _lists.unpacked(value)
    untyped = like is not None and not (hasattr(given, "dtype") and hasattr(value, "dtype"))
    hint = like if like is not None and untyped and like.is_floating else None
    try:
        result = _lists.to_tensor(value, hint)
    except _lists.ERRORS as error:
        _missing.refuse(name, value, takes_nan=like is not None and like.is_floating)
        raise TypeError(f"{name} cannot be made a tensor: {error}") from None
    if value is not given and result.dtype.is_floating and _nan_is_missing(value, like):
        _missing.refuse(name, value)
    values = flat_values(result)
    if untyped and values.shape.num_elements() == 0:
        return with_flat_values(result, tf.zeros(values.shape, like))
    return result


def _nan_is_missing(column: Any, like: tf.DType | None) -> bool:
    """Whether NaN in unpacked pandas data is pandas' sign of a missing value, and no number."""
    if like is not None:
        return not like.is_floating
    return isinstance(column, list) and _missing.is_nan_the_only_float(column)


def discrete(name: str, value: TensorLike, like: tf.DType) -> TensorLike:
    """As `tensor`, but NaN is a missing value in plain lists and arrays too."""
    x = tensor(name, value, like)
    if x is not value and x.dtype.is_floating:
        _missing.refuse(name, value)
    return x


def with_hidden_axes(given: Any, x: TensorLike, shape: Any) -> TensorLike:
    """If `given` was lists without values, which hide their last axes, adds those of `shape`."""
    values = flat_values(x)
    if not isinstance(given, list | tuple) or values.shape.num_elements() != 0:
        return x
    hidden = [size or 0 for size in list(shape or [])[rank_of(x) :]]
    return with_flat_values(x, tf.zeros(values.shape + hidden, x.dtype))


def flat_values(x: TensorLike) -> tf.Tensor:
    if isinstance(x, tf.RaggedTensor):
        return x.flat_values
    return x.values if isinstance(x, tf.SparseTensor) else x


def with_flat_values(x: TensorLike, values: tf.Tensor) -> TensorLike:
    if isinstance(x, tf.SparseTensor):
        result = x.with_values(values)
        result.set_shape(x.shape)  # with_values forgets the static shape.
        return result
    return x.with_flat_values(values) if isinstance(x, tf.RaggedTensor) else values


def cast(x: TensorLike, dtype: tf.DType) -> TensorLike:
    if x.dtype == dtype:
        return x
    values = plain_booleans(flat_values(x)) if x.dtype.is_bool else flat_values(x)
    return with_flat_values(x, tf.cast(values, dtype))


def integers(name: str, value: TensorLike) -> TensorLike:
    """A tensor of int32 or int64."""
    x = discrete(name, value, tf.int64)
    if not x.dtype.is_integer:
        raise TypeError(f"{name} must hold integers, but has dtype {x.dtype.name}")
    if x.dtype != tf.uint64:
        return x if x.dtype == tf.int32 else cast(x, tf.int64)
    # A plain cast would make the greatest values negative, which often means padding.
    values, reason = flat_values(x), ", which does not fit in int64"
    signed = tf.cast(values, tf.int64)
    rule = f"{name} must fit in int64"
    signed = checked(
        signed, signed < 0, lambda i: (name, " holds ", flat(values)[i], reason), rule=rule
    )
    return with_flat_values(x, signed)


def whole_numbers(name: str, x: TensorLike, read: TensorLike = True) -> TensorLike:
    """Floats as int64. Other types stay as they are.

    A float that is not whole raises where `read` is true, and becomes -1 elsewhere.
    """
    if not x.dtype.is_floating:
        return x
    values = flat_values(x)
    name += {"dense": "", "ragged": ".flat_values", "sparse": ".values"}[layout(x)]
    whole = tf.cast(values, tf.int64)
    is_whole = tf.cast(whole, values.dtype) == values
    bad = ~is_whole & read

    def describe(i: tf.Tensor) -> tuple[Any, ...]:
        index = coordinates(i, shape_of(values))
        return name, index, " = ", flat(values)[i], " is not a whole number"

    rule = f"{name} must hold whole numbers"
    whole = checked(tf.where(is_whole, whole, -1), bad, describe, bad, rule=rule)
    return with_flat_values(x, whole)


def wide_type(dtype: tf.DType) -> tf.DType:
    """The type in which kernels compute on values of `dtype`."""
    return tf.float64 if dtype == tf.float64 else tf.float32


def floats(name: str, value: TensorLike, dtype: tf.DType | None = None) -> TensorLike:
    """A tensor of `dtype`, or else of its own wide type. Integers are taken too."""
    x = tensor(name, value, dtype or tf.float32)
    if not (x.dtype.is_floating or x.dtype.is_integer):
        raise TypeError(f"{name} must hold real numbers, but has dtype {x.dtype.name}")
    return cast(x, dtype or wide_type(x.dtype))


def booleans(name: str, value: TensorLike) -> TensorLike:
    """A tensor of bool. Integers are taken too, as true where they are not zero."""
    x = discrete(name, value, tf.bool)
    if not (x.dtype.is_bool or x.dtype.is_integer):
        raise TypeError(f"{name} must hold booleans, but has dtype {x.dtype.name}")
    return cast(x, tf.bool)


def plain_booleans(x: TensorLike) -> TensorLike:
    """Stores each true as the byte 1. Stock ops count and negate any other byte wrongly."""
    if is_tracing("converted"):  # LiteRT cannot compare bytes.
        return x
    return with_flat_values(x, tf.not_equal(tf.cast(flat_values(x), tf.uint8), 0))


def strings(name: str, value: TensorLike) -> TensorLike:
    x = discrete(name, value, tf.string)
    if x.dtype != tf.string:
        raise TypeError(f"{name} must hold strings, but has dtype {x.dtype.name}")
    return x


def layout(x: TensorLike) -> str:
    if isinstance(x, tf.RaggedTensor):
        return "ragged"
    return "sparse" if isinstance(x, tf.SparseTensor) else "dense"


def check_layout(name: str, x: TensorLike, *layouts: str) -> None:
    if layout(x) not in layouts:
        raise TypeError(f"{name} must be {' or '.join(layouts)}, but is {layout(x)}")


def rank_of(x: TensorLike) -> int | None:
    """`x.shape.rank`. A ragged tensor takes ten times as long to work out its whole shape."""
    if not isinstance(x, tf.RaggedTensor):
        return x.shape.rank
    inner = rank_of(x.values)
    return None if inner is None else inner + 1


def check_rank(name: str, x: TensorLike, *ranks: int) -> None:
    if rank_of(x) not in (None, *ranks):
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} must have rank {wanted}, but has shape {x.shape}")


def check_shape(name: str, x: TensorLike, shape: Any) -> None:
    if not x.shape.is_compatible_with(shape):
        raise ValueError(f"{name} must have shape {tf.TensorShape(shape)}, but has shape {x.shape}")


def dense(name: str, x: TensorLike, *ranks: int) -> tf.Tensor:
    """`x` itself, if it is dense and has one of `ranks`; with none given, any rank."""
    check_layout(name, x, "dense")
    if ranks:
        check_rank(name, x, *ranks)
    return x
