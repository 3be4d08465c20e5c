"""The TensorFlow to build for: the one named in TF_OPS_TENSORFLOW, the user's, or the newest."""

import json
import os
import re
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from build_support import installers

# The module is run by its path, because importing it would import the unbuilt package.
versions = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "tf_ops/_runtime/_versions.py"))
)

_DESCRIBE = """
import importlib.util, json
facts = None
if (spec := importlib.util.find_spec("tensorflow")) and spec.origin:  # Not just a leftover folder.
    import tensorflow as tf
    defines = [flag for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")]
    facts = tf.__version__, tf.sysconfig.get_include(), defines, tf.sysconfig.get_link_flags()
print("", json.dumps(facts), sep="\\n")
"""


class TensorFlow(NamedTuple):
    version: str
    headers: str
    defines: list[str]
    link_flags: list[str]


def requirements() -> list[str]:
    """Returns the requirement on TensorFlow, if any, for both the build and its wheel."""
    if named := _named():
        return [named]
    # The user's version is not pinned. Installers reuse a cached wheel in other environments,
    # where a pin would replace TensorFlow. A mismatch fails on import and says how to rebuild.
    return [] if _users() else [f"tensorflow{versions.TENSORFLOW_SPECIFIER}"]


@cache
def tensorflow() -> TensorFlow:
    """Describes the TensorFlow to build for. What `requirements` returns must be installed."""
    named = _named()
    found = (None if named else _users()) or _describe(installers.own_python())
    if found is None or (named and found.version != named.partition("==")[2]):
        sys.exit(
            f"tf_ops needs '{requirements()[0]}' to build, but {sys.executable} has "
            f"{found.version if found else 'none'}. Install it, or build with isolation."
        )
    return found


def _named() -> str | None:
    named = os.environ.get("TF_OPS_TENSORFLOW")
    if not named:
        return None
    if not re.fullmatch(r"tensorflow(-cpu)?==\d+\.\d+\.\d+", named):
        sys.exit(
            f"TF_OPS_TENSORFLOW = {named!r} must name one release, as in 'tensorflow==2.20.0' or "
            "'tensorflow-cpu==2.18.1'."
        )
    _check_supported(named.partition("==")[2], "TF_OPS_TENSORFLOW names")
    return named


@cache
def _users() -> TensorFlow | None:
    return _describe(installers.users_python())


def _describe(python: installers.Python) -> TensorFlow | None:
    done = subprocess.run(
        [python.executable, "-c", _DESCRIBE],
        env=python.environ | {"KERAS_BACKEND": "tensorflow"},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        sys.exit(
            f"{done.stderr}\ntf_ops cannot build: {python.executable} fails to import TensorFlow."
        )
    facts = json.loads(done.stdout.splitlines()[-1])
    if facts is None:
        return None
    found = TensorFlow(*facts)
    _check_supported(found.version, f"{python.executable} has")
    return found


def _check_supported(version: str, origin: str) -> None:
    if not versions.supports_tensorflow(version):
        sys.exit(
            f"tf_ops supports TensorFlow {versions.TENSORFLOW_RANGE}, but {origin} {version}. "
            f"Install one of those first: pip install 'tensorflow{versions.TENSORFLOW_SPECIFIER}' "
            "(or tensorflow-cpu, if that is what you have)."
        )
