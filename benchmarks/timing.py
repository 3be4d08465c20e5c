"""The method: contenders must agree, and then take turns."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

OURS = "tf_ops"


def arrays(result: Any) -> list[np.ndarray]:
    return [np.asarray(x) for x in tf.nest.flatten(result, expand_composites=True)]


@dataclass
class Contender:
    """One way in which one library does the job."""

    library: str
    way: str
    run: Callable[..., Any]
    batches: Sequence[tuple[Any, ...]]
    # Brings a result into the form of ours. It is not timed.
    comparable: Callable[[Any], list[np.ndarray]] = arrays


def check_agreement(ours: Contender, peer: Contender) -> None:
    for our_batch, peer_batch in zip(ours.batches, peer.batches, strict=True):
        expected = ours.comparable(ours.run(*our_batch))
        for a, b in zip(peer.comparable(peer.run(*peer_batch)), expected, strict=True):
            message = f"{peer.library} ({peer.way}) disagrees"
            if a.dtype.kind == "f":
                np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4, err_msg=message)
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
class Comparison:
    library: str
    way: str
    our_ms: float
    peer_ms: float
    ratios: list[float]  # One for each round.


def compare(contenders: Sequence[Contender], rounds: int, seconds: float) -> list[Comparison]:
    """Compares the first contender with the fastest way of each other library."""
    ours, *peers = contenders
    for peer in peers:
        check_agreement(ours, peer)  # Also the warm-up.
    table = np.array([[time_block(c, seconds) for c in contenders] for _ in range(rounds)])
    medians = np.median(table, axis=0)
    comparisons = []
    for library in dict.fromkeys(peer.library for peer in peers):
        ways = [i for i, contender in enumerate(contenders) if contender.library == library]
        best = min(ways, key=lambda i: medians[i])
        ratios = (table[:, best] / table[:, 0]).tolist()
        comparisons.append(
            Comparison(library, contenders[best].way, medians[0], medians[best], ratios)
        )
    return comparisons
