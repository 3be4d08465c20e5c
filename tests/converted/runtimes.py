"""Runs converted files as their users would, with none of the package's own loading code."""

import keras
import numpy as np
import pytest

import tf_ops

ort = pytest.importorskip("onnxruntime")
litert = pytest.importorskip("ai_edge_litert.interpreter")

FORMATS = ["onnx", "litert"]
# Either runtime says this when a lookup is out of range.
OUT_OF_BOUNDS = "out of (data )?bounds"


def load(path, format):
    if format == "litert":
        return litert.Interpreter(str(path)).get_signature_runner()
    options = ort.SessionOptions()
    options.log_severity_level = 4
    session = ort.InferenceSession(path, options)
    names = [x.name for x in session.get_outputs()]
    return lambda **request: dict(zip(names, session.run(names, request), strict=True))


def converted(model, folder, format, **options):
    path = folder / f"model.{format}"
    tf_ops.export(model, path, format=format, **options)
    return load(path, format)


def assert_same(run, model, request, inputs=None):
    """`request` is a dict of arrays. The model is called on `inputs`, if they are another form."""
    found = run(**request)
    expected = model(request if inputs is None else inputs)
    expected = expected if isinstance(expected, dict) else {"output_0": expected}
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        wanted = np.asarray(tensor)
        assert (found[name].shape, found[name].dtype) == (wanted.shape, wanted.dtype), name
        np.testing.assert_allclose(found[name], wanted, rtol=2e-5, atol=2e-6, err_msg=name)


def skip_if_empty_in_litert(run, shape):
    if 0 in shape and isinstance(run, litert.SignatureRunner):
        pytest.skip("LiteRT's Python interface raises on any empty result")


def inputs(**kinds):
    """A dict of `keras.Input`s, from the shape and type of each."""
    return {name: keras.Input(x[0], dtype=x[1], name=name) for name, x in kinds.items()}
