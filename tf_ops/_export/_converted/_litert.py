"""LiteRT, through TensorFlow's converter and the interpreter that has no Flex ops."""

import re
import tempfile
from typing import Any

import tensorflow as tf

from tf_ops._export._converted._litert_repairs import repaired
from tf_ops._export._converted._trial import Runner
from tf_ops._runtime import _internals

PACKAGES: tuple[str, ...] = ("ai_edge_litert",)
# This finds the first node and what is wrong with it, in pages of the converter's output.
_COMPLAINT = re.compile(r'"import/([^"@]+)@.*?\]\)+: (.*)')


def convert(function: Any) -> bytes:
    root = _internals.AutoTrackable()
    _internals.attach_captured(root, [function.get_concrete_function()])
    with tempfile.TemporaryDirectory() as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, folder, signatures=repaired(function), options=options)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        # By default -infinity becomes the least float, and a forbidden transition only a poor one.
        converter.canonicalizing_inf_as_min_max_float = False
        try:
            return bytes(converter.convert())
        except Exception as error:  # The converter's own class is private.
            if complaint := _COMPLAINT.search(str(error)):
                raise ValueError(": ".join(complaint.groups())) from error
            raise


def load(contents: bytes) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(model_content=contents).get_signature_runner()
    return lambda request: run(**request)
