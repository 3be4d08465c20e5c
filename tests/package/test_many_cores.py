"""The estimate of benchmarks/many_cores.py, on work whose longest path is known."""

import re

import numpy as np
import pytest

from benchmarks.estimate import recording, schedule
from benchmarks.estimate.recording import Event
from tests.support.processes import python


def tasks(*times):
    return [[time] for time in times]


@pytest.mark.parametrize(
    ("work", "threads", "expected"),
    [
        ([3, tasks(*[1] * 64), 2], 32, 3 + 2 + 0.5 + 2),
        ([tasks(*[1] * 33)], 32, 2 + 0.5),
        ([tasks(4, 1, 1, 1, 1)], 2, 4 + 0.5),
        ([tasks(1, 1, 1, 1, 4)], 2, 6 + 0.5),  # Tasks are not sorted.
        ([tasks(1, 2), tasks(3, 1)], 1, 7 + 2 * 0.5),
        # The second thread is free to help with the inner tasks after 3.
        ([[[1, tasks(2, 2, 2)], [3]]], 2, 5 + 2 * 0.5),
        # Here it is the outer caller that is done after 3, and that one only waits.
        ([[[3], [1, tasks(2, 2, 2)]]], 2, 7 + 2 * 0.5),
    ],
)
def test_the_longest_path(work, threads, expected):
    assert schedule.longest_path(work, threads, barrier=0.5) == expected


def test_logs_become_nested_work_with_median_times():
    begin, task, end = Event.TASKS_BEGIN, Event.TASK_ENDS, Event.TASKS_END
    kernel = [Event.KERNEL_BEGINS, Event.KERNEL_ENDS]
    events = [kernel[0], begin, task, begin, task, task, end, task, end, kernel[1], *kernel]
    ms = np.array([99, 1, 2, 3, 4, 5, 0, 6, 0, 7, 99, 8])
    disturbed = [ms + 50 * (np.arange(len(ms)) % 3 == i) for i in range(3)]
    logs = [np.stack([events, np.cumsum(x) * 10**6], axis=1) for x in disturbed]
    first, second = recording.typical_kernels([np.stack([kernel, [0, 1]], axis=1), *logs])
    assert (first, second) == ([1, [[2], [3, tasks(4, 5), 6]], 7], [8])
    assert (schedule.total(first), schedule.barriers(first)) == (28, 2)


@pytest.mark.ci
@pytest.mark.skipif(not recording.LINK_COMMAND.exists(), reason="needs the objects of a build")
def test_a_real_call_is_recorded_with_its_tasks():
    flags = ["--threads", "5", "--rounds", "1", "--phases"]
    printed = python("-m", "benchmarks.many_cores", "tokenize", *flags).stdout
    assert re.search(r"\| tokenize \| \d+x( \| [\d.]+){3} \| 3 \| [\d.]+ \|", printed)
    counts = [int(count) for count in re.findall(r"(\d+) tasks", printed)]
    assert len(counts) == 3 and all(5 <= count <= 8 * 5 for count in counts)
