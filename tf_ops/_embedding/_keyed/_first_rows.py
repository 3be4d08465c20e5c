"""Reads a Keras initializer as a distribution that the kernels can draw from, key by key."""

from typing import Any, NamedTuple

import keras
import numpy as np

from tf_ops._embedding._random_streams import distribution_of


class FirstRows(NamedTuple):
    """As in cc/lib/keyed/first_rows.h."""

    distribution: str
    offset: float
    scale: float


def first_rows_of(initializer: Any) -> FirstRows:
    known, call = keras.initializers, type(initializer).__call__
    name = "constant"
    numbers: Any = None
    if call in (known.Zeros.__call__, known.Ones.__call__):
        numbers = float(call is known.Ones.__call__), 0
    elif call is known.Constant.__call__:
        numbers = initializer.value, 0
    elif call is not known.VarianceScaling.__call__ and (x := distribution_of(initializer, (1, 1))):
        name, numbers = x.name.removeprefix("untruncated_"), x.parameters
    if numbers is None or any(map(np.ndim, numbers)) or not np.isfinite(numbers).all():
        described = getattr(initializer, "__name__", None)
        if hasattr(initializer, "get_config"):
            described = f"{type(initializer).__name__}({initializer.get_config()})"
        raise ValueError(
            "embeddings_initializer must be Zeros, Ones, Constant, RandomUniform, RandomNormal or "
            "TruncatedNormal, with single finite numbers, because each key's vector is drawn on "
            f"its own; but it is {described or initializer}"
        )
    offset, other = map(float, numbers)
    return FirstRows(name, offset, other - offset if name == "uniform" else other)
