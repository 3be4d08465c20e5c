"""Writes a Keras model as a SavedModel with its true input signature."""

import os
from typing import Any

import keras
import tensorflow as tf

from tf_ops._symbolic import type_spec


def export(
    model: keras.Model, path: str | os.PathLike[str], *, input_signature: Any = None
) -> None:
    """Saves `model` for inference. Unlike `model.export`, it keeps ragged and sparse inputs so.

    The SavedModel has the endpoint `serve`, which takes one argument, structured like the model's
    input. Load it with `tf.saved_model.load` after `import tf_ops`.

    Args:
        model: A Keras model.
        path: The folder to write.
        input_signature: The specs of that argument, alone or in a list of one as Keras has it.
            Needed for a model that has no `keras.Input`.
    """
    if not isinstance(model, keras.layers.Layer):
        raise TypeError(f"model must be a Keras model, but is a {type(model).__name__}")
    if not model.built:
        raise ValueError(f"model {model.name!r} is not built; call it on some input first")

    serve = tf.function(
        lambda inputs: model(inputs, training=False),
        input_signature=[_argument_specs(model, input_signature)],
    )
    serve.get_concrete_function()  # A model that cannot be traced fails before anything is written.
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", serve)
    archive.write_out(os.fspath(path), verbose=False)


def _declared_inputs(model: keras.Model) -> Any:
    if isinstance(model, keras.Sequential):
        inputs = getattr(model, "inputs", None)
        return inputs[0] if inputs else None
    return model.input if isinstance(model, keras.Function) else None


def _argument_specs(model: keras.Model, signature: Any) -> Any:
    declared = _declared_inputs(model)
    if signature is None:
        if declared is None:
            raise ValueError(
                f"model {model.name!r} has no keras.Input, so input_signature must give the specs "
                "of its input, such as tf.RaggedTensorSpec([None, None], tf.int64)"
            )
        signature = declared
    elif isinstance(signature, list | tuple) and len(signature) == 1:
        signature = signature[0]
    return keras.tree.map_structure(_spec, signature)


def _spec(x: Any) -> tf.TypeSpec:
    if isinstance(x, keras.KerasTensor):
        spec = type_spec(x)
        # The name becomes that of the input in the `serving_default` signature.
        return tf.TensorSpec.from_spec(spec, x.name) if isinstance(spec, tf.TensorSpec) else spec
    if isinstance(x, keras.InputSpec):
        return tf.TensorSpec(x.shape, x.dtype or tf.float32, x.name)
    if not isinstance(x, tf.TypeSpec):
        raise TypeError(f"input_signature must hold specs such as tf.TensorSpec, but holds {x!r}")
    return x
