"""Checks the arguments of an export, and hands them to the writer of its format."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

import keras

from tf_ops._export import _converted, _replacing, _saved_model, _specs
from tf_ops._runtime import _library
from tf_ops._tensors import _arguments

_SAVED_MODEL = "tf_saved_model"


def export(
    model: keras.Model,
    path: str | os.PathLike[str],
    *,
    input_signature: Any = None,
    portable: bool = False,
    format: str = "tf_saved_model",
    examples: bool | Mapping[str, Any] = False,
    endpoints: Mapping[str, Any] | None = None,
) -> None:
    """Saves `model` for inference. Unlike `model.export`, it keeps ragged and sparse specs.

    A SavedModel has the endpoint `serve`, which takes one argument, structured like the model's
    input. Load it with `tf.saved_model.load`, after `import tf_ops` unless it is portable.

    On a local file system, `path` holds the old export or the new one, whole, whatever fails
    meanwhile. Other files in the folder, such as `assets.extra`, are kept.

    Args:
        model: Built Keras model or layer. What to save.
        path: String or path. The folder to write, or the file for "onnx" and "litert".
        input_signature: Structure of specs, such as `tf.RaggedTensorSpec`, alone or in a list of
            one as Keras has it. The argument of `serve`. Defaults to None, for the model's own
            `keras.Input`.
        portable: Boolean. Whether a SavedModel holds stock TensorFlow ops only. They are slower
            than the kernels, and load where the package is absent. Defaults to False.
        format: String. "tf_saved_model", or "onnx" or "litert" for one file of that runtime's
            standard operators. Defaults to "tf_saved_model".
        examples: Boolean, or a dict with a `tf.io` feature spec for each input's name. Whether to
            add the endpoint `serve_examples`, which takes serialized `tf.train.Example`s.
            Defaults to False.
        endpoints: Dict from names to `tf.function`s with input signatures. Further endpoints, which
            are saved with the variables and tables that they use. Defaults to None.

    Raises:
        TypeError: If `model` is no Keras model or layer, `input_signature` holds anything but
            specs, `examples` anything but feature specs, or `endpoints` anything but functions.
        ValueError: If the model is not built, has neither a `keras.Input` nor an `input_signature`,
            or would give two inputs or outputs one name; if `portable` is set and the model calls
            a concrete function or SavedModel that holds the kernels; if `examples` does not fit the
            inputs; if an endpoint has no input signature or a name that is taken, changes a keyed
            table in a portable export, or trains one without its optimizer; or if `format` is
            unknown, or cannot express the model, `examples` or `endpoints`.
        OSError: If `path` cannot be written. TensorFlow's own writes raise `tf.errors.OpError`.
    """
    if not isinstance(model, keras.layers.Layer):
        raise TypeError(f"model must be a Keras model, but is a {type(model).__name__}")
    if not model.built:
        raise ValueError(f"model {model.name!r} is not built; call it on some input first")
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be a string or a path, but is {path!r}")
    if not (path := os.fsdecode(path)):
        raise ValueError("path = '' names no place to write to")
    portable = _arguments.flag("portable", portable)
    if not isinstance(examples, Mapping):
        examples = _arguments.flag("examples, unless it is a dict of feature specs,", examples)
    specs, names = _specs.argument_specs(model, input_signature), _specs.input_names(model)

    if format == _SAVED_MODEL:
        with _library.in_mode("exported") if portable else contextlib.nullcontext():
            write = _saved_model.writer(model, specs, names, examples, endpoints, portable)
            _replacing.replace_saved_model(path, write)
        return
    _arguments.choice("format", format, (_SAVED_MODEL, *_converted.FORMATS))
    if examples is not False or endpoints:
        raise ValueError(
            f"format = {format!r} has one signature, of plain tensors, so it takes no "
            f"{'endpoints' if endpoints else 'examples'}; use format={_SAVED_MODEL!r}"
        )
    _replacing.replace_file(path, _converted.convert(model, specs, names, format))


def library_path() -> str:
    """The file of the op library, for `TF_LoadLibrary` and other loaders outside Python.

    >>> tf_ops.library_path().endswith(".so")
    True

    Returns:
        An absolute path. The library loads only into the TensorFlow release that it was built for.
    """
    return _library.PATH
