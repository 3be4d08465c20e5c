"""Finds, admits and pools keys in the shards of keyed tables, with one op for each device."""

import functools
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._embedding._embedding_ops import Bags
from tf_ops._embedding._grouped_ops import (
    in_groups,
    lookup_arguments,
    other_device,
    pool_gradients,
)
from tf_ops._embedding._keyed._claims import Claim, note_claims
from tf_ops._embedding._keyed._first_rows import FirstRows
from tf_ops._embedding._keyed._sorted_keys import SortedKeys
from tf_ops._embedding._keyed._state import NO_ROW, State
from tf_ops._embedding._keyed._steps import Steps
from tf_ops._embedding._loading import note_handle_use
from tf_ops._embedding._tables import WholeTable
from tf_ops._runtime import _internals, _library
from tf_ops._runtime._library import ops

for _op in ("TfOpsFindKeys", "TfOpsAdmitKeys", "TfOpsAssignKeys", "TfOpsRemoveKeys"):
    tf.no_gradient(_op)
_internals.register_read_only_op("TfOpsFindKeys")
_internals.register_read_only_op("TfOpsGroupedKeyedBag")


class Rules(NamedTuple):
    """What all shards of a table share."""

    layer_name: str
    min_count: int
    num_shards: int
    first_rows: FirstRows
    steps: Steps


class Shard:
    """The rows and the state that lie on one device."""

    def __init__(self, rows: WholeTable, state: State, rules: Rules, index: int) -> None:
        self.rows, self.state, self.rules, self.index = rows, state, rules, index
        self.variable: keras.Variable = rows.variables[0]

    def edited(self, copy: int | None = None) -> dict[str, tf.Tensor]:
        """The handles that an op needs to change the keys, under the names of its inputs."""
        state = self.state
        variables = {"params": self.variable, "table_keys": state.keys, "counters": state.counters}
        variables |= {"last_used": state.last_used, "is_new": state.is_new}
        return {name: source_of(x, copy) for name, x in variables.items()}

    def copies(self) -> list[int | None]:
        """The mirrored copies that this thread must change. None stands for the replica's own."""
        count = len(_blocks.copies_of(self.variable))
        return [None] if count == 1 or _blocks.has_replicas() else list(range(count))

    def device(self) -> str | None:
        return other_device(self.searched_keys())

    @functools.cached_property
    def sorted_keys(self) -> SortedKeys:
        return SortedKeys(self.state)

    def is_exported(self) -> bool:
        """Whether a lookup searches `sorted_keys`. Those of `stateless_call` are in no variable."""
        is_variable = isinstance(_internals.stored_value(self.state.keys), tf.Variable)
        return is_variable and _library.is_tracing("exported", "converted")

    def searched_keys(self) -> tf.Tensor:
        """The source of the keys that a lookup reads, so that an export holds no others."""
        return self.sorted_keys.keys.handle if self.is_exported() else source_of(self.state.keys)


class KeyedMatrix(NamedTuple):
    """A `Matrix`, and the keys that its rows have."""

    source: tf.Tensor
    bits: int
    dim: int
    table_keys: tf.Tensor


Asked = list[tuple[Shard, Bags]]
KeyedLookup = tuple[KeyedMatrix, Bags]


def source_of(variable: keras.Variable, copy: int | None = None) -> tf.Tensor:
    """A variable's handle, or the tensor that `stateless_call` has put in its place."""
    stored = _internals.stored_value(variable)
    if not isinstance(stored, tf.Variable):
        return tf.convert_to_tensor(stored)
    note_handle_use(stored)
    if not tf.executing_eagerly():  # An export saves the variables that its traces list.
        _internals.watched_handle(stored)
    return copy_of(stored, copy).handle


def copy_of(variable: Any, copy: int | None) -> tf.Variable:
    """One mirrored copy of a variable. None stands for the replica's own, or the only one."""
    stored = _internals.stored_value(variable)
    return _internals.local_copy(stored) if copy is None else stored.values[copy]


