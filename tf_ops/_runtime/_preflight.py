"""Refuses, on being imported, an environment in which the package cannot work.

It runs before all else: beside another TensorFlow, the op library would fail with an undefined
symbol, or load and corrupt memory.
"""

import json
import os
import shlex
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from tf_ops._runtime import _versions

_FOLDER = Path(__file__).parents[1]


def _installed_record(name: str) -> str:
    """A file that the installer left about this very copy of the package, or else ""."""
    found = metadata.distributions(name="tf_ops", path=[str(_FOLDER.parent)])
    return next(filter(None, (distribution.read_text(name) for distribution in found)), "")


def _pip_command(verb: str, *words: str) -> str:
    if _installed_by_uv():
        return shlex.join(["uv", "pip", verb, "--python", sys.executable, *words])
    return shlex.join([sys.executable, "-m", "pip", verb, *words])


def _installed_by_uv() -> bool:
    return _installed_record("INSTALLER").strip() == "uv"


def _rebuild_command() -> str:
    if (_FOLDER.parent / "build_support").is_dir():
        python = shlex.quote(sys.executable)
        return f"cd {shlex.quote(str(_FOLDER.parent))} && {python} setup.py build_ext --inplace"
    origin = json.loads(_installed_record("direct_url.json") or "{}")
    source = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        source = f"{vcs['vcs']}+{source}@{vcs['commit_id']}"
    elif not source or source.endswith(".whl"):
        source = "PATH_OF_A_CLONE_OR_SDIST"
    # Both installers would otherwise take the wheel that they built last time.
    again = "--reinstall" if _installed_by_uv() else "--force-reinstall"
    return _pip_command("install", again, "--no-deps", "--no-cache-dir", source)


def _distributions() -> list[str]:
    names = ["tensorflow", "tensorflow-cpu"]
    return [name for name in names if any(metadata.distributions(name=name))]


def _requirement(version: str) -> str:
    # The two distributions share their files, so one must not be installed over the other.
    name = "tensorflow-cpu" if "tensorflow-cpu" in _distributions() else "tensorflow"
    return f"{name}=={version}"


def _restore_command(version: str) -> str:
    install = _pip_command("install", _requirement(version))
    if len(present := _distributions()) > 1:  # Removing only one would break the other.
        return f"{_pip_command('uninstall', *present)} && {install}"
    return install


def _version_built_for() -> str:
    if not (find_spec("tf_ops._build_facts") and (_FOLDER / "_kernels.so").exists()):
        raise ImportError(
            f"tf_ops is not built for this Python in {_FOLDER}. In a checkout, run `make build`; "
            "to use an installed copy, start Python from another folder."
        )
    from tf_ops._build_facts import build_info

    return str(build_info()["tensorflow"])


def _check_tensorflow(built: str) -> None:
    if find_spec("tensorflow") is None:
        raise ImportError(
            f"tf_ops was built for TensorFlow {built}, but none is installed. Run:\n"
            f"  {_restore_command(built)}"
        )
    from tensorflow import __version__ as installed

    if installed == built:  # Even a patch release does not promise the same C++ interface.
        return
    problem = f"tf_ops was built for TensorFlow {built}, but {installed} is installed."
    restore = f"  {_restore_command(built)}"
    if len(_distributions()) > 1:
        problem += " tensorflow and tensorflow-cpu have overwritten each other's files."
        raise ImportError(f"{problem} Keep one:\n{restore}")
    if not _versions.supports_tensorflow(installed):
        supported = _versions.TENSORFLOW_RANGE
        raise ImportError(f"{problem} tf_ops supports {supported}, so go back:\n{restore}")
    raise ImportError(
        f"{problem} Rebuild tf_ops:\n  {_rebuild_command()}\nor go back:\n{restore}\n"
        "To build for it when installing into a new environment, set "
        f"TF_OPS_TENSORFLOW={_requirement(installed)} and pass --no-cache-dir."
    )


def _check_backend(backend: str) -> None:
    if backend != "tensorflow":
        raise ImportError(
            f"tf_ops needs Keras' TensorFlow backend, but the backend is {backend!r}. "
            "Set KERAS_BACKEND=tensorflow before Keras or TensorFlow is imported."
        )


def _check_keras() -> None:
    import keras

    if _versions.minor_release(keras.__version__) < _versions.OLDEST_KERAS:
        raise ImportError(
            f"tf_ops needs {_versions.KERAS_REQUIREMENT}, but {keras.__version__} is installed. "
            f"Run:\n  {_pip_command('install', _versions.KERAS_REQUIREMENT)}"
        )
    _check_backend(keras.backend.backend())


if "keras" not in sys.modules:  # Importing TensorFlow fails if Keras' backend is not installed.
    _check_backend(os.environ.get("KERAS_BACKEND") or "tensorflow")
_check_tensorflow(_version_built_for())
_check_keras()
