"""A shortcut for small eager calls, whose time would go to Python and not to the kernel.

It checks nothing that the op checks. If the op refuses, the caller takes its ordinary path, which
converts the arguments or explains the fault. TensorFlow records the Python stack at each eager op,
so callers keep theirs shallow.
"""

from typing import Any

import tensorflow as tf

from tf_ops._runtime import _internals, _library


def run(
    op: str, inputs: list[Any], attributes: tuple[Any, ...], outputs: int
) -> list[tf.Tensor] | None:
    """Runs an op at once, or gives None. `attributes` has names and values in turn."""
    try:
        if _library.asks_for_twins() or not (place := _internals.unrecorded_place()):
            return None
        return _internals.execute(place[0], place[1], op, inputs, attributes, outputs)
    except Exception:  # TensorFlow raises a private class here.
        return None
