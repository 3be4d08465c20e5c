"""What the hardware can do. A limit is a contender that does only unavoidable work."""

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.timing import LIMIT, Contender, time_block

_STRING_BYTES = 24
_BATCHES = 4


@functools.cache
def _library() -> ctypes.CDLL:
    sources = sorted(Path(__file__).with_name("probes").glob("*.cc"))
    flags = ["-std=c++17", "-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    with tempfile.NamedTemporaryFile(suffix=".so") as output:
        headers = f"-isystem{tf.sysconfig.get_include()}"
        subprocess.run(["c++", *flags, headers, *sources, "-o", output.name], check=True)
        return ctypes.CDLL(output.name)


def _probe(name: str) -> Callable[..., None]:
    def run(*arguments: Any) -> None:
        numbers = (x.ctypes.data if isinstance(x, np.ndarray) else int(x) for x in arguments)
        getattr(_library(), name)(*map(ctypes.c_int64, numbers))

    return run


def _memory(size: int) -> np.ndarray:
    """Gives aligned memory that is already touched. NumPy asks for huge pages for it."""
    block = np.ones(size + 128, np.uint8)
    return block[-block.ctypes.data % 64 :][:size]


def streaming(read: int, written: int) -> Contender:
    """Reads rotating inputs of `read` bytes, and writes one output."""
    output = _memory(written)
    batches = [(_memory(read), read, output, written) for _ in range(_BATCHES)]
    return Contender(LIMIT, "streaming", _probe("stream"), batches)


def row_reads(rows: int, row_bytes: int, ids: Any) -> Iterator[Contender]:
    """Touches the rows of each batch of ids. Each prefetch distance is one contender."""
    table, flat = _memory(rows * row_bytes), [np.ravel(batch).astype(np.int64) for batch in ids]
    for bytes_ahead in (8192, 16384, 32768):
        ahead = max(1, bytes_ahead // max(row_bytes, 64))
        batches = [(table, row_bytes, batch, batch.size, ahead) for batch in flat]
        yield Contender(LIMIT, "random rows", _probe("touch_rows"), batches)


def arithmetic(**numbers: int) -> Contender:
    """Runs that many of `add`, `maximum`, `multiply_add` or `multiply_int64`, in whole vectors."""
    way = " and ".join(numbers).replace("_", "-")
    return Contender(LIMIT, way, lambda: [_probe(name)(n) for name, n in numbers.items()], [()])


def strings(count: int, size: int) -> Contender:
    batch = (_memory(count * _STRING_BYTES), count, size)
    return Contender(LIMIT, "making strings", _probe("make_strings"), [batch])


def unique_integers(keys: np.ndarray, distinct: int) -> Contender:
    """Hashes, looks up and numbers each batch of `keys`, and writes `distinct` values."""
    numbers, values = _memory(4 * keys.shape[1]), _memory(8 * distinct)
    batches = [(batch, batch.size, numbers, values, distinct) for batch in keys]
    return Contender(LIMIT, "hashing", _probe("number_integers"), batches)


def unique_strings(count: int, distinct: int, size: int) -> Contender:
    """The same for short strings."""
    numbers, made = _memory(4 * count), strings(distinct, size)
    first = next(iter(made.batches))

    def run(texts: np.ndarray) -> None:
        _probe("number_strings")(texts, count, numbers)
        made.run(*first)

    batches = [(_memory(count * _STRING_BYTES),) for _ in range(_BATCHES)]
    return Contender(LIMIT, "hashing", run, batches)


def hashed_crosses(count: int, texts: int, buckets: int) -> Iterator[Contender]:
    """Hashes `texts` inputs, and finishes and writes `count` hashes, in scalars or in vectors."""
    inputs, out = _memory(texts * _STRING_BYTES), _memory(8 * count)
    for in_vectors in (False, True):
        batch = (inputs, texts, out, count, buckets, in_vectors)
        yield Contender(LIMIT, "hashing", _probe("hash_crosses"), [batch])


def joined_crosses(count: int, size: int) -> Contender:
    size = max(size, _STRING_BYTES)
    batch = (_memory(count * _STRING_BYTES), _memory(count * size), count, size)
    return Contender(LIMIT, "joining", _probe("join_crosses"), [batch])


def forward_backward(cells: int, states: int) -> Contender:
    inputs, gradient = [_memory(4 * cells) for _ in range(_BATCHES)], _memory(4 * cells)
    for scores in inputs:
        scores.view(np.float32)[:] = (
            0.5  # Other bytes could make subnormal numbers, which are slow.
        )
    batches = [(scores, gradient, cells, states) for scores in inputs]
    return Contender(LIMIT, "exp and multiply-add", _probe("forward_backward"), batches)


def empty_call() -> Contender:
    return Contender(LIMIT, "empty call", tf.function(lambda x: x + 1), [(tf.constant(1),)])


def measure_rates() -> Iterator[dict[str, Any]]:
    def rate(name: str, amount: float, unit: str, *ways: Contender) -> dict[str, Any]:
        ms = min(time_block(way, 0.1) for _ in range(3) for way in ways)
        value = {"ms": ms, "ns": ms * 1e6 / amount}.get(unit, amount / ms / 1e6)
        return {"limit": name, "value": value, "unit": unit}

    size, million, billion = 2**28, 10**6, 10**9
    yield rate("Streaming reads", size, "GB/s", streaming(size, 0))
    yield rate("Streaming writes", size, "GB/s", streaming(0, size))
    for width in (64, 128, 256, 1024, 4096):
        ids = np.random.default_rng(0).integers(size // width, size=(_BATCHES, size // width // 4))
        ways = row_reads(size // width, width, ids)
        yield rate(f"A random row of {width} bytes, from 256 MB", ids.shape[1], "ns", *ways)
    for name in ("add", "maximum", "multiply_add", "multiply_int64"):
        way = arithmetic(**{name: billion})
        yield rate(f"Vector {way.way}", billion, "billion/s", way)
    for length in (6, 30):
        yield rate(f"A string of {length} bytes", million, "ns", strings(million, length))
    yield rate("An empty `tf.function` call", 1, "ms", empty_call())
