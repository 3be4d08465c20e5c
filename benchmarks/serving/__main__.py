"""Prints a Markdown table of a request's latency, and of requests a second on two threads."""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.serving import program
from benchmarks.serving.models import MODELS, Served
from benchmarks.timing import OURS
from benchmarks.workloads.common import STOCK

_Config = tf.compat.v1.ConfigProto
# Each library is reported with the settings that suit it best.
CONFIGS = {
    "default": _Config(),
    "intra-op pool": _Config(inter_op_parallelism_threads=-1),
    "inter-op pool": _Config(intra_op_parallelism_threads=1),
    "one thread": _Config(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1),
}
COLUMNS = ["Model", "Library", "Median, µs", "p99, µs", "Times ours", "Requests a second"]
COLUMNS += ["Best threads", "Median on default threads, µs"]


class Server(NamedTuple):
    library: str
    setting: str
    result: np.ndarray
    latencies: Callable[[int, float], list[float]]  # Of some threads, for some seconds.


@contextlib.contextmanager
def in_c(timed: Path, library: str, folder: Path, setting: str, served: Served) -> Iterator[Server]:
    kernels = tf_ops.library_path() if library == OURS else "-"
    command = [str(timed), kernels, str(folder), CONFIGS[setting].SerializeToString().hex()]
    env, pipe = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "2"}, subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as process:
        assert process.stdout
        answers = process.stdout

        def ask(text: str) -> str:
            print(text, file=process.stdin, flush=True)
            if not (answer := answers.readline()):
                raise SystemExit(f"{' '.join(command)} has failed")
            return answer

        (result,) = program.from_text(ask(program.as_text(served.request))).values()
        answers.readline()
        yield Server(
            library,
            setting,
            result.astype(float),
            lambda threads, seconds: list(map(float, ask(f"{threads} {seconds}").split())),
        )


def in_onnx_runtime(file: Path, threads: int, served: Served) -> Server:
    """Its wheel has no C headers, so Python calls it. It releases the interpreter while it runs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options)
    names = [x.name for x in session.get_outputs()]

    def send(deadline: float) -> list[float]:
        times = [time.perf_counter()]
        while times[-1] < deadline:
            session.run(names, served.request)
            times.append(time.perf_counter())
        return np.diff(times).tolist()

    def latencies(clients: int, seconds: float) -> list[float]:
        with ThreadPoolExecutor(clients) as pool:
            return [
                x for own in pool.map(send, [time.perf_counter() + seconds] * clients) for x in own
            ]

    (result,) = session.run(names, served.request)
    return Server(
        "ONNX Runtime", "intra-op pool" if threads > 1 else "one thread", result, latencies
    )


def servers(timed: Path, served: Served, stack: contextlib.ExitStack) -> Iterator[Server]:
    for library, model in ((OURS, served.ours), (STOCK, served.stock)):
        tf_ops.export(model, folder := timed.with_name(library))
        for setting in CONFIGS:
            yield stack.enter_context(in_c(timed, library, folder, setting, served))
    if served.converts:
        tf_ops.export(served.ours, file := timed.with_name("model.onnx"), format="onnx")
        yield from (in_onnx_runtime(file, threads, served) for threads in (1, 2))


def rows(name: str, contenders: list[Server], rounds: int, seconds: float) -> Iterator[str]:
    """The contenders take turns, so that a busy moment of the machine falls on all of them."""
    alone: list[list[float]] = [[] for _ in contenders]
    rates: list[list[float]] = [[] for _ in contenders]
    for x in contenders:
        np.testing.assert_allclose(x.result, contenders[0].result, 1e-4, 1e-5, err_msg=x.library)
        x.latencies(2, seconds)
    for _ in range(rounds):
        for x, own, own_rates in zip(contenders, alone, rates, strict=True):
            own += x.latencies(1, seconds)
            own_rates.append(2 / float(np.mean(x.latencies(2, seconds))))
    medians, rate_of = [np.median(x) for x in alone], [np.median(x) for x in rates]
    ours = min(x for x, server in zip(medians, contenders, strict=True) if server.library == OURS)
    for library in dict.fromkeys(x.library for x in contenders):
        numbers = {x.setting: i for i, x in enumerate(contenders) if x.library == library}
        best = min(numbers.values(), key=medians.__getitem__)
        median, tail = np.percentile(alone[best], [50, 99])
        rate = max(rate_of[i] for i in numbers.values())
        default = f"{1e6 * medians[numbers['default']]:,.0f}" if "default" in numbers else ""
        yield (
            f"| {name} | {library} | {1e6 * median:,.0f} | {1e6 * tail:,.0f} | {median / ours:.2f} "
            f"| {rate:,.0f} | {contenders[best].setting} | {default} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of: {', '.join(MODELS)}")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.12, help="of each turn")
    parser.add_argument("--no-onnx", action="store_true", help="leave ONNX Runtime out")
    args = parser.parse_args()
    if unknown := set(args.models) - set(MODELS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")

    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    with tempfile.TemporaryDirectory() as folder:
        timed = program.build("benchmarks/serving/timed.c", Path(folder))
        for name in args.models or MODELS:
            served = MODELS[name](np.random.default_rng(0))
            served = served._replace(converts=served.converts and not args.no_onnx)
            with contextlib.ExitStack() as stack:
                contenders = list(servers(timed, served, stack))
                print(*rows(name, contenders, args.rounds, args.seconds), sep="\n", flush=True)


if __name__ == "__main__":
    main()
