"""What a tagger needs beyond Keras to be stored, and to export itself."""

import json
import os
from typing import Any

import h5py
import keras

from tf_ops._keras import _input_record

H5_KEY = "as_in_keras_files"


def shared(layer: keras.Layer) -> dict[str, Any]:
    """A layer's entry in a config, which reloads as one object with its other entries.

    Keras marks an entry as shared only when it meets the layer again. By then it has copied the
    config that holds the first entry, so the second one must be used.
    """
    keras.saving.serialize_keras_object(layer)
    return keras.saving.serialize_keras_object(layer)


def complete_h5(path: str | os.PathLike[str], model: keras.Model) -> None:
    """Stores the model's description as a `.keras` file has it.

    That of `.h5` lacks the registered name, the build config, and the ops that carry masks. As
    text, the description is safe from the old format's loader.
    """
    whole = keras.saving.serialize_keras_object(model)
    parts = json.dumps([whole["config"], whole.get("build_config")])
    stored = {
        "class_name": keras.saving.get_registered_name(type(model)),
        "config": {H5_KEY: parts},
    }
    with h5py.File(path, "r+") as file:
        file.attrs["model_config"] = json.dumps(stored)


def export_signature(encoder: keras.Layer, recorded: dict[str, Any] | None) -> list[Any] | None:
    """The argument of `keras.Model.export`, for rows of any length."""
    inputs = _input_record.declared(encoder)
    # A Sequential model without a `keras.Input` makes one up, in the shape of the first batch.
    is_sequential = isinstance(encoder, keras.Sequential) and inputs is not None
    is_made_up = is_sequential and encoder.inputs[0].shape[0] is not None
    is_declared = inputs is not None and not (is_made_up and recorded)
    if not is_declared:
        if recorded is None:
            return None
        inputs = _input_record.of_any_length(recorded)

    def spec(x: keras.KerasTensor) -> keras.InputSpec:
        if x.ragged or x.sparse:
            raise ValueError("for ragged or sparse input, use tf_ops.export(tagger, path)")
        # Without a `keras.Input`, Keras exports numbers as floats, and clients rely on that.
        dtype = x.dtype if is_declared or x.dtype == "string" else keras.config.floatx()
        return keras.InputSpec(dtype, (None, *x.shape[1:]), name=x.name if is_declared else None)

    return [keras.tree.map_structure(spec, inputs)]
