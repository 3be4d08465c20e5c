import ast
import types

import tf_ops
from tests.support.processes import ROOT

WITHOUT_AN_ORACLE = {
    # They compute nothing.
    "tf_ops.build_info",
    "tf_ops.export",
    "tf_ops.library_path",
    "tf_ops.portable",
    # They pass their input on to the functions, and test_layers and test_tagger compare the two.
    "tf_ops.layers",
    "tf_ops.models",
}


def public_names(module):
    for name in module.__all__:
        member, path = getattr(module, name), f"{module.__name__}.{name}"
        if path not in WITHOUT_AN_ORACLE:
            yield from public_names(member) if isinstance(member, types.ModuleType) else [path]


def test_every_public_name_has_a_property():
    trees = (ast.parse(x.read_bytes()) for x in ROOT.glob("tests/*/test_*properties.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    used = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    assert set(public_names(tf_ops)) - used == set()
