"""Builds the op library and the build-facts module against the installed TensorFlow."""

import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

# BUILD repeats these globs and flags for Bazel.
OP_LIBRARY = "tf_ops._kernels"
OP_LIBRARY_FOLDERS = ["kernels", "ops", "lib", "simd", "base"]
COMPILE_FLAGS = [
    "-std=c++17",
    "-O3",
    "-DNDEBUG",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffp-contract=off",  # Only explicit multiply-adds fuse, whatever the compiler.
    "-Wall",
    "-Wextra",
]
BYTES_PER_COMPILER = 2**30


def sources(*folders: str) -> list[str]:
    return [str(path) for name in folders for path in sorted(Path("cc", name).rglob("*.cc"))]


def is_current(command: list[str], output: Path, record: Path, inputs: list[str]) -> bool:
    """Whether `output` was made by this very command, after its inputs last changed."""
    if not (output.exists() and record.exists() and record.read_text() == shlex.join(command)):
        return False
    made = output.stat().st_mtime
    return all(os.path.exists(path) and os.path.getmtime(path) <= made for path in inputs)


def make(command: list[str], output: Path, record: Path, inputs: list[str]) -> None:
    if is_current(command, output, record, inputs):
        return
    print(f"building {output.name}", flush=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    record.unlink(missing_ok=True)
    if subprocess.run(command).returncode != 0:
        raise CompileError(f"this command failed: {shlex.join(command)}")
    record.write_text(shlex.join(command))


class BuildExtensions(build_ext):
    """Compiles in parallel, and only what changed; setuptools does neither within an extension."""

    def get_ext_filename(self, fullname: str) -> str:
        # The op library is no Python module, so it gets no interpreter tag.
        if fullname.rpartition(".")[2] == OP_LIBRARY.rpartition(".")[2]:
            return fullname.replace(".", os.sep) + ".so"
        return str(super().get_ext_filename(fullname))

    def build_extensions(self) -> None:
        import sysconfig

        import pybind11
        import tensorflow as tf

        headers = Path(tf.sysconfig.get_include())
        system_headers = [
            headers,
            headers / "external/highway",
            headers / "external/farmhash_archive/src",  # Missing from get_compile_flags().
        ]
        self.cxx = shlex.split(os.environ.get("CXX", "c++"))
        self.flags = [
            *(flag for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")),
            *COMPILE_FLAGS,
            f'-DTF_OPS_TENSORFLOW_VERSION="{tf.__version__}"',
            "-I.",
            # TensorFlow bundles a pybind11 of its own, which must not come first.
            f"-isystem{pybind11.get_include()}",
            f"-isystem{sysconfig.get_path('include')}",
            *(f"-isystem{folder}" for folder in system_headers),
            *shlex.split(os.environ.get("CXXFLAGS", "")),
        ]
        every_source = dict.fromkeys(path for ext in self.extensions for path in ext.sources)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        jobs = self.parallel or min(os.cpu_count() or 1, max(1, memory // BYTES_PER_COMPILER))
        with ThreadPoolExecutor(int(jobs)) as pool:
            objects = dict(zip(every_source, pool.map(self.compile, every_source), strict=True))

        for ext in self.extensions:
            flags = ["-fuse-ld=gold"] if shutil.which("ld.gold") else []  # Five times faster.
            if ext.name == OP_LIBRARY:
                flags += [*tf.sysconfig.get_link_flags(), "-Wl,-z,defs"]
            self.link(ext.name, [objects[path] for path in ext.sources], flags)

    def compile(self, source: str) -> str:
        output = Path(self.build_temp, source).with_suffix(".o")
        depfile = output.with_suffix(".d")
        inputs = depfile.read_text().replace("\\\n", " ").split()[1:] if depfile.exists() else []
        command = [*self.cxx, *self.flags, "-MMD", "-c", source, "-o", str(output)]
        make(command, output, output.with_suffix(".command"), inputs or [str(depfile)])
        return str(output)

    def link(self, name: str, objects: list[str], flags: list[str]) -> None:
        output = Path(self.get_ext_fullpath(name))
        flags = [*flags, *shlex.split(os.environ.get("LDFLAGS", ""))]
        command = [*self.cxx, "-shared", *objects, *flags, "-o", str(output)]
        make(command, output, Path(self.build_temp, f"{name}.command"), objects)


setup(
    ext_modules=[
        Extension(OP_LIBRARY, sources(*OP_LIBRARY_FOLDERS)),
        Extension("tf_ops._build_facts", sources("pybind", "simd")),
    ],
    cmdclass={"build_ext": BuildExtensions},
    options={"build_ext": {"build_temp": "build/objects"}},
)