def find_rows(asked: Asked) -> list[KeyedLookup]:
    """Replaces keys by rows, after admitting those of the bags that ask for it."""
    for shard, bags in asked:
        _check_mode(shard, bags.key_use.admits)
    admitting = {i: x for i, x in enumerate(asked) if x[1].key_use.admits}
    if _internals.in_stateless_scope():  # Keras is tracing the model for its shapes.
        admitting = {}
    rows = dict(zip(admitting, _admit(list(admitting.values())), strict=True))
    rest = {i: x for i, x in enumerate(asked) if rows.get(i) is None}
    devices = [shard.device() for shard, _ in rest.values()]
    rows |= zip(rest, in_groups(devices, list(rest.values()), _find), strict=True)

    matrices = {x: KeyedMatrix(*x.rows.matrix(), x.searched_keys()) for x in dict(asked)}
    lookups = []
    for i, (shard, bags) in enumerate(asked):
        use = bags.key_use._replace(keys=bags.ids)
        found = bags._replace(ids=hidden(rows[i], use.kept), padding_id=NO_ROW, key_use=use)
        lookups.append((matrices[shard], found))
    return lookups


def hidden(rows: tf.Tensor, kept: tf.Tensor | None) -> tf.Tensor:
    return rows if kept is None else tf.where(tf.reshape(kept, tf.shape(rows)), rows, NO_ROW)


def pool(lookups: list[KeyedLookup], name: str | None = None) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """For each lookup, its pooled rows and the rows that still had their keys."""

    def pool_there(_: str | None, group: list[Any]) -> list[tuple[tf.Tensor, tf.Tensor]]:
        pooled, rows = _ops_for(group[0][0].table_keys).tf_ops_grouped_keyed_bag(
            table_keys=[matrix.table_keys for matrix, _ in group],
            keys=[bags.key_use.keys for _, bags in group],
            name=name,
            **lookup_arguments(group),
        )
        return list(zip(pooled, rows, strict=True))

    return in_groups([other_device(matrix.source) for matrix, _ in lookups], lookups, pool_there)


def _ops_for(source: tf.Tensor) -> Any:
    """The kernels keep an index for each variable, so plain tensors go to the twins."""
    return ops if source.dtype == tf.resource else _library.twins()


def _check_mode(shard: Shard, admits: bool) -> None:
    where = f"layer {shard.rules.layer_name!r} has a keyed table, which"
    if _library.is_compiling():
        raise ValueError(f"{where} does not compile under XLA; use jit_compile=False")
    if admits and _library.is_tracing("portable", "exported", "converted"):
        raise ValueError(f"{where} only the kernels can train; call it with training=False")
    if admits and source_of(shard.state.keys).dtype != tf.resource:
        raise ValueError(f"{where} admits keys in place, so stateless_call cannot train it")


def _padding(all_bags: list[Bags]) -> dict[str, Any]:
    return {
        "is_padded": [x.padding_id is not None for x in all_bags],
        "padding_keys": [x.padding_id or 0 for x in all_bags],
    }


def _find(_: str | None, asked: Asked) -> list[tf.Tensor]:
    if all(shard.is_exported() for shard, _ in asked):
        return [shard.sorted_keys.find(bags.ids, bags.padding_id) for shard, bags in asked]
    table_keys = [source_of(shard.state.keys) for shard, _ in asked]
    counters = [source_of(shard.state.counters) for shard, _ in asked]
    all_bags = [bags for _, bags in asked]
    return _ops_for(table_keys[0]).tf_ops_find_keys(
        table_keys, counters, [x.ids for x in all_bags], **_padding(all_bags)
    )


class _Batch(NamedTuple):
    """All keys that one call has for a shard."""

    shard: Shard
    bags: Bags  # The first of them. All have its padding.
    keys: tf.Tensor
    occurrences: tf.Tensor | None


