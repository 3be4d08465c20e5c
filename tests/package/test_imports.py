"""Imports and includes run one way. The tests read the source and run none of it."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import tf_ops
from tests.support.processes import ROOT

FAMILIES = ["_embedding", "_sequence", "_cross", "_unique", "_tokenize"]
PUBLIC = ["addons", "crf", "layers", "metrics", "models", "optimizers", "tagging"]
# A part may import itself and the levels below its own. The portable ops stand beside the families.
LEVELS = [
    ["_build_facts", "_kernels"],
    ["_runtime"],
    ["_tensors"],
    [*FAMILIES, "_portable"],
    ["_keras"],
    [*PUBLIC, "_export"],
    ["_warm_start"],
    ["__init__"],
    ["__main__"],
]
CC_LEVELS = [["base"], ["simd"], ["lib"], ["ops", "kernels", "pybind"]]
SIDEWAYS = {("_embedding", "_unique")}


def may_use(part, other, levels=LEVELS):
    level = {name: number for number, names in enumerate(levels) for name in names}
    if part not in level or other not in level:
        return False
    return part == other or level[other] < level[part] or (part, other) in SIDEWAYS


def read(root, pattern):
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.rglob(pattern)}


def imports_of(sources):
    """For each module, those of the package that it imports anywhere. Both are given as paths."""

    def path_of(names):
        choices = ("/".join(names) + ".py", "/".join([*names, "__init__.py"]))
        return next((path for path in choices if path in sources), None)

    def imported(path, node):
        if isinstance(node, ast.Import):
            return [alias.name.split(".") for alias in node.names]
        if not isinstance(node, ast.ImportFrom):
            return []
        base = ["tf_ops", *path.split("/")][: -node.level] if node.level else []
        base += node.module.split(".") if node.module else []
        return [[*base, alias.name] for alias in node.names]

    return {
        path: {
            path_of(names[1:]) or path_of(names[1:-1]) or names[1]  # A compiled module has no path.
            for node in ast.walk(ast.parse(source))
            for names in imported(path, node)
            if names[0] == "tf_ops"
        }
        for path, source in sources.items()
    }


def python_faults(sources):
    graph, faults = imports_of(sources), []
    for path, imported in graph.items():
        for other in sorted(imported):
            a, b = (x.removesuffix(".py").split("/") for x in (path, other))
            # Within the portable ops, the same rules hold once more.
            depth = int(a[0] == b[0] == "_portable")
            if not may_use(a[depth], b[depth]):
                faults.append(f"{path} imports {other}")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        faults.append(f"a cycle: {', '.join(sorted(set(error.args[1])))}")
    return faults


def cc_faults(sources):
    faults = []
    for path, source in sources.items():
        part = path.split("/")[0]
        for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source, re.MULTILINE):
            first, *rest = header.split("/")
            if first in ("tensorflow", "tsl", "xla", "absl", "Eigen", "unsupported", "third_party"):
                allowed = part in ("ops", "kernels")
            else:
                allowed = first != ".." and (first != "cc" or may_use(part, rest[0], CC_LEVELS))
            if not allowed:
                faults.append(f"{path} includes {header}")
    return faults


@pytest.fixture(scope="module")
def package():
    return read(Path(tf_ops.__file__).parent, "*.py")


def test_python_imports_run_one_way(package):
    assert python_faults(package) == []


@pytest.mark.parametrize(
    ("path", "line", "other"),
    [
        ("_runtime/x.py", "from tf_ops._tensors import _lists", "_tensors/_lists.py"),
        ("_tensors/x.py", "def f():\n    from tf_ops import _portable", "_portable/__init__.py"),
        ("_tensors/x.py", "from .._cross import cross", "_cross.py"),
        ("_sequence/x.py", "import tf_ops._unique", "_unique.py"),
        ("_sequence/x.py", "from tf_ops._portable import _cross", "_portable/_cross.py"),
        ("_embedding/x.py", "from tf_ops._keras import _masks", "_keras/_masks.py"),
        ("_portable/_tensors/x.py", "from .. import _cross", "_portable/_cross.py"),
        ("_portable/_sequence/x.py", "from .. import _unique", "_portable/_unique.py"),
        ("_portable/_sequence/x.py", "from tf_ops import _cross", "_cross.py"),
        ("_keras/x.py", "from tf_ops.layers import CRF", "layers/__init__.py"),
        ("layers/x.py", "import tf_ops", "__init__.py"),
        ("_unlisted.py", "from tf_ops import _cross", "_cross.py"),
    ],
)
def test_an_import_against_the_direction_is_found(package, path, line, other):
    empty = dict.fromkeys(package, "")
    assert python_faults({**empty, path: line}) == [f"{path} imports {other}"]


def test_a_cycle_within_a_part_is_found():
    sources = {"_keras/a.py": "from . import b", "_keras/b.py": "from tf_ops._keras.a import x"}
    assert python_faults(sources) == ["a cycle: _keras/a.py, _keras/b.py"]


@pytest.mark.skipif(not (ROOT / "cc").is_dir(), reason="an installed package has no C++")
def test_cc_includes_run_one_way():
    sources = read(ROOT / "cc", "*.h") | read(ROOT / "cc", "*.cc")
    assert any('#include "cc/base/' in source for source in sources.values())
    assert cc_faults(sources) == []


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("lib/x.h", "tensorflow/core/framework/tensor.h"),
        ("pybind/x.cc", "tsl/platform/tstring.h"),
        ("lib/x.h", "cc/kernels/kernel.h"),
        ("simd/x.h", "cc/lib/unique/unique.h"),
        ("base/x.h", "cc/simd/targets.h"),
        ("base/x.h", "../lib/unique/unique.h"),
    ],
)
def test_an_include_against_the_direction_is_found(path, header):
    assert cc_faults({path: f'#include "{header}"'}) == [f"{path} includes {header}"]
