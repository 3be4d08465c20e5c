"""Runs Python in other processes."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
TIMEOUT = 1800


def python(*arguments, env=None, check=True, cwd=ROOT, fresh=False):
    """Runs `python ARGUMENTS` in a new process, in which only TensorFlow and Keras are imported.

    With `fresh`, the interpreter starts from nothing. That is slower, and is needed where the
    order of imports matters, or a variable that is read at the start, such as PYTHONPATH.
    """
    arguments = list(map(str, arguments))
    env = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    if fresh:
        command, options = [sys.executable, *arguments], {"capture_output": True, "text": True}
        done = subprocess.run(command, env=env, cwd=cwd, timeout=TIMEOUT, **options)
    else:
        done = _in_a_fork(arguments, env, cwd)
    assert done.returncode == 0 or not check, (
        f"exit code {done.returncode}\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    )
    return done


@functools.cache
def _launcher():
    """The launcher ends when this process does, because its input ends."""
    command, pipe = [sys.executable, "-m", "tests.support.launcher"], subprocess.PIPE
    return subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)


def _in_a_fork(arguments, env, cwd):
    launcher = _launcher()
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        request = {"arguments": arguments, "env": env, "cwd": str(cwd), "timeout": TIMEOUT}
        request |= {"stdout": out.name, "stderr": err.name}
        print(json.dumps(request), file=launcher.stdin, flush=True)
        code = int(launcher.stdout.readline())
        return subprocess.CompletedProcess(arguments, code, out.read(), err.read())
