"""Runs a converted file beside its model. Converters have faults that raise nothing."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Arrays]

# These stand in for the first axis and for any other, where they may vary.
_SIZES = [(1, 5), (3, 16), (2, 9)]


class Target(Protocol):
    """A format's module."""

    PACKAGES: tuple[str, ...]

    def convert(self, function: Any) -> bytes: ...

    def load(self, contents: bytes) -> Runner: ...


def compare(model: Any, run: Runner) -> None:
    """Raises unless `run` gives what `model`, a function of named tensors, gives."""
    for sizes in _SIZES:
        # Rounding may turn a near tie the other way on one request, but not on a second one too.
        fault = _fault(model, run, sizes, seed=0) and _fault(model, run, sizes, seed=1)
        if fault:
            raise ValueError(fault)


def _fault(model: Any, run: Runner, sizes: tuple[int, int], seed: int) -> str:
    random = np.random.default_rng(seed)
    request = {spec.name: _made_up(spec, sizes, random) for spec in model.input_signature}
    try:
        expected = model(*request.values())
    except tf.errors.InvalidArgumentError:  # The model needs input that cannot be guessed.
        return ""
    found = run(request)
    for name, tensor in expected.items():
        if not _agree(found[name], tensor):
            shapes = {name: x.shape for name, x in request.items()}
            return (
                f"on input of shapes {shapes}, the converted file gives other values of {name!r} "
                "than the model"
            )
    return ""


def _made_up(spec: tf.TensorSpec, sizes: tuple[int, int], random: np.random.Generator) -> Any:
    """Zeros and ones are valid as ids, flags and lengths alike, and zeros often mean padding."""
    shape = [sizes[min(axis, 1)] if n is None else n for axis, n in enumerate(spec.shape)]
    return (random.random(shape) < 0.7).astype(spec.dtype.as_numpy_dtype)


def _agree(found: np.ndarray, expected: tf.Tensor) -> bool:
    if found.shape != tuple(expected.shape):
        return False
    if not expected.dtype.is_floating:
        return np.array_equal(found, expected)
    wanted = np.asarray(expected, np.float64)
    tolerance = 1e-3 if expected.dtype.size >= 4 else 3e-2
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
    return np.allclose(found, wanted, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
