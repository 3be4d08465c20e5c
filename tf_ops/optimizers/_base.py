"""Sends sparse gradients through the row update, and leaves dense ones to Keras.

Keras decays, clips and allocates before `update_step`, its one public hook, and each of those would
walk the whole table. So this overrides those private steps too.
"""

import functools
import warnings
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding import _shard_lists
from tf_ops._embedding._blocks import has_replicas
from tf_ops._embedding._grouped_ops import in_groups
from tf_ops._embedding._joint_update import can_update_jointly, update_jointly
from tf_ops._embedding._shards import Shards, place_of
from tf_ops._embedding._tables import Rule, Table, Update, is_table, table_of
from tf_ops._embedding._weight_files import read_variables, write_variables
from tf_ops._runtime import _internals
from tf_ops._runtime._internals import stored_value
from tf_ops._runtime._library import is_compiling, uses_kernels
from tf_ops._tensors import _arguments
from tf_ops.optimizers._accumulation import Accumulation
from tf_ops.optimizers._replicas import sum_over_replicas
from tf_ops.optimizers._sparse_rows import SparseRows, checked, gradient_name, name_of, summed

_HALF_TYPES = (tf.float16, tf.bfloat16)


class _Fill(keras.initializers.Initializer):
    """Like Keras' `Constant`, which however holds two arrays of the table's size at once."""

    def __init__(self, value: float) -> None:
        self.value = value

    def __call__(self, shape: Any, dtype: Any = None) -> tf.Tensor:
        return tf.fill(tf.constant(shape, tf.int64), tf.constant(self.value, dtype))


def _after(steps: list[Any]) -> Any:
    """A context whose ops wait for `steps`, by one edge each: more would make graphs quadratic."""
    return tf.control_dependencies(
        [tf.group(steps)] if steps and not tf.executing_eagerly() else []
    )


