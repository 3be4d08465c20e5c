"""Pairs the state of two optimizers, through the weights that they train.

Their lists of variables do not line up: shards add entries, and frozen layers take some away.
"""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding._keyed._moving import fill_rows
from tf_ops._runtime import _internals
from tf_ops._warm_start import _settings
from tf_ops._warm_start._arrays import Array, Copy, copy_rows, shape_of
from tf_ops._warm_start._members import Path, by_path, kind_of

_MultiOptimizer: Any = getattr(keras.optimizers, "MultiOptimizer", ())  # Older Keras lacks it.
AFRESH = "To copy only the weights, pass keras.saving.load_model(path, compile=False) as source"


class _State:
    """The variables of one optimizer, without those of the optimizers that it wraps.

    Keras keeps each kind of slot in an attribute, with an entry for each trained variable.

    Attributes:
        slots: For the `id` of each trained variable, its slots by their kind.
        others: The step count and its like, by the paths of their attributes.
    """

    def __init__(self, optimizer: Any) -> None:
        trained = _internals.trained_variables(optimizer)
        by_key: dict[Any, Any] = {getattr(x, "path", None): x for x in trained}
        by_key |= dict(enumerate(trained))
        wrapped = {id(x) for inner in _wrapped(optimizer) for x in inner.variables}
        own = [x for x in optimizer.variables if id(x) not in wrapped]
        self.slots: dict[int, dict[Path, keras.Variable]] = {id(x): {} for x in trained}
        self.others: dict[Path, Array] = {}
        for path, variable in by_path(optimizer, own).items():
            holder = vars(optimizer).get(path[0])
            is_list_of_slots = isinstance(holder, list) and len(holder) == len(trained)
            if (is_list_of_slots or isinstance(holder, dict)) and path[1] in by_key:
                self.slots[id(by_key[path[1]])][(path[0], *path[2:])] = variable
            elif variable is not _internals.learning_rate_variable(optimizer):
                self.others[path] = [variable]

    def slots_of(self, weight: Array) -> dict[Path, Array]:
        """The kinds of slot that all shards of a weight have."""
        each = [self.slots.get(id(x), {}) for x in weight]
        return {kind: [x[kind] for x in each] for kind in each[0] if all(kind in x for x in each)}


def _wrapped(optimizer: Any) -> list[Any]:
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        return [optimizer.inner_optimizer]
    return list(optimizer.optimizers) if isinstance(optimizer, _MultiOptimizer) else []


def _with_wrapped(optimizer: Any) -> Iterator[Any]:
    yield optimizer
    for inner in _wrapped(optimizer):
        yield from _with_wrapped(inner)


def _scope_of(optimizer: Any) -> contextlib.AbstractContextManager[Any]:
    """The scope in which an optimizer makes variables. A caller may have entered it already."""
    is_entered = tf.distribute.has_strategy()
    return contextlib.nullcontext() if is_entered else _internals.strategy_of(optimizer).scope()


def plan(model: keras.Model, source: keras.Model, weights: list[Copy]) -> list[Copy]:
    """Checks the optimizers, builds that of `model`, and gives the copies of their state."""
    new: Any = getattr(model, "optimizer", None)
    old: Any = getattr(source, "optimizer", None)
    has_state = old is not None and old.built
    if new is None:
        if has_state and int(old.iterations):
            warnings.warn(
                "model has no optimizer, so the state of the source's is not copied; call compile "
                f"before warm_start. {AFRESH}.",
                stacklevel=3,
            )
        return []
    trained = _internals.trained_variables(new) if new.built else model.trainable_variables
    ids = set(map(id, trained))
    weights = [x for x in weights if id(x.new[0]) in ids]
    pairs = list(_pairs(new, old, weights, "the optimizer")) if has_state else []
    if not new.built:
        with _scope_of(new):
            new.build(trained)
    return [copy for pair in pairs for copy in _copies(*pair)]


def _pairs(new: Any, old: Any, weights: list[Copy], where: str) -> Iterator[tuple[Any, ...]]:
    """Checks what can be checked while `new` is unbuilt, so that a refusal leaves it so."""
    is_scaled = [isinstance(x, keras.optimizers.LossScaleOptimizer) for x in (new, old)]
    if is_scaled[0] != is_scaled[1]:  # `compile` adds this wrapper under "mixed_float16".
        new, old = (new.inner_optimizer, old) if is_scaled[0] else (new, old.inner_optimizer)
    if kind_of(new) != kind_of(old):
        raise ValueError(
            f"{where} is of class {kind_of(new)}, but of class {kind_of(old)} in source. Compile "
            f"model with the old class. {AFRESH}"
        )
    _settings.check_same(where, _layout(new), _layout(old))
    state = _State(old)
    weights = [x for x in weights if id(x.old[0]) in state.slots]
    for weight in weights:
        for slot in state.slots_of(weight.old).values():
            if len(weight.new) != len(weight.old) and not _is_by_rows(slot, weight.old):
                raise ValueError(
                    f"{where} keeps {slot[0].name!r} for a whole shard, and not row by row. Keep "
                    f"the old num_shards, which is {len(weight.old)}. {AFRESH}"
                )
    _warn_of_other_rate(where, new, old)
    yield new, old, weights, where
    if isinstance(new, keras.optimizers.LossScaleOptimizer):
        yield from _pairs(new.inner_optimizer, old.inner_optimizer, weights, where)
    elif isinstance(new, _MultiOptimizer):
        yield from _inner_pairs(new, old, weights)


