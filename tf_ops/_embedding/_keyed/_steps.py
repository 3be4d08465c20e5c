"""Decides where a keyed table's steps end, and warns of training that cannot be right.

A step protects its keys from eviction. An optimizer ends it when it applies its gradient. Without
one of ours, so does the next training call, unless one tape records both.
"""

import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._embedding._keyed._claims import keep_claims_in_sums
from tf_ops._embedding._keyed._state import State
from tf_ops._embedding._tables import table_of
from tf_ops._runtime import _internals


class Steps:
    """What one table knows of its training in this process. None of it is stored.

    Attributes:
        flags: For each shard, whether an optimizer will end the step. A graph reads this as it
            runs, because the first step is traced before its optimizer is built.
    """

    def __init__(self, name: str, states: Sequence[State]) -> None:
        self._name = name
        self.flags: list[tf.Variable] = []
        for state in states:
            with _blocks.beside(state.keys):
                self.flags.append(tf.Variable(False, trainable=False, name="keeps_step"))
        self._has_optimizer = False
        self._optimizer: Callable[[], Any] = lambda: None
        self._earlier_optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._last_call = threading.local()  # Each replica has a thread and tapes of its own.
        self._has_unapplied_call = False
        self._lacked_training = False
        self._warned_of: set[str] = set()
        _patch_other_optimizers()
        keep_claims_in_sums()

    def keeps_step(self, shard: int) -> Any:
        """Whether the running step goes on, for an op that changes a shard's keys."""
        if self._optimizer() is None:
            self._expect_optimizer(False)
        if tf.executing_eagerly():
            return self._has_optimizer
        return _internals.local_copy(self.flags[shard]).read_value()

    def note_call(self, training: Any) -> None:
        self._lacked_training = training is None

    def continues_tape(self, rows: keras.Variable) -> bool:
        """Notes a training call, and tells whether its tape has recorded the one before it."""
        before = getattr(self._last_call, "mark", None)
        self._last_call.mark, self._has_unapplied_call = _internals.mark_tapes(rows), True
        return _internals.is_on_a_tape(before)

    def note_optimizer(self, optimizer: Any) -> None:
        """One of ours has been built on the table."""
        if self._optimizer() is None:
            self._optimizer = weakref.ref(optimizer)
        self._expect_optimizer(True)

    def note_step(self, optimizer: Any, is_ours: bool) -> None:
        """An optimizer applies a gradient to the table."""
        is_first = optimizer not in self._earlier_optimizers
        if is_first and self._lacked_training and not self._has_unapplied_call:
            self.warn_once(
                "is being trained, but admits no keys, because it was called without `training`. "
                "Give the `call` of each model and layer around it the argument `training=None`, "
                "and in a loop of your own pass training=True."
            )
        if is_ours and not is_first and self._optimizer() not in (optimizer, None):
            self.warn_once(
                "is trained by two optimizers in turn, and only the first to meet a reused row "
                "resets its slots. Give the table to one optimizer."
            )
        self._earlier_optimizers.add(optimizer)
        self._optimizer = weakref.ref(optimizer) if is_ours else lambda: None
        self._last_call.mark, self._has_unapplied_call = None, False
        self._expect_optimizer(is_ours)

    def _expect_optimizer(self, has_optimizer: bool) -> None:
        if has_optimizer != self._has_optimizer:
            self._has_optimizer = has_optimizer
            with tf.init_scope():
                for copy in (x for flag in self.flags for x in _blocks.copies_of(flag)):
                    copy.assign(has_optimizer)

    def warn_once(self, message: str) -> None:
        if message not in self._warned_of:
            warnings.warn(f"layer {self._name!r} {message}", stacklevel=2)
            self._warned_of.add(message)


@functools.cache
def _patch_other_optimizers() -> None:
    """Keras tells a layer nothing of the optimizer that trains it."""

    def apply(stock: Any, self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        given = None if trainable_variables is None else list(trainable_variables)
        result = stock(self, grads, given)
        variables = _internals.trained_variables(self) if given is None else given
        keyed: dict[Any, Any] = {table_of(x): x for x in variables if table_of(x).steps}
        for table, rows in keyed.items():
            steps, is_ours = table.steps, getattr(self, "_resets_slots", False)
            steps.note_step(self, is_ours)
            if not is_ours and not _internals.in_stateless_scope():
                table.end_step()
            if not is_ours and any(x.shape[:1] == rows.shape[:1] for x in self.variables):
                steps.warn_once(
                    f"is trained by {type(self).__name__}, which cannot reset the slots of a "
                    "reused row, so new keys inherit the history of evicted ones. Use one of "
                    "tf_ops.optimizers."
                )
        return result

    _internals.patch(keras.optimizers.Optimizer, apply)
