"""Runs the tests that need processes of their own: mirrored.py and clusters.py."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.processes import ROOT

RUN_PYTEST = """
import sys, pytest
from benchmarks import loopback
loopback.make_private()
sys.exit(pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


def processes_in_group(group):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, its_group = path.read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found.append(path.parent.name)
    return found


@pytest.mark.parametrize(
    "marks",
    [pytest.param("not long", marks=pytest.mark.ci), pytest.param("long", marks=pytest.mark.long)],
)
@pytest.mark.parametrize("name", ["mirrored", "clusters"])
def test_in_new_processes_and_none_is_left(name, marks, tmp_path):
    command = [
        sys.executable,
        "-c",
        RUN_PYTEST,
        f"--basetemp={tmp_path}/inner",
        f"-m={marks}",
        f"tests/distributed/{name}.py",
    ]
    log = tmp_path / "log"
    with log.open("w") as output:
        tests = subprocess.Popen(
            command,
            cwd=ROOT,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert tests.wait(timeout=1500) == 0, log.read_text()[-20_000:]
        deadline = time.monotonic() + 60
        while processes_in_group(tests.pid) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not processes_in_group(tests.pid)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(tests.pid, signal.SIGKILL)
        tests.wait()
