"""Walks two functional models side by side, from their outputs back to their inputs.

Keras' own list of layers follows the sorted keys of dicts, so "dense_10" comes before "dense_9".
That list also lacks the constants of ops, such as the 1000 in `ids % 1000`.
"""

import collections
import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import keras

from tf_ops._runtime import _internals
from tf_ops._warm_start import _settings
from tf_ops._warm_start._members import leaves, lined_up

SAME_STRUCTURE = "The two models must have the same layers, connected in the same way"


def paired_operations(where: str, new: Any, old: Any) -> Iterator[tuple[Any, Any]]:
    """Gives the layer or op behind each pair of tensors. The caller checks each pair it gets."""
    waiting = collections.deque(_tensor_pairs(f"the output of {where}", new.output, old.output))
    seen = set()
    while waiting:
        tensors = waiting.popleft()
        if (key := tuple(map(id, tensors))) in seen:
            continue
        seen.add(key)
        (op, position, arguments), (old_op, old_position, old_arguments) = map(_call, tensors)
        yield op, old_op
        call = f"the call of {op.name!r} in {where}"
        _settings.check_same(call, {"used output": position}, {"used output": old_position})
        waiting += _tensor_pairs(call, arguments, old_arguments)


def _call(tensor: keras.KerasTensor) -> tuple[Any, int, dict[str, Any]]:
    op, position, args, kwargs = _internals.call_behind(tensor)
    # Keras adds masks by itself, and which ones depends on its version.
    kwargs = {k: x for k, x in kwargs.items() if k != "training" and not k.endswith("mask")}
    arguments = {"args": args, **kwargs}
    with contextlib.suppress(TypeError):
        arguments = inspect.signature(op.call).bind_partial(*args, **kwargs).arguments
    return op, position, {name: x for name, x in arguments.items() if x is not None}


def _tensor_pairs(where: str, new: Any, old: Any) -> list[tuple[Any, Any]]:
    """Pairs the symbolic tensors of two nests, whose constants must be equal."""
    (tensors, constants), (old_tensors, old_constants) = _split(new), _split(old)
    if len(tensors) != len(old_tensors):
        raise ValueError(
            f"{where} has {len(tensors)} tensors, but {len(old_tensors)} in source. "
            f"{SAME_STRUCTURE}"
        )
    _settings.check_same(where, constants, old_constants)
    return lined_up(tensors, old_tensors)


def _split(nest: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    named = {".".join(map(str, path)): x for path, x in leaves(nest)}
    tensors = {name: x for name, x in named.items() if isinstance(x, keras.KerasTensor)}
    return tensors, {name: x for name, x in named.items() if name not in tensors}
