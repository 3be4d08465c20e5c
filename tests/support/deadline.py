import contextlib
import faulthandler
import sys


@contextlib.contextmanager
def deadline(seconds):
    """After that time, prints every thread's stack and ends the process.

    No exception can reach a thread that is stuck in a kernel.
    """
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
