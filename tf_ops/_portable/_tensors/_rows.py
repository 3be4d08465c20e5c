"""Dense or ragged values as rows of items, as in cc/base/rows.h."""

from functools import cached_property
from typing import Any

import tensorflow as tf

from tf_ops._runtime._library import is_tracing
from tf_ops._tensors._checks import (
    checked,
    coordinates,
    flat,
    shape_of,
    text,
    with_few_empty_rows,
    with_shape,
)
from tf_ops._tensors._inputs import ADDED_AXIS

_REDUCTIONS = {
    "sum": (tf.reduce_sum, tf.math.unsorted_segment_sum),
    "min": (tf.reduce_min, tf.math.unsorted_segment_min),
    "max": (tf.reduce_max, tf.math.unsorted_segment_max),
}


def row_ids(splits: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The row of each of `size` values. TensorFlow's own function does not run under XLA."""
    # A GPU has no segment sum of int64.
    ends = tf.math.unsorted_segment_sum(tf.ones_like(splits[1:], tf.int32), splits[1:], size + 1)
    return tf.cumsum(tf.cast(ends, splits.dtype))[:-1]


def splits_of(lengths: tf.Tensor) -> tf.Tensor:
    return tf.pad(tf.cumsum(tf.cast(lengths, tf.int64)), [[1, 0]])


def previous(x: tf.Tensor) -> tf.Tensor:
    """The entry before each of a vector's, with -1 before the first."""
    return tf.concat([[-1], x], 0)[:-1]  # A GPU cannot pad int64.


def spread(tensors: list[tf.Tensor], has_one: list[bool]) -> list[list[tf.Tensor]]:
    """Deals out an op's optional inputs: a list of one tensor or of none for each flag."""
    remaining = iter(tensors)
    return [[next(remaining)] if has else [] for has in has_one]


class Rows:
    """`values` has one axis for the items of all rows, and then `item_rank` more: 0 or 1."""

    def __init__(
        self,
        name: str,
        values: tf.Tensor,
        row_splits: list[tf.Tensor],
        item_rank: int = 0,
        values_name: str = "",
    ) -> None:
        if row_splits and is_tracing("converted"):
            scope = tf.get_current_name_scope()
            raise ValueError(f"{scope}: {name} is ragged or sparse; give padded, dense {name}")
        self.name, self._values_name, self.is_ragged = name, values_name, bool(row_splits)
        self.has_int32_splits = any(x.dtype == tf.int32 for x in row_splits)
        shape, static = shape_of(values), values.shape
        # If one of these last axes is empty, the others can claim any number of rows at no cost.
        axes = item_rank + (not row_splits)
        if axes and not (static.rank and all(static[-axes:])):
            claimed = tf.reduce_max([tf.reduce_prod(shape[: -1 - i]) for i in range(axes)])
            is_empty = tf.size(values, tf.int64) == 0
            shape = with_few_empty_rows(shape, name, tf.where(is_empty, claimed, 0))
        # These shapes leave out the axis of an item.
        self.shape = shape[:-1] if item_rank else shape
        self.static_shape = static[:-1] if item_rank and static.rank else static
        self.size = tf.reduce_prod(self.shape) if item_rank else tf.size(values, tf.int64)
        self.values = tf.reshape(values, [self.size, shape[-1]]) if item_rank else flat(values)
        if item_rank and static.rank:
            self.values.set_shape([self.static_shape.num_elements(), static[-1]])
        if row_splits:
            splits = tf.cast(row_splits[0], tf.int64)
            splits = splits if splits.shape.rank == 1 else tf.ensure_shape(splits, [None])
            if is_tracing("exported"):
                self.splits, self.ids = _checked_splits_and_ids(splits, self.values)
            else:
                self.splits = _checked_splits(name, splits, self.size)
            self.count, known = tf.size(self.splits, tf.int64) - 1, splits.shape[0]
            self.static_outer = tf.TensorShape([known - 1 if known else None])
        else:
            self.count, self._length = tf.reduce_prod(self.outer), self.shape[-1]
            self.static_outer = self.static_shape[:-1] if static.rank else static

    @property
    def outer(self) -> tf.Tensor:
        """The axes along which the rows were given."""
        return self.count[None] if self.is_ragged else self.shape[:-1]

    @property
    def _known_length(self) -> int | None:
        return self.static_shape[-1] if self.static_shape.rank else None

    @cached_property
    def splits(self) -> tf.Tensor:
        return tf.range(self.count + 1) * self._length

    @property
    def lengths(self) -> tf.Tensor:
        return self.splits[1:] - self.splits[:-1]

    @cached_property
    def ids(self) -> tf.Tensor:
        """The row of each item."""
        if self.is_ragged:
            return row_ids(self.splits, self.size)
        return flat(tf.broadcast_to(tf.range(self.count)[:, None], [self.count, self._length]))

    def aligned(self, name: str, x: tf.Tensor) -> tf.Tensor:
        """Flattens a tensor that has an entry for each item."""
        is_known = self.static_shape.is_fully_defined() and x.shape == self.static_shape
        return flat(x if is_known else with_shape(name, x, self.name, self.shape))

    def reduce(self, how: str, x: tf.Tensor) -> tf.Tensor:
        """The "sum", "min" or "max" over each row, of a vector or matrix with an axis of items."""
        dense, ragged = _REDUCTIONS[how]
        if self.is_ragged:
            return ragged(x, self.ids, self.count)
        return x if self._known_length == 1 else dense(self.padded(x), 1)

    def counts(self, chosen: tf.Tensor | None) -> tf.Tensor:
        """How many items of each row are `chosen`, or else has. One count may serve all rows."""
        if chosen is not None:
            return self.reduce("sum", tf.cast(chosen, tf.int32))
        if self.is_ragged:  # This takes half the nodes of `lengths`.
            return self.reduce("sum", tf.ones_like(self.ids, tf.int32))
        return self._length[None]

    def padded(self, x: tf.Tensor) -> tf.Tensor:
        """Splits the axis of items into rows and places. Ragged rows are filled with zeros."""
        if not self.is_ragged:
            shape = tf.concat([[self.count, self._length], shape_of(x)[1:]], 0)
            known = [self.static_outer.num_elements(), self._known_length, *x.shape[1:]]
            return _reshaped(x, shape, known)
        places = tf.range(tf.reduce_max(tf.pad(self.lengths, [[1, 0]])))
        inside = places < self.lengths[:, None]
        zero = tf.zeros(tf.concat([[1], shape_of(x)[1:]], 0), x.dtype)
        positions = tf.where(inside, self.splits[:-1, None] + places, self.size)
        return tf.gather(tf.concat([x, zero], 0), positions)

    def unpadded(self, x: tf.Tensor) -> tf.Tensor:
        """Undoes `padded`, and restores the shape in which the items were given."""
        if self.is_ragged:
            places = tf.range(self.size) - tf.gather(self.splits, self.ids)
            x = tf.gather_nd(x, tf.stack([self.ids, places], 1))
            return _reshaped(x, shape_of(x), self.static_shape + x.shape[1:])
        shape = tf.concat([self.shape, shape_of(x)[2:]], 0)
        return _reshaped(x, shape, self.static_shape + x.shape[2:])

    def arranged(self, x: tf.Tensor) -> tf.Tensor:
        """Replaces an axis of rows by the axes in which they were given."""
        if self.static_outer.rank == 1:
            x.set_shape(self.static_outer + x.shape[1:])
            return x
        shape = tf.concat([self.outer, shape_of(x)[1:]], 0)
        return _reshaped(x, shape, self.static_outer + x.shape[1:])

    def splits_of(self, lengths: tf.Tensor, dtype: tf.DType = tf.int64) -> tf.Tensor:
        """The row splits of a result that has these rows, with other lengths."""
        splits, count = tf.cast(splits_of(lengths), dtype), self.static_outer.num_elements()
        splits.set_shape([None if count is None else count + 1])
        return splits

    def splits_of_ids(self, ids: tf.Tensor, dtype: tf.DType = tf.int64) -> tf.Tensor:
        lengths = tf.math.unsorted_segment_sum(tf.ones_like(ids), ids, self.count)
        return self.splits_of(lengths, dtype)

    # The methods below write messages inside a tf.while_loop, so they must not fill the caches.

    def locate(self, position: tf.Tensor) -> tf.Tensor:
        """The index of the item at a flat position."""
        if not self.is_ragged:
            return coordinates(position, self.shape)
        row = tf.reduce_sum(tf.cast(self.splits[1:] <= position, tf.int64))
        return tf.stack([row, position - self.splits[row]])

    def where(self, position: tf.Tensor) -> tf.Tensor:
        """The name and index of an item."""
        attribute = self._values_name.removesuffix(ADDED_AXIS)
        place = coordinates(position, self.shape) if attribute else self.locate(position)
        place = place if attribute == self._values_name else place[:-1]
        name = f"{self.name}.{attribute}" if attribute else self.name
        return text(name, tf.where(tf.size(place) > 0, text(place), ""))

    def where_row(self, row: tf.Tensor) -> Any:
        """The index of a row, as text that follows a name."""
        if self._values_name:
            return text(" (row ", row, " when flattened)")
        return "" if self.static_outer.rank == 0 else text(coordinates(row, self.outer))


def _reshaped(x: tf.Tensor, shape: tf.Tensor, known: Any) -> tf.Tensor:
    result = tf.reshape(x, shape)
    result.set_shape(known)
    return result


def _checked_splits_and_ids(splits: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """One stock op checks the splits, in its own words, and finds the row of each value."""
    items = values if values.shape.rank == 1 else tf.range(tf.shape(values)[0])
    sparse = tf.raw_ops.RaggedTensorToSparse(
        rt_nested_splits=[splits], rt_dense_values=items, name="row_splits"
    )
    ids, _ = tf.unstack(sparse.sparse_indices, 2, axis=1)
    # The minimum changes nothing. A mere control dependency would be optimized away.
    return tf.minimum(splits, tf.size(ids, tf.int64)), ids


def _checked_splits(name: str, splits: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    # Empty splits are read as [-1], which fails the first test.
    given = tf.concat([splits, [-1]], 0)[: tf.maximum(tf.size(splits), 1)]
    given.set_shape(splits.shape if splits.shape[0] else [None])
    bad = tf.concat([given[:1] != 0, given[1:] < given[:-1], given[-1:] != size], 0)

    def describe(fault: tf.Tensor) -> tuple[Any, ...]:
        i = tf.minimum(fault, tf.size(given, tf.int64) - 1)
        falls = text(" is less than the split before it, ", given[i - 1])
        reason = tf.where(fault > i, text(" must be the number of values, ", size), falls)
        reason = tf.where(fault == 0, " must be 0", reason)
        return f"{name}.row_splits[", i, "] = ", given[i], reason

    return checked(splits, bad, describe)
