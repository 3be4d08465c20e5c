"""How many compilers or tests may run at once. As a program, it prints that number."""

import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from build_support import control_groups

BYTES_PER_JOB = 2**30

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def count(wanted: int | None = None) -> int:
    """The number wanted, or as many as cores and memory allow. TF_OPS_BUILD_JOBS caps either."""
    jobs = wanted or _affordable()
    cap = os.environ.get("TF_OPS_BUILD_JOBS")
    if not cap:
        return jobs
    if not re.fullmatch(r"0*[1-9][0-9]*", cap):
        sys.exit(f"TF_OPS_BUILD_JOBS = {cap!r} must be a whole number, 1 or more.")
    return min(jobs, int(cap))


def in_parallel(
    work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int | None = None
) -> list[_Result]:
    with ThreadPoolExecutor(count(jobs)) as pool:
        return list(pool.map(work, items))


def _affordable() -> int:
    # In a container, both system calls describe the host.
    host_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = min([host_memory, *control_groups.memory_limits()])
    cores = min([len(os.sched_getaffinity(0)), *control_groups.core_limits()])
    return max(1, min(math.ceil(cores), memory // BYTES_PER_JOB))


if __name__ == "__main__":
    print(count())
