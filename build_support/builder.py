"""Compiles in parallel, and only what changed; setuptools does neither within an extension."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from build_support import target, toolchain
from build_support.jobs import in_parallel

# BUILD repeats these folders and flags for Bazel.
TENSORFLOW_FOLDERS = ["cc/kernels", "cc/ops"]
LIB_FOLDERS = ["cc/lib", "cc/simd", "cc/base"]
COMPILE_FLAGS = [
    "-O3",
    "-DNDEBUG",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffp-contract=off",  # Only explicit multiply-adds fuse, whatever the compiler.
    "-Wall",
    "-Wextra",
    "-I.",
]


def sources(*folders: str) -> list[str]:
    return [str(path) for folder in folders for path in sorted(Path(folder).rglob("*.cc"))]


def _is_slow(source: str) -> bool:
    return "foreach_target.h" in Path(source).read_text("utf-8")


class Builder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._cxx = toolchain.compiler()
        self._tensorflow = target.tensorflow()
        self._highway = toolchain.highway(self._tensorflow)

    def compile(self, paths: Iterable[str], jobs: int | None = None) -> dict[str, str]:
        """Returns the object file of each source. Sources may share one."""
        # Slow files start first, so that no core waits for one at the end.
        paths = sorted(dict.fromkeys(paths), key=_is_slow, reverse=True)
        units = self._merge(paths)
        units |= {path: path for path in paths if path not in units}
        flags = {unit: self._flags(path) for path, unit in units.items()}
        objects = in_parallel(lambda unit: self._compile(unit, flags[unit]), flags, jobs)
        object_of = dict(zip(flags, objects, strict=True))
        return {path: object_of[unit] for path, unit in units.items()}

    def link_command(self, objects: Iterable[str], flags: list[str]) -> list[str]:
        if shutil.which("ld.gold"):
            flags = ["-fuse-ld=gold", *flags]  # It is five times faster than the default linker.
        return [*self._cxx, *dict.fromkeys(objects), *flags, *toolchain.user_flags("LDFLAGS")]

    def link(self, output: Path, objects: list[str], flags: list[str]) -> None:
        record = Path(self._folder, f"{output.name}.command")
        self._make(self.link_command(objects, flags), output, record, objects)

    def _merge(self, paths: list[str]) -> dict[str, str]:
        """Maps each source that includes TensorFlow to one file that includes its whole folder.

        TensorFlow's headers take most of the time of such a source, and this parses them only
        twice. Bazel compiles the sources one by one, which shows that each can stand alone.
        """
        units: dict[str, str] = {}
        for folder in TENSORFLOW_FOLDERS:
            members = sorted(path for path in paths if str(Path(path).parent) == folder)
            unit = Path(self._folder, f"all_{Path(folder).name}.cc")
            text = "".join(f'#include "{path}"\n' for path in members)
            if members and not (unit.exists() and unit.read_text() == text):
                unit.parent.mkdir(parents=True, exist_ok=True)
                unit.write_text(text)
            units |= dict.fromkeys(members, str(unit))
        return units

    def _flags(self, source: str) -> list[str]:
        """Each layer sees only the headers that it may use."""
        folder = str(Path(source).parent)
        if folder in TENSORFLOW_FOLDERS:
            headers = self._tensorflow.headers
            # get_compile_flags() omits FarmHash, which fingerprint.h needs.
            return [f"-isystem{headers}", f"-isystem{headers}/external/farmhash_archive/src"]
        if folder == "cc/pybind":
            import pybind11

            return [
                f'-DTF_OPS_TENSORFLOW_VERSION="{self._tensorflow.version}"',
                f"-isystem{pybind11.get_include()}",
                f"-isystem{toolchain.python_headers()}",
            ]
        return self._highway.flags

    def _compile(self, source: str, own_flags: list[str]) -> str:
        is_merged = Path(source).is_relative_to(self._folder)
        output = (Path(source) if is_merged else Path(self._folder, source)).with_suffix(".o")
        depfile = output.with_suffix(".d")
        inputs = depfile.read_text().replace("\\\n", " ").split()[1:] if depfile.exists() else []
        # TensorFlow's defines choose the C++ ABI, which all objects must share.
        flags = [*self._tensorflow.defines, *COMPILE_FLAGS, *own_flags]
        # -MMD would miss our own headers where Highway's, which are system headers, include them.
        command = [*self._cxx, *flags, *toolchain.user_flags("CXXFLAGS"), "-MD", "-c", source]
        self._make(command, output, output.with_suffix(".command"), inputs or [str(depfile)])
        return str(output)

    def _make(self, command: list[str], output: Path, record: Path, inputs: list[str]) -> None:
        command = [*command, "-o", str(output)]
        # The versions are recorded, because an installer may give new headers an old date.
        recipe = f"{shlex.join(command)}\n{self._tensorflow.version} {self._highway.version}"
        if output.exists() and record.exists() and record.read_text() == recipe:
            made = output.stat().st_mtime
            if all(os.path.exists(path) and os.path.getmtime(path) <= made for path in inputs):
                return
        print(f"building {output.name}\n", end="", flush=True)  # One write, as threads share it.
        output.parent.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)
        if subprocess.run(command).returncode != 0:
            sys.exit(f"this command failed: {shlex.join(command)}")
        record.write_text(recipe)
