"""Turns a workload into a record of figures, as the JSON file holds them."""

import dataclasses
import json
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from benchmarks import limits
from benchmarks.timing import LIMIT, OURS, Contender, Times, compare
from benchmarks.workloads import SUITES

Record = dict[str, Any]


@dataclasses.dataclass
class Method:
    rounds: int
    seconds: float  # Each contender runs at least this long in each round.
    outside: bool = True  # Whether libraries other than TensorFlow compete too.
    against: Collection[str] | None = None  # Only these libraries compete. None means all.


def measure(suite: str, name: str, method: Method) -> Iterator[Record]:
    contenders = []
    for contender in SUITES[suite][name](np.random.default_rng(0), method.outside):
        if method.against is None or contender.library in (OURS, *method.against):
            contenders.append(contender)
    if suite not in ("main", "models"):
        contenders = [c for c in contenders if c.library != LIMIT]
    elif any(c.library == LIMIT for c in contenders):
        contenders.append(limits.empty_call())
    modes = {name: contenders}
    if suite == "small":
        modes[f"{name}, eager"] = list(map(_eager, contenders))
    for label, rivals in modes.items():
        times = compare(rivals, method.rounds, method.seconds)
        yield {"suite": suite, "workload": label, **_figures(times)}


def _eager(contender: Contender) -> Contender:
    run = getattr(contender.run, "python_function", contender.run)
    return dataclasses.replace(contender, run=run)


def _figures(times: list[Times]) -> Record:
    ours, *others = times
    record: Record = {"ms": ours.ms, "peers": []}
    for peer in (x for x in others if x.library != LIMIT):
        least, ratio, most = np.quantile(peer.rounds / ours.rounds, [0, 0.5, 1])
        figures = {"ms": peer.ms, "ratio": ratio, "least": least, "most": most}
        record["peers"].append({"library": peer.library, "way": peer.way, **figures})
    if probes := [x for x in others if x.library == LIMIT]:
        # Memory traffic and arithmetic can overlap, but the cost of the call adds to the slower.
        *kinds, call = probes
        slowest = max(kinds, key=lambda probe: probe.ms)
        floor = slowest.rounds + call.rounds
        share = np.median(floor / ours.rounds)
        record["limit"] = {"way": slowest.way, "ms": np.median(floor), "share": share}
    return record


def measure_threads(names: list[str], threads: int) -> Iterator[Record]:
    """Compares one thread with many, in two processes: a process cannot change its threads."""
    one, many = (_in_a_process(names, count) for count in (1, threads))
    call = compare([limits.empty_call()], 5, 0.1)[0].ms
    for name in names:
        remaining = (many[name] - call) / (one[name] - call)
        serial = (threads * remaining - 1) / (threads - 1)  # Amdahl's law.
        figures = {"threads": threads, "one_ms": one[name], "ms": many[name], "serial": serial}
        yield {"suite": "threads", "workload": name, **figures}


def _in_a_process(names: list[str], threads: int) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("r") as file:
        options = ["--threads", str(threads), "--json", file.name, "--alone"]
        command = [sys.executable, "-m", "benchmarks", *names, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return {record["workload"]: record["ms"] for record in json.load(file)["records"]}
