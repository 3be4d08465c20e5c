"""Compiles in parallel, and only what changed; setuptools does neither within an extension."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from build_support import target, toolchain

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
BYTES_PER_COMPILER = 2**30


def sources(*folders: str) -> list[str]:
    return [str(path) for folder in folders for path in sorted(Path(folder).rglob("*.cc"))]


class Builder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._cxx = toolchain.compiler()
        self._tensorflow = target.tensorflow()
        self._highway = toolchain.highway(self._tensorflow)

    def compile(self, paths: Iterable[str], jobs: int | None = None) -> dict[str, str]:
        """The object file of each source."""
        flags = {path: self._flags(path) for path in paths}
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        jobs = jobs or min(len(os.sched_getaffinity(0)), max(1, memory // BYTES_PER_COMPILER))
        with ThreadPoolExecutor(jobs) as pool:
            return dict(zip(flags, pool.map(self._compile, flags, flags.values()), strict=True))

    def link(self, output: Path, objects: list[str], flags: list[str]) -> None:
        if shutil.which("ld.gold"):
            flags = ["-fuse-ld=gold", *flags]  # Five times faster.
        command = [*self._cxx, *objects, *flags, *toolchain.user_flags("LDFLAGS")]
        self._make(command, output, Path(self._folder, f"{output.name}.command"), objects)

    def _flags(self, source: str) -> list[str]:
        """Each layer sees only the headers that it may use."""
        folder = str(Path(source).parent)
        if folder in TENSORFLOW_FOLDERS:
            headers = self._tensorflow.headers
            # The second is missing from get_compile_flags().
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
        output = Path(self._folder, source).with_suffix(".o")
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
        # An installer may give the headers of another version an old date.
        recipe = f"{shlex.join(command)}\n{self._tensorflow.version} {self._highway.version}"
        if output.exists() and record.exists() and record.read_text() == recipe:
            made = output.stat().st_mtime
            if all(os.path.exists(path) and os.path.getmtime(path) <= made for path in inputs):
                return
        print(f"building {output.name}", flush=True)
        output.parent.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)
        if subprocess.run(command).returncode != 0:
            sys.exit(f"this command failed: {shlex.join(command)}")
        record.write_text(recipe)
