"""Makes tensors of a layer's arguments, as its function would, before Keras sees them.

Keras refuses lists that are given by position, converts the arrays within a list one by one, and
cannot convert a column of rows.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args, get_origin

import keras
import numpy as np
import tensorflow as tf

from tf_ops._tensors import TensorLike, _arguments, _pandas

# The names of the arguments of `call`, each with a function of that name and the given value.
Converters = Mapping[str, Callable[[str, Any], Any]]

_TENSORS = (tf.Tensor, tf.RaggedTensor, tf.SparseTensor, tf.Variable, keras.Variable)
_LEFT_TO_KERAS = (*_TENSORS, keras.KerasTensor, type(None))


def _ids(name: str, value: Any) -> Any:
    """One tensor, unless `value` looks like `[ids, weights]`: a bag refuses a list of tensors."""
    if isinstance(value, list | tuple):
        has_tensors = any(issubclass(x, _TENSORS) for x in set(map(type, value)))
        is_pair = len(value) == 2 and all(hasattr(x, "__array__") for x in value)
        if has_tensors or is_pair:
            parts = [_arguments.discrete(f"{name}[{i}]", x, tf.int64) for i, x in enumerate(value)]
            if has_tensors or (parts[1].dtype.is_floating and parts[1].shape[:1] != [0]):
                return parts
    return _arguments.discrete(name, value, tf.int64)


# Weights keep all their digits until the table's type is known.
BAGS: Converters = {"ids": _ids, "weights": functools.partial(_arguments.tensor, like=tf.float64)}
KEYED_BAGS: Converters = {"keys": _ids, "weights": BAGS["weights"]}


def _grouped_ids(name: str, value: Any) -> Any:
    """A list of arrays stays one, and is refused: it could mean rows as well as columns."""
    if (
        name == "ids"
        and isinstance(value, list | tuple)
        and any(getattr(x, "ndim", 0) for x in value)
    ):
        return [_arguments.discrete(f"ids[{i}]", x, tf.int64) for i, x in enumerate(value)]
    return _ids(name, value)


GROUPED_BAGS: Converters = {**BAGS, "ids": _grouped_ids}


class _Call(NamedTuple):
    positional: list[str]
    dicts: set[str]
    is_overridden: bool


@functools.lru_cache
def _inspected(call: Callable[..., Any]) -> _Call:
    parameters = list(inspect.signature(call).parameters.values())[1:]
    return _Call(
        [x.name for x in parameters if x.kind == x.POSITIONAL_OR_KEYWORD],
        {x.name for x in parameters if _allows_a_dict(x.annotation)},
        not getattr(call, "__module__", "").startswith("tf_ops."),
    )


def _allows_a_dict(annotation: Any) -> bool:
    return any(get_origin(x) is Mapping for x in (annotation, *get_args(annotation)))


@tf.autograph.experimental.do_not_convert
def with_tensors(
    layer: keras.Layer, converters: Converters, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments for `layer`, with tensors for those that `converters` names."""
    call = _inspected(type(layer).call)
    given = [*zip(call.positional, args, strict=False), *kwargs.items()]
    waiting = [(k, x) for k, x in given if k in converters and not _keras_takes(x, call)]
    # A functional model stores the constant arguments of a call, and cannot store every tensor.
    if not waiting or any(keras.KerasTensor in map(type, _items(x)) for _, x in given):
        return args, kwargs

    found = {}
    for name, value in waiting:
        is_dict = name in call.dicts and _pandas.is_frame(value)
        found[name] = _converted(converters[name], name, dict(value) if is_dict else value, call)
        if name not in call.positional[:1] and _hides_axes(value, found[name]):
            found[name] = value
    named = {k: found.get(k, x) for k, x in zip(call.positional, args, strict=False)}
    kwargs = {k: found.get(k, x) for k, x in kwargs.items()}
    if not 0 < len(args) <= len(call.positional):
        return (*named.values(), *args[len(named) :]), kwargs
    # Keras takes a list that has stayed one only by keyword.
    return (named.pop(call.positional[0]),), dict(**named, **kwargs)


def _items(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    return value.values() if isinstance(value, Mapping) else [value]


def _keras_takes(value: Any, call: _Call) -> bool:
    if isinstance(value, _LEFT_TO_KERAS):
        return True
    if isinstance(value, np.ndarray):
        return value.dtype != object
    # A subclass may take a list of tensors apart, so that one must reach it as it is.
    is_list = call.is_overridden and isinstance(value, list | tuple) and len(value) > 0
    is_nested = is_list or isinstance(value, Mapping)
    return is_nested and all(_keras_takes(x, call) for x in _items(value))


def _converted(convert: Callable[[str, Any], Any], name: str, value: Any, call: _Call) -> Any:
    if _keras_takes(value, call):
        return value
    if isinstance(value, Mapping):
        return {k: _converted(convert, f"{name}[{k!r}]", x, call) for k, x in value.items()}
    return convert(name, value)


def _hides_axes(given: Any, x: TensorLike) -> bool:
    """Lists without values hide their last axes, which the function takes from other arguments."""
    is_list = isinstance(given, list | tuple) and tf.is_tensor(x)
    return is_list and _arguments.flat_values(x).shape.num_elements() == 0
