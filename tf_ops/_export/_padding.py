"""Finds the value that a model takes for padding in one of its dense inputs."""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras

from tf_ops._keras import _stock_layers
from tf_ops._keras._tagger._model import CRFTagger
from tf_ops._runtime import _internals

_Path = tuple[Any, ...]
_LOOKUPS = keras.layers.StringLookup | keras.layers.IntegerLookup
_MASK_MAKERS = keras.layers.Embedding | keras.layers.Masking


class WeightsOf(NamedTuple):
    """Stands for the padding of weights, which may be anything where their ids are padding."""

    ids: Any  # A path, or while a graph is being searched, a symbolic input.


def padding_of(model: Any, argument: Any, path: _Path) -> Any:
    """What `model` ignores in the tensor at `path` of its argument. None if that is not known.

    `argument` is any structure like the one that the model is called on.
    """
    source = _input_at(model, argument, path)
    if source is not None and not _is_ignored_throughout([source], model.outputs):
        return None
    return _as_read_by(model, argument, path)


def _as_read_by(layer: Any, argument: Any, path: _Path) -> Any:
    """The padding according to the first layers that read a tensor."""
    if isinstance(layer, CRFTagger):  # It carries the mask through its encoder, or warns.
        return _as_read_by(layer.encoder, argument, path)
    if _is_bag(layer):
        return layer._padding_at(path)
    if isinstance(layer, keras.layers.Embedding):
        return 0 if layer.mask_zero else None
    if isinstance(layer, keras.layers.Masking):
        return layer.mask_value
    if isinstance(layer, _LOOKUPS):
        return layer.mask_token if layer.output_mode in ("multi_hot", "count", "tf_idf") else None
    source = _input_at(layer, argument, path)
    padding = None if source is None else _agreed(source, layer.outputs)
    if not isinstance(padding, WeightsOf):
        return padding
    paths = (x for x, _ in keras.tree.flatten_with_path(argument))
    return next((WeightsOf(x) for x in paths if _input_at(layer, argument, x) is padding.ids), None)


def _is_graph(layer: Any) -> bool:
    return isinstance(layer, keras.Function | keras.Sequential) and hasattr(layer, "inputs")


def _input_at(layer: Any, argument: Any, path: _Path) -> keras.KerasTensor | None:
    if not _is_graph(layer):
        return None
    declared = layer.input if isinstance(layer, keras.Function) else layer.inputs[0]
    inputs = dict(keras.tree.flatten_with_path(declared))
    is_the_only_one = len(inputs) == len(keras.tree.flatten(argument)) == 1
    return inputs.get(path, layer.inputs[0] if is_the_only_one else None)


def _is_ignored_throughout(sources: list[Any], outputs: list[keras.KerasTensor]) -> bool:
    """Whether each op that gets the padded axis keeps its steps apart, or is told of the padding.

    A mask alone proves nothing: a convolution or a plain mean after it still reads the padding.
    """
    behind = _behind(outputs)
    padded = {
        id(x)
        for x in behind
        if x.ndim > 1 and x.shape[1] is None and any(y is z for y in _behind([x]) for z in sources)
    }
    for y in behind:
        op, given = _internals.producer(y)
        steps = [x for x in given if id(x) in padded]
        if steps and y.dtype != "bool" and not _ignores_padding(op, steps):
            return False
    return True


def _ignores_padding(op: Any, steps: list[keras.KerasTensor]) -> bool:
    if _is_graph(op):
        return _is_ignored_throughout(op.inputs, op.outputs)
    if _is_bag(op) or isinstance(op, _LOOKUPS | _MASK_MAKERS | CRFTagger):
        return True
    if not isinstance(op, keras.Layer) or _stock_layers.mixes_steps_without_a_mask(op):
        return False
    if isinstance(op, _stock_layers.RECURRENT) or "mask" in inspect.signature(op.call).parameters:
        return any(x.dtype == "bool" or _has_mask(x) for x in steps)
    return bool(op.supports_masking)


def _has_mask(x: keras.KerasTensor) -> bool:
    """A keyed table sets its mask only as it runs, so no symbolic tensor after it shows one."""
    if _internals.keras_mask(x) is not None:
        return True
    op, given = _internals.producer(x)
    if _is_bag(op):
        return x.ndim > 2
    # A layer that works out a mask of its own may drop this one, as `Add` does.
    is_plain = getattr(type(op), "compute_mask", None) is keras.Layer.compute_mask
    return is_plain and op.supports_masking and len(given) == 1 and _has_mask(given[0])


def _is_bag(layer: Any) -> bool:
    return hasattr(layer, "_padding_at")


def _agreed(x: keras.KerasTensor, outputs: list[keras.KerasTensor]) -> Any:
    """The padding of a symbolic tensor, if all that read it on the way to `outputs` have one."""
    values = [value for y in _behind(outputs) for value in _as_read_for(y, x, outputs)]
    distinct = {(id(v.ids),) if isinstance(v, WeightsOf) else v for v in values}
    return values[0] if len(distinct) == 1 else None


def _weights_of(argument: Any, path: _Path) -> WeightsOf | None:
    """Follows the ids at `path` of a call's first argument back to the one input they come from."""
    ids = dict(keras.tree.flatten_with_path(argument)).get(path)
    behind = _behind([ids]) if isinstance(ids, keras.KerasTensor) else []
    inputs = [x for x in behind if not _internals.producer(x)[1]]
    return WeightsOf(inputs[0]) if len(inputs) == 1 else None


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
            if number > 0 or not args:
                yield _weights_of(args[0], path) if _is_bag(op) and args else None
            elif type(op).__name__ == "NotEqual":  # Masks are made with this.
                yield args[-1] if isinstance(args[-1], int | float | str) else None
            elif isinstance(op, _LOOKUPS) and op.output_mode == "int":
                yield op.mask_token if _agreed(y, outputs) == 0 else None
            else:
                padding = _as_read_by(op, argument, path)
                is_of_weights = isinstance(padding, WeightsOf)
                yield _weights_of(argument, padding.ids) if is_of_weights else padding