def _widened(gradient: Any, variable: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return summed(gradient, variable)
    is_half = gradient is not None and tf.as_dtype(variable.dtype) in _HALF_TYPES
    return tf.cast(gradient, tf.float32) if is_half else gradient


def _never_missing(gradient: Any, variable: Any) -> Any:
    """A keyed table's step must end even where the loss has not used the table."""
    if gradient is not None or not table_of(variable).steps:
        return gradient
    values = tf.zeros([0, *variable.shape[1:]], variable.dtype)
    return tf.IndexedSlices(values, tf.zeros([0], tf.int64))


@functools.cache
def _patch_check_finite() -> None:
    """Changes how a `LossScaleOptimizer` around one of our optimizers looks for infinities.

    Keras' own search makes sparse gradients dense, and asks only the first replica. Under
    "mixed_float16", `compile` makes the wrapper itself, so a subclass would not be used. Ours
    may also be one of the optimizers of a `MultiOptimizer`.
    """

    def check_finite(stock: Any, self: Any, grads: Any) -> Any:
        inner = getattr(self.inner_optimizer, "optimizers", [self.inner_optimizer])
        if not any(isinstance(x, RowOptimizer) for x in inner):
            return stock(self, grads)
        finite = stock(self, [g.values if isinstance(g, tf.IndexedSlices) else g for g in grads])
        if not has_replicas():
            return finite
        failed = tf.cast(~finite, tf.float32)
        return tf.distribute.get_replica_context().all_reduce("SUM", failed) == 0

    try:
        _internals.patch(keras.optimizers.LossScaleOptimizer, check_finite)
    except _internals.Unavailable as error:  # An optimizer that is not wrapped still works.
        warnings.warn(f"do not use LossScaleOptimizer or mixed_float16: {error}", stacklevel=2)


class RowOptimizer(keras.optimizers.Optimizer):
    """Stands before a Keras optimizer among the bases of a class, which then defines `_rule`."""

    _warned_of: frozenset[str] = frozenset()
    _accumulation: Accumulation | None = None
    _resets_slots = True  # Keyed tables warn of an optimizer without this.

    def _rule(self, index: int) -> Rule:
        """The rule for the variable at `index` of those that the optimizer was built on."""
        raise NotImplementedError

    def _dense_rule(self, index: int) -> Rule:
        """The rule for a dense gradient that `_takes_rows` accepts."""
        return self._rule(index)

    def _dense_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        """The step for any other dense gradient."""
        super().update_step(gradient, variable, learning_rate)

    def _slot_shape(self, variable: Any) -> tuple[int, ...]:
        return tuple(variable.shape)

    def _table_of(self, variable: Any) -> Table:
        """The table of a trained variable, or of one replica's copy of it."""
        index = _internals.variable_indexer(self)(variable)
        return table_of(_internals.trained_variables(self)[index])

    def _takes_rows(self, gradient: Any, variable: Any) -> bool:
        """Whether a gradient goes through the row update.

        A dense one does if its variable has a half type, where Keras would lose small steps, or if
        its table is keyed.
        """
        if isinstance(gradient, tf.IndexedSlices) or self._table_of(variable).steps:
            return True
        stored = stored_value(variable)
        return stored.dtype in _HALF_TYPES and stored.shape.rank > 0

    def build(self, variables: Any) -> None:
        """Makes the optimizer's state. The first `apply` calls this, if nothing else has.

        Args:
            variables: List of variables. All that the optimizer will ever update.

        Raises:
            RuntimeError: If the installed Keras has renamed a step that this class overrides.
        """
        _internals.check_hooks(keras.optimizers.Optimizer, _internals.OPTIMIZER_STEPS)
        _patch_check_finite()
        super().build(variables)
        # Some checkpoints hold the tables of a grouped layer only among the trained variables.
        _shard_lists.restore_new_variables(self)
        # Keras reads the count and then assigns it, so workers would lose each other's steps.
        counter = _internals.step_counter(self)
        counter.assign_add = stored_value(counter).assign_add
        for steps in (table_of(x).steps for x in _internals.trained_variables(self)):
            if steps:
                steps.note_optimizer(self)
        if self.gradient_accumulation_steps and not self._accumulation:
            self._accumulation = Accumulation(self)

    def add_variable_from_reference(
        self, reference_variable: Any, name: str | None = None, initializer: Any = "zeros"
    ) -> keras.Variable:
        """Adds state for one variable, on that variable's device.

        Args:
            reference_variable: Variable. The one that the state belongs to.
            name: String. The kind of state, such as "momentum". Defaults to None.
            initializer: Initializer, or the name of one. Defaults to "zeros".

        Returns:
            The new variable. For a half type it is float32, unless it is the moving average.
        """
        is_slot = name not in ("average", "gradient_accumulator")
        shape = self._slot_shape(reference_variable) if is_slot else reference_variable.shape
        return self._add_state(reference_variable, name, shape, initializer)

    def _add_state(self, variable: Any, name: Any, shape: Any, initializer: Any) -> keras.Variable:
        if isinstance(initializer, keras.initializers.Constant):
            initializer = _Fill(initializer.value)
        dtype, strategy = tf.as_dtype(variable.dtype), _internals.strategy_of(self)
        # Keras assigns the average to the variable, so it has that type.
        dtype = tf.float32 if dtype in _HALF_TYPES and name != "average" else dtype
        # Older Keras would make the initial value inside the traced step. There it would depend on
        # the checks of the gradients, and TensorFlow could not lift it out.
        with tf.init_scope(), strategy.extended.colocate_vars_with(stored_value(variable)):
            state = self.add_variable(
                tuple(shape),
                initializer,
                dtype.name,
                name=f"{name_of(variable)}_{name}".replace("/", "_").replace(":", "_"),
            )
        start = initializer.value if isinstance(initializer, _Fill) else 0.0
        return self._checkpointed(state, variable, name, start)

    @functools.cached_property  # Keras would add a dict that is assigned in `build` to checkpoints.
    def _sharded_state(self) -> dict[tuple[Shards, str], Shards]:
        return {}

    def _checkpointed(self, state: Any, variable: Any, name: Any, start: float) -> keras.Variable:
        """Joins a shard's new state to the other shards', and restores it if a checkpoint waits."""
        if place := place_of(variable):
            shards, position = place
            array = self._sharded_state.setdefault((shards, name), shards.for_slot(start))
            array.put(position, state)
        _shard_lists.restore_new_variables(self)
        return state

    def _entries(self) -> dict[str, keras.Variable]:
        """The optimizer's variables, under the keys that Keras gives them in a file."""
        return {str(i): variable for i, variable in enumerate(self.variables)}

    def save_own_variables(self, store: Any) -> None:
        """Writes the optimizer's state, a block at a time. Keras calls this when it saves a model.

        Args:
            store: Dict-like. Gets an entry for each variable.
        """
        write_variables(store, self._entries())

    def load_own_variables(self, store: Any) -> None:
        """Reads the optimizer's state, a block at a time. Keras calls this when it loads a model.

        Args:
            store: Dict-like. What `save_own_variables` wrote.
        """
        if len(store.keys()) == len(self.variables):
            read_variables(store, self._entries())
        else:
            super().load_own_variables(store)  # This warns that the state is skipped.

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)
        if self._accumulation and save_type != "checkpoint":  # A saved function may take steps.
            children |= self._accumulation.unstored_variables()
        return _shard_lists.with_stand_ins(self, children, save_type)

    def _handle_deferred_dependencies(self, name: str, trackable: Any) -> None:
        super()._handle_deferred_dependencies(name, _shard_lists.stand_in(self, name, trackable))

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        """Takes one step. A sparse gradient changes only its own rows.

        Args:
            grads: List. For each variable a tensor, a `tf.IndexedSlices` or None. The values of
                repeated indices are summed.
            trainable_variables: List of variables. Defaults to None, which stands for those that
                the optimizer was built on.

        Raises:
            ValueError: If a variable is unknown, a gradient has the wrong shape, or all are None.
            tf.errors.InvalidArgumentError: If a gradient has an index that is no row of its
                variable. Nothing has been written then.
        """
        grads, given = list(grads), None if trainable_variables is None else [*trainable_variables]
        variables = _internals.trained_variables(self) if given is None else given
        if len(grads) == len(variables):  # Otherwise Keras raises, below.
            if any(x is not None for x in grads):
                grads = list(map(_never_missing, grads, variables))
            unsummed = [] if self._needs_sums(variables) else self._joint(grads, variables)
            prepare = dict.fromkeys(unsummed, checked)
            grads = [prepare.get(i, _widened)(g, variables[i]) for i, g in enumerate(grads)]
            if has_replicas():  # Keras would add up the replicas' gradients only after clipping.
                grads = list(map(_widened, sum_over_replicas(grads, variables), variables))
            for gradient, variable in zip(grads, variables, strict=True):
                if gradient is not None:
                    self._warn_of_whole_tables(variable, isinstance(gradient, tf.IndexedSlices))
        # Every id of every gradient is checked before anything is written.
        with _after([g.indices for g in grads if isinstance(g, SparseRows)]):
            super().apply(grads, given)

    def _needs_sums(self, variables: Any) -> bool:
        """Whether something reads the gradients' rows, or writes a variable, before the update."""
        clips = self.clipnorm or self.clipvalue or self.global_clipnorm
        scales = self.loss_scale_factor is not None or self.gradient_accumulation_steps
        overwrites = any(getattr(x, "overwrite_with_gradient", False) for x in variables)
        return bool(clips or scales or overwrites or self.use_ema)

    def _joint(self, grads: list[Any], variables: Any) -> list[int]:
        """The positions of the gradients that one op applies, in place of `update_step`."""
        is_overridden = getattr(self.update_step, "__func__", None) is not RowOptimizer.update_step
        has_strategy = _internals.strategy_of(self) is not tf.distribute.get_strategy()
        has_repeats = len({id(stored_value(x)) for x in variables}) < len(variables)
        if is_overridden or has_strategy or tf.distribute.has_strategy() or has_repeats:
            return []
        sparse = [i for i, g in enumerate(grads) if isinstance(g, tf.IndexedSlices)]
        return [i for i in sparse if can_update_jointly(variables[i])] if uses_kernels() else []

    def _warn_of_whole_tables(self, variable: Any, is_sparse: bool) -> None:
        causes = {
            "use_ema averages every row": is_sparse and self.use_ema,
            "gradient_accumulation_steps cannot list the touched rows under XLA": (
                is_sparse and self.gradient_accumulation_steps and is_compiling()
            ),
            "its constraint is applied to every row": is_sparse and variable.constraint is not None,
            "its gradient is dense, as a regularizer or a lookup in tf.while_loop makes it": (
                not is_sparse and is_table(variable)
            ),
        }
        for cause, holds in causes.items():
            if holds and cause not in self._warned_of:
                self._warned_of |= {cause}
                message = f"Each step walks the whole of {name_of(variable)}, because {cause}."
                warnings.warn(message, stacklevel=2)

    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        return grads_and_vars  # `apply` has summed them.

    def _clip_gradients(self, grads: list[Any]) -> list[Any]:
        return grads  # `_backend_update_step` clips them, because it also sees their variables.

    def _apply_weight_decay(self, variables: Any) -> None:
        """`_backend_update_step` decays the variables, because it also sees their gradients."""

    def _backend_apply_gradients(self, grads: Any, variables: Any) -> None:
        if self._accumulation and self.gradient_accumulation_steps:
            self._accumulation.step(self, grads, variables, self._backend_update_step)
            grads = variables = []  # Keras has only its moving averages left to update.
            self._restart_averages()
        super()._backend_apply_gradients(grads, variables)

    def finalize_variable_values(self, var_list: Any) -> None:
        """With `use_ema`, gives the variables their moving averages. `fit` calls this at its end.

        Args:
            var_list: List of variables. Those that the optimizer was built on.
        """
        self._restart_averages()
        super().finalize_variable_values(var_list)

    def _restart_averages(self) -> None:
        if self.use_ema and self.built:
            variables = _internals.trained_variables(self)
            for x, average in zip(variables, getattr(self, _internals.AVERAGES), strict=True):
                table_of(x).restart_average(x, average)

    def _backend_increment_gradient_accumulators(self, grads: Any, sums: Any) -> None:
        """`Accumulation` has added the gradients."""

    def _backend_reset_gradient_accumulators(self) -> None:
        """`Accumulation` has cleared the sums."""

    def _backend_update_step(self, grads: Any, variables: Any, learning_rate: Any) -> None:
        if not grads:
            return
        grads = self._clipped(grads, variables)
        pairs = dict(enumerate(zip(grads, variables, strict=True)))
        joint: dict[Any, list[tuple[Any, Any]]] = {Table.update_op: []}
        for i in self._joint(grads, variables):
            joint.setdefault(table_of(variables[i]).update_op, []).append(pairs.pop(i))
        first: list[Any] = []
        for own in filter(None, joint.values()):
            updates = [self._update(g, v, learning_rate) for g, v in own]
            with _after(first):
                first = [update_jointly(updates, [gradient_name(v) for _, v in own])]
        with _after(first):  # Those ops may be the ones that check the ids.
            if first and not tf.executing_eagerly():
                # A function writes a variable after its reads, so Keras' count of steps waits too.
                stored_value(_internals.step_counter(self)).read_value()
            rest = pairs.values()
            super()._apply_weight_decay([v for g, v in rest if not self._takes_rows(g, v)])
            super()._backend_update_step([g for g, _ in rest], [v for _, v in rest], learning_rate)

    def _clipped(self, grads: list[Any], variables: Any) -> list[Any]:
        clip = super()._clip_gradients

        def clip_table(_: Any, parts: list[Any]) -> list[Any]:
            """The variables of one table have one norm."""
            return tf.clip_by_global_norm(parts, self.clipnorm)[0] if parts[1:] else clip(parts)

        # Rows outside a sparse gradient are zeros, which no norm counts and no clipping changes.
        values = [g.values if isinstance(g, SparseRows) else g for g in grads]
        if self.clipnorm and self.clipnorm > 0:
            values = in_groups(list(map(table_of, variables)), values, clip_table)
        else:
            values = clip(values)
        pairs = zip(grads, values, strict=True)
        return [g.with_values(v) if isinstance(g, SparseRows) else v for g, v in pairs]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        """Updates one variable and its state. `apply` calls this after it has clipped.

        Args:
            gradient: Tensor or `tf.IndexedSlices`. The variable's gradient.
            variable: Variable. One of those that the optimizer was built on.
            learning_rate: Float or scalar tensor. The rate of this step.

        Raises:
            tf.errors.InvalidArgumentError: If `gradient` has an index that is no row of `variable`.
        """
        if not self._takes_rows(gradient, variable):
            self._dense_step(gradient, variable, learning_rate)
            return
        if isinstance(gradient, tf.IndexedSlices) and not isinstance(gradient, SparseRows):
            gradient = summed(gradient, variable)  # The call did not come through `apply`.
        update = self._update(gradient, variable, learning_rate)
        table_of(update.trained).update([update])

    def _update(self, gradient: Any, variable: Any, learning_rate: Any) -> Update:
        stored, index = stored_value(variable), _internals.variable_indexer(self)(variable)
        if isinstance(gradient, tf.IndexedSlices):
            rule = self._rule(index)
        else:
            rule = self._dense_rule(index)
            values = _arguments.floats("grads", gradient, _arguments.wide_type(stored.dtype))
            gradient = SparseRows(values, tf.range(tf.shape(values, tf.int64)[0]))
        decays = self.weight_decay is not None and _internals.decay_predicate(self)(variable)
        decay = self.weight_decay if decays else 0
        # Keras starts a rule's first slot at this value if it has one, and all others at zero.
        starts = [getattr(self, "initial_accumulator_value", 0.0), 0.0, 0.0][: len(rule.slots)]
        step = rule._replace(starts=starts), learning_rate, decay, self.iterations
        trained = _internals.trained_variables(self)[index]
        average = getattr(self, _internals.AVERAGES)[index] if self.use_ema else None
        return Update(stored, gradient, *step, seed=index, trained=trained, average=average)
