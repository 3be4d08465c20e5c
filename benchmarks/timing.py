"""Checks that contenders give the same results, and then times them in turns."""

import collections
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

OURS = "tf_ops"
LIMIT = "hardware"  # Probes have this as their library. They have no result to check.


def arrays(result: Any) -> list[np.ndarray]:
    return [np.asarray(x) for x in tf.nest.flatten(result, expand_composites=True)]


@dataclass
class Contender:
    """One way in which one library does the job."""

    library: str
    way: str
    run: Callable[..., Any]
    batches: Iterable[tuple[Any, ...]]  # Each pass is one rotation. Making a batch is not timed.
    # This converts a result to the form that tf_ops gives. It is not timed.
    comparable: Callable[[Any], list[np.ndarray]] = arrays
    tolerance: float = 1e-4
    batches_that_agree: int | None = None  # None compares the results of all batches.
    arrays_that_agree: int | None = None  # None compares all the arrays of a result.

    def results(self) -> list[list[np.ndarray]]:
        return [self.comparable(self.run(*batch)) for batch in self.batches]


def check_agreement(ours: Contender, peers: Sequence[Contender]) -> None:
    expected = ours.results()
    for peer in peers:
        if peer.library == LIMIT:
            peer.run(*next(iter(peer.batches)))
            continue
        message, tolerance = f"{peer.library} ({peer.way}) disagrees", ours.tolerance
        pairs = list(zip(peer.results(), expected, strict=True))[: peer.batches_that_agree]
        for a, b in (
            pair
            for batch in pairs
            for pair in list(zip(*batch, strict=True))[: peer.arrays_that_agree]
        ):
            if a.dtype.kind == "f":
                np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=message)
            else:
                np.testing.assert_array_equal(a, b, err_msg=message)


def time_block(contender: Contender, seconds: float) -> float:
    """The median milliseconds of a call, over whole rotations of the batches."""
    time.sleep(seconds / 2)  # The last contender's threads may still be spinning.
    times: list[float] = []
    while sum(times) < seconds:
        for batch in contender.batches:
            start = time.perf_counter()
            contender.run(*batch)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


@dataclass
class Times:
    library: str
    way: str
    rounds: np.ndarray  # Each round's median, in milliseconds.

    @property
    def ms(self) -> float:
        return float(np.median(self.rounds))


def compare(contenders: Sequence[Contender], rounds: int, seconds: float) -> list[Times]:
    """The fastest way of each library, ours first, and of each kind of limit."""
    check_agreement(contenders[0], contenders[1:])
    table = np.array([[time_block(c, seconds) for c in contenders] for _ in range(rounds)])
    rivals = collections.defaultdict(list)
    for c, column in zip(contenders, table.T, strict=True):
        rivals[c.library, c.library == LIMIT and c.way].append(Times(c.library, c.way, column))
    return [min(ways, key=lambda way: way.ms) for ways in rivals.values()]
