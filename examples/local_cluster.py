"""Runs the tasks of a TensorFlow cluster as local processes, each with its own TF_CONFIG.

They talk over 127.0.0.1. TensorFlow's servers listen on every interface, though, and run whatever
they are sent: keep the machine behind a firewall.
"""

import contextlib
import json
import multiprocessing
import os
import socket
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import tf_ops  # noqa: F401  (a server needs the kernels)

# Tasks are forked from a process that has imported TensorFlow once, and has run nothing.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["tf_ops"])


def serve() -> None:
    """Runs a worker or a parameter server, which waits for work from the chief."""
    os.environ["GRPC_FAIL_FAST"] = "use_caller"  # Report a lost task, instead of waiting for it.
    task = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    tf.distribute.Server(task.cluster_spec(), task.task_type, task.task_id, "grpc").join()


class LocalCluster(contextlib.AbstractContextManager):
    """`with LocalCluster(chief=1, ps=2, worker=2) as cluster:` ends every task when it is left."""

    def __init__(self, **counts: int) -> None:
        with contextlib.ExitStack() as held:

            def free_address() -> str:
                port = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                return f"127.0.0.1:{port}"

            self.addresses = {job: [free_address() for _ in range(n)] for job, n in counts.items()}
        self.tasks: dict[tuple[str, int], Any] = {}

    def start(self, job: str, function: Callable[..., Any], *arguments: Any) -> None:
        """Runs `function` in each task of a job."""
        for index in range(len(self.addresses[job])):
            config = {"cluster": self.addresses, "task": {"type": job, "index": index}}
            task = _PROCESSES.Process(target=_run, args=(json.dumps(config), function, arguments))
            task.start()
            self.tasks[job, index] = task

    def wait(self, job: str, timeout: float | None = None) -> None:
        """Raises unless each task of a job succeeds."""
        for index in range(len(self.addresses[job])):
            task = self.tasks[job, index]
            task.join(timeout)
            if task.exitcode is None:
                raise TimeoutError(f"{job} {index} is still running after {timeout} seconds")
            if task.exitcode:
                raise SystemExit(f"{job} {index} ended with exit code {task.exitcode}")

    def __exit__(self, *exception: object) -> None:
        for task in self.tasks.values():
            task.kill()
            task.join()


def _run(config: str, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    os.environ["TF_CONFIG"] = config
    threading.Thread(target=_end_with_parent, daemon=True).start()
    function(*arguments)


def _end_with_parent() -> None:
    """Leaves nothing running, even if the launcher is killed."""
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)
