"""Runs the package on a variant of its library that logs every task of every kernel."""

import ctypes
import enum
import importlib
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from benchmarks.estimate.schedule import Work

_ROOT = Path(__file__).parents[2]
LINK_COMMAND = _ROOT / "build/objects/_kernels.so.command"


class Event(enum.IntEnum):
    """recording.cc has the same numbers."""

    KERNEL_BEGINS, KERNEL_ENDS, TASKS_BEGIN, TASK_ENDS, TASKS_END = range(5)


def _link(output: str) -> None:
    """Repeats the last link of the library, with recording.cc in place of the pool."""
    if not LINK_COMMAND.exists():
        sys.exit("The estimate links the objects in build/objects: run `make build` first.")
    command = shlex.split(LINK_COMMAND.read_text().splitlines()[0])
    pool = command.index("build/objects/cc/base/pool_workers.o")
    command[pool : pool + 1] = ["-O2", "-fPIC", "-I.", str(Path(__file__).with_suffix(".cc"))]
    command[command.index("-o") + 1] = output
    subprocess.run(command, cwd=_ROOT, check=True)


class Recorder:
    """Imports `tf_ops` on the variant. A process can load only one library with the same ops."""

    def __init__(self) -> None:
        if "tf_ops" in sys.modules:
            raise RuntimeError("a Recorder must be made before tf_ops is imported")
        with tempfile.NamedTemporaryFile(suffix=".so") as library:
            _link(library.name)
            variant = tf.load_op_library(library.name)
            self._library = ctypes.CDLL(library.name)
        self._library.count_events.restype = ctypes.c_int64
        load = ctypes.CDLL

        def load_variant(path: str, *args: Any, **kwargs: Any) -> ctypes.CDLL:
            is_ours = str(path).endswith("tf_ops/_kernels.so")
            return self._library if is_ours else load(path, *args, **kwargs)

        with (
            mock.patch.object(tf, "load_op_library", return_value=variant),
            mock.patch.object(ctypes, "CDLL", load_variant),
        ):
            importlib.import_module("tf_ops")

    def record(self, call: Callable[[], object], threads: int) -> np.ndarray:
        """The log of a call that is divided for `threads`: an event and its nanosecond a row."""
        self._library.start_recording(threads)
        call()
        log = np.empty((self._library.count_events(), 2), np.int64)
        self._library.copy_events(ctypes.c_void_p(log.ctypes.data))
        return log


def typical_kernels(logs: Sequence[np.ndarray]) -> list[Work]:
    """The work of each kernel in the logs of one call, with the median time of each piece."""
    # A kernel that draws a seed may now and then divide its work in another way.
    events = statistics.mode(tuple(log[:, 0].tolist()) for log in logs)
    times = [log[:, 1] for log in logs if tuple(log[:, 0].tolist()) == events]
    since_last_event = np.median(np.diff(times, prepend=0), axis=0) / 1e6

    kernels: list[Work] = []
    unfinished: list[Work] = []  # The kernel, and then the task at each depth.
    shared: list[list[Work]] = []  # The finished tasks at each depth.
    for event, ms in zip(events, since_last_event.tolist(), strict=True):
        if unfinished:
            unfinished[-1].append(ms)
        match event:
            case Event.KERNEL_BEGINS:
                unfinished.append([])
            case Event.KERNEL_ENDS:
                kernels.append(unfinished.pop())
            case Event.TASKS_BEGIN:
                shared.append([])
                unfinished.append([])
            case Event.TASK_ENDS:
                shared[-1].append(unfinished.pop())
                unfinished.append([])
            case Event.TASKS_END:
                unfinished.pop()
                unfinished[-1].append(shared.pop())
    return kernels
