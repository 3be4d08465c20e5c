"""A stand-in for a GPU, and what the installed TensorFlow could run on a real one."""

import functools

import tensorflow as tf
from tensorflow.python.framework import kernels

# In a process with this environment, the device below holds variables and has none of our kernels.
STAND_IN_ENV = {"TF_XLA_FLAGS": "--tf_xla_enable_xla_devices"}
STAND_IN = "/device:XLA_CPU:0"
# TensorFlow's graph passes replace these before any kernel is chosen.
_REPLACED = {"Placeholder", "IdentityN", "PartitionedCall", "StatefulPartitionedCall"}


def nodes_of(graph):
    """The nodes of a graph and of its functions, but for the loops that write error messages."""
    written = graph.as_graph_def()
    bodies = [written.node, *(f.node_def for f in written.library.function)]
    raising = [body for body in bodies[1:] if any(x.op == "StringJoin" for x in body)]
    return [x for body in bodies if not any(body is y for y in raising) for x in body]


@functools.cache
def _gpu_kernels(op):
    registered = kernels.get_registered_kernels_for_op(op).kernel
    return [x for x in registered if x.device_type in ("GPU", "DEFAULT")]


def _types(node, name):
    default = next(x for x in tf.Graph().op_def_for_type(node.op).attr if x.name == name)
    value = node.attr.get(name, default.default_value)
    return list(value.list.type) or [value.type]


def _fits(kernel, node):
    return all(
        set(_types(node, x.name)) <= set(x.allowed_values.list.type) for x in kernel.constraint
    )


def ops_without_gpu_kernel(graph):
    """Each op of `graph` that a GPU could not run, with its types. Needs a wheel built for CUDA."""
    missing = set()
    for node in nodes_of(graph):
        if node.op not in _REPLACED and not any(_fits(x, node) for x in _gpu_kernels(node.op)):
            types = [tf.as_dtype(x.type).name for _, x in sorted(node.attr.items()) if x.type]
            missing.add(f"{node.op}({', '.join(types)})")
    return sorted(missing)
