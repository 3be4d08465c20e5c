"""Converts a model to one file of ONNX's or LiteRT's standard operators."""

import warnings
from typing import Any

import keras

from tf_ops._embedding._keyed import _sorted_keys
from tf_ops._export._converted import _litert, _onnx, _refusals, _trial
from tf_ops._export._converted._frozen import Frozen
from tf_ops._export._signature import with_named_tensors
from tf_ops._runtime import _library

_TARGETS: dict[str, _trial.Target] = {"onnx": _onnx, "litert": _litert}
FORMATS = tuple(_TARGETS)


def convert(model: keras.Model, specs: Any, names: list[str], format: str) -> bytes:
    """The contents of the file, which its runtime has loaded and compared with the model."""
    target = _TARGETS[format]
    _refusals.check_packages(format, target.PACKAGES)

    def traced() -> Any:
        return with_named_tensors(lambda inputs: model(inputs, training=False), specs, names)

    original = traced()
    with _refusals.naming_the_layer(model, format):
        _refusals.check_size(original.get_concrete_function().variables)
        with _library.in_mode("converted"):
            function = traced()
            _refusals.check_expressible(specs, function.get_concrete_function())
            with _sorted_keys.filled(function.get_concrete_function().variables):
                contents = target.convert(Frozen(function))
        is_tried = _trial.compare(original, target.load(contents))
    if not is_tried:
        warnings.warn(
            f"model {model.name!r} refused every made-up request, so its {format} file has not "
            "been run; compare the two on your own data",
            stacklevel=3,
        )
    return contents
