"""Programs keep working: the interface against its snapshot, and the checker on planted changes."""

import argparse
import runpy
import sys
import types
import warnings

import pytest
from google.protobuf import text_format
from tensorflow.core.framework.op_def_pb2 import OpDef

from tests.promises.interface.__main__ import record
from tests.promises.interface.compare import additions, breaks
from tests.promises.interface.current import current
from tests.promises.interface.flags import describe_parser
from tests.promises.interface.op_defs import describe_op
from tests.promises.interface.python_names import describe_module
from tests.promises.interface.snapshot import from_text, recorded, to_text


def test_nothing_recorded_is_broken():
    old, new = recorded(), current()
    assert {name.split()[0] for name in old} == {"python", "op", "keras", "command"}
    assert breaks(old, new) == []
    if added := additions(old, new):
        message = f"run `python -m tests.promises.interface` to protect {', '.join(added)}"
        warnings.warn(message, stacklevel=1)


MODULE = """
from typing import NamedTuple
import keras
__all__ = ["find", "Bag"]
class Found(NamedTuple):
    rows: int
    counts: int
def find(table, ids, limit=3, *, mode="sum") -> Found: ...
def spare(): ...
class _Base(keras.layers.Dense):
    def pool(self, ids, *args, **kwargs): ...
class Bag(_Base):
    def __init__(self, size, _hidden=0):
        self.size = self._cache = size
    @property
    def shards(self): ...
    @classmethod
    def load(cls, path): ...
    def _helper(self): ...
"""

OP = """
name: "TfOpsPlanted"
input_arg { name: "table" type_attr: "T" } input_arg { name: "ids" type: DT_INT64 }
input_arg { name: "slots" type: DT_RESOURCE number_attr: "N" } # inputs
output_arg { name: "rows" type: DT_INT32 } # outputs
attr { name: "T" type: "type" allowed_values { list { type: [DT_FLOAT, DT_DOUBLE] } } }
attr { name: "N" type: "int" has_minimum: true minimum: 1 }
attr { name: "mode" type: "string" default_value { s: "sum" }
       allowed_values { list { s: ["sum", "max"] } } }
attr { name: "label" type: "string" }
attr { name: "seed" type: "int" default_value { i: 0 } }
is_stateful: true
"""
MORE_INPUTS = """input_arg { name: "more" type_list_attr: "Tmore" }
attr { name: "Tmore" type: "list(type)" default_value { list { %s } } }"""

PARSER = """
add("train"); add("test", nargs="?")
add("--epochs", "-e", type=int, default=3)
add("--rule", choices=["sgd", "adam"])
parser.add_subparsers().add_parser("memory").add_argument("--restore", action="store_true")
"""


@pytest.fixture
def describe(tmp_path_factory, monkeypatch):
    def module(source):
        path = tmp_path_factory.mktemp("planted") / "planted.py"
        path.write_text(source)
        planted = types.ModuleType("planted")
        vars(planted).update(runpy.run_path(str(path), run_name="planted"))
        monkeypatch.setitem(sys.modules, "planted", planted)
        return describe_module(planted)

    def command(source):
        parser = argparse.ArgumentParser()
        exec(source, {"parser": parser, "add": parser.add_argument})
        return describe_parser("planted", parser)

    def op(source):
        return describe_op(text_format.Parse(source, OpDef()))

    return {MODULE: module, OP: op, PARSER: command}


def before_and_after(describe, source, old, new):
    assert source.count(old) == 1
    stored = from_text(to_text(describe[source](source)))
    return stored, describe[source](source.replace(old, new))


def by_change(value):
    return {MODULE: "module", OP: "op", PARSER: "command"}.get(value, " ".join(value.split())[:30])


