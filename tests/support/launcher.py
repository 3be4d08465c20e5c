"""Runs Python programs in forks of this process, which has imported TensorFlow and run nothing.

That import takes seconds, which is more than most of the programs need. `tf_ops` is not imported
here, so each program loads it under its own environment.

A line of input is a request in JSON, and the line that answers it is the program's exit code.
"""

import gc
import json
import os
import runpy
import signal
import sys

import keras  # noqa: F401
import tensorflow  # noqa: F401


def serve():
    """Returns only in a fork, with the request that it is to run."""
    gc.freeze()  # A collection in a fork would copy every page that holds an object.
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)


def run(arguments, env, cwd, stdout, stderr, timeout):
    signal.alarm(timeout)
    for number, path in enumerate([os.devnull, stdout, stderr]):
        os.dup2(os.open(path, os.O_RDWR), number)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    match arguments:
        case ["-c", source, *rest]:
            sys.argv = ["-c", *rest]
            exec(compile(source, "<string>", "exec"), {"__name__": "__main__"})
        case ["-m", module, *rest]:
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_]:
            sys.argv = arguments
            sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
            runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    run(**serve())
