"""Makes `model.quantize` and its summary true of subclasses, groups and shards.

Keras shows a layer neither its filters nor its summary, so each of those takes a patch.
"""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import keras

from tf_ops._runtime import _internals

_Filter = Callable[[keras.Layer], Any]


class SameCallWhenQuantized(keras.layers.Layer):
    """Keras turns to `quantized_call` once a layer is quantized, past a subclass's own `call`."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if any(cls.quantized_call is vars(base).get("call") for base in cls.__mro__):
            cls.quantized_call = cls.call


def _as_function(filters: Any) -> _Filter | None:
    """Keras' reading of `filters`, or None for those that it ignores or refuses."""
    if isinstance(filters, str | list | tuple):
        patterns = [filters] if isinstance(filters, str) else filters
        return lambda layer: any(re.search(x, layer.name) for x in patterns)
    return filters if callable(filters) else None


def _selects_all(group: Any, selects: _Filter) -> bool:
    """Whether a filter singles out `group`. One that takes any name only leaves some layers out."""
    tables = list(group.tables.values())
    if not selects(group):
        return False
    if all(map(selects, tables)):
        return True
    for spare in (keras.layers.Layer(name=" "), type(tables[0])(1, 1, "zeros", name=" ")):
        with contextlib.suppress(Exception):  # A function may need more than an unbuilt layer has.
            if selects(spare):
                return False
    return True


@functools.cache
def let_filters_reach_tables(grouped: Any) -> None:
    """A selected group quantizes all its tables. So it is passed over if one is to be left out."""

    def quantize(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(stock).bind(*args, **kwargs)
        model, filters = call.arguments["self"], call.arguments.get("filters")
        groups = [x for x in _internals.layers_within(model) if isinstance(x, grouped)]
        if not groups or (selects := _as_function(filters)) is None:
            return stock(*args, **kwargs)
        decided: dict[keras.Layer, bool] = {}
        for group in groups:
            decided[group] = _selects_all(group, selects)
            if decided[group]:
                decided |= dict.fromkeys(group.tables.values(), True)
        call.arguments["filters"] = lambda x: decided[x] if x in decided else selects(x)
        return stock(*call.args, **call.kwargs)

    _internals.patch(keras.Model, quantize)


@functools.cache
def count_whole_tables(table_layer: Any) -> None:
    """Keras would count the largest shard alone, and take each of its bytes for a parameter."""

    def shown(layer: Any) -> Any:
        if not (isinstance(layer, table_layer) and layer._holds_codes):
            return layer
        row_bytes = layer._table.variables[0].shape[1]
        return _internals.QuantizedLookupView(layer, (layer.input_dim, row_bytes))

    def quantization_summary(stock: Callable[..., Any], self: Any, *args: Any, **kw: Any) -> Any:
        layers = _internals.layers_within(self)
        views = list(map(shown, layers))
        return stock(self if views == layers else _internals.model_view(self, views), *args, **kw)

    if hasattr(keras.Model, "quantization_summary"):  # Older Keras has none.
        _internals.patch(keras.Model, quantization_summary)
