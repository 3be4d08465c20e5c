"""LiteRT, through TensorFlow's converter and the interpreter that has no Flex ops."""

import re
import tempfile

import tensorflow as tf

from tf_ops._export._converted import _repairs
from tf_ops._export._converted._frozen import Frozen
from tf_ops._export._converted._trial import Runner

PACKAGES: tuple[str, ...] = ("ai_edge_litert",)
# This finds the first node and what is wrong with it, in pages of the converter's output.
_COMPLAINT = re.compile(r'"import/([^"@]+)@.*?\]\)+: (.*)')


def convert(graph: Frozen) -> bytes:
    graph.repair(_repairs.FOR_LITERT)
    with tempfile.TemporaryDirectory() as folder:
        _save(graph, folder)  # Only a SavedModel gives the converter the names of a signature.
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        # By default -infinity becomes the least float, and a forbidden transition only a poor one.
        converter.canonicalizing_inf_as_min_max_float = False
        try:
            return bytes(converter.convert())
        except Exception as error:  # The converter's own class is private.
            if complaint := _COMPLAINT.search(str(error)):
                raise ValueError(": ".join(complaint.groups())) from error
            raise


def _save(graph: Frozen, folder: str) -> None:
    root, names = tf.Module(), list(graph.tables)
    root.tables = [tf.Variable(graph.tables.pop(name)) for name in names]

    def call(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        sources = [*tensors, *map(tf.convert_to_tensor, root.tables)]
        inputs = dict(zip([*graph.inputs, *names], sources, strict=True))
        results = tf.graph_util.import_graph_def(graph.written, inputs, [*graph.outputs])
        return dict(zip(graph.outputs.values(), results, strict=True))

    signature = tf.function(call, input_signature=[*graph.inputs.values()], autograph=False)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, folder, signatures=signature, options=options)


def load(contents: bytes) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(model_content=contents).get_signature_runner()
    return lambda request: run(**request)
