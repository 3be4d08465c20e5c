"""Finds the environment that the package is being installed into, which build isolation hides."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Python(NamedTuple):
    executable: str
    environ: dict[str, str]


def own_python() -> Python:
    return Python(sys.executable, dict(os.environ))


def users_python() -> Python:
    executable, environ = own_python()
    prefix = Path(sys.prefix)
    if "pip-build-env-" in environ.get("PYTHONPATH", ""):
        # pip runs the user's own interpreter, and hides its packages with these two variables.
        del environ["PYTHONPATH"]
        environ.pop("PYTHONNOUSERSITE", None)
    elif prefix.name.startswith("pip-build-env-"):  # pip --use-feature=venv-isolation
        creator = re.search(r"^command = (.+) -m venv", (prefix / "pyvenv.cfg").read_text(), re.M)
        executable = creator[1] if creator else executable
    elif "UV" in environ and prefix.parent.name.startswith("builds-v"):
        executable = _python_chosen_by_uv(environ)
    return Python(executable, environ)


def _python_chosen_by_uv(environ: dict[str, str]) -> str:
    """uv does not name its target Python to a build, so ask it, with its own options and folder."""
    uv = Path("/proc", str(os.getppid()))
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--python", "-p")
    parser.add_argument("--system", action="store_true")
    options, _ = parser.parse_known_args(os.fsdecode((uv / "cmdline").read_bytes()).split("\0"))
    command = [environ["UV"], "python", "find"]
    command += ["--system"] if options.system else []
    command += [options.python] if options.python else []

    # uv points VIRTUAL_ENV and PATH at the build's environment, so the user's values are restored.
    activated = re.search(rb"(?:^|\0)VIRTUAL_ENV=([^\0]*)", (uv / "environ").read_bytes())
    restored = {
        "VIRTUAL_ENV": os.fsdecode(activated[1]) if activated else "",
        "PATH": environ["PATH"].partition(os.pathsep)[2],
    }
    return subprocess.check_output(command, env=environ | restored, cwd=uv / "cwd", text=True)[:-1]
