"""Follows the padding through an encoder, also where Keras drops its mask.

Keras loses a mask at a convolution, at any plain op, where masked and unmasked tensors merge, and
since 3.16 after a recurrent layer. While a tagger runs its encoder, a `Tracker` sees each call of a
layer or op, and remembers the masks from which each result descends. It hands one to a layer that
needs it, and to the scores. A mask applies only where the tensor still has its rows and steps.
"""

import contextvars
import functools
import inspect
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import layers

from tf_ops._keras import _stock_layers, _time_distributed
from tf_ops._keras._warnings import named, warn_once
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments

# The steps of these layers are hidden from the tracker, because their inner calls see other axes.
_OPAQUE = (*_stock_layers.RECURRENT, layers.TimeDistributed)
# These read `mask` along other axes than the steps, or only pass it on to layers that are tracked.
_NOT_FOR_MASKS = (layers.Softmax, layers.TimeDistributed, keras.Function, keras.Sequential)
_KEEP_ZEROS = (layers.Dropout, layers.Identity, layers.Activation, layers.ReLU)
_MAY_MAKE_ZEROS = (layers.Multiply, layers.Lambda, keras.Model)

_active: contextvars.ContextVar["Tracker | None"] = contextvars.ContextVar("tracker", default=None)


class _Descent(NamedTuple):
    """What is known of a tensor's padding."""

    masks: tuple[tf.Tensor, ...] = ()  # The nearest comes first.
    # `Concatenate` gives a mask that hides nothing as soon as one of its inputs has none.
    keras_mask_is_blank: bool = False
    # A stock layer wrote the padding, so the user cannot have set it to zero.
    is_filled: bool = False


class Padding(NamedTuple):
    mask: tf.Tensor  # [B, T]
    is_known: Any  # This is false where the steps have changed, and `mask` then hides nothing.


