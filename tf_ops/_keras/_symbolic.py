"""Lets functions and layers take the symbolic tensors of Keras' functional API."""

import contextlib
import functools
import inspect
import warnings
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, ParamSpec, TypeVar

import keras
import numpy as np
import tensorflow as tf

from tf_ops._keras import _batches, _call_arguments
from tf_ops._runtime import _internals, _library
from tf_ops._tensors import _lists, _pandas

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# Each function, with its options. `.keras` files store their names, and those of the layers.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], bool | str, str]] = {}
# Other classes of argument that hold tensors. Each has the names of its tensors and of its
# constants, which are both attributes and arguments of its constructor.
COMPOSITES: dict[type, tuple[list[str], list[str]]] = {}


def type_spec(x: keras.KerasTensor) -> tf.TypeSpec:
    if x.sparse:
        return tf.SparseTensorSpec(x.shape, x.dtype)
    if not x.ragged:
        return tf.TensorSpec(x.shape, x.dtype)
    # keras.Input leaves the ragged rank open. Every axis of unknown size may be ragged.
    unknown = [axis for axis, size in enumerate(x.shape) if size is None]
    ragged_rank = x.ragged_rank or max([1, *unknown])
    return tf.RaggedTensorSpec(x.shape, x.dtype, ragged_rank, x.row_splits_dtype or tf.int64)


def keras_tensor(x: Any) -> keras.KerasTensor:
    shape, dtype = tuple(x.shape), x.dtype.name
    if isinstance(x, tf.RaggedTensor):
        splits = x.row_splits.dtype.name
        return keras.KerasTensor(
            shape, dtype, ragged=True, ragged_rank=x.ragged_rank, row_splits_dtype=splits
        )
    return keras.KerasTensor(shape, dtype, sparse=isinstance(x, tf.SparseTensor))


def _is_uneven(x: Any) -> bool:
    if isinstance(x, keras.KerasTensor):
        return bool(x.ragged or x.sparse)
    return isinstance(x, tf.RaggedTensor | tf.SparseTensor)


class OpLayer(keras.layers.Layer):
    """A layer around this package's ops."""

    # Which arguments of `call` may be lists or pandas data, and how each becomes a tensor.
    _converters: ClassVar[_call_arguments.Converters] = {}

    def __init__(self, **kwargs: Any) -> None:
        # Rounding logits or weights to a half type first would change results.
        super().__init__(**{"autocast": False, **kwargs})
        # Otherwise jit_compile="auto" turns XLA on wherever there is a GPU. The layers that compile
        # say so themselves.
        self.supports_jit = False
        self.supports_masking = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        has_frame = any(map(_pandas.is_frame, (*args, *kwargs.values())))
        args, kwargs = _call_arguments.with_tensors(self, self._converters, args, kwargs)
        if self.supports_jit and any(map(_is_uneven, keras.tree.flatten((args, kwargs)))):
            self.supports_jit = False
            if _library.is_compiling():  # Keras decided before the layer had seen any input.
                warnings.warn(
                    f"layer {self.name!r} has ragged or sparse input, for which XLA compiles anew "
                    "at nearly every batch; compile the model with jit_compile=False",
                    stacklevel=2,
                )
        with _batches.given_to(self) if has_frame else contextlib.nullcontext():
            return super().__call__(*args, **kwargs)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        """Ends a Keras mask at this layer, whose results have other steps than its input.

        Args:
            inputs: The layer's input. Unused.
            previous_mask: Boolean tensor. The input's mask. Unused. Defaults to None.

        Returns:
            None.
        """
        return None

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """Traces `call`, because Keras' own inference loses the ragged and sparse flags.

        Args:
            *args: The arguments of `call`, with `keras.KerasTensor`s for tensors.
            **kwargs: The keyword arguments of `call`, in the same form.

        Returns:
            What `call` returns, with a `keras.KerasTensor` for each tensor.
        """
        leaves = keras.tree.flatten((args, kwargs))
        specs = {i: type_spec(x) for i, x in enumerate(leaves) if isinstance(x, keras.KerasTensor)}

        def call(tensors: dict[int, Any]) -> Any:
            filled = [tensors.get(i, leaf) for i, leaf in enumerate(leaves)]
            call_args, call_kwargs = keras.tree.pack_sequence_as((args, kwargs), filled)
            return self.call(*call_args, **call_kwargs)

        with _batches.given_to(self):
            traced = tf.function(call, autograph=False).get_concrete_function(specs)
        return tf.nest.map_structure(keras_tensor, traced.structured_outputs)


