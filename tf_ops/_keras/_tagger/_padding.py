"""Keeps the padding out of an encoder's layers, also where Keras drops its mask.

Keras loses a mask at a convolution, at any plain op, where masked and unmasked tensors merge, and
since 3.16 after a recurrent layer. While a tagger runs its encoder, a `Tracker` sees each call of a
layer, and hands it the mask from which its input descends.
"""

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from tf_ops._keras import _stock_layers
from tf_ops._keras._folding import folded, unfolded
from tf_ops._keras._stock_layers import is_stock
from tf_ops._keras._tagger._descent import (
    Descent,
    Descents,
    Padding,
    are_steps_reduced,
    is_mask_of,
    padding_in,
)
from tf_ops._keras._warnings import named, warn_once
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments

# These read `mask` along other axes than the steps, or only pass it on to layers that are tracked.
_NOT_FOR_MASKS = (layers.Softmax, layers.Lambda, keras.Function, keras.Sequential)
_KEEP_ZEROS = (layers.Dropout, layers.Identity, layers.Activation, layers.ReLU)
_READ_TWO_SEQUENCES = (*_stock_layers.ATTENTION, layers.Dot)

_active: contextvars.ContextVar["Tracker | None"] = contextvars.ContextVar("tracker", default=None)


def is_in_tagger() -> bool:
    """Whether a tagger is running its encoder."""
    return _active.get() is not None


class Tracker:
    """It serves one call of an encoder."""

    def __init__(self) -> None:
        self._graph = tf.compat.v1.get_default_graph()
        self._descents = Descents()
        self._masks_given = 0
        self._ran_unmasked: list[keras.Layer] = []

    def run(self, encoder: keras.Layer, inputs: Any, training: bool | None) -> Any:
        def after_eager_op(*op: Any) -> None:
            if self._is_on():
                with _tracking(None):
                    self._descents.after_eager_op(*op)

        _watch_keras_calls()
        self._descents.record(_tensors(inputs), Descent())
        with _tracking(self), _internals.after_each_eager_op(after_eager_op):
            return encoder(inputs, training=training)

    def _is_on(self) -> bool:
        # Another graph is one in which Keras infers shapes, or one that outlives this call.
        return _active.get() is self and tf.compat.v1.get_default_graph() is self._graph

    def padding_of(self, x: Any, keras_mask: Any = None) -> Padding | None:
        """The padding of a sequence, if Keras has lost it. `keras_mask` is what Keras has."""
        if not (isinstance(x, tf.Tensor) and x.shape.rank == 3):
            return None
        descent = self._descents.of(x)
        if keras_mask is None:
            return padding_in(x, descent.masks)
        found = descent.keras_mask_is_blank and padding_in(x, descent.masks)
        if not (found and is_mask_of(keras_mask, x)):
            return None
        return Padding(found.mask & _arguments.booleans("mask", keras_mask), True)

    def warn_of_unmasked_layers(self) -> None:
        """Call this if the scores turn out to have padding."""
        for layer in self._ran_unmasked:
            warn_once(
                layer,
                f"{named(layer)} runs without a mask, so padding in its input can change the "
                "scores of real words; pass it one, or set mask_zero=True on its embedding",
            )

    def call(self, stock: Callable[..., Any], op: keras.Operation, args: Any, kwargs: Any) -> Any:
        if not (self._is_on() and isinstance(op, keras.Layer) and args and _tensors(args[0])):
            return stock(op, *args, **kwargs)
        bound = inspect.signature(op.call).bind(*args, **kwargs)
        if type(op) is layers.TimeDistributed and self._must_unwrap(op, args[0]):
            return self._call_unwrapped(op, **bound.arguments)
        is_open = isinstance(op, keras.Model | layers.Lambda) or not is_stock(op)
        if is_open and not isinstance(op, _stock_layers.RECURRENT):
            return self._call_open(stock, op, bound)

        with _tracking(None):
            descent = self._prepare(op, bound.arguments)
            results = stock(op, *bound.args, **bound.kwargs)
        x = _tensors(args[0])[0]
        for result in _tensors(results):
            self._descents.record([result], Descent() if are_steps_reduced(x, result) else descent)
        return results

    def _call_open(self, stock: Callable[..., Any], layer: keras.Layer, bound: Any) -> Any:
        """Calls a layer whose inner layers and ops are tracked one by one."""
        # Only its author knows what the layer means by `mask`, so it gets none that no Keras gives.
        x = bound.args[0]
        descent = self._descents.merged(_tensors(x))
        if descent.is_direct:
            self._restore_masks(layer, bound.arguments)
        lacks_mask = bound.arguments.get("mask", False) is None and not is_stock(layer)
        before = self._masks_given
        results = stock(layer, *bound.args, **bound.kwargs)
        if lacks_mask and self._masks_given == before and self.padding_of(x):
            self._ran_unmasked.append(layer)
        return results

    def _must_unwrap(self, wrapper: keras.Layer, x: Any) -> bool:
        """Keras' own loop hides the inner layer, and some releases miscount unknown steps."""
        if not isinstance(x, tf.Tensor):
            return False
        has_inner_mask = x.shape.rank > 3 and self._descents.of(x).masks
        return bool(x.shape[1] is None or has_inner_mask or _stock_layers.mask_maker_in(wrapper))

    def _call_unwrapped(
        self, wrapper: keras.Layer, inputs: tf.Tensor, training: Any = None, mask: Any = None
    ) -> tf.Tensor:
        """Calls the layer within a `TimeDistributed` once, with a row for each step."""
        rows, descent = folded(inputs), self._descents.of(inputs)
        self._descents.record([rows], descent if rows.shape.rank > 2 else Descent())
        options = {"training": training, "mask": None if mask is None else folded(mask)}
        parameters = inspect.signature(wrapper.layer.call).parameters
        outputs = wrapper.layer(
            rows, **{name: x for name, x in options.items() if name in parameters and x is not None}
        )
        results = unfolded(outputs, inputs)
        if outputs.shape.rank > 2 or rows.shape.rank > 2:  # The padding is that within each step.
            descent = self._descents.of(outputs)
        self._descents.record([results], descent)
        return results

    def _prepare(self, layer: keras.Layer, arguments: dict[str, Any]) -> Descent:
        """Keeps the padding out of a stock layer's call, and gives the descent of its results."""
        first = next(iter(arguments))
        x, *others = _tensors(arguments[first])
        descent = self._descents.merged(
            [x] if isinstance(layer, _READ_TWO_SEQUENCES) else [x, *others]
        )
        if isinstance(layer, layers.Concatenate) and layer.axis in (-1, 2):
            has_mask = {_internals.keras_mask(y) is not None for y in (x, *others)}
            descent = descent._replace(
                keras_mask_is_blank=descent.keras_mask_is_blank or len(has_mask) > 1
            )
        if not isinstance(layer, layers.TimeDistributed):
            self._restore_masks(layer, arguments)
        if isinstance(layer, _stock_layers.RECURRENT) and is_mask_of(arguments.get("mask"), x):
            descent = descent._replace(masks=descent.masks or (arguments["mask"],))

        if _stock_layers.mixes_steps_without_a_mask(layer) and descent.masks:
            arguments[first] = _without_padding(layer, x, descent)
        elif x.shape.rank == 3 and _reads_padding(layer, arguments, descent):
            self._ran_unmasked.append(layer)
        passes_masks = layer.supports_masking or isinstance(layer, _stock_layers.RECURRENT)
        fills = not isinstance(layer, layers.Multiply)
        return descent._replace(
            is_direct=descent.is_direct and passes_masks and not others,
            is_filled=descent.is_filled if isinstance(layer, _KEEP_ZEROS) else fills,
        )

    def _restore_masks(self, layer: keras.Layer, arguments: dict[str, Any]) -> None:
        """Fills in the arguments that Keras fills in: `mask`, or `x_mask` for an argument `x`."""
        if isinstance(layer, _NOT_FOR_MASKS):
            return
        first, parameters = next(iter(arguments)), inspect.signature(layer.call).parameters
        masked = {f"{name}_mask": name for name, x in arguments.items() if _tensors(x)}
        if isinstance(layer, _stock_layers.RECURRENT) or set(masked.values()) <= {first, "mask"}:
            masked["mask"] = first

        def restored(x: Any, given: Any) -> Any:
            padding = self.padding_of(x, given)
            self._masks_given += padding is not None
            return given if padding is None else padding.mask

        for name in masked.keys() & parameters.keys():
            x, given = arguments[masked[name]], arguments.get(name)
            if isinstance(x, tf.Tensor) and (name in arguments or parameters[name].default is None):
                arguments[name] = restored(x, given)
            elif isinstance(x, list | tuple) and isinstance(given, list | tuple):
                arguments[name] = [*map(restored, x, given), *given[len(x) :]]


