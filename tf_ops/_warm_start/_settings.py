"""Which arguments of a layer may differ between the two models, and how to mend the others.

An argument of Keras' layers or ours counts as changing what the weights mean, unless it is listed
as harmless. So one that a later release adds is refused rather than overlooked.
"""

import inspect
import re
import reprlib
from collections.abc import Collection, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._keras._symbolic import FunctionCall, VariableArgument
from tf_ops._runtime import _internals
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

_HARMLESS = re.compile(
    # These steer training.
    r"trainable|\w*(initializer|regularizer|constraint|dropout|factor)|rate|noise_shape|seed|stddev"
    r"|momentum|l1|l2|min_count"
    # These choose how and where the same values are stored or computed.
    r"|name|dtype|autocast|sparse|ragged|num_shards|on_host|unroll|use_cudnn|flash_attention"
    r"|output_sequence_length"
    # The weights' shapes and the vocabulary itself are checked in place of these.
    r"|input_dim|capacity|quantization_config|max_tokens|vocabulary|vocabulary_size|idf_weights"
)
# The other arguments of a user's class may well be the sizes of its tables.
_OF_ANY_CLASS = ("num_bins", "num_buckets", "hash_key", "salt", "padding_id", "mask_zero")

_REHASHES = "every value would get another row; a table of hashed ids cannot grow"
_REASONS = {
    **dict.fromkeys(("num_bins", "num_buckets", "hash_key", "salt"), _REHASHES),
    "bin_boundaries": "values would change bins; pass the old bin_boundaries and do not adapt",
    "padding_key": "the old padding would become a key, and a held key padding",
    "output_dim": "a table can gain rows, but keeps its width",
}


def check_layer(where: str, new: Any, old: Any) -> None:
    """Refuses a layer or an op of a functional model that does not do what the old one did."""
    check_same(where, _settings(new), _settings(old))
    if isinstance(new, keras.layers.StringLookup | keras.layers.IntegerLookup):
        _check_vocabulary(where, new, old)


def check_same(where: str, new: Mapping[str, Any], old: Mapping[str, Any]) -> None:
    for key in {**new, **old}:
        now, before = _plain(new.get(key)), _plain(old.get(key))
        if now != before and repr(now) != repr(before):  # NaN equals itself only as text.
            reason = _REASONS.get(key, "the copied values would mean something else")
            raise ValueError(
                f"{where} has {key} = {reprlib.repr(now)}, but {reprlib.repr(before)} in source. "
                f"Keep the old value: {reason}"
            )


def _settings(layer: Any) -> dict[str, Any]:
    if isinstance(layer, FunctionCall):
        arguments = inspect.signature(layer._function).parameters.values()
        constants = {x.name: x.default for x in arguments if x.default is not x.empty}
        return {"function": layer._function_name, **constants}
    if isinstance(layer, keras.layers.InputLayer):  # A cross hashes "1" and 1 differently.
        return {"dtype": "string" if layer.dtype == "string" else "a number"}
    if isinstance(layer, keras.layers.Discretization):  # Its other arguments only serve `adapt`.
        return {"bin_boundaries": layer.bin_boundaries, "output_mode": layer.output_mode}
    if isinstance(layer, keras.layers.Lambda):  # Its stored code holds line numbers.
        return {"arguments": layer.arguments}
    settings = {key: getattr(layer, key) for key in _OF_ANY_CLASS if hasattr(layer, key)}
    if not isinstance(layer, keras.Model | VariableArgument):
        settings |= _library_arguments(layer)
    if isinstance(layer, EmbeddingBag):  # There are two ways to make 0 the padding.
        settings |= {"mask_zero": None, "padding_id": layer._padding}
    if isinstance(layer, GroupedEmbeddingBag):  # Each table is checked as a layer.
        settings["tables"] = sorted(layer.tables)
    return settings


def _library_arguments(layer: Any) -> dict[str, Any]:
    """What counts in the config of the nearest class that is Keras' or ours."""
    known = [x for x in type(layer).__mro__ if x.__module__.split(".")[0] in ("keras", "tf_ops")]
    names = {name for cls in known for name in inspect.signature(cls.__init__).parameters}  # type: ignore[misc]
    if known[0] is keras.Layer:
        return {}
    try:
        config = known[0].get_config(layer)  # type: ignore[attr-defined]
    except NotImplementedError:
        return {}
    inner = _internals.layers_within(layer) if isinstance(layer, keras.Layer) else []
    classes = {type(x).__name__ for x in inner}
    counted = (key for key in config if key in names and not _HARMLESS.fullmatch(key))
    return {key: _plain(config[key], classes) for key in counted}


def _plain(x: Any, inner_classes: Collection[str] = ()) -> Any:
    """A value as it compares before and after saving. An inner layer is checked on its own."""
    if isinstance(x, Mapping):
        if "class_name" in x and "config" in x:
            is_skipped = x["class_name"] in (*inner_classes, "__lambda__")
            return [x["class_name"], None if is_skipped else _plain(x["config"], inner_classes)]
        return {key: _plain(value, inner_classes) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [_plain(value, inner_classes) for value in x]
    if isinstance(x, tf.Tensor | np.ndarray | np.generic):
        return _plain(np.asarray(x).tolist())
    if isinstance(x, bytes):
        return x.decode(errors="surrogateescape")
    if isinstance(x, keras.Variable | tf.Variable):
        return "a variable"
    return getattr(x, "__name__", type(x).__name__) if callable(x) else x


def _check_vocabulary(where: str, new: Any, old: Any) -> None:
    now, before = (np.array(x.get_vocabulary(), object).tolist() for x in (new, old))
    if now[: len(before)] != before:
        changed = (i for i, (a, b) in enumerate(zip(now, before, strict=False)) if a != b)
        index = next(changed, len(now))
        found = f"is {_plain(now[index])!r}" if index < len(now) else "is missing"
        raise ValueError(
            f"{where}: id {index} {found}, but is {_plain(before[index])!r} in source. The old "
            "vocabulary must be the start of the new one, and adapt reorders it; pass "
            "vocabulary=old_layer.get_vocabulary() + new_tokens"
        )
    if new.output_mode == "tf_idf":
        tokens = slice(new.num_oov_indices, len(before))  # Unknown tokens get the mean weight.
        check_same(where, *({"idf_weights": x.idf_weights[tokens]} for x in (new, old)))
