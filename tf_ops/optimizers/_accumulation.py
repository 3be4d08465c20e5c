"""Sums gradients over several steps, at the cost of the rows that they touch.

The sums lie in Keras' `gradient_accumulator`, which has the variable's shape. Nothing else is
stored: a row was touched if any of its bits is set, so a sum of zero is written as -0.0.

A list of the touched rows spares the search for them. It counts the steps that it has seen. Where
that is not the optimizer's own count, as after loading, the sums are searched once.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding._tables import is_table
from tf_ops._portable._embedding._updates import without_spares
from tf_ops._runtime import _internals
from tf_ops._runtime._internals import stored_value
from tf_ops._runtime._library import is_compiling, ops
from tf_ops.optimizers._sparse_rows import SparseRows


def _bits(x: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(x, tf.int64 if x.dtype == tf.float64 else tf.int32)


def _is_touched(rows: tf.Tensor) -> tf.Tensor:
    return tf.reduce_any(_bits(rows) != 0, list(range(1, rows.shape.rank)))


def _marked(rows: tf.Tensor) -> tf.Tensor:
    """Turns 0.0 into -0.0. It works on bits, because a graph's passes take the two for equal."""
    bits = _bits(rows)
    return tf.bitcast(
        tf.where(bits == 0, tf.constant(bits.dtype.min, bits.dtype), bits), rows.dtype
    )


class Accumulation:
    """Stands in for Keras' own `gradient_accumulation_steps`, whose sums are dense."""

    def __init__(self, optimizer: keras.optimizers.Optimizer) -> None:
        strategy = _internals.strategy_of(optimizer)
        self._accumulators = [
            _Accumulator(x, strategy) for x in _internals.gradient_sums(optimizer)
        ]
        # These variables get a sparse step, also where the last of their gradients is None.
        variables = _internals.trained_variables(optimizer)
        self._tables = {i for i, variable in enumerate(variables) if is_table(variable)}
        # Loaded state may have the count that the lists have, with other rows.
        _internals.after_each_load(_internals.step_counter(optimizer), self._forget_rows)

    def unstored_variables(self) -> dict[str, tf.Variable]:
        variables = (x for each in self._accumulators for x in each.touched.variables)
        return {f"_touched_rows_{i}": x for i, x in enumerate(variables)}

    def _forget_rows(self) -> None:
        for accumulator in self._accumulators:
            accumulator.touched.forget()

    def step(self, optimizer: Any, grads: Any, variables: Any, update: Callable[..., None]) -> None:
        """Adds `grads`. At each last step, calls `update` with the means, variables and rate."""
        trained, steps = (
            _internals.trained_variables(optimizer),
            optimizer.gradient_accumulation_steps,
        )
        given = dict(
            zip(map(_internals.variable_indexer(optimizer), variables), grads, strict=True)
        )
        self._tables |= {i for i, x in given.items() if isinstance(x, SparseRows)}
        given |= {i: self._accumulators[i].no_rows() for i in sorted(self._tables - given.keys())}
        indices, is_sparse = list(given), [isinstance(x, SparseRows) for x in given.values()]

        def update_replica(sums: list[Any]) -> None:
            means = [(SparseRows(*x) if isinstance(x, tuple) else x) / steps for x in sums]
            update(means, [trained[i] for i in indices], optimizer.learning_rate)

        def finish(strategy: tf.distribute.Strategy, count: tf.Tensor) -> None:
            pairs = zip(indices, is_sparse, strict=True)
            sums = [self._accumulators[i].take(strategy, count, x) for i, x in pairs]
            for i, accumulator in enumerate(self._accumulators):
                if i not in given:  # Keras too drops the sum of a variable that gets no step.
                    accumulator.take(strategy, count, False)
            if tf.distribute.in_cross_replica_context():
                strategy.extended.call_for_each_replica(update_replica, (sums,))
            else:
                update_replica(sums)

        def add(strategy: tf.distribute.Strategy, grads: list[Any]) -> None:
            for i, gradient in zip(indices, grads, strict=True):
                self._accumulators[i].add(strategy, gradient)
            count = tf.cast(stored_value(_internals.step_counter(optimizer)), tf.int64) + 1
            tf.cond(count % steps == 0, lambda: finish(strategy, count), lambda: None)

        # Replicas cannot meet within a tf.cond of their own, so they meet first and share one.
        _internals.across_replicas(add, _internals.strategy_of(optimizer), list(given.values()))


