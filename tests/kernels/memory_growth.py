"""Prints, as JSON, how much this process grows over many calls of every op, failing ones too.

The calls go through sessions, as in a server. TensorFlow's eager binding itself keeps some 700
bytes of each error that it raises, for a stock op as well.
"""

import gc
import json
import re
import sys

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions, ConfigProto

from tests.kernels.raw_calls import OPS, Form, call, empty, replace_tensors, tensors_in, valid_calls
from tests.kernels.raw_corruptions import corruptions
from tests.kernels.raw_outcomes import CLEAR_ERRORS, DECORATION
from tests.support import process_memory

# Rows of 40 characters give tokens that are too long to lie within a tstring.
LONG_ROWS = Form(steps=40)
DENSE = Form(ragged=False, integer=tf.int32)
# The CRF divides this much among the threads.
PARALLEL = Form(rows=32, steps=8, width=32)

# Messages that differ only in their shapes, types and numbers come from one check.
PARTICULARS = re.compile(r"\[.*?\]|\b(half|b?float|double|u?int|string)\d*\b|-?\d[\d.e+]*")

# Nothing is folded into a constant, and the kernel runs on the calling thread.
CONFIG = ConfigProto(inter_op_parallelism_threads=-1)
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True
CONFIG.graph_options.optimizer_options.opt_level = -1


def failing_calls():
    """One for each message that a wrong input can bring an op to give."""
    found = {}
    for op, valid in valid_calls(LONG_ROWS):
        wrong = corruptions(op, valid)
        changed = ({**valid, x.name: value} for x in OPS[op].input_arg for value in wrong[x.name])
        for arguments in changed:
            if any(x.dtype == tf.resource for x in tensors_in(arguments)):
                continue  # A session has no way to take over such a handle.
            try:
                call(op, arguments)
            except CLEAR_ERRORS as error:
                message = PARTICULARS.sub("#", DECORATION.sub("", error.message))
                found.setdefault(f"{op}: {message.strip()}", (op, arguments))
    return found


def in_a_session(op, arguments):
    """Gives a function that runs the call, or None if no kernel can be made for it."""
    graph = tf.Graph()

    def copy(value):
        array = None if 0 in value.shape else value.numpy()
        with graph.as_default():
            tensor = empty(value.shape, value.dtype) if array is None else tf.constant(array)
            tensor = tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=None)
            if not isinstance(value, tf.Variable):
                return tensor
            handle = tf.raw_ops.VarHandleOp(
                dtype=value.dtype, shape=None, shared_name=tensor.op.name
            )
            graph.add_to_collection(
                "start", tf.raw_ops.AssignVariableOp(resource=handle, value=tensor)
            )
            return handle

    copied = replace_tensors(arguments, copy)
    try:
        with graph.as_default():
            call(op, copied)
    except (TypeError, ValueError):
        return None
    session = tf.compat.v1.Session(graph=graph, config=CONFIG)
    session.run(graph.get_collection("start"))
    try:  # Unlike `run`, this does not search the Python source to decorate each error.
        return session._make_callable_from_options(CallableOptions(target=[OPS[op].name]))
    except tf.errors.InvalidArgumentError:
        return None


def growth(functions, rounds):
    def measure():
        gc.collect()
        return process_memory.malloc_bytes(), process_memory.resident_bytes()

    before, failures = measure(), 0
    for _ in range(rounds):
        for function in functions:
            try:
                function()
            except CLEAR_ERRORS:
                failures += 1
    malloc, resident = (b - a for a, b in zip(before, measure(), strict=True))
    calls = rounds * len(functions)
    return {"calls": calls, "failures": failures, "malloc": malloc, "resident": resident}


def leaking(function):
    def run():
        process_memory.libc.malloc(24)
        function()

    return run


def main(count):
    failing = failing_calls()
    valid = [x for form in (LONG_ROWS, DENSE, PARALLEL) for x in valid_calls(form)]
    ready = [(op, in_a_session(op, arguments)) for op, arguments in valid] * 3
    ready += [(op, in_a_session(op, arguments)) for op, arguments in failing.values()]
    functions = [function for _, function in ready if function]
    rounds = -(-count // len(functions))
    growth(functions, 20)  # Fills the caches of TensorFlow and of malloc.
    report = {"errors": list(failing), "ops": growth(functions, rounds)}
    one_op = [leaking(function) for op, function in ready if op == "EmbeddingBag" and function]
    report["one leaking op"] = growth(one_op, rounds)
    print(json.dumps(report))


if __name__ == "__main__":
    # Each thread has caches of its own.
    tf.config.threading.set_intra_op_parallelism_threads(2)
    with process_memory.at_most_more(2**33):
        main(int(sys.argv[1]))
