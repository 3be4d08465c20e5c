"""Writes a Keras model as a SavedModel with its true input signature.

Keras' `ExportArchive` would also trace the model on dense input, while it looks for lookup tables.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding._keyed import _sorted_keys
from tf_ops._embedding._keyed._owners import state_among
from tf_ops._embedding._tables import table_of
from tf_ops._export import _examples
from tf_ops._export._signature import with_named_tensors
from tf_ops._runtime import _internals

_LISTS = ("variables", "trainable_variables", "non_trainable_variables")
# Besides this module, `tf.saved_model.load` sets attributes of what it returns.
_TAKEN = (
    *("serve", "serving_default", "serve_examples", *_LISTS),
    *("signatures", "graph_debug_info", "tensorflow_version", "tensorflow_git_version"),
)


def writer(
    model: keras.Model,
    specs: Any,
    names: list[str],
    examples: bool | Mapping[str, Any],
    endpoints: Mapping[str, Any] | None,
    portable: bool,
) -> Callable[[str], None]:
    """Traces everything, and gives the function that writes it to a folder."""
    endpoints = _checked(endpoints)
    serve = tf.function(lambda inputs: model(inputs, training=False), input_signature=[specs])
    serve.get_concrete_function()
    functions = {"serve": serve, "serving_default": with_named_tensors(serve, specs, names)}
    further = dict(endpoints)
    if examples is not False:
        parse = _examples.parser(model, specs, names, examples)
        further["serve_examples"] = tf.function(
            lambda examples: serve(parse(examples)),
            input_signature=[_examples.SPEC],
            autograph=False,
        )
    signatures = functions | {name: _signature(x) for name, x in further.items()}
    functions |= further
    traces = {name: x.get_concrete_function() for name, x in functions.items()}
    if portable:
        for name, trace in traces.items():
            label = f"endpoints[{name!r}]" if name in endpoints else f"model {model.name!r}"
            _check_portable(label, trace.graph)

    used = {id(x): x for trace in traces.values() for x in trace.variables}
    _check_steps_end(traces, used.values())

    # Much of a keyed table's state serves only training.
    unused = {id(_internals.stored_value(x)) for x in state_among(model.variables)} - used.keys()
    root = _internals.AutoTrackable()
    for name in _LISTS:
        # Keras' wrappers would be written beside the variables within them.
        variables = map(_internals.stored_value, getattr(model, name))
        setattr(root, name, [x for x in variables if id(x) not in unused])
    _internals.attach_captured(root, list(traces.values()))
    for name, function in functions.items():
        setattr(root, name, function)
    concrete = {name: x.get_concrete_function() for name, x in signatures.items()}

    def write(folder: str) -> None:
        with _sorted_keys.filled(used.values()):
            tf.saved_model.save(root, folder, signatures=concrete)

    return write


def _checked(endpoints: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(endpoints, Mapping | None):
        raise TypeError(f"endpoints must be a dict of tf.functions, but is {endpoints!r}")
    for name, function in (endpoints or {}).items():
        if not isinstance(name, str):
            raise TypeError(f"endpoints must have strings as keys, but has {name!r}")
        if name in _TAKEN or name[:1] in ("", "_"):
            raise ValueError(
                f"endpoints cannot have the name {name!r}: it must not be empty, start with an "
                f"underscore, or be one of {', '.join(_TAKEN)}"
            )
        if not isinstance(function, tf.types.experimental.PolymorphicFunction):
            raise TypeError(f"endpoints[{name!r}] must be a tf.function, but is {function!r}")
        if function.input_signature is None:
            raise ValueError(
                f"endpoints[{name!r}] has no input signature; make it with "
                "tf.function(..., input_signature=[...])"
            )
    return dict(endpoints or {})


def _signature(endpoint: Any) -> Any:
    """An endpoint on plain tensors, which are named after their specs or else their parameters."""
    specs = list(endpoint.input_signature)
    if len(specs) == 1 and keras.tree.is_nested(specs[0]):
        return with_named_tensors(endpoint, specs[0], [])
    bound = inspect.signature(endpoint.python_function).bind_partial(*specs).arguments
    names = []
    for parameter, value in bound.items():
        for path, _ in keras.tree.flatten_with_path(value):
            names.append("_".join(map(str, (parameter, *path))))

    def call(leaves: list[Any]) -> Any:
        return endpoint(*keras.tree.pack_sequence_as(specs, leaves))

    return with_named_tensors(call, keras.tree.flatten(specs), names)


def _kernels_in(graph: tf.Graph) -> list[str]:
    written = graph.as_graph_def()
    nodes = [*written.node, *(node for f in written.library.function for node in f.node_def)]
    return sorted({node.op for node in nodes if node.op.startswith("TfOps")})


def _check_steps_end(traces: Mapping[str, Any], used: Iterable[tf.Variable]) -> None:
    """A keyed table whose step waits for an optimizer that is not exported would never evict."""
    if not any(steps.flags[0].numpy() for x in used if (steps := table_of(x).steps)):
        return
    kernels = {name: _kernels_in(trace.graph) for name, trace in traces.items()}
    admitting = [name for name, own in kernels.items() if "TfOpsAdmitKeys" in own]
    if admitting and not any("TfOpsUpdateKeyedTables" in own for own in kernels.values()):
        raise ValueError(
            f"the endpoint {admitting[0]!r} admits keys into a table whose steps an optimizer "
            "ends, but no endpoint applies one, so the table would never evict. Call the layer "
            "with training=False, or export a model that was loaded with compile=False."
        )


def _check_portable(label: str, graph: tf.Graph) -> None:
    kernels = _kernels_in(graph)
    if {"TfOpsAssignKeys", "TfOpsRemoveKeys"}.intersection(kernels):
        raise ValueError(
            f"{label} cannot be made portable: it assigns, removes or expires the keys of a keyed "
            "table, which only the kernels can do. Leave that out, or set portable=False."
        )
    if kernels:
        raise ValueError(
            f"{label} cannot be made portable: it calls a concrete function or a "
            f"loaded SavedModel that holds {', '.join(kernels)}. Make that one portable first."
        )
