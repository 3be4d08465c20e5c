"""Runs calls of a raw op eagerly, in a graph and through its shape function, and judges them.

To see which call ends the process, give pytest `--log-file=calls.log --log-level=DEBUG`.
"""

import collections
import logging
import random
import re
from typing import NamedTuple

import tensorflow as tf

from tests.kernels.raw_calls import (
    WRITERS,
    call,
    contents,
    handle_or_tensor,
    replace_tensors,
    tensors_in,
)

CLEAR_ERRORS = (
    tf.errors.InvalidArgumentError,
    tf.errors.ResourceExhaustedError,
    tf.errors.FailedPreconditionError,
    tf.errors.NotFoundError,
)
# What TensorFlow puts around a kernel's message.
DECORATION = re.compile(r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*?\]|name: *$")


class Outcome(NamedTuple):
    """Either an error, or the outputs and then the values of the variables."""

    error: Exception | None = None
    results: list | None = None


class _Described(NamedTuple):
    """Costs nothing until it is printed."""

    op: str
    arguments: dict

    def __str__(self):
        return f"{self.op}({_describe(self.arguments)})"


def _describe(value):
    if isinstance(value, dict):
        return ", ".join(f"{key}={_describe(item)}" for key, item in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_describe, value))}]"
    if not tf.is_tensor(value):
        return repr(value)
    kind = "variable of " if isinstance(value, tf.Variable) else ""
    shown = value.dtype != tf.resource and 0 not in value.shape and not kind
    values = tf.reshape(value, [-1]).numpy()[:8].tolist() if shown else ""
    return f"{kind}{value.dtype.name}{list(value.shape)} {values}".strip()


def _outcome(op, arguments, run):
    """Leaves the variables as it found them."""
    variables = [x for x in tensors_in(arguments) if op in WRITERS and isinstance(x, tf.Variable)]
    before = [x.read_value() for x in variables]
    try:
        results = [contents(x) for x in (*run(), *variables)]
    except CLEAR_ERRORS as error:
        assert len(DECORATION.sub("", error.message).split()) >= 3, f"says too little: {error!r}"
        changed = list(map(contents, variables)) != list(map(contents, before))
        assert not changed, f"changed a variable, and then failed: {error.message}"
        return Outcome(error)
    for variable, value in zip(variables, before, strict=True):
        variable.assign(value)
    return Outcome(results=results)


def run_eagerly(op, arguments):
    try:
        return _outcome(op, arguments, lambda: call(op, arguments))
    except (TypeError, ValueError) as error:  # The op's definition does not allow the call.
        return Outcome(error)


def check_calls(op, calls, most_graphs):
    """Gives the eager outcomes. Tracing is slow, so it goes to the signatures with most calls."""
    signatures = [repr(replace_tensors(x, lambda x: handle_or_tensor(x).dtype)) for x in calls]
    counts = collections.Counter(random.Random(op).sample(signatures, len(calls)))
    examples = dict(zip(signatures, calls, strict=True))
    graphs = {key: _trace(op, examples[key]) for key, _ in counts.most_common(most_graphs)}
    shape_function, outcomes = _ShapeFunction(op), []
    for signature, arguments in zip(signatures, calls, strict=True):
        logging.debug("%s", _Described(op, arguments))
        try:
            outcomes.append(run_eagerly(op, arguments))
            shape_function.check(arguments, outcomes[-1])
            if signature in graphs:
                _check_graph(op, graphs[signature], arguments, outcomes[-1])
        except Exception as error:
            raise AssertionError(f"{_Described(op, arguments)}: {error}") from error
    return outcomes


def _trace(op, arguments):
    """With unknown shapes, no shape function can refuse a call, so the kernel must."""

    def run(*placeholders):
        remaining = iter(placeholders)
        return call(op, replace_tensors(arguments, lambda _: next(remaining)))

    specs = [tf.TensorSpec(None, handle_or_tensor(x).dtype) for x in tensors_in(arguments)]
    try:
        return tf.function(run, autograph=False).get_concrete_function(*specs)
    except (TypeError, ValueError):
        return None


def _check_graph(op, graph, arguments, eager):
    if graph is None:
        assert eager.error, "runs eagerly, but cannot be traced"
        return
    traced = _outcome(op, arguments, lambda: graph(*map(handle_or_tensor, tensors_in(arguments))))
    assert traced.results == eager.results, f"differs in a graph: {traced.error or eager.error}"
    _check_shapes([x.shape for x in graph.outputs], eager)


def _check_shapes(shapes, eager):
    for inferred, (_, actual, _) in zip(shapes, eager.results or [], strict=False):
        assert inferred.is_compatible_with(actual), f"gives {actual}, but infers {inferred}"


class _ShapeFunction:
    def __init__(self, op):
        self.op, self.graph, self.stand_ins, self.inferred = op, tf.Graph(), {}, {}

    def check(self, arguments, eager):
        """It refuses only what the kernel refuses, and foretells its shapes."""
        symbolic = replace_tensors(arguments, self._stand_in)
        key = repr(replace_tensors(symbolic, id))
        if key not in self.inferred:
            try:
                with self.graph.as_default():
                    self.inferred[key] = [x.shape for x in call(self.op, symbolic)]
            except (TypeError, ValueError) as error:
                self.inferred[key] = error
        shapes = self.inferred[key]
        if isinstance(shapes, Exception):
            assert eager.error, f"runs eagerly, but the shape function says: {shapes}"
        else:
            _check_shapes(shapes, eager)

    def _stand_in(self, value):
        dtype, shape, is_variable = value.dtype, tuple(value.shape), isinstance(value, tf.Variable)
        # A shape function may read a constant size.
        constant = int(value) if dtype.is_integer and not shape and not is_variable else None
        key = dtype, shape, is_variable, constant
        if key not in self.stand_ins:
            with self.graph.as_default():
                if is_variable:
                    self.stand_ins[key] = tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape)
                elif constant is None:
                    self.stand_ins[key] = tf.raw_ops.Placeholder(dtype=dtype, shape=shape)
                else:
                    self.stand_ins[key] = tf.constant(constant, dtype)
        return self.stand_ins[key]
