"""Writes a Keras model as a SavedModel with its true input signature."""

import contextlib
import os
from typing import Any

import keras
import tensorflow as tf

from tf_ops._export._signature import with_named_tensors
from tf_ops._keras import _input_record
from tf_ops._keras._symbolic import type_spec
from tf_ops._keras._tagger._model import CRFTagger
from tf_ops._runtime import _internals, _library
from tf_ops._tensors import _arguments


def export(
    model: keras.Model,
    path: str | os.PathLike[str],
    *,
    input_signature: Any = None,
    portable: bool = False,
) -> None:
    """Saves `model` for inference. Unlike `model.export`, it keeps ragged and sparse specs.

    The SavedModel has the endpoint `serve`, which takes one argument, structured like the model's
    input. Load it with `tf.saved_model.load`, after `import tf_ops` unless it is portable.

    Args:
        model: Built Keras model or layer. What to save.
        path: String or path. The folder to write.
        input_signature: Structure of specs, such as `tf.RaggedTensorSpec`, alone or in a list of
            one as Keras has it. The argument of `serve`. Defaults to None, for the model's own
            `keras.Input`.
        portable: Boolean. Whether to write stock TensorFlow ops only. They are slower than the
            kernels, and load where the package is absent. Defaults to False.

    Raises:
        TypeError: If `model` is no Keras model or layer, or `input_signature` holds anything but
            specs.
        ValueError: If the model is not built, has neither a `keras.Input` nor an `input_signature`,
            or would give two inputs or outputs one name; or if `portable` is set and the model
            calls a concrete function or SavedModel that holds the kernels.
    """
    if not isinstance(model, keras.layers.Layer):
        raise TypeError(f"model must be a Keras model, but is a {type(model).__name__}")
    if not model.built:
        raise ValueError(f"model {model.name!r} is not built; call it on some input first")

    specs = _argument_specs(model, input_signature)
    with _library.portable() if _arguments.flag("portable", portable) else contextlib.nullcontext():
        serve = tf.function(lambda inputs: model(inputs, training=False), input_signature=[specs])
        traced = serve.get_concrete_function()  # Any failure comes before anything is written.
        if portable:
            _check_portable(model, traced.graph)
        names = [x.name for x in keras.tree.flatten(_declared_inputs(model)) if x is not None]
        named = with_named_tensors(serve, specs, names)
        archive = keras.export.ExportArchive()
        archive.track(model)
        _internals.store_each_variable_once(archive)
        archive.add_endpoint("serve", serve)
        archive.add_endpoint("serving_default", named)
        archive.write_out(os.fspath(path), verbose=False)


def _check_portable(model: keras.Model, graph: tf.Graph) -> None:
    written = graph.as_graph_def()
    nodes = [*written.node, *(node for f in written.library.function for node in f.node_def)]
    if kernels := sorted({node.op for node in nodes if node.op.startswith("TfOps")}):
        raise ValueError(
            f"model {model.name!r} cannot be made portable: it calls a concrete function or a "
            f"loaded SavedModel that holds {', '.join(kernels)}. Make that one portable first."
        )


def _declared_inputs(model: keras.Model) -> Any:
    return _input_record.declared(model.encoder if isinstance(model, CRFTagger) else model)


def _argument_specs(model: keras.Model, signature: Any) -> Any:
    if signature is None:
        signature = _declared_inputs(model)
        if signature is None:
            raise ValueError(
                f"model {model.name!r} has no keras.Input, so input_signature must give the specs "
                "of its input, such as tf.RaggedTensorSpec([None, None], tf.int64)"
            )
    elif isinstance(signature, list | tuple) and len(signature) == 1:
        signature = signature[0]
    return keras.tree.map_structure(_spec, signature)


def _spec(x: Any) -> tf.TypeSpec:
    if isinstance(x, keras.KerasTensor):
        return type_spec(x)
    if isinstance(x, keras.InputSpec):
        return tf.TensorSpec(x.shape, x.dtype or tf.float32, x.name)
    if not isinstance(x, tf.TypeSpec):
        raise TypeError(f"input_signature must hold specs such as tf.TensorSpec, but holds {x!r}")
    return x
