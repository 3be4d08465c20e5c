"""Tables have their huge pages from the start, and a forked process keeps sharing them."""

import json
from pathlib import Path

import pytest

from tests.support.processes import python

SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")

pytestmark = [
    pytest.mark.ci,
    pytest.mark.skipif(
        not SETTING.exists() or "[madvise]" not in SETTING.read_text(),
        reason="needs a system that gives huge pages only to those who ask",
    ),
]


def megabytes(**env):
    # The pool that oneDNN brings would hand the table memory that others have touched.
    env |= {"TF_ENABLE_ONEDNN_OPTS": "0"}
    return json.loads(python("-m", "tests.kernels.huge_pages", env=env, fresh=True).stdout)


def test_a_layer_has_them_when_built_and_a_variable_at_its_first_use_but_not_in_a_child():
    found = megabytes()
    assert found["forked"] < 32
    if found["built"] == found["first use"] == 0:
        pytest.skip("the system has no free huge page")
    assert found["built"] > 100 and found["first use"] > 100


def test_they_can_be_turned_off():
    found = megabytes(TF_OPS_HUGE_PAGES="0")
    assert found["built"] < 16 and found["first use"] < 16