@contextlib.contextmanager
def _tracking(tracker: Tracker | None) -> Iterator[None]:
    token = _active.set(tracker)
    try:
        yield
    finally:
        _active.reset(token)


@functools.cache
def _watch_keras_calls() -> None:
    """Keras has no hook between the layers of a model, least of all a subclassed one."""

    def __call__(
        stock: Callable[..., Any], op: keras.Operation, /, *args: Any, **kwargs: Any
    ) -> Any:
        tracker = _active.get()
        return tracker.call(stock, op, args, kwargs) if tracker else stock(op, *args, **kwargs)

    _internals.patch(keras.Operation, __call__)


def _tensors(structure: Any) -> list[tf.Tensor]:
    return [x for x in keras.tree.flatten(structure) if isinstance(x, tf.Tensor)]


def _without_padding(layer: keras.Layer, x: tf.Tensor, descent: Descent) -> tf.Tensor:
    """Gives the padding the value with which the layer sees what it would without padding."""
    is_max = isinstance(layer, layers.GlobalMaxPooling1D) and layer.data_format == "channels_last"
    can_skip = is_max or _stock_layers.is_aligned_convolution(layer)
    padding = can_skip and padding_in(x, descent.masks)
    if not padding:
        warn_once(
            layer,
            f"{named(layer)} cannot skip padding, so a row's result depends on how it is padded; "
            "use a Conv1D with padding='same', a global pooling layer, or one that takes a mask",
        )
        return x
    kept, fill = padding.mask[..., None], tf.zeros([], x.dtype)
    if is_max:
        fill = tf.where(
            tf.reduce_any(kept, 1, keepdims=True), tf.constant(x.dtype.min, x.dtype), fill
        )
    return tf.where(kept, x, fill)


def _reads_padding(layer: keras.Layer, arguments: dict[str, Any], descent: Descent) -> bool:
    """Whether padding, if the input has any, reaches the layer's results for real steps."""
    if _stock_layers.mixes_steps_without_a_mask(layer):
        return descent.is_filled and _stock_layers.keeps_steps(layer)
    is_recurrent = isinstance(layer, _stock_layers.RECURRENT) and layer.return_sequences
    has_mask = any(_tensors(x) for name, x in arguments.items() if name.endswith("mask"))
    return (is_recurrent or isinstance(layer, _stock_layers.ATTENTION)) and not has_mask
