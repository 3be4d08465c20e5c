"""Measures and caps this process's memory, as Linux and glibc count it."""

import contextlib
import ctypes
import resource
from pathlib import Path


class _MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("arena", "ordblks", "smblks", "hblks", "hblkhd")
        + ("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost")
    ]


libc = ctypes.CDLL(None)


def malloc_bytes():
    """In use in all arenas, and in blocks that are mapped on their own. Needs glibc 2.33."""
    libc.mallinfo2.restype = _MallocInfo
    info = libc.mallinfo2()
    return info.uordblks + info.hblkhd


def give_freed_blocks_back():
    """Has malloc map each block of 64 kB or more on its own, and unmap it when it is freed."""
    m_mmap_threshold = -3
    assert libc.mallopt(m_mmap_threshold, 2**16) == 1


@contextlib.contextmanager
def at_most_more(count):
    """Within this, allocations fail once they add `count` bytes to the address space."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (_statm(0) + count, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def resident_bytes():
    return _statm(1)


def _statm(field):
    return int(Path("/proc/self/statm").read_text().split()[field]) * resource.getpagesize()
