import doctest
import importlib
import inspect
import pkgutil
import re

import pytest
import tensorflow as tf

import tf_ops
from tests.support.processes import ROOT, python

MODULES = [module.name for module in pkgutil.walk_packages(tf_ops.__path__, "tf_ops.")]
PAGES = [
    page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if ">>>" in page.read_text()
]
GUIDES = ("recommenders.md", "shipping.md", "tagging.md")


def test_the_self_check_prints_the_build_facts():
    report = dict(line.split(maxsplit=1) for line in python("-m", "tf_ops").stdout.splitlines())
    info = tf_ops.build_info()
    assert list(info) == ["tensorflow", "compiler", "simd", "simd_targets"]
    assert report.pop("tensorflow") == info["tensorflow"] == tf.__version__
    assert report.pop("simd") in report.pop("simd_targets").split()
    assert list(report.values()) == [info["compiler"], *["ok"] * 6]


@pytest.mark.parametrize(
    "module", [tf_ops, *filter(inspect.ismodule, map(vars(tf_ops).get, tf_ops.__all__))]
)
def test_nothing_is_public_by_accident(module):
    assert {name for name in vars(module) if not name.startswith("_")} == set(module.__all__)


def test_the_examples_in_docstrings():
    names = {"tf": tf, "tf_ops": tf_ops}
    modules = [importlib.import_module(name) for name in MODULES if name != "tf_ops._kernels"]
    results = [doctest.testmod(module, extraglobs=names) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


# The guides train several models.
@pytest.mark.parametrize(
    "page",
    [pytest.param(x, marks=[pytest.mark.ci] * (x.name in GUIDES), id=x.name) for x in PAGES],
)
def test_the_examples_in_the_docs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text(), re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert result.attempted > 0
    assert result.failed == 0
