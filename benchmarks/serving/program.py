"""Builds the C programs, and writes and reads their requests and results."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

ROOT = Path(__file__).parents[2]
# The default linker takes several times as long over TensorFlow's libraries.
LINKER = ["-fuse-ld=gold"] if shutil.which("ld.gold") else []


def build(source: str, folder: Path) -> Path:
    """Links a program against the libraries of the installed TensorFlow."""
    program, libraries = folder / Path(source).stem, tf.sysconfig.get_lib()
    command = [
        os.environ.get("CC", "cc"),
        "-O2",
        "-Wall",
        "-Werror",
        "-pthread",
        str(ROOT / source),
    ]
    command += [f"-I{ROOT}", "-isystem", tf.sysconfig.get_include(), "-o", str(program)]
    command += [f"-L{libraries}", "-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]
    subprocess.run([*command, *LINKER, f"-Wl,-rpath,{libraries}"], check=True)
    return program


def _quoted(text: bytes) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text.decode()) + '"'


def as_text(tensors: Mapping[str, Any]) -> str:
    lines = []
    for name, x in tensors.items():
        x = np.asarray(x)
        values = (_quoted(y) if isinstance(y, bytes) else y for y in x.ravel())
        lines.append(" ".join(map(str, [name, x.ndim, *x.shape, *values])) + "\n")
    return "".join(lines)


def from_text(text: str) -> dict[str, np.ndarray]:
    """Each tensor as an array of strings."""
    tensors = {}
    for name, rank, *words in map(shlex.split, text.splitlines()):
        tensors[name] = np.reshape(words[int(rank) :], list(map(int, words[: int(rank)])))
    return tensors