def _inner_pairs(new: Any, old: Any, weights: list[Copy]) -> Iterator[tuple[Any, ...]]:
    trainers = {id(x): one for one in old.optimizers for x in _internals.trained_variables(one)}
    shares: dict[tuple[Any, Any], list[Copy]] = {}
    for weight in weights:
        for variable in weight.new:
            pair = _internals.optimizer_for(new, variable), trainers[id(weight.old[0])]
            if any((pair[0] is a) != (pair[1] is b) for a, b in shares):
                raise ValueError(
                    f"the MultiOptimizer gives {variable.path} to {pair[0].name!r}, which divides "
                    "the weights otherwise than in source. Mend its map: the pattern "
                    '".*embeddings" matches a table in any number of shards'
                )
            shares.setdefault(pair, [])
        shares[pair].append(weight)
    for (inner, old_inner), share in shares.items():
        yield from _pairs(inner, old_inner, share, f"the optimizer of {share[0].new[0].path}")


def _layout(optimizer: Any) -> dict[str, Any]:
    """The settings that decide which slots there are, and what the step count means."""
    names = ("use_ema", "amsgrad", "centered", "gradient_accumulation_steps")
    layout = {name: getattr(optimizer, name, None) for name in names}
    return layout | {"momentum": "above 0" if getattr(optimizer, "momentum", 0) else 0}


def _warn_of_other_rate(where: str, new: Any, old: Any) -> None:
    """Nothing tells whether the user chose the new rate, or a callback has lowered the old one."""
    now, before = (_internals.learning_rate_variable(x) for x in (new, old))
    if now is not None and before is not None and now.numpy() != before.numpy():
        warnings.warn(
            f"{where} keeps its learning_rate of {now.numpy():g}, while source has reached "
            f"{before.numpy():g}. To go on at the old rate, compile with it. To change the rate "
            "without this warning, set it after warm_start.",
            stacklevel=2,
        )


def _is_by_rows(slot: Array, weight: Array) -> bool:
    return [x.shape[:1] for x in slot] == [x.shape[:1] for x in weight]


def _copies(new: Any, old: Any, weights: list[Copy], where: str) -> Iterator[Copy]:
    _add_late_slots(new, old, weights)
    now, before = _State(new), _State(old)
    yield from _matched(where, now.others, before.others)
    for weight in weights:
        slots = before.slots_of(weight.old)
        copies = _matched(where, now.slots_of(weight.new), slots, weight)
        for kind, copy in zip(slots, copies, strict=True):
            move = weight.move if copy.by_rows else None
            yield copy._replace(move=move, vacant=_first_value(new, kind))


def _first_value(optimizer: Any, kind: Path) -> float:
    """Adagrad and Ftrl start their accumulators at a setting. All other slots start at zero."""
    is_accumulator = str(kind[0]).lstrip("_") == "accumulators"
    return getattr(optimizer, "initial_accumulator_value", 0) if is_accumulator else 0


def _add_late_slots(new: Any, old: Any, weights: list[Copy]) -> None:
    """`RowwiseAdagrad` adds some slots only at their variable's first dense gradient."""
    late = {id(_internals.trained_variables(old)[i]) for i in getattr(old, "_added_slots", ())}
    for weight in weights:
        if id(weight.old[0]) in late:
            with _scope_of(new):
                new._full_slot(_internals.variable_indexer(new)(weight.new[0]))


def _matched(
    where: str, new: dict[Path, Array], old: dict[Path, Array], weight: Copy | None = None
) -> Iterator[Copy]:
    for kind, before in old.items():
        now = new.get(kind, [])
        shapes, old_shapes = ([tuple(x.shape) for x in array] for array in (now, before))
        by_rows = (
            weight is not None
            and weight.by_rows
            and _is_by_rows(now, weight.new)
            and _is_by_rows(before, weight.old)
        )
        if not (shapes[0][1:] == old_shapes[0][1:] if by_rows else shapes == old_shapes):
            raise ValueError(
                f"{where} has {shape_of(now) if now else 'nothing'} in place of the source's "
                f"{before[0].name!r} of shape {shape_of(before)}. Give it the old optimizer's "
                f"arguments. {AFRESH}"
            )
        yield Copy(now, before, by_rows)


def finish(optimizer: Any, weights: list[Copy], copies: list[Copy]) -> None:
    """Starts each moving average that `copies` did not reach at the value of its weight.

    An average starts at zero, and only the very first step overwrites it. `fit` ends by replacing
    the weights with their averages. A keyed table's other such slots start afresh, because they
    may hold the history of the keys that `model` had before.
    """
    copied = {id(x.new[0]): x for x in copies}
    for one in _with_wrapped(optimizer):
        state = _State(one)
        for weight in weights:
            slots = state.slots_of(weight.new)
            average = slots.pop((_internals.AVERAGES,), None)
            for kind, slot in slots.items():
                if weight.move and id(slot[0]) not in copied and _is_by_rows(slot, weight.new):
                    for shard in slot:
                        fill_rows(shard, _first_value(one, kind))
            if not average:
                continue
            if id(average[0]) not in copied:
                Copy(average, weight.new, weight.by_rows).run()
            elif weight.by_rows and not weight.move:
                copy_rows(average, weight.new, first_row=shape_of(weight.old)[0])
