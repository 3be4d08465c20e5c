"""Finds what build isolation hides: the installer's command, and the user's environment."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_PARENT = Path("/proc", str(os.getppid()))


class Python(NamedTuple):
    executable: str
    environ: dict[str, str]


class Command(NamedTuple):
    installer: str
    words: list[str]
    folder: Path


def command() -> Command | None:
    """The command of pip or uv that started this build, if it is an isolated one."""
    prefix = Path(sys.prefix)
    if _hidden_by_pip() or prefix.name.startswith("pip-build-env-"):
        installer = "pip"
    elif "UV" in os.environ and prefix.parent.name.startswith("builds-v"):
        installer = "uv"
    else:
        return None
    try:
        words = os.fsdecode((_PARENT / "cmdline").read_bytes()).split("\0")
        return Command(installer, words, (_PARENT / "cwd").resolve(strict=True))
    except OSError:  # A sandbox may have no /proc.
        return Command(installer, [], Path.cwd())


def own_python() -> Python:
    return Python(sys.executable, dict(os.environ))


def users_python() -> Python:
    executable, environ = own_python()
    prefix = Path(sys.prefix)
    if _hidden_by_pip():
        # pip runs the user's own interpreter, and hides its packages with these two variables.
        del environ["PYTHONPATH"]
        environ.pop("PYTHONNOUSERSITE", None)
    elif prefix.name.startswith("pip-build-env-"):  # pip --use-feature=venv-isolation
        creator = re.search(r"^command = (.+) -m venv", (prefix / "pyvenv.cfg").read_text(), re.M)
        executable = creator[1] if creator else executable
    elif (started := command()) and started.installer == "uv":
        executable = _python_chosen_by_uv(started, environ)
    return Python(executable, environ)


def _hidden_by_pip() -> bool:
    return "pip-build-env-" in os.environ.get("PYTHONPATH", "")


def _python_chosen_by_uv(uv: Command, environ: dict[str, str]) -> str:
    """uv does not name its target Python to a build, so ask it, with its own options and folder."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--python", "-p")
    parser.add_argument("--system", action="store_true")
    options, _ = parser.parse_known_args(uv.words)
    find = [environ["UV"], "python", "find"]
    find += ["--system"] if options.system else []
    find += [options.python] if options.python else []

    # uv points VIRTUAL_ENV and PATH at the build's environment, so the user's values are restored.
    activated = re.search(rb"(?:^|\0)VIRTUAL_ENV=([^\0]*)", (_PARENT / "environ").read_bytes())
    restored = {
        "VIRTUAL_ENV": os.fsdecode(activated[1]) if activated else "",
        "PATH": environ["PATH"].partition(os.pathsep)[2],
    }
    return subprocess.check_output(find, env=environ | restored, cwd=uv.folder, text=True)[:-1]