class Tracker:
    """It serves one call of an encoder."""

    def __init__(self) -> None:
        self._graph = tf.compat.v1.get_default_graph()
        self._descents: dict[int, tuple[weakref.ref[tf.Tensor], _Descent]] = {}
        self._masks: list[tf.Tensor] = []  # These are all masks so far, the latest first.
        self._latest_results: list[tf.Tensor] = []
        self._ran_unmasked: list[keras.Layer] = []

    def run(self, encoder: keras.Layer, inputs: Any, training: bool | None) -> Any:
        _watch_keras_calls()
        self._record(_tensors(inputs), _Descent())
        token = _active.set(self)
        try:
            with _time_distributed.for_any_layer():
                return encoder(inputs, training=training)
        finally:
            _active.reset(token)
            self._collect_masks()

    def padding_of(self, x: Any, keras_mask: Any = None) -> Padding | None:
        """The padding of a sequence, if Keras has lost it. `keras_mask` is what Keras has."""
        if not (isinstance(x, tf.Tensor) and x.shape.rank == 3):
            return None
        descent = self._descent_of(x)
        if keras_mask is None:
            return _first_that_fits(descent.masks, x)
        found = descent.keras_mask_is_blank and _first_that_fits(descent.masks, x)
        if not (found and _is_mask_of_steps(keras_mask)):
            return None
        return Padding(found.mask & _arguments.booleans("mask", keras_mask), True)

    def warn_of_unmasked_layers(self) -> None:
        """Call this if the scores turn out to have padding."""
        for layer in self._ran_unmasked:
            warn_once(
                layer,
                f"{named(layer)} runs without a mask, so padding changes the scores of real words; "
                "set mask_zero=True on the embedding before it, or add a keras.layers.Masking",
            )

    def call(self, stock: Callable[..., Any], op: keras.Operation, args: Any, kwargs: Any) -> Any:
        # Another graph is one in which Keras infers shapes, or one that outlives this call.
        if tf.compat.v1.get_default_graph() is not self._graph or not _tensors((args, kwargs)):
            return stock(op, *args, **kwargs)
        self._collect_masks()
        if not isinstance(op, keras.Layer):
            descent = self._merged(_tensors((args, kwargs)))
        else:
            bound = inspect.signature(op.call).bind(*args, **kwargs)
            descent = self._prepare(op, bound.arguments)
            args, kwargs = bound.args, bound.kwargs

        earlier = len(self._masks)
        token = _active.set(None if isinstance(op, _OPAQUE) else self)
        try:
            results = stock(op, *args, **kwargs)
        finally:
            _active.reset(token)

        self._collect_masks()
        self._latest_results = made = _tensors(results)
        if isinstance(op, keras.Model) or not _stock_layers.is_stock(op):
            # The inner layers know better, and so does a mask that the call itself has set.
            made = [x for x in made if not self._recorded(x) and _internals.keras_mask(x) is None]
            inner = self._masks[: len(self._masks) - earlier]
            descent = descent._replace(masks=(*inner, *descent.masks))
        self._record(made, descent)
        return results

    def _prepare(self, layer: keras.Layer, arguments: dict[str, Any]) -> _Descent:
        """Keeps the padding out of a layer's call, and gives the descent of its results."""
        first = next(iter(arguments))
        inputs = _tensors(arguments[first])
        descent = self._merged(inputs)
        if isinstance(layer, layers.Concatenate) and layer.axis in (-1, 2):
            has_mask = {_internals.keras_mask(x) is not None for x in inputs}
            descent = descent._replace(
                keras_mask_is_blank=descent.keras_mask_is_blank or len(has_mask) > 1
            )
        self._restore_masks(layer, arguments, first)
        if isinstance(layer, _stock_layers.RECURRENT) and _is_mask_of_steps(arguments.get("mask")):
            descent = descent._replace(masks=descent.masks or (arguments["mask"],))

        if inputs and inputs[0].shape.rank == 3:
            if _stock_layers.mixes_steps_without_a_mask(layer) and descent.masks:
                arguments[first] = self._without_padding(layer, inputs[0], descent)
            elif not descent.masks and _reads_padding(layer, arguments, descent):
                self._ran_unmasked.append(layer)
        if isinstance(layer, _KEEP_ZEROS):
            return descent
        fills = _stock_layers.is_stock(layer) and not isinstance(layer, _MAY_MAKE_ZEROS)
        return descent._replace(is_filled=fills)

    def _restore_masks(self, layer: keras.Layer, arguments: dict[str, Any], first: str) -> None:
        """Fills in the arguments that Keras fills in: `mask`, or `x_mask` for an argument `x`."""
        if isinstance(layer, _NOT_FOR_MASKS):
            return
        parameters = inspect.signature(layer.call).parameters
        masked = {f"{name}_mask": name for name, x in arguments.items() if _tensors(x)}
        if isinstance(layer, _stock_layers.RECURRENT) or set(masked.values()) <= {first, "mask"}:
            masked["mask"] = first

        def restored(x: Any, given: Any) -> Any:
            padding = self.padding_of(x, given)
            return given if padding is None else padding.mask

        for name in masked.keys() & parameters.keys():
            x, given = arguments[masked[name]], arguments.get(name)
            if isinstance(x, tf.Tensor) and (name in arguments or parameters[name].default is None):
                arguments[name] = restored(x, given)
            elif isinstance(x, list | tuple) and isinstance(given, list | tuple):
                arguments[name] = [*map(restored, x, given), *given[len(x) :]]

    def _without_padding(self, layer: keras.Layer, x: tf.Tensor, descent: _Descent) -> tf.Tensor:
        """Gives the padding the value with which the layer sees what it would without padding."""
        padding = _first_that_fits(descent.masks, x)
        if padding is None:
            return x
        kept, zero = padding.mask[..., None], tf.zeros([], x.dtype)
        if _stock_layers.is_aligned_convolution(layer):
            return tf.where(kept, x, zero)
        if isinstance(layer, layers.GlobalMaxPooling1D) and layer.data_format == "channels_last":
            least = tf.constant(x.dtype.min, x.dtype)
            return tf.where(kept, x, tf.where(tf.reduce_any(kept, 1, keepdims=True), least, zero))
        warn_once(
            layer,
            f"{named(layer)} cannot skip padding, so a row's result depends on how it is padded; "
            "use a convolution with padding='same' and a stride of 1, or a global pooling layer",
        )
        return x

    def _descent_of(self, x: tf.Tensor) -> _Descent:
        descent, mask = self._recorded(x), _internals.keras_mask(x)
        if _is_mask_of_steps(mask) and not (descent and descent.keras_mask_is_blank):
            return _Descent((mask,))
        # Plain TensorFlow ops leave no trail, so their sequences may descend from any mask.
        return descent or _Descent(tuple(self._masks) if x.shape.rank == 3 else ())

    def _merged(self, tensors: list[tf.Tensor]) -> _Descent:
        descents = list(map(self._descent_of, tensors))
        return _Descent(
            _distinct(mask for x in descents for mask in x.masks),
            any(x.keras_mask_is_blank for x in descents),
            len(descents) == 1 and descents[0].is_filled,
        )

    def _record(self, tensors: list[tf.Tensor], descent: _Descent) -> None:
        # A strong reference would keep every activation of an eager call alive.
        self._descents |= {id(x): (weakref.ref(x), descent) for x in tensors}
        self._latest_results = self._latest_results or tensors

    def _recorded(self, x: tf.Tensor) -> _Descent | None:
        reference, descent = self._descents.get(id(x), (lambda: None, None))
        return descent if reference() is x else None

    def _collect_masks(self) -> None:
        """Keras sets a result's mask only after the tracker has seen the call end."""
        for x in self._latest_results:
            descent, mask = self._recorded(x), _internals.keras_mask(x)
            is_blank = descent and descent.keras_mask_is_blank
            if _is_mask_of_steps(mask) and not is_blank and all(mask is not m for m in self._masks):
                self._masks.insert(0, mask)
        self._latest_results = []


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