@keras.saving.register_keras_serializable("tf_ops")
class FunctionCall(OpLayer):
    """One call of a function. Its symbolic arguments are the inputs, the others its config."""

    def __init__(self, function: str, constants: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        call, compiles, self._rows_argument = _FUNCTIONS[function]
        self.supports_jit = compiles is True or constants.get(compiles or "") is not None
        self._function_name = function
        # Inside a partial, Keras does not wrap the constants in its tracking containers.
        self._function = functools.partial(call, **constants)

    def call(self, arguments: dict[str, Any]) -> Any:
        constants, rows = self._function.keywords, self._rows_argument
        if rows in arguments:
            marked = keras.tree.map_structure(_batches.as_batch, arguments[rows])
            arguments = {**arguments, rows: marked}
        return self._function(**{k: _joined(x, constants.get(k)) for k, x in arguments.items()})

    def get_config(self) -> dict[str, Any]:
        constants = keras.saving.serialize_keras_object(dict(self._function.keywords))
        return {**super().get_config(), "function": self._function_name, "constants": constants}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FunctionCall":
        constants = keras.saving.deserialize_keras_object(config["constants"])
        return cls(**{**config, "constants": constants})


@keras.saving.register_keras_serializable("tf_ops")
class VariableArgument(OpLayer):
    """Makes a variable that was passed to a function one of the model's weights."""

    def __init__(self, variable: keras.Variable, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = _internals.is_within_reach_of_xla(variable)
        self.variable = variable

    def call(self, anchor: Any) -> Any:
        # `anchor` is unused, but a functional model runs only layers that descend from its inputs.
        return _internals.stored_value(self.variable)

    def compute_output_spec(self, anchor: Any) -> keras.KerasTensor:
        return keras.KerasTensor(self.variable.shape, self.variable.dtype)

    def get_config(self) -> dict[str, Any]:
        variable = self.variable
        if "/" in variable.path:
            warnings.warn(
                f"{variable.path} belongs to a layer and is also passed to a tf_ops function. A "
                "reloaded or cloned model will have a separate copy for each.",
                stacklevel=2,
            )
        fields = {key: getattr(variable, key) for key in ("shape", "dtype", "trainable")}
        fields["regularizer"] = keras.regularizers.serialize(variable.regularizer)
        fields["constraint"] = keras.constraints.serialize(variable.constraint)
        return {**super().get_config(), "variable": fields}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "VariableArgument":
        fields = dict(config["variable"])
        regularizer, constraint = fields.pop("regularizer"), fields.pop("constraint")
        is_float = tf.as_dtype(fields["dtype"]).is_floating
        variable = keras.Variable("uniform" if is_float else "zeros", **fields)
        variable.regularizer = keras.regularizers.get(regularizer)
        variable.constraint = keras.constraints.get(constraint)
        return cls(**{**config, "variable": variable})


# One layer for each variable, so that its uses are still tied in a reloaded model.
_VARIABLE_LAYERS: weakref.WeakValueDictionary[int, VariableArgument] = weakref.WeakValueDictionary()


def _variable_layer(variable: keras.Variable | tf.Variable | tf.Tensor) -> VariableArgument:
    if isinstance(variable, tf.Tensor):  # As a weight it is stored outside the config.
        variable = tf.Variable(variable, trainable=False)
    layer = _VARIABLE_LAYERS.get(id(variable))
    if layer is None:
        weight = variable
        if isinstance(variable, tf.Variable):  # Keras wraps it without a copy.
            weight = keras.Variable(variable, dtype=variable.dtype, trainable=variable.trainable)
        # Under a mixed policy the variable would claim to be of a half type.
        layer = _VARIABLE_LAYERS[id(variable)] = VariableArgument(weight, dtype="float32")
    return layer


# Small eager calls would notice a closer look at each argument.
_NEVER_SYMBOLIC = frozenset((_internals.EagerTensor, _internals.PlainVariable, int, str))


def _is_symbolic(argument: Any) -> bool:
    if isinstance(argument, list | tuple):
        return keras.KerasTensor in map(type, argument)
    return isinstance(argument, keras.KerasTensor)


def _storable(constant: Any) -> Any:
    """Python lists in place of the tensors that Keras cannot put in a config."""
    if isinstance(constant, tf.DType | np.dtype | type):
        return tf.as_dtype(constant).name
    if isinstance(constant, tf.RaggedTensor):
        return constant.to_list()
    constant = _lists.unpacked(constant)
    if isinstance(constant, tf.Tensor | np.ndarray) and np.asarray(constant).dtype.kind in "OSU":
        return np.asarray(constant).tolist()
    return constant


def _split(value: Any, anchor: keras.KerasTensor) -> tuple[Any, Any]:
    """An argument as its symbolic part (None, a tensor or a dict) and its constant part."""
    if isinstance(value, keras.KerasTensor):
        return value, None
    if isinstance(value, keras.Variable | tf.Variable):
        return _variable_layer(value)(anchor), None
    for cls, (tensors, others) in COMPOSITES.items():
        if isinstance(value, cls):
            held = {key: _variable_layer(getattr(value, key))(anchor) for key in tensors}
            return held, {key: getattr(value, key) for key in others}
    varying = (keras.KerasTensor, keras.Variable, tf.Variable, *COMPOSITES)
    if isinstance(value, list | tuple) and any(isinstance(x, varying) for x in value):
        parts, constants = zip(*(_split(x, anchor) for x in value), strict=True)
        return {str(i): x for i, x in enumerate(parts) if x is not None}, list(constants)
    return None, _storable(value)


def _joined(symbolic: Any, constant: Any) -> Any:
    """Undoes `_split`."""
    if not isinstance(symbolic, dict):
        return constant if symbolic is None else symbolic
    if isinstance(constant, dict):
        (cls,) = (x for x, (tensors, _) in COMPOSITES.items() if set(tensors) == set(symbolic))
        return cls(**symbolic, **constant)
    return [_joined(symbolic.get(str(i)), x) for i, x in enumerate(constant)]


@tf.autograph.experimental.do_not_convert
def _call_symbolically(function: str, arguments: dict[str, Any]) -> Any:
    # Without "_call", the name could be one that Keras gives to a layer of the same family.
    number = keras.backend.get_uid(f"{function}_call")
    layer_name = arguments.pop("name", None) or f"{function}_call_{number}"
    anchor = next(x for x in keras.tree.flatten(arguments) if isinstance(x, keras.KerasTensor))
    inputs, constants = {}, {}
    for name, value in arguments.items():
        symbolic, constant = _split(value, anchor)
        if symbolic is not None:
            inputs[name] = symbolic
        if symbolic is None or constant is not None:
            constants[name] = constant
    return FunctionCall(function, constants, name=layer_name)(inputs)


def op_function(
    function: Callable[_Parameters, _Result], *, compiles: bool | str = False, rows: str = ""
) -> Callable[_Parameters, _Result]:
    """Wraps a function so that it takes symbolic tensors, and so that AutoGraph leaves it alone.

    Args:
        function: A function of tensors. Saved models find it by its `__name__`.
        compiles: Whether its results, on dense input, have sizes that XLA can know, or else the
            name of the argument that fixes those sizes.
        rows: The argument in which a vector is one row. A symbolic one is a batch instead.
    """
    signature = inspect.signature(function)
    unconverted = tf.autograph.experimental.do_not_convert(function)

    @functools.wraps(unconverted)  # This also copies the mark that AutoGraph looks for.
    def wrapper(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        for argument in (*args, *kwargs.values()):
            if type(argument) not in _NEVER_SYMBOLIC and _is_symbolic(argument):
                arguments = signature.bind(*args, **kwargs).arguments
                return _call_symbolically(function.__name__, arguments)
        return (function if tf.executing_eagerly() else unconverted)(*args, **kwargs)

    wrapper.__module__ = "tf_ops._keras._functions"  # Pickle looks for the wrapper there.
    _FUNCTIONS[function.__name__] = wrapper, compiles, rows
    return wrapper
