"""Checks what a function or a layer asks of its tables, and pools it."""

from typing import NamedTuple

import tensorflow as tf

from tf_ops._embedding._embedding_ops import Bags, KeyUse
from tf_ops._embedding._grouped_ops import (
    Lookup,
    can_pool_side_by_side,
    in_groups,
    pool_side_by_side,
)
from tf_ops._embedding._tables import Table
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments, _inputs
from tf_ops._tensors._arguments import TensorLike

COMBINERS = ("sum", "mean", "sqrtn", "max", None)


class Request(NamedTuple):
    """A table and the caller's arguments for it, which are not checked yet."""

    table: Table
    result_type: tf.DType
    ids: TensorLike
    weights: TensorLike
    combiner: str | None
    padding_id: int | None
    label: str = ""  # Messages put this after the name of an argument, as in `ids[2]`.
    argument: str = "ids"  # What the caller calls the ids.
    key_use: KeyUse | None = None


def pool(requests: list[Request], name: str | None = None) -> list[TensorLike]:
    """The pooled rows for each request, in the layout of its ids."""
    checked = list(map(_check, requests))
    lookups = _lookups(requests, checked)
    pooled = _pooled(requests, lookups, name)
    results = []
    for request, (bags, ids), found, rows in zip(requests, checked, lookups, pooled, strict=True):
        rows = _arguments.cast(rows, request.result_type)
        results.append(_arranged(rows, bags, ids))
        # Which keys are held is known only once they are found, so no layer can work that out.
        if request.combiner is None or (bags.key_use and _arguments.layout(ids) == "dense"):
            mask = _mask(bags, ids)
            if bags.key_use and bags.key_use.masks_unknown:
                mask = _never_empty(_mask(found[1], ids), mask)
            if mask is not None:
                _internals.set_keras_mask(results[-1], mask)
    return results


def pool_concatenated(requests: list[Request], widths: list[int]) -> tf.Tensor:
    """One matrix of the pooled rows, which have these widths. The requests share a result type."""
    checked = list(map(_check, requests))
    for bags, ids in checked:
        _arguments.check_rank(bags.name, ids, 2)
    lookups, dtype = _lookups(requests, checked), requests[0].result_type
    if all(x.table.pool is Table.pool for x in requests) and can_pool_side_by_side(lookups):
        rows = _arguments.cast(pool_side_by_side(lookups, widths), dtype)
    else:
        rows = tf.concat([_arguments.cast(x, dtype) for x in _pooled(requests, lookups)], 1)
    return _arranged(rows, *checked[0])


def _lookups(requests: list[Request], checked: list[tuple[Bags, TensorLike]]) -> list[Lookup]:
    asked = [(x.table, bags) for x, (bags, _) in zip(requests, checked, strict=True)]
    return in_groups([x.table.find_rows for x in requests], asked, lambda f, own: f(own))


def _pooled(
    requests: list[Request], lookups: list[Lookup], name: str | None = None
) -> list[tf.Tensor]:
    return in_groups([x.table.pool for x in requests], lookups, lambda f, own: f(own, name))


def _arranged(rows: tf.Tensor, bags: Bags, ids: TensorLike) -> TensorLike:
    if bags.splits:
        return _inputs.arrange(rows, ids, ids.shape.rank - 1)
    return _arguments.with_flat_values(ids, rows)


def _mask(bags: Bags, ids: TensorLike) -> TensorLike:
    """Which bags are not all padding. On `[batch, dim]` a mask would hide whole examples."""
    if _arguments.rank_of(ids) in (1, 2):
        return None
    kept = None if bags.padding_id is None else tf.cast(bags.ids, tf.int64) != bags.padding_id
    if bags.key_use and bags.key_use.kept is not None:
        shown = tf.ensure_shape(tf.reshape(bags.key_use.kept, tf.shape(bags.ids)), bags.ids.shape)
        kept = shown if kept is None else kept & shown
    if not isinstance(ids, tf.SparseTensor):
        return None if kept is None else _arguments.with_flat_values(ids, _any_in_bag(kept))
    counts = tf.ones_like(bags.ids, tf.int32) if kept is None else tf.cast(kept, tf.int32)
    with tf.control_dependencies(bags.splits):  # That op has checked the indices and the shape.
        mask = tf.scatter_nd(ids.indices[:, :-1], counts, ids.dense_shape[:-1]) > 0
    return tf.ensure_shape(mask, ids.shape[:-1])


def _never_empty(held: TensorLike, real: TensorLike) -> TensorLike:
    """A sequence without a held key keeps its real steps. Keras' mean of no steps is NaN."""
    if not isinstance(held, tf.Tensor):
        return held
    has_none = ~tf.reduce_any(held, -1, keepdims=True)
    return held | (has_none if real is None else has_none & real)


def _any_in_bag(kept: tf.Tensor) -> tf.Tensor:
    return kept[..., 0] if kept.shape[-1:] == [1] else tf.reduce_any(kept, -1)


def _check(request: Request) -> tuple[Bags, TensorLike]:
    """A request's arguments as bags, and its ids as a tensor whose last axis is pooled."""
    table, _, ids, weights, combiner, padding_id, label, argument, key_use = request
    ids_name = f"{argument}{label}"
    _arguments.choice(f"combiner{label}", combiner, COMBINERS)
    is_one_each = isinstance(ids, _inputs.OneEach)
    if padding_id is not None:
        padding_id = _arguments.integer(f"padding_id{label}", padding_id)
    ids = _arguments.integers(ids_name, ids.values if is_one_each else ids)
    if _arguments.layout(ids) != "dense":
        ids = _inputs.with_known_rank(ids, 2)
    flat_weights = []
    if weights is not None:
        if combiner == "max":
            raise ValueError(f"combiner = 'max' takes no weights, but weights{label} were given")
        weights = _arguments.floats(f"weights{label}", weights, _arguments.wide_type(table.dtype))
        ids, values = _inputs.aligned(f"weights{label}", weights, ids_name, ids)
        flat_weights = [values]
    added_axis = ""
    if combiner is None or is_one_each:
        ids = _inputs.in_rows_of_one(ids)
        if not isinstance(ids, tf.SparseTensor):  # The values of a sparse tensor stay flat.
            flat_weights = list(map(_inputs.in_rows_of_one, flat_weights))
            added_axis = _inputs.ADDED_AXIS
    bags = Bags(
        *_inputs.rows(ids_name, ids), padding_id, table.dtype, flat_weights, key_use=key_use
    )
    values_name = _inputs.values_name(ids) + added_axis
    return bags._replace(combiner=combiner or "sum", name=ids_name, values_name=values_name), ids
