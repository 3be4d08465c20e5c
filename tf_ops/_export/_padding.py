"""Finds the value that a model takes for padding in one of its dense inputs."""

from collections.abc import Iterator
from typing import Any

import keras

from tf_ops._keras._tagger._model import CRFTagger
from tf_ops._runtime import _internals

_Path = tuple[Any, ...]
_LOOKUPS = keras.layers.StringLookup | keras.layers.IntegerLookup


def padding_of(layer: Any, argument: Any, path: _Path) -> Any:
    """What `layer` ignores in the tensor at `path` of its argument. None if that is not known.

    `argument` is any structure like the one that the layer is called on.
    """
    if isinstance(layer, CRFTagger):
        return padding_of(layer.encoder, argument, path)
    if _is_bag(layer):
        return layer._padding_at(path)
    if isinstance(layer, keras.layers.Embedding):
        return 0 if layer.mask_zero else None
    if isinstance(layer, keras.layers.Masking):
        return layer.mask_value
    if isinstance(layer, _LOOKUPS):
        return layer.mask_token if layer.output_mode in ("multi_hot", "count", "tf_idf") else None
    if not isinstance(layer, keras.Function | keras.Sequential) or not getattr(layer, "inputs", ()):
        return None
    declared = layer.input if isinstance(layer, keras.Function) else layer.inputs[0]
    inputs = dict(keras.tree.flatten_with_path(declared))
    if path in inputs:
        return _agreed(inputs[path], layer.outputs)
    is_the_only_one = len(inputs) == len(keras.tree.flatten(argument)) == 1
    return _agreed(layer.inputs[0], layer.outputs) if is_the_only_one else None


def _is_bag(layer: Any) -> bool:
    return hasattr(layer, "_padding_at")


def _agreed(x: keras.KerasTensor, outputs: list[keras.KerasTensor]) -> Any:
    """The padding of a symbolic tensor, if all that read it on the way to `outputs` have one."""
    values = {value for y in _behind(outputs) for value in _as_read_for(y, x, outputs)}
    return values.pop() if len(values) == 1 else None


def _behind(outputs: list[keras.KerasTensor]) -> list[keras.KerasTensor]:
    found, waiting = {}, list(outputs)
    while waiting:
        x = waiting.pop()
        if id(x) not in found:
            found[id(x)] = x
            waiting += _internals.producer(x)[1]
    return list(found.values())


def _as_read_for(
    y: keras.KerasTensor, x: keras.KerasTensor, outputs: list[keras.KerasTensor]
) -> Iterator[Any]:
    """The padding of `x` in each place where the call that gave `y` takes it."""
    if not any(x is z for z in _internals.producer(y)[1]):
        return
    op, _, args, kwargs = _internals.call_behind(y)
    for number, argument in enumerate([*args, *kwargs.values()]):
        for path in (path for path, z in keras.tree.flatten_with_path(argument) if z is x):
            if number > 0 or not args:  # Weights are padded along with their ids.
                yield 0 if _is_bag(op) and args else None
            elif type(op).__name__ == "NotEqual":  # Masks are made with this.
                yield args[-1] if isinstance(args[-1], int | float | str) else None
            elif isinstance(op, _LOOKUPS) and op.output_mode == "int":
                yield op.mask_token if _agreed(y, outputs) == 0 else None
            else:
                yield padding_of(op, argument, path)