BREAKS = [
    (MODULE, '"find", ', "", "python planted.find(): is gone"),
    (MODULE, "table, ids", "params, ids", "`argument table` is gone"),
    (MODULE, "table, ids", "ids, table", "were (table, ids, limit) and are (ids, table, limit)"),
    (MODULE, "table, ids", "table, /, ids", "became `argument table: by position only`"),
    (MODULE, "limit=3", "first=0, limit=3", "and are (table, ids, first, limit)"),
    (MODULE, "limit=3, *", "*, limit=3", "and are (table, ids)"),
    (MODULE, "limit=3", "limit=4", "`argument limit = 3` became `argument limit = 4`"),
    (MODULE, "limit=3", "limit", "became `argument limit`"),
    (MODULE, ', *, mode="sum"', "", "`keyword mode = 'sum'` is gone"),
    (MODULE, 'mode="sum"', 'mode="sum", key', "`keyword key` is new and not optional"),
    (MODULE, "counts: int", "count: int", "`field counts` is gone"),
    (MODULE, "counts: int", "counts: int; more: int = 0", "`field more` is new"),
    (MODULE, "ids, *args", "ids, weights=None, *args", "and are (ids, weights, *args)"),
    (MODULE, ", **kwargs", "", "`keyword **kwargs` is gone"),
    (MODULE, "def pool", "def _pool", "Bag.pool(): is gone"),
    (MODULE, "self, size", "self, size, dim", "Bag.__init__(): `argument dim` is new"),
    (MODULE, "cls, path", "cls, folder", "`argument path` is gone"),
    (MODULE, "self.size = ", "", "`attribute size` is gone"),
    (MODULE, "@property", "", "`attribute shards` is gone"),
    (MODULE, "Dense", "Layer", "`base Dense` is gone"),
    (OP, "TfOpsPlanted", "TfOpsRenamed", "op TfOpsPlanted: is gone"),
    (OP, '"ids"', '"keys"', "`input ids: int64` is gone"),
    (OP, "DT_INT64", "DT_INT32", "became `input ids: int32`"),
    (OP, ' number_attr: "N"', "", "`input slots: N * resource` became `input slots: resource`"),
    (OP, "# inputs", 'input_arg { name: "x" type: DT_BOOL }', "`input x: bool` is new"),
    (OP, "# inputs", MORE_INPUTS % "type: DT_BOOL", "`input more: Tmore` is new"),
    (OP, "type: DT_INT32", "type: DT_INT64", "became `output rows: int64`"),
    (OP, "# outputs", 'output_arg { name: "y" type: DT_BOOL }', "`output y: bool` is new"),
    (OP, "# outputs", 'attr { name: "bits" type: "int" }', "`attr bits: int` is new"),
    (OP, 'attr { name: "label" type: "string" }', "", "`attr label: string` is gone"),
    (OP, "DT_FLOAT, DT_DOUBLE", "DT_FLOAT", "became `attr T: type in {float32}`"),
    (OP, '"sum", "max"', '"sum", "min"', "became `attr mode: string in {'min', 'sum'} = 'sum'`"),
    (OP, '"label"', '"label" allowed_values { list { s: "a" } }', "label: string in {'a'}`"),
    (OP, "minimum: 1", "minimum: 2", "became `attr N: int >= 2`"),
    (OP, '"seed"', '"seed" has_minimum: true', "became `attr seed: int >= 0 = 0`"),
    (OP, "i: 0", "i: 1", "became `attr seed: int = 1`"),
    (OP, "default_value { i: 0 }", "", "became `attr seed: int`"),
    (OP, "is_stateful: true", "", "`trait stateful` is gone"),
    (PARSER, ', "-e"', "", "`flag -e: 1 int = 3` is gone"),
    (PARSER, "default=3", "default=5", "became `flag --epochs: 1 int = 5`"),
    (PARSER, ', nargs="?"', "", "became `operand test: 1 str`"),
    (PARSER, '"sgd", ', "", "became `flag --rule: 1 str in {'adam'} = None`"),
    (PARSER, 'add("train")', 'add("train"); add("--to", required=True)', "--to: 1 str` is new"),
    (PARSER, '"memory"', '"peak"', "command planted memory: is gone"),
    (PARSER, ', action="store_true"', "", "`flag --restore = False` became"),
]

ADDITIONS = [
    (MODULE, '"find", ', '"find", "spare", '),
    (MODULE, "limit=3", "limit=3, first=0"),
    (MODULE, '*, mode="sum"', '*, key=None, mode="sum", **options'),
    (MODULE, '*, mode="sum"', 'mode="sum"'),
    (MODULE, "table, ids", "table, ids=None"),
    (MODULE, "def _helper(self)", "def helper(self, required)"),
    (MODULE, "self._cache", "self.cache"),
    (OP, "# inputs", MORE_INPUTS % ""),
    (OP, "# outputs", 'attr { name: "bits" type: "int" default_value { i: 8 } }'),
    (OP, "DT_FLOAT, DT_DOUBLE", "DT_HALF, DT_DOUBLE, DT_FLOAT"),
    (OP, 'allowed_values { list { s: ["sum", "max"] } }', ""),
    (OP, "minimum: 1", "minimum: 0"),
    (OP, '"label"', '"label" default_value { s: "" }'),
    (PARSER, 'add("train")', 'add("--seed", type=int); add("train")'),
    (PARSER, '"sgd", ', '"sgd", "ftrl", '),
]


@pytest.mark.parametrize(("source", "old", "new", "reason"), BREAKS, ids=by_change)
def test_a_planted_break_is_named(describe, source, old, new, reason):
    assert reason in "\n".join(breaks(*before_and_after(describe, source, old, new)))


@pytest.mark.parametrize(("source", "old", "new"), ADDITIONS, ids=by_change)
def test_a_planted_addition_passes_and_is_protected_once_recorded(describe, source, old, new):
    before, after = before_and_after(describe, source, old, new)
    assert breaks(before, after) == []
    assert additions(before, after)
    assert breaks(from_text(to_text(after)), before)


@pytest.mark.parametrize("name", ["_helper", "_hidden", "_cache"])
def test_private_names_are_free_to_change(describe, name):
    before, after = before_and_after(describe, MODULE, name, "_other")
    assert before == after


def test_the_command_records_an_addition_and_refuses_a_break(describe, tmp_path):
    before, after = before_and_after(describe, MODULE, "limit=3", "limit=3, first=0")
    path = tmp_path / "snapshot.txt"
    path.write_text(to_text(before))
    with pytest.raises(SystemExit, match=r"to record:\s+python planted.find"):
        record(after, path, check=True)
    assert recorded(path) == before
    record(after, path)
    record(after, path, check=True)
    with pytest.raises(SystemExit, match="`argument first = 0` is gone"):
        record(before, path)
    assert recorded(path) == after
