"""Every private TensorFlow and Keras interface that the package uses, each with its reason.

A name that a release has dropped never breaks the import. The feature that needs it raises
`Unavailable` when it is used, unless the package can do without.
"""

import contextlib
import functools
import gc
import inspect
import pkgutil
import types
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf


class Unavailable(RuntimeError):
    """The installed TensorFlow or Keras lacks a name that a feature needs."""

    def __str__(self) -> str:
        return (
            f"this feature of tf_ops relies on {self.args[0]}, which TensorFlow {tf.__version__} "
            f"with Keras {keras.__version__} does not have; update tf_ops, or go back to an "
            "earlier release of that library"
        )


def _get(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError as error:
        raise Unavailable(f"{getattr(owner, '__name__', type(owner).__name__)}.{name}") from error


def _find(path: str, otherwise: Any = None) -> Any:
    """The object at `path`, or else `otherwise`, or else a class that raises when it is called."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise Unavailable(path)

    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return otherwise or type(path, (), {"__new__": refuse})


def patch(cls: type, *replacements: Callable[..., Any]) -> None:
    """Replaces methods of the same names, for the whole process. docs/keras.md lists each patch.

    A replacement gets the stock method as its first argument, and then `self`.
    """
    for new, stock in [(new, _get(cls, new.__name__)) for new in replacements]:
        setattr(cls, new.__name__, _calling(new, stock))


def _calling(new: Callable[..., Any], stock: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(stock)(lambda *args, **kwargs: new(stock, *args, **kwargs))


def check_hooks(base: type, names: tuple[str, ...]) -> None:
    """Raises if `base` has renamed one of these methods, whose overrides would go uncalled."""
    for name in names:
        _get(base, name)


# ---- Ops

# Without this, tf.function takes an op on a handle for a write. It would order the reads of a
# variable one after another, and run them even where their result is unused.
register_read_only_op = _find(
    "tensorflow.python.framework.auto_control_deps_utils:register_read_only_resource_op",
    otherwise=lambda op_type: None,
)
# There is no public way to tell tf.vectorized_map what to do with an op.
_PFOR = "tensorflow.python.ops.parallel_for.pfor"
register_vectorized = _find(f"{_PFOR}:RegisterPFor", otherwise=lambda op_type: lambda rule: rule)
as_stacked = _find(f"{_PFOR}:wrap")
# tf.experimental.ExtensionType, the public way to these three, cannot hold a variable to be saved.
# Subclasses define _type_spec, _serialize, _component_specs, _to_components and _from_components.
CompositeTensor: Any = _find("tensorflow:__internal__.CompositeTensor")
AutoTrackable: Any = _find("tensorflow:__internal__.tracking.AutoTrackable")
register_type_spec = _find(
    "tensorflow.python.framework.type_spec_registry:register", lambda name: lambda spec: spec
)
# Nothing public has a say in how the sparse gradients of one variable are added up.
gradient_sums_module: Any = _find("tensorflow.python.eager.backprop_util")


def needs_gradient(op: tf.Operation, index: int) -> bool:
    """Whether the tape wants the gradient of an input. Eagerly, nothing prunes unused work."""
    return index not in (getattr(op, "skip_input_indices", None) or ())


_add_op_callback = _find("tensorflow.python.framework.op_callbacks:add_op_callback")
_eager_context = _find("tensorflow.python.eager.context:context")


@contextlib.contextmanager
def after_each_eager_op(listen: Callable[[str, Any, Any], None]) -> Iterator[None]:
    """Tells `listen` the type, inputs and outputs of this thread's ops, unless they are traced.

    An eager tensor does not know the op that made it.
    """

    def callback(op_type: Any, inputs: Any, attrs: Any, outputs: Any, *_: Any, **__: Any) -> None:
        listen(tf.compat.as_text(op_type), inputs, outputs)

    with contextlib.ExitStack() as stack:
        if tf.executing_eagerly():
            _add_op_callback(callback)
            # The counterpart of that function would turn callbacks off for other threads too.
            stack.callback(_eager_context().remove_op_callback, callback)
        yield


# ---- Traces

# Nothing public tells whether ops are being traced for XLA.
xla_context = _find("tensorflow:__internal__.get_enclosing_xla_context", otherwise=lambda: None)
# tf.function has no public way to add to the key under which it keeps a trace.
TraceCache = _find("tensorflow.core.function.polymorphism.function_cache:FunctionCache")


def graphs_being_traced() -> Iterator[tf.Graph]:
    """The graph of the function that is being traced, and then those of its callers."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while graph is not None and graph.building_function:
        yield graph
        graph = _get(graph, "outer_graph")


# ---- Eager calls

# The generated wrapper of an op parses every attribute at every call, which takes longer than a
# small kernel does. These are the layers below it.
EagerTensor = _find("tensorflow.python.framework.ops:EagerTensor")
PlainVariable = _find("tensorflow.python.ops.resource_variable_ops:ResourceVariable")
execute = _find("tensorflow.python.pywrap_tfe:TFE_Py_Execute")
_has_no_tape = _find("tensorflow.python.pywrap_tfe:TFE_Py_TapeSetIsEmpty")
# This is how tf.custom_gradient and tf.recompute_grad learn which variables a function reads.
tell_watchers = _find("tensorflow.python.pywrap_tfe:TFE_Py_VariableWatcherVariableAccessed")
# An attribute takes this number five times as fast as it takes a tf.DType.
type_number = getattr(EagerTensor, "_datatype_enum", lambda x: x.dtype.as_datatype_enum)


def unrecorded_place() -> tuple[Any, str] | None:
    """The context and device for `execute`, unless a graph, tape or callback would see an op."""
    context = _eager_context()
    thread = context._thread_local_data
    is_unrecorded = thread.is_eager and _has_no_tape() and not thread.op_callbacks
    return (context._handle, thread.device_name) if is_unrecorded else None


def eager_ragged(all_values: list[tf.Tensor], splits: tf.Tensor) -> list[tf.RaggedTensor]:
    """Ragged tensors with the same rows. The public ways check again what a kernel has made."""
    rows = tf.experimental.RowPartition.from_row_splits(splits, validate=False)
    return [tf.RaggedTensor(values, rows, internal=True) for values in all_values]


def eager_sparse(indices: tf.Tensor, values: tf.Tensor, dense_shape: tf.Tensor) -> tf.SparseTensor:
    """Skips the constructor's checks, which take as long as three small ops."""
    x = tf.SparseTensor.__new__(tf.SparseTensor)
    x._indices, x._values, x._dense_shape = indices, values, dense_shape
    x._dense_shape_default = tf.TensorShape(dense_shape.numpy().tolist())
    return x


# ---- Variables

_VARIABLES = "tensorflow.python.ops.resource_variable_ops"
# A kernel reads a variable through its handle. Nothing public gives the shape or type behind a
# handle, and the public ways to make the tape watch one copy the variable.
variable_shape = _find(f"{_VARIABLES}:variable_shape")
_handle_data = _find(f"{_VARIABLES}:get_eager_safe_handle_data")
_watch = _find(f"{_VARIABLES}:variable_accessed")
_is_recorded = _find(
    "tensorflow.python.eager.record:should_record_backprop", otherwise=lambda tensors: False
)
_record = _find("tensorflow.python.eager.record:record_operation", otherwise=lambda *args: None)
_HasOneHandle = _find(f"{_VARIABLES}:BaseResourceVariable")
# Within such a scope, a Keras variable's value is not the one that backs it.
in_stateless_scope = _find("keras.src.backend.common.stateless_scope:in_stateless_scope")


def variable_dtype(handle: tf.Tensor) -> tf.DType:
    """The type of the variable behind a handle, which the stock ops that read it must be told."""
    return tf.as_dtype(_handle_data(handle).shape_and_type[0].dtype)


def local_copy(variable: Any) -> Any:
    """Of a mirrored variable, the running replica's own copy. Anything else stays as it is."""
    is_mirrored = isinstance(variable, tf.Variable) and hasattr(variable, "_primary")
    return _get(variable, "_get_on_device_or_primary")() if is_mirrored else variable


def below_the_strategy(creator: Callable[..., Any]) -> Any:
    """`tf.variable_creator_scope` for each copy that a strategy makes. Its own priority is 100."""
    return _get(tf.compat.v1.get_default_graph(), "_variable_creator_scope")(creator, priority=99)


def is_host(device: str) -> bool:
    """Whether a device is a CPU, or has been left open. XLA_CPU is a device of another kind."""
    return "/device:CPU:" in device or "/device:" not in device


def is_on_host(variable: Any) -> bool:
    """Whether this is a variable in host memory."""
    copy = local_copy(variable)
    return isinstance(copy, _HasOneHandle) and is_host(copy.device)


def watched_handle(value: Any) -> tf.Tensor | None:
    """The handle of a variable, which the tape now watches. None for anything without one."""
    if not isinstance(copy := local_copy(value), _HasOneHandle):
        return None
    _watch(value)
    return copy.handle


def mark_tapes(variable: keras.Variable) -> tf.Tensor | None:
    """A tensor that only the tapes which watch `variable` now know. Nothing public lists tapes."""
    handle = watched_handle(stored_value(variable))
    if handle is None or not _is_recorded([handle]):
        return None
    mark = tf.constant(0.0)
    _record("Mark", [mark], [handle], lambda _: [None])
    return mark


def is_on_a_tape(mark: tf.Tensor | None) -> bool:
    """Whether one of the tapes that got a mark is recording, in the graph that it was made in."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    if mark is None or (mark.graph if tf.is_symbolic_tensor(mark) else None) is not graph:
        return False
    return bool(_is_recorded([mark]))


def stored_value(variable: Any) -> Any:
    """The `tf.Variable` behind a Keras variable. Anything else stays as it is.

    Under a mixed policy, the public `.value` would cast the whole variable.
    """
    if not isinstance(variable, keras.Variable):
        return variable
    value = _get(variable, "_value")
    return variable.value if value is None or in_stateless_scope() else value


def is_within_reach_of_xla(variable: keras.Variable) -> bool:
    """XLA runs on the first GPU if there is one, and cannot read a variable on another device."""
    value = local_copy(_get(variable, "_value"))
    if not isinstance(value, _HasOneHandle):
        return True
    has_gpu = tf.config.list_logical_devices("GPU")
    return value.device.endswith("/device:GPU:0") if has_gpu else is_host(value.device)


# ---- Layers and metrics

_keras_state = _find(
    "keras.src.backend.common.global_state:get_global_attribute", otherwise=lambda name: None
)


def keras_mask(tensor: Any) -> Any:
    """A tensor's Keras mask. Keras passes `mask` only to calls with a single tensor argument."""
    return getattr(tensor, "_keras_mask", None)


def set_keras_mask(tensor: Any, mask: Any) -> None:
    """For a mask that depends on more than the first argument, which is all `compute_mask` sees."""
    tensor._keras_mask = mask


def call_behind(x: keras.KerasTensor) -> tuple[Any, int, Any, dict[str, Any]]:
    """The op that gave a symbolic tensor, which of its outputs that is, and its args and kwargs.

    Nothing public leads back from a tensor.
    """
    op, call, position = _get(x, "_keras_history")
    arguments = _get(op, "_inbound_nodes")[call].arguments
    return op, position, arguments.args, arguments.kwargs


def producer(x: keras.KerasTensor) -> tuple[Any, list[keras.KerasTensor]]:
    """The layer or op that gave a symbolic tensor, if any, and its symbolic inputs."""
    if not hasattr(x, "_keras_history"):
        return None, []
    op, _, *arguments = call_behind(x)
    return op, [y for y in keras.tree.flatten(arguments) if isinstance(y, keras.KerasTensor)]


def outermost_running_layer() -> keras.Layer | None:
    """The model whose call is under way. A layer is not told of the model that it is part of."""
    return getattr(_keras_state("current_call_ctx"), "entry_layer", None)


def running_layers() -> list[Any]:
    """The layers whose calls are under way, outermost first. A layer is not told who calls it."""
    return [scope.caller for scope in _keras_state("name_scope_stack") or ()]


def running_graph_op() -> Any:
    """The layer or op that the innermost functional model is running, if there is one.

    A model that is run by `call` or `stateless_call` is not among the running layers.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_run_through_graph":
        frame = frame.f_back
    return frame and getattr(frame.f_locals.get("node"), "operation", None)


def shared_objects() -> dict[Any, Any] | None:
    """A dict that lasts while one `.keras` file is written or read. None at other times.

    Keras ties the uses of an object only if each of them stores it in Keras' own form.
    """
    return _keras_state("shared_objects/id_to_obj_map")


def layers_within(layer: keras.Layer) -> list[keras.Layer]:
    """A layer and all that it holds. Only a model has `layers`, and only for one level."""
    return _get(layer, "_flatten_layers")()


def layers_directly_within(layer: keras.Layer) -> list[keras.Layer]:
    """The layers that a layer holds itself, in the order of assignment."""
    return _get(layer, "_flatten_layers")(include_self=False, recursive=False)


def own_attributes(owner: Any) -> dict[str, Any]:
    """The attributes, less the lists in which Keras and TensorFlow note all that was assigned."""
    lists = ("_layers", "_variables", "_trainable_variables", "_non_trainable_variables", "_self_")
    return {name: x for name, x in vars(owner).items() if not name.startswith(lists)}


def mark_higher_as_better(metric: keras.metrics.Metric) -> None:
    """Without this, `EarlyStopping` and its like cannot choose their mode for a metric."""
    metric._direction = "up"


def mark_quantized(layer: keras.Layer) -> None:
    """Without this, a quantized policy or `model.quantize` would quantize the layer once more."""
    layer._is_quantized = True


class QuantizedByParts(keras.layers.Layer):
    """A layer that `model.quantize` passes over once `_is_all_quantized` says so."""

    _is_quantized = property(lambda self: self._is_all_quantized(), lambda self, value: None)


class QuantizedLookupView:
    """Shows a layer to `quantization_summary` as one of Keras' own tables, with these bytes."""

    quantization_mode = "int8"  # Keras reads that mode's layout, and prints the layer's own policy.

    def __init__(self, layer: keras.Layer, shape: tuple[int, int]) -> None:
        self._layer, self._embeddings = layer, keras.KerasTensor(shape, "uint8")
        self._trainable_variables, self._non_trainable_variables = (), (self._embeddings,)
        self.embeddings_scale = keras.KerasTensor((0,))  # The scales are among the bytes.

    def _quantization_geometry(self) -> Any:
        return types.SimpleNamespace(family="lookup", reversible=False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layer, name)


def model_view(model: keras.Model, layers: list[Any]) -> Any:
    """Shows `quantization_summary` a model that has `layers`."""
    return types.SimpleNamespace(name=model.name, _flatten_layers=lambda: layers)


def replace_weight(layer: keras.Layer, old: keras.Variable, **arguments: Any) -> keras.Variable:
    """Adds a weight in the place of `old`. A built layer is otherwise locked against both steps."""
    tracker, untrack = _get(layer, "_tracker"), _get(layer, "_untrack_variable")
    tracker.unlock()
    try:
        with _get(layer, "_open_name_scope")():
            new = layer.add_weight(**arguments)
        untrack(old)
    finally:
        tracker.lock()
    return new


_set_keras_state = _find("keras.src.backend.common.global_state:set_global_attribute")


@contextlib.contextmanager
def at_once() -> Iterator[None]:
    """Weights that are added within this get their variables and values at once.

    While Keras traces a model for its shapes, it puts that off until any `tf.device` has ended.
    """
    stateless_scope = _keras_state("stateless_scope")
    _set_keras_state("stateless_scope", None)
    try:
        with tf.init_scope():
            yield
    finally:
        _set_keras_state("stateless_scope", stateless_scope)


def never_put_off() -> contextlib.AbstractContextManager[None]:
    """`at_once`, if Keras would put weights off. It would drop a waiting checkpoint's values."""
    return at_once() if in_stateless_scope() else contextlib.nullcontext()


# ---- SavedModels

_parse_saved_model = _find("tensorflow.python.saved_model.loader_impl:parse_saved_model")
# Nothing public has a say in where a loaded variable goes. A registered class makes the objects
# that were saved under its name, in `_deserialize_from_proto`.
_recreate_variable = _find("tensorflow.python.saved_model.load:Loader._recreate_variable")
_UninitializedVariable = _find(f"{_VARIABLES}:UninitializedVariable")
_save_options = _find("tensorflow.python.saved_model.save_context:get_save_options")
_register_serializable = _find("tensorflow.python.saved_model.registration:register_serializable")


def register_saved_class(package: str, name: str, matches: Callable[[Any], bool]) -> Any:
    """A class decorator. Where a name is gone it does nothing, so that saving and loading work."""
    needed = (_register_serializable, _recreate_variable, _save_options)
    if not all(map(inspect.isfunction, needed)):
        return lambda cls: cls
    return _register_serializable(package, name, matches)


def saves_variable_devices() -> bool:
    """Whether the SavedModel that is being written was asked to note where its variables are."""
    policy = _save_options().experimental_variable_policy
    return policy != tf.saved_model.experimental.VariablePolicy.NONE


def variable_to_restore(stored: Any, ignores_strategy: bool) -> tf.Variable:
    """The variable, still without a value, that `tf.saved_model.load` makes of a description."""
    loader = types.SimpleNamespace(_save_options=tf.saved_model.LoadOptions())
    plain = tf.variable_creator_scope(lambda _, **arguments: _UninitializedVariable(**arguments))
    with plain if ignores_strategy else contextlib.nullcontext():
        return _recreate_variable(loader, stored)[0]


_FREEZING = "tensorflow.python.framework.convert_to_constants"
_FreezingData = _find(f"{_FREEZING}:_FunctionConverterDataInEager")
_freeze = _find(f"{_FREEZING}:_replace_variables_by_constants")


def frozen_graph_def(trace: Any) -> Any:
    """A concrete function's graph, with constants for variables and with its calls inlined.

    Nothing public makes one. The module's own entry point holds twice as many copies of a table.
    """
    return _freeze(_FreezingData(trace, lower_control_flow=False, aggressive_inlining=True))[0]


def asset_names(folder: str) -> set[str]:
    """The assets that the SavedModel in a folder names, if it has one. Loading would run it."""
    try:
        graphs = _parse_saved_model(folder).meta_graphs
    except OSError:
        return set()
    return {asset.filename for graph in graphs for asset in graph.asset_file_def}


def attach_captured(root: Any, traces: list[Any]) -> None:
    """Makes the variables, lookup tables and assets that some traces use children of `root`.

    Nothing public leads from a captured handle to its table. The lists have the names that Keras
    gives them, because checkpoints find variables by such paths.
    """
    variables = {id(x): x for f in traces for x in (*f.trainable_variables, *f.variables)}
    handles = [x for trace in traces for x in trace.captured_inputs]
    owners = [getattr(x, "_parent_trackable", lambda: None)() for x in handles]
    if texts := {id(x) for x in handles if x.dtype == tf.string and x.shape == []}:
        # An asset's path has no way back at all, and would be saved as a constant.
        assets = (x for x in gc.get_objects() if issubclass(type(x), tf.saved_model.Asset))
        owners += [x for x in assets if id(x.asset_path) in texts]
    others = {id(x): x for x in owners if x is not None and not isinstance(x, tf.Variable)}
    root._all_variables, root._misc_assets = list(variables.values()), list(others.values())


# ---- Optimizers

# Keras sums over replicas and steps, clips and decays before `update_step`, its one public hook.
# Each of those steps would walk a whole table, so the package's optimizers override them.
OPTIMIZER_STEPS = (
    "_all_reduce_sum_gradients",
    "_apply_weight_decay",
    "_backend_apply_gradients",
    "_backend_increment_gradient_accumulators",
    "_backend_reset_gradient_accumulators",
    "_backend_update_step",
    "_clip_gradients",
)


# Keras' own update rules read these members of an optimizer, and so must any other rule.
trained_variables = functools.partial(_get, name="_trainable_variables")
variable_indexer = functools.partial(_get, name="_get_variable_index")
decay_predicate = functools.partial(_get, name="_use_weight_decay")
step_counter = functools.partial(_get, name="_iterations")
strategy_of = functools.partial(_get, name="_distribution_strategy")


def slots(optimizer: keras.optimizers.Optimizer, index: int, *kinds: str) -> list[keras.Variable]:
    """The state of the trained variable at `index`. Keras has a private list for each kind."""
    return [_get(optimizer, f"_{kind}")[index] for kind in kinds]


# In this attribute an optimizer lists the moving average of each trained variable.
AVERAGES = "_model_variables_moving_average"


def learning_rate_variable(optimizer: Any) -> keras.Variable | None:
    """None for a schedule. The public `learning_rate` of a wrapper is another's, or raises."""
    rate = _get(optimizer, "_learning_rate")
    return rate if isinstance(rate, keras.Variable) else None


def optimizer_for(multi_optimizer: Any, variable: keras.Variable) -> Any:
    """The optimizer that a `MultiOptimizer` gives a variable to, even before it is built."""
    return _get(multi_optimizer, "_optimizer_map")(variable)


gradient_sums = functools.partial(_get, name="_accumulated_gradients")
# As in Keras' own steps, this leaves the replicas unless their strategy cannot, as under XLA.
across_replicas = _find("tensorflow:__internal__.distribute.interim.maybe_merge_call")


def after_each_load(variable: keras.Variable, listen: Callable[[], None]) -> None:
    """Calls `listen` when this variable is assigned or restored. Nothing public tells of either."""

    def write(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        listen()
        return stock(*args, **kwargs)

    for name in ("assign", "_restore_from_tensors"):
        setattr(variable, name, _calling(write, _get(variable, name)))


# ---- Weights files

# A store takes and gives whole arrays only. These two give None for any other store than that of
# one HDF5 file, and where Keras lacks a name, so that the caller falls back on whole arrays.
_H5Store = _find("keras.src.saving.saving_lib:H5IOStore")
_checked_dataset = _find(
    "keras.src.saving.saving_lib:safe_get_h5_dataset", otherwise=lambda group, key: None
)


def _h5_group(store: Any) -> Any:
    return getattr(store, "_h5_entry_group", None) if type(store) is _H5Store else None


def new_dataset(store: Any, key: str, shape: tuple[int, ...], dtype: Any) -> Any:
    """Adds an entry to a weights store, and gives its HDF5 dataset to be filled."""
    if _h5_group(store) is None:
        return None
    store[key] = np.zeros(0, dtype)  # Keras makes the group, and shows how it stores the type.
    group = _h5_group(store)
    stored_type, attributes = group[key].dtype, dict(group[key].attrs)
    del group[key]
    dataset = group.create_dataset(key, shape, stored_type)
    dataset.attrs.update(attributes)
    return dataset


def unread_dataset(store: Any, key: str) -> Any:
    """The HDF5 dataset of an entry, which has passed Keras' checks against crafted files."""
    group = _h5_group(store)
    return None if group is None else _checked_dataset(group, key)


# ---- Checkpoints

# No public interface saves or copies several variables as one array, or renames a child.
HOOKS = (
    "_copy_trackable_to_cpu",
    "_gather_saveables_for_checkpoint",
    "_handle_deferred_dependencies",
    "_restore_from_tensors",
    "_serialize_to_tensors",
    "_trackable_children",
)
Trackable: Any = _find("tensorflow:__internal__.tracking.Trackable")
SaveableObject: Any = _find("tensorflow.python.training.saving.saveable_object:SaveableObject")
SaveSpec = _find("tensorflow.python.training.saving.saveable_object:SaveSpec")
_Position = _find("tensorflow.python.checkpoint.restore:CheckpointPosition")


@functools.cache
def offer_restores_to(restore: Callable[[Any, Callable[[], Any], Callable[[], Any]], bool]) -> None:
    """Offers each object that a checkpoint restores to `restore`. False leaves it to TensorFlow.

    `restore` gets the object, a function that lists its stored types, and one that reads its stored
    tensors. Nothing else lets an object see the stored type before it must name the one to read.
    """

    def gather_ops_or_named_saveables(stock: Callable[..., Any], self: Any) -> Any:
        def dtypes() -> list[tf.DType]:
            known = _get(_get(self, "checkpoint"), "dtype_map")
            return [known.get(x.checkpoint_key) for x in _get(self, "object_proto").attributes]

        is_restored = restore(self.trackable, dtypes, lambda: _get(self, "value_tensors")())
        return ([], {}, [], {}) if is_restored else stock(self)

    patch(_Position, gather_ops_or_named_saveables)


@functools.cache
def after_each_restore(listen: Callable[[Any, list[Any]], None]) -> None:
    """Tells `listen` of each read of a checkpoint, and of the objects that it has just restored.

    A read restores again whenever an object that it waits for is made. Nothing public runs after
    all of an object's children have their values.
    """

    def _restore_descendants(stock: Callable[..., Any], self: Any, *args: Any, **kw: Any) -> Any:
        read = _get(self, "checkpoint")
        bound = _get(read, "object_by_proto_id")
        before = set(bound) - {_get(self, "proto_id")}
        result = stock(self, *args, **kw)
        listen(read, [x for number, x in bound.items() if number not in before])
        return result

    patch(_Position, _restore_descendants)


def restore_waiting_children(parent: Any, is_ready: Callable[[Any], bool]) -> None:
    """Restores the children that a checkpoint holds values for, and that did not exist until now.

    TensorFlow does this unasked only for a child that is assigned to an attribute or to a list.
    """
    _get(parent, "_maybe_initialize_trackable")()
    if _get(parent, "_deferred_dependencies"):
        for name, child in parent._trackable_children().items():
            if is_ready(child):
                parent._handle_deferred_dependencies(name, child)


def copy_for_checkpoint(variable: keras.Variable, object_map: Any) -> tf.Variable:
    """Copies a variable's value for an asynchronous checkpoint, which keeps copies in `object_map`.

    The copy is in the host memory of the variable's own machine.
    """
    stored = stored_value(variable)
    _get(stored, "_copy_trackable_to_cpu")(object_map)
    return object_map[stored]


def count_waiting_variables(optimizer: keras.optimizers.Optimizer) -> int:
    """How many more variables a checkpoint has for an optimizer. Nothing public lists them."""
    listed = optimizer._trackable_children().get("_variables")
    return len(getattr(listed, "_self_unconditional_deferred_dependencies", ()))
