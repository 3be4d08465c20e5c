"""Runs a converted file beside its model. Converters have faults that raise nothing."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tf_ops._export._converted._frozen import Frozen

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Arrays]

# These stand in for the first axis and for any other, where they may vary.
_SIZES = [(1, 5), (3, 16), (2, 9)]
# Each input gets the widest of these ranges that the model accepts. The first suits any ids.
_RANGES = [(1, 2), (1, 5), (1, 50), (-50, 50)]
# A fault shows on most requests. Rounding may turn a near tie the other way on a few.
_TRIES = 4


class Target(Protocol):
    """A format's module."""

    PACKAGES: tuple[str, ...]

    def convert(self, graph: Frozen) -> bytes: ...

    def load(self, contents: bytes) -> Runner: ...


def compare(model: Any, run: Runner) -> bool:
    """Raises unless `run` gives what `model`, a function of named tensors, gives.

    Returns whether the model accepted any request.
    """
    random, is_tried = np.random.default_rng(0), False
    ranges = _widest_ranges(model, random)
    for sizes in _SIZES:
        requests = [_made_up(model, ranges, sizes, random) for _ in range(_TRIES)]
        answered = [(x, answer) for x in requests if (answer := _answer(model, x)) is not None]
        wrong = [_wrong_output(run(request), answer) for request, answer in answered]
        if wrong and all(wrong):
            shapes = {name: x.shape for name, x in requests[0].items()}
            raise ValueError(
                f"on input of shapes {shapes}, the converted file gives other values of "
                f"{wrong[0]!r} than the model"
            )
        is_tried |= bool(answered)
    return is_tried


def _widest_ranges(model: Any, random: np.random.Generator) -> dict[str, tuple[int, int]]:
    ranges = {spec.name: _RANGES[0] for spec in model.input_signature}
    for spec in model.input_signature:
        # Great or negative floats would end in infinities and NaN, which runtimes treat variously.
        for wider in _RANGES[1:] if spec.dtype.is_integer else _RANGES[1:2]:
            request = _made_up(model, ranges | {spec.name: wider}, _SIZES[1], random)
            if _answer(model, request) is None:
                break
            ranges[spec.name] = wider
    return ranges


def _made_up(
    model: Any,
    ranges: dict[str, tuple[int, int]],
    sizes: tuple[int, int],
    random: np.random.Generator,
) -> Arrays:
    """A quarter of the values are zeros, which often mean padding."""
    request = {}
    for spec in model.input_signature:
        shape = [sizes[min(axis, 1)] if n is None else n for axis, n in enumerate(spec.shape)]
        values = random.integers(*ranges[spec.name], shape) * (random.random(shape) < 0.75)
        request[spec.name] = np.asarray(values).astype(spec.dtype.as_numpy_dtype)
    return request


def _answer(model: Any, request: Arrays) -> dict[str, tf.Tensor] | None:
    try:
        return model(*request.values())
    except tf.errors.InvalidArgumentError:
        return None


def _wrong_output(found: Arrays, expected: dict[str, tf.Tensor]) -> str:
    return next((name for name, x in expected.items() if not _agree(found[name], x)), "")


def _agree(found: np.ndarray, expected: tf.Tensor) -> bool:
    if (found.shape, found.dtype) != (tuple(expected.shape), expected.dtype.as_numpy_dtype):
        return False
    if not expected.dtype.is_floating:
        return np.array_equal(found, expected)
    wanted = np.asarray(expected, np.float64)
    tolerance = 1e-3 if expected.dtype.size >= 4 else 3e-2
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
    return np.allclose(found, wanted, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