def _admit(asked: Asked) -> list[tf.Tensor | None]:
    """Admits the keys of all bags. Gives their rows where that needs no further search."""
    uses: dict[Shard, list[Bags]] = {}
    for shard, bags in asked:
        uses.setdefault(shard, []).append(bags)
    batches = [_batch(shard, own) for shard, own in uses.items()]
    if is_shared := bool(batches) and _blocks.has_replicas():
        batches = _of_all_replicas(batches)
    places = [(x.shard.device(), tuple(x.shard.copies())) for x in batches]
    found: dict[Shard, Any] = {}
    for (shard, own), rows in zip(uses.items(), in_groups(places, batches, _run), strict=True):
        if is_shared or any(x.key_use.kept is not None for x in own):
            found[shard] = iter([None] * len(own))
        elif len(own) == 1:
            found[shard] = iter([rows])
        else:
            parts = tf.split(rows, [tf.size(x.ids, tf.int64) for x in own])
            found[shard] = map(tf.reshape, parts, [tf.shape(x.ids, tf.int64) for x in own])
    return [next(found[shard]) for shard, _ in asked]


def _batch(shard: Shard, all_bags: list[Bags]) -> _Batch:
    first = all_bags[0]
    if len(all_bags) == 1 and first.key_use.kept is None:
        return _Batch(shard, first, first.ids, first.key_use.occurrences)

    def joined(parts: list[tf.Tensor]) -> tf.Tensor:
        flat = [tf.reshape(x, [-1]) for x in parts]
        pairs = zip(flat, (x.key_use.kept for x in all_bags), strict=True)
        return tf.concat([x if kept is None else tf.boolean_mask(x, kept) for x, kept in pairs], 0)

    has_occurrences = first.key_use.occurrences is not None
    occurrences = joined([x.key_use.occurrences for x in all_bags]) if has_occurrences else None
    return _Batch(shard, first, joined([x.ids for x in all_bags]), occurrences)


def _occurrences(batch: _Batch) -> tf.Tensor:
    return tf.ones_like(batch.keys) if batch.occurrences is None else batch.occurrences


def _of_all_replicas(batches: list[_Batch]) -> list[_Batch]:
    """Every replica admits the keys of all, in one order, so that their tables stay the same."""
    # TensorFlow's collectives crash if no worker has any rows, so each adds one that counts as 0.
    pairs = [tf.reshape(tf.stack([x.keys, _occurrences(x)], -1), [-1, 2]) for x in batches]
    pairs = [tf.concat([tf.zeros([1, 2], tf.int64), x], 0) for x in pairs]
    gathered = tf.distribute.get_replica_context().all_gather(pairs, axis=0)
    real = (tf.boolean_mask(x, x[:, 1] > 0) for x in gathered)
    return [
        b._replace(keys=x[:, 0], occurrences=x[:, 1]) for b, x in zip(batches, real, strict=True)
    ]


def _run(place: tuple[Any, tuple[int | None, ...]], batches: list[_Batch]) -> list[tf.Tensor]:
    shards, rules = [x.shard for x in batches], [x.shard.rules for x in batches]
    has_occurrences = any(x.occurrences is not None for x in batches)
    keeps = [
        x.bags.key_use.keeps_step or x.shard.rules.steps.keeps_step(x.shard.index) for x in batches
    ]
    for copy in place[1]:
        handles = [x.edited(copy) for x in shards]
        rows = ops.tf_ops_admit_keys(
            **{name: [x[name] for x in handles] for name in handles[0]},
            counts=[source_of(x.state.counts, copy) for x in shards if x.state.counts is not None],
            keeps_step=keeps,
            keys=[x.keys for x in batches],
            occurrences=list(map(_occurrences, batches)) if has_occurrences else [],
            offsets_and_scales=tf.constant([x.first_rows[1:] for x in rules], tf.float64),
            min_counts=[x.min_count for x in rules],
            num_shards=[x.num_shards for x in rules],
            distributions=[x.first_rows.distribution for x in rules],
            **_padding([x.bags for x in batches]),
        )
    return rows


@tf.RegisterGradient("TfOpsGroupedKeyedBag")
def _gradients(op: tf.Operation, *cotangents: Any) -> list[Any]:
    count = len(cotangents) // 2
    result = pool_gradients(op, cotangents[:count])
    claims = list(map(Claim, op.outputs[count:], op.inputs[-count:]))
    for table, gradient in zip(op.inputs[:count], result, strict=False):
        if gradient is not None:
            note_claims(
                gradient.indices, [x for i, x in enumerate(claims) if op.inputs[i] is table]
            )
    return result
