"""The TensorFlow to build for.

It is the first of these: the one named in TF_OPS_TENSORFLOW, one that the same command installs,
the user's own, and the newest.
"""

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

from packaging.requirements import Requirement

from build_support import installers, request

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
_LIST_VERSIONS = f"""
import importlib.metadata as m, json
found = {{x: y.version for x in {request.DISTRIBUTIONS} for y in m.distributions(name=x)}}
print("", json.dumps(found), sep="\\n")
"""


class TensorFlow(NamedTuple):
    version: str
    headers: str
    defines: list[str]
    link_flags: list[str]


def build_requirements() -> list[str]:
    """Returns the TensorFlow, if any, that the installer must fetch for the build."""
    if named := _named():
        return [named]
    if coming := _coming():
        return [coming]
    return [] if _users() else [_narrowed("tensorflow")]


def wheel_requirements() -> list[str]:
    """Returns the TensorFlow, if any, that the wheel brings with it."""
    if named := _named():
        return [named]
    # Installers reuse a cached wheel in other environments, where a pin would replace TensorFlow.
    # And metadata cannot ask for either of two distributions, so the wheel asks for none if
    # tensorflow-cpu may be on its way. A mismatch fails on import and says how to rebuild.
    if _request().requirements or _request().has_unread_parts or _users():
        return []
    return [f"tensorflow{versions.TENSORFLOW_SPECIFIER}"]


@cache
def tensorflow() -> TensorFlow:
    """Describes the TensorFlow to build for. `build_requirements` must be installed."""
    named = _named()
    found = (None if named or _coming() else _users()) or _describe(installers.own_python())
    if found is None or (named and found.version != named.partition("==")[2]):
        sys.exit(
            f"tf_ops needs '{build_requirements()[0]}' to build, but {sys.executable} has "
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
    name, _, version = named.partition("==")
    _check_supported(version, "TF_OPS_TENSORFLOW names")
    if _request().installs:
        present = {x.name for x in _request().requirements} | set(_users_versions())
        if present and name not in present:
            other = present.pop()
            sys.exit(
                f"TF_OPS_TENSORFLOW = {named!r} would install {name} over {other}, which has the "
                f"same files. Set it to '{other}=={version}'."
            )
    return named


@cache
def _request() -> request.Request:
    return request.read(installers.command())


def _coming() -> str | None:
    """The TensorFlow that the same command asks for, unless the installer will keep the user's."""
    if not _request().requirements:
        return None
    asked = _request().requirements[0]
    if asked.url:
        return f"{asked.name} @ {asked.url}"
    narrowed = _narrowed(asked.name)
    present = _users_versions().get(asked.name)
    fits = present and Requirement(narrowed).specifier.contains(present, prereleases=True)
    return None if fits and not _request().upgrades else narrowed


def _narrowed(name: str) -> str:
    """Joins the supported range with all that the command says of the same distribution."""
    said = [x for x in _request().requirements + _request().constraints if x.name == name]
    bounds = [bound for requirement in said for bound in requirement.specifier]
    for bound in bounds:
        if bound.operator == "==" and bound.version != "2.*":  # That one spans the whole range.
            _check_supported(bound.version, "this install asks for")
    return ",".join([f"{name}{versions.TENSORFLOW_SPECIFIER}", *map(str, bounds)])


@cache
def _users_versions() -> dict[str, str]:
    """The version of each distribution that the user has, found without importing it."""
    python = installers.users_python()
    printed = subprocess.check_output([python.executable, "-c", _LIST_VERSIONS], env=python.environ)
    return dict(json.loads(printed.splitlines()[-1]))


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