def _distinct(masks: Iterable[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    return tuple({id(mask): mask for mask in masks}.values())


def _is_mask_of_steps(mask: Any) -> bool:
    return isinstance(mask, tf.Tensor) and mask.shape.rank == 2 and not mask.dtype.is_floating


def _reads_padding(layer: keras.Layer, arguments: dict[str, Any], descent: _Descent) -> bool:
    """Whether padding, if the input has any, reaches the layer's results for real steps."""
    if _stock_layers.mixes_steps_without_a_mask(layer):
        return descent.is_filled and _stock_layers.keeps_steps(layer)
    is_recurrent = isinstance(layer, _stock_layers.RECURRENT) and layer.return_sequences
    has_mask = any(_tensors(x) for name, x in arguments.items() if name.endswith("mask"))
    return (is_recurrent or isinstance(layer, _stock_layers.ATTENTION)) and not has_mask


def _first_that_fits(masks: tuple[tf.Tensor, ...], x: tf.Tensor) -> Padding | None:
    """The first of `masks` with the rows and steps of `x`. A graph learns that as it runs."""
    found, known = None, x.shape[:2]
    for mask in reversed([x for x in _distinct(masks) if x.shape.is_compatible_with(known)]):
        mask = _arguments.booleans("mask", mask)
        if known.is_fully_defined() and mask.shape.is_fully_defined():
            found = Padding(mask, True)
            continue
        shape = tf.shape(x)[:2]
        fits = tf.reduce_all(tf.shape(mask) == shape)
        room = tf.stack([[0, 0], tf.maximum(shape - tf.shape(mask), 0)], 1)
        resized = tf.slice(tf.pad(tf.cast(mask, tf.int32), room), [0, 0], shape) != 0
        otherwise = found or Padding(True, False)
        found = Padding(tf.where(fits, resized, otherwise.mask), fits | otherwise.is_known)
        found.mask.set_shape(known)
    return found
