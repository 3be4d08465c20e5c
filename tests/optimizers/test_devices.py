"""Runs the tests whose second device takes a new process."""

import pytest

from tests.support.devices import STAND_IN_ENV
from tests.support.processes import python


@pytest.mark.parametrize(
    "marks",
    [pytest.param("not long", marks=pytest.mark.ci), pytest.param("long", marks=pytest.mark.long)],
)
@pytest.mark.parametrize(("name", "env"), [("devices", STAND_IN_ENV), ("replicas", {})])
def test_optimizers_in_a_new_process(name, env, marks, tmp_path):
    options = ["--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", f"-m={marks}"]
    python("-m", "pytest", *options, f"tests/optimizers/on_two_{name}.py", env=env)
