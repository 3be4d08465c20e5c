"""Finds the compiler and the headers that do not come with it, or says how to get them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path
from typing import NamedTuple

from build_support.target import TensorFlow

OLDEST_HIGHWAY = (1, 3)

_GET_A_COMPILER = (
    "Install g++ (Debian and Ubuntu: `apt-get install g++`), or name your compiler in CXX."
)
_GET_HIGHWAY = """\
Get them in one of these ways, and install again:
  in a conda environment:  conda install -c conda-forge libhwy
  anywhere else:           micromamba create -p ~/highway -c conda-forge libhwy
                           export CPLUS_INCLUDE_PATH=~/highway/include
  from the system, if its package is new enough:  apt-get install libhwy-dev
Only the build needs them. TensorFlow 2.21 and later come with their own."""


class Highway(NamedTuple):
    version: tuple[int, ...]
    flags: list[str]


@cache
def compiler() -> list[str]:
    """The command that compiles C++17."""
    if sys.platform != "linux":
        sys.exit(f"tf_ops builds on Linux only, and this is {sys.platform}.")
    command = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(command[0]) is None:
        sys.exit(f"tf_ops needs a C++17 compiler, but found no {command[0]!r}. {_GET_A_COMPILER}")
    done = _preprocess(command, "#include <charconv>")
    if done.returncode != 0:
        sys.exit(
            f"{done.stderr}tf_ops needs a C++17 compiler, and {shlex.join(command)!r} does not "
            f"work as one. {_GET_A_COMPILER}"
        )
    return [*command, "-std=c++17"]


def python_headers() -> str:
    folder = sysconfig.get_path("include")
    if not Path(folder, "Python.h").exists():
        sys.exit(
            f"tf_ops needs Python's headers, but {folder} has no Python.h. Install them (Debian "
            f"and Ubuntu: `apt-get install python{sysconfig.get_python_version()}-dev`)."
        )
    return folder


def highway(tensorflow: TensorFlow) -> Highway:
    """The first that is new enough: TensorFlow's, conda's, or one on the compiler's own path."""
    folders = [
        Path(tensorflow.headers, "external/highway"),  # 2.22
        Path(tensorflow.headers, "external/com_google_highway"),  # 2.21
        Path(os.environ.get("CONDA_PREFIX", sys.base_prefix), "include"),
    ]
    # The compiler knows /usr/include, and naming that again would break its `#include_next`.
    folders = [f for f in folders if (f / "hwy").is_dir() and f != Path("/usr/include")]
    seen = []
    for flags in [*([f"-isystem{folder}"] for folder in folders), []]:
        source = '#include "hwy/highway.h"\nhighway_is HWY_MAJOR HWY_MINOR HWY_PATCH'
        printed = _preprocess([*compiler(), *flags], source).stdout
        if numbers := re.search(r"highway_is (\d+) (\d+) (\d+)", printed):
            version = tuple(map(int, numbers.groups()))
            if version >= OLDEST_HIGHWAY:
                return Highway(version, flags)
            seen.append(".".join(numbers.groups()))
    sys.exit(
        f"tf_ops needs the headers of Highway {OLDEST_HIGHWAY[0]}.{OLDEST_HIGHWAY[1]} or later. "
        f"TensorFlow {tensorflow.version} has none, and "
        f"{f'the installed Highway is {seen[0]}' if seen else 'no other Highway is installed'}.\n"
        + _GET_HIGHWAY
    )


def user_flags(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def _preprocess(command: list[str], source: str) -> subprocess.CompletedProcess[str]:
    command = [*command, "-std=c++17", *user_flags("CXXFLAGS"), "-E", "-P", "-x", "c++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)
