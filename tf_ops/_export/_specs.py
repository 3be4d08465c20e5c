"""The specs and names of a model's inputs."""

from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras import _input_record
from tf_ops._keras._symbolic import type_spec
from tf_ops._keras._tagger._model import CRFTagger


def input_names(model: keras.Model) -> list[str]:
    """The name of each `keras.Input`, if the model has any."""
    return [x.name for x in keras.tree.flatten(_declared_inputs(model)) if x is not None]


def argument_specs(model: keras.Model, signature: Any) -> Any:
    """The specs of the model's one argument: those in `signature`, or else its own."""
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


def _declared_inputs(model: keras.Model) -> Any:
    return _input_record.declared(model.encoder if isinstance(model, CRFTagger) else model)


def _spec(x: Any) -> tf.TypeSpec:
    if isinstance(x, keras.KerasTensor):
        return type_spec(x)
    if isinstance(x, keras.InputSpec):
        return tf.TensorSpec(x.shape, x.dtype or tf.float32, x.name)
    if not isinstance(x, tf.TypeSpec):
        raise TypeError(f"input_signature must hold specs such as tf.TensorSpec, but holds {x!r}")
    return x
