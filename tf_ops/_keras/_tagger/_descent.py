"""Knows from which Keras masks each tensor of an encoder descends, also behind plain ops."""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._keras._folding import folded
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments

# The steps of these ops' results are those of the first input. The second may be another sequence.
_FOLLOW_THE_FIRST = ("MatMul", "BatchMatMul", "Einsum", "Reshape")
_REORDER_STEPS = ("Gather", "Reverse", "Roll")
_CHANGE_NOTHING = ("Cast", "EnsureShape", "Identity")


class Descent(NamedTuple):
    """What is known of a tensor's padding. Masks of more than two axes have their rows folded."""

    masks: tuple[tf.Tensor, ...] = ()
    # Keras would still have the mask, if its recurrent layers passed theirs on.
    is_direct: bool = False
    # `Concatenate` gives a mask that hides nothing as soon as one of its inputs has none.
    keras_mask_is_blank: bool = False
    # A stock layer wrote the padding, so the user cannot have set it to zero.
    is_filled: bool = False


class Padding(NamedTuple):
    mask: tf.Tensor  # [B, T]
    is_known: Any  # This is false where the steps have changed, and `mask` then hides nothing.


class Descents:
    """A graph shows the op behind each tensor. Eagerly, `after_eager_op` must hear of each."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[tf.Tensor], Descent]] = {}

    def record(self, tensors: Iterable[tf.Tensor], descent: Descent) -> None:
        # A strong reference would keep every activation of an eager call alive.
        self._known |= {id(x): (weakref.ref(x), descent) for x in tensors}

    def after_eager_op(self, op_type: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        tensors = [x for x in inputs if isinstance(x, tf.Tensor)]
        for x in outputs:
            self.record([x], self._after_op(op_type, tensors, x))

    def of(self, x: tf.Tensor) -> Descent:
        descent, mask = self._recorded(x) or self._from_the_graph(x), _internals.keras_mask(x)
        if descent.keras_mask_is_blank or not is_mask_of(mask, x):
            return descent
        return Descent((mask if mask.shape.rank == 2 else folded(mask),), is_direct=True)

    def merged(self, tensors: Sequence[tf.Tensor]) -> Descent:
        descents = list(map(self.of, tensors))
        masks = {id(mask): mask for x in descents for mask in x.masks}
        return Descent(
            tuple(masks.values()),
            any(x.is_direct for x in descents),
            any(x.keras_mask_is_blank for x in descents),
            len(descents) == 1 and descents[0].is_filled,
        )

    def _recorded(self, x: tf.Tensor) -> Descent | None:
        reference, descent = self._known.get(id(x), (lambda: None, None))
        return descent if reference() is x else None

    def _from_the_graph(self, x: tf.Tensor) -> Descent:
        """Records the ops that lead to `x`, without recursion, since they may be thousands."""
        pending = [x] if tf.is_symbolic_tensor(x) else []
        while pending:
            latest = pending[-1]
            inputs = [] if latest.shape.rank in (0, 1) else list(latest.op.inputs)
            if unknown := [y for y in inputs if self._recorded(y) is None]:
                pending.append(unknown[0])
            else:
                self.record([pending.pop()], self._after_op(latest.op.type, inputs, latest))
        return self._recorded(x) or Descent()

    def _after_op(self, op_type: str, inputs: Sequence[tf.Tensor], result: tf.Tensor) -> Descent:
        if not inputs or op_type.startswith(_REORDER_STEPS) or result.shape.rank in (0, 1):
            return Descent()
        if op_type in _CHANGE_NOTHING:
            return self.of(inputs[0])
        inputs = inputs[:1] if op_type.startswith(_FOLLOW_THE_FIRST) else inputs
        if op_type != "Reshape":  # This one may fold the steps into the rows, and back.
            inputs = [x for x in inputs if not are_steps_reduced(x, result)]
        return self.merged(inputs)._replace(is_direct=False, is_filled=False)


def are_steps_reduced(x: tf.Tensor, result: tf.Tensor) -> bool:
    """Whether `result` is a summary of the sequence `x`, which has no padding of its own."""
    if (x.shape.rank or 0) < 3 or result.shape.rank is None:
        return False
    return result.shape.rank < 3 or (result.shape[1:-1].num_elements() == 1 and x.shape[1] != 1)


def is_mask_of(mask: Any, x: tf.Tensor) -> bool:
    """Whether `mask` has an entry for each vector of `x`."""
    is_dense = isinstance(mask, tf.Tensor) and not mask.dtype.is_floating
    return is_dense and (x.shape.rank, mask.shape.rank) in ((3, 2), (4, 3))


def padding_in(x: tf.Tensor, masks: Sequence[tf.Tensor]) -> Padding | None:
    """The steps that any mask keeps, as Keras merges them, of the masks that have the shape of `x`.

    A graph may learn only as it runs which those are.
    """
    known = x.shape[:2]
    fitting = [_fitted(mask, x) for mask in masks if mask.shape.is_compatible_with(known)]
    if not fitting:
        return None
    kept, is_known = fitting[0]
    for mask, fits in fitting[1:]:
        kept, is_known = kept | mask, is_known | fits
    if is_known is not True:
        kept |= ~is_known
        kept.set_shape(known)
    return Padding(kept, is_known)


def _fitted(mask: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """`mask` if it has the rows and steps of `x`, or else one that keeps none; and which it is."""
    mask = _arguments.booleans("mask", mask)
    if x.shape[:2].is_fully_defined() and mask.shape.is_fully_defined():
        return mask, True
    shape = tf.shape(x)[:2]
    fits = tf.reduce_all(tf.shape(mask) == shape)
    room = tf.stack([[0, 0], tf.maximum(shape - tf.shape(mask), 0)], 1)
    return (tf.slice(tf.pad(tf.cast(mask, tf.int32), room), [0, 0], shape) != 0) & fits, fits
