"""All fixtures, where their generations lie, and what those hold."""

import hashlib
import re
import zipfile
from pathlib import Path

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tests.promises.stored import checkpoints, hashed_ids, keras_files, keyed_tables, saved_models

FIXTURES = saved_models.FIXTURES | keras_files.FIXTURES | checkpoints.FIXTURES | hashed_ids.FIXTURES
FIXTURES |= keyed_tables.FIXTURES
GENERATIONS = Path(__file__).with_name("generations")


def checksum(generation):
    files = {x.relative_to(generation).as_posix(): x for x in generation.rglob("*") if x.is_file()}
    lines = (f"{hashlib.sha256(files[x].read_bytes()).hexdigest()}  {x}\n" for x in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def names_used_in(folder):
    """The ops, Keras classes and functions in its files, as the interface's snapshot has them."""
    names = set()
    for path in folder.rglob("saved_model.pb"):
        (meta_graph,) = SavedModel.FromString(path.read_bytes()).meta_graphs
        functions = meta_graph.graph_def.library.function
        ops = {node.op for function in functions for node in function.node_def}
        names |= {f"op {op}" for op in ops if op.startswith("TfOps")}
    for path in folder.rglob("*.keras"):
        with zipfile.ZipFile(path) as archive:
            config = archive.read("config.json").decode()
        names |= {f"keras class {x}" for x in re.findall(r'"(tf_ops>\w+)"', config)}
        names |= {f"keras function {x}" for x in re.findall(r'"function": "(\w+)"', config)}
    return names
