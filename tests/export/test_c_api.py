"""examples/serve.c gives Python's results, in a process without Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from benchmarks.serving import program
from tests.layers.test_saving import BATCH, model_of_every_layer
from tests.support.helpers import assert_close
from tests.support.processes import ROOT
from tf_ops._export._signature import _named

pytestmark = pytest.mark.ci


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the commands of the docs have run, on the model of the docs."""
    folder = tmp_path_factory.mktemp("c")
    history = keras.Input((None,), dtype="string", ragged=True, name="history")
    price = keras.Input((1,), name="price")
    ids = keras.layers.StringLookup(vocabulary=["chess", "music"])(history)
    pooled = tf_ops.layers.EmbeddingBag(3, 1, weights=[[[0.0], [1.0], [2.0]]])(ids)
    tf_ops.export(keras.Model([history, price], {"score": pooled - price}), folder / "ranker")

    (folder / "examples").symlink_to(ROOT / "examples")
    page = (ROOT / "docs" / "serving.md").read_text()
    commands, printed = re.search(r"```sh\n(TF=.*?)```\s+That prints `(.*?)`", page, re.S).groups()
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    env["LDFLAGS"] = " ".join(program.LINKER)
    done = subprocess.run(["sh", "-ec", commands], cwd=folder, env=env, capture_output=True)
    assert done.stdout.decode() == printed + "\n", done.stderr
    return folder


def serve(folder, library, model, request, signature="serving_default"):
    command = [folder / "serve", library, model, signature]
    return subprocess.run(command, input=request, capture_output=True, text=True)


@pytest.mark.parametrize("portable", [False, True])
def test_a_model_of_every_layer(folder, tmp_path, portable):
    whole = model_of_every_layer()
    outputs = whole.output | {"sparse": keras.ops.cast(whole.output["sparse"], "float32")}
    model = keras.Model(whole.input, outputs)
    tf_ops.export(model, tmp_path, portable=portable)
    batch = BATCH | {"words": tf.constant(['"\\ c', "é", ""])}
    request = program.as_text(_named(batch, "input", []))
    done = serve(folder, "-" if portable else tf_ops.library_path(), tmp_path, request)
    assert done.returncode == 0, done.stderr
    results, expected = program.from_text(done.stdout), _named(model(batch), "output", [])
    assert results.keys() == expected.keys()
    for name, x in expected.items():
        if x.dtype == tf.string:
            assert np.char.encode(results[name]).tolist() == x.numpy().tolist()
        else:
            assert_close(results[name].astype(x.dtype.as_numpy_dtype), x)


def test_faults_are_reported(folder):
    request = 'history_values 1 1 "chess"  history_row_splits 1 2 0 {}  price 2 1 1 {}'
    for arguments, message in [
        ([request.format(1, 0), "other"], "the model has no signature other"),
        ([request.format(1, "x")], "values of price"),
        ([request.format(1, "0 0")], "the request goes on"),
        ([request.format(5, 0)], "row_splits"),
        (["history_values 1 1 chess"], "quoted values of history_values"),
        (["cost 0 1"], "unknown or repeated input cost"),
    ]:
        done = serve(folder, tf_ops.library_path(), folder / "ranker", *arguments)
        assert (done.returncode, done.stdout) == (1, "")
        assert message in done.stderr.partition("serve: ")[2]
