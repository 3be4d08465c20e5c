"""Works out how long recorded work would take on a pool of threads."""

import collections
import heapq
import itertools
from collections.abc import Iterator
from typing import TypeAlias

# Work is a list of phases that follow each other. A serial phase is its time. A shared phase is a
# list of tasks, which are work in their turn, and it ends in a barrier.
Work: TypeAlias = "list[float | list[Work]]"


def total(work: Work) -> float:
    return sum(sum(map(total, x)) if isinstance(x, list) else x for x in work)


def barriers(work: Work) -> int:
    """The most barriers that lie on one path."""
    return sum(1 + max(map(barriers, x)) for x in work if isinstance(x, list))


class _Job:
    """A shared phase that has begun."""

    def __init__(self, tasks: list[Work]) -> None:
        self.unclaimed = collections.deque(tasks)
        self.unfinished = len(tasks)
        self.sleeping_caller: _Thread | None = None


# A thread yields how long it is busy, or the job for whose last task it must wait.
_Thread: TypeAlias = Iterator[float | _Job]


class _Pool:
    """Follows the rules of `PoolWorkers`.

    Tasks are claimed in their order. The caller of a phase claims them too, and then waits without
    helping elsewhere. A free thread joins the oldest phase that has tasks left.
    """

    def __init__(self, threads: int, barrier: float) -> None:
        self._free, self._barrier = threads - 1, barrier
        self._now = 0.0
        self._jobs: collections.deque[_Job] = collections.deque()
        self._busy: list[tuple[float, int, _Thread]] = []
        self._tickets = itertools.count()  # These break ties between equal times.

    def time_of(self, work: Work) -> float:
        self._resume(self._perform(work))
        while self._busy:
            self._now, _, thread = heapq.heappop(self._busy)
            self._advance(thread)
            while self._free and self._jobs:
                if self._jobs[0].unclaimed:
                    self._free -= 1
                    self._advance(self._work_on(self._jobs[0]))
                else:
                    self._jobs.popleft()
        return self._now

    def _resume(self, thread: _Thread, delay: float = 0) -> None:
        heapq.heappush(self._busy, (self._now + delay, next(self._tickets), thread))

    def _advance(self, thread: _Thread) -> None:
        step = next(thread, None)
        if step is None:
            self._free += 1
        elif isinstance(step, _Job):
            step.sleeping_caller = thread
        else:
            self._resume(thread, step)

    def _perform(self, work: Work) -> _Thread:
        for phase in work:
            if not isinstance(phase, list):
                yield phase
                continue
            self._jobs.append(job := _Job(phase))
            yield from self._work_on(job)
            if job.unfinished:
                yield job
            yield self._barrier

    def _work_on(self, job: _Job) -> _Thread:
        while job.unclaimed:
            yield from self._perform(job.unclaimed.popleft())
            job.unfinished -= 1
        if job.sleeping_caller and not job.unfinished:
            self._resume(job.sleeping_caller)


def longest_path(work: Work, threads: int, barrier: float) -> float:
    """The time of `work` on that many threads, if each shared phase costs `barrier` more."""
    return _Pool(threads, barrier).time_of(work)