class _Accumulator:
    """The sum for one variable. `add` and `take` serve its copies on all replicas."""

    def __init__(self, sums: keras.Variable, strategy: tf.distribute.Strategy) -> None:
        self._sums = stored_value(sums)
        with tf.init_scope(), strategy.extended.colocate_vars_with(self._sums):
            self.touched = _RowList(sums.shape[0] if len(sums.shape) else 0)

    def no_rows(self) -> SparseRows:
        values = tf.zeros([0, *self._sums.shape[1:]], self._sums.dtype)
        return SparseRows(values, tf.zeros([0], tf.int64))

    def add(self, strategy: tf.distribute.Strategy, gradient: Any) -> None:
        self._on_each_copy(strategy, self._add, gradient)

    def take(self, strategy: tf.distribute.Strategy, count: Any, is_sparse: bool) -> Any:
        """Gives the sum and clears it. `count` is of all steps, the running one included.

        A sparse sum is a pair of values and ids, because a strategy regroups only tensors.
        """
        return self._on_each_copy(strategy, self._take_rows if is_sparse else self._take_all, count)

    def _on_each_copy(self, strategy: Any, function: Callable[..., Any], argument: Any) -> Any:
        def on_its_device(sums: tf.Variable, argument: Any) -> Any:
            with tf.device(sums.device):
                return function(sums, argument)

        return strategy.extended.update(self._sums, on_its_device, (argument,))

    def _add(self, sums: tf.Variable, gradient: Any) -> None:
        # A dense gradient is not listed. Nor is any under XLA, which fixes every size.
        if not isinstance(gradient, SparseRows):
            sums.assign(sums + gradient)
            return
        ids = without_spares(tf.cast(gradient.indices, tf.int64))
        before = _read(sums, ids)
        _write(sums, ids, _marked(before + gradient.values))
        if not is_compiling():
            self.touched.add_step(ids, _is_touched(before))

    def _take_all(self, sums: tf.Variable, count: tf.Tensor) -> tf.Tensor:
        total = sums.read_value()
        sums.assign(tf.zeros_like(total))
        return total

    def _take_rows(self, sums: tf.Variable, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if is_compiling():  # Each row gets a place, and the update skips an id that is no row.
            ids = tf.where(_is_touched(sums), tf.range(sums.shape[0]), sums.shape[0])
            return self._take_all(sums, count), ids
        ids = self.touched.take(count, sums)
        rows = _read(sums, ids)
        _write(sums, ids, tf.zeros_like(rows))
        return rows, ids


class _RowList:
    """The rows of one sum that have been touched since it was cleared.

    Its variables have fixed shapes, because TensorFlow's graph passes miscompile one that grows.
    """

    def __init__(self, rows: int) -> None:
        self._capacity = max(rows, 1)
        with tf.device("CPU:0"):  # A strategy overrules this.
            self._ids = tf.Variable(lambda: tf.zeros([self._capacity], tf.int64), trainable=False)
            self._steps_and_length = tf.Variable([0, 0], trainable=False, dtype=tf.int64)
        self.variables = (self._ids, self._steps_and_length)

    def forget(self) -> None:
        self._steps_and_length.assign([-1, 0])

    def add_step(self, ids: tf.Tensor, is_listed: tf.Tensor) -> None:
        with tf.device(self._ids.device):
            steps, length = tf.unstack(self._steps_and_length)
            new = tf.gather(ids, _where(~is_listed))
            end = length + tf.size(new, tf.int64)
            # Only a list that is out of date can overflow.
            _write(self._ids, tf.range(length, end) % self._capacity, new)
            self._steps_and_length.assign([steps + 1, end])

    def take(self, count: tf.Tensor, sums: tf.Variable) -> tf.Tensor:
        """Gives the rows, ascending, and starts a new list."""

        def search() -> tf.Tensor:
            with tf.device(sums.device):
                is_touched = _is_touched(sums)
            return _where(is_touched)

        def read() -> tf.Tensor:
            ids = _read(self._ids, tf.range(length))
            # Workers that share the sums may list a row twice.
            zeros = tf.zeros_like(ids, tf.float32)
            return ops.on(sums).tf_ops_sum_rows(ids, zeros, self._capacity, "ids")[0]

        with tf.device(self._ids.device):
            steps, length = tf.unstack(self._steps_and_length)
            ids = tf.cond((steps == count) & (length <= self._capacity), read, search)
            self._steps_and_length.assign([count, 0])
        return ids


def _where(flags: tf.Tensor) -> tf.Tensor:
    return tf.where(flags)[:, 0]


def _read(variable: tf.Variable, ids: tf.Tensor) -> tf.Tensor:
    """A mirrored variable has no `sparse_read`, but its handle is that of the copy in hand."""
    return tf.raw_ops.ResourceGather(resource=variable.handle, indices=ids, dtype=variable.dtype)


def _write(variable: tf.Variable, ids: tf.Tensor, rows: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=ids, updates=rows)
