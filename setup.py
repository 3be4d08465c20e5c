"""Builds the op library and the build-facts module. docs/installing.md lists what that needs."""

import os
import re
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

from build_support import target
from build_support.builder import LIB_FOLDERS, TENSORFLOW_FOLDERS, Builder, sources

OP_LIBRARY = "tf_ops._kernels"


class BuildExtensions(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # The op library is no Python module, so it gets no interpreter tag.
        if fullname.rpartition(".")[2] == OP_LIBRARY.rpartition(".")[2]:
            return fullname.replace(".", os.sep) + ".so"
        return str(super().get_ext_filename(fullname))

    def build_extensions(self) -> None:
        builder = Builder(self.build_temp)
        every_source = (path for ext in self.extensions for path in ext.sources)
        objects = builder.compile(every_source, self.parallel)
        for ext in self.extensions:
            flags = ["-shared"]
            if ext.name == OP_LIBRARY:
                flags += [*target.tensorflow().link_flags, "-Wl,-z,defs"]
            output = Path(self.get_ext_fullpath(ext.name))
            builder.link(output, [objects[path] for path in ext.sources], flags)


class BuildWheel(bdist_wheel):
    def run(self) -> None:
        # The build tag is the one free part of a wheel's name. It must begin with a digit.
        self.build_number = "0_tensorflow_" + re.sub(r"[^\w.]", "", target.tensorflow().version)
        super().run()


class BuildSdist(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        """Drops TensorFlow from the metadata, or uv would install the version seen here."""
        super().make_release_tree(base_dir, [x for x in files if ".egg-info" not in x])
        path = Path(base_dir, "PKG-INFO")
        text = re.sub(r"^Requires-Dist: tensorflow.*\n", "", path.read_text("utf-8"), flags=re.M)
        # uv recognises the dynamic field only with these capitals.
        path.write_text(text.replace("Dynamic: requires-dist", "Dynamic: Requires-Dist"), "utf-8")


setup(
    install_requires=[*target.wheel_requirements(), target.versions.KERAS_REQUIREMENT],
    ext_modules=[
        Extension(OP_LIBRARY, sources(*TENSORFLOW_FOLDERS, *LIB_FOLDERS)),
        Extension("tf_ops._build_facts", [*sources("cc/pybind", "cc/simd"), "cc/base/limits.cc"]),
    ],
    cmdclass={"build_ext": BuildExtensions, "bdist_wheel": BuildWheel, "sdist": BuildSdist},
    options={"build_ext": {"build_temp": "build/objects"}},
)
