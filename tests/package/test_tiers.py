"""No test can drop out of all tiers, or be named in a list after it is gone."""

import re
from collections import Counter

import pytest

from tests.support import stock_run, tiers
from tests.support.processes import ROOT, python

COLLECT = """
import pytest, sys
for options in sys.argv[1:]:
    print("=====")
    pytest.main(["--collect-only", "-q", "-p", "no:cacheprovider", *options.split()])
"""


@pytest.mark.ci
def test_each_case_is_in_exactly_one_tier():
    runs = ["", "--portable", "--tier short", "--tier ci", "--tier long"]
    printed = python("-c", COLLECT, *runs).stdout.split("=====")[1:]
    kernels, stock, *dealt = (Counter(re.findall(r"^tests/.*::.*", x, re.M)) for x in printed)
    assert all([kernels, stock, *dealt])
    assert sum(dealt, Counter()) == kernels + stock


def test_every_listed_name_exists():
    files = list((ROOT / "tests").glob("*/test_*.py"))
    known = {name for path in files for name in (path.name, path.parent.name)}
    known.update(*(re.findall(r"^def (test_\w+)", path.read_text(), re.M) for path in files))
    listed = tiers.VERSION_DEPENDENT | tiers.VERSION_INDEPENDENT
    listed |= stock_run.ALL_LEFT_OUT | stock_run.FAST | stock_run.SLOW
    assert listed - known == set()
