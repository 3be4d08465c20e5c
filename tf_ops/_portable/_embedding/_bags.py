"""Embedding bags: see cc/lib/embedding/pool.h and winners.h."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops._portable._embedding import _tables
from tf_ops._portable._embedding._updates import runs_of, sum_rows
from tf_ops._portable._tensors._floats import chosen
from tf_ops._portable._tensors._rows import Rows, spread
from tf_ops._runtime._library import is_compiling, is_off_host, is_tracing
from tf_ops._tensors._arguments import wide_type
from tf_ops._tensors._checks import checked, shape_of


def embedding_bag(
    params: tf.Tensor,
    ids: tf.Tensor,
    row_splits: list[tf.Tensor],
    weights: list[tf.Tensor],
    dtype: tf.DType | None = None,
    **attributes: Any,
) -> tf.Tensor:
    bags = _Bags(_tables.row_count(params), ids, row_splits, weights, **attributes)
    dtype = dtype or params.dtype
    return bags.pool(_read(params, [bags], dtype)[0], dtype)


def grouped_embedding_bag(
    params: list[tf.Tensor], dtypes: list[tf.DType], bits: list[int], dims: list[int], **group: Any
) -> list[tf.Tensor]:
    all_bags = _group(list(map(_tables.row_count, params)), **group)
    by_table: dict[int, list[int]] = {}
    for i, table in enumerate(params):
        by_table.setdefault(id(table), []).append(i)
    pooled = {}
    for uses in by_table.values():
        first = uses[0]
        found = _read(params[first], [all_bags[i] for i in uses], dtypes[first], bits[first])
        for i, vectors in zip(uses, found, strict=True):
            vectors = _tables.unpack(vectors, bits[i], dims[i]) if bits[i] else vectors
            pooled[i] = all_bags[i].pool(vectors, dtypes[i])
    return [pooled[i] for i in range(len(params))]


def grouped_embedding_bag_concat(dtype: tf.DType, widths: list[int], **group: Any) -> tf.Tensor:
    return tf.ensure_shape(tf.concat(grouped_embedding_bag(**group), 1), [None, sum(widths)])


def embedding_bag_grad(
    gradient: tf.Tensor,
    ids: tf.Tensor,
    row_splits: list[tf.Tensor],
    weights: list[tf.Tensor],
    winners: list[tf.Tensor],
    params_shape: tf.Tensor,
    **attributes: Any,
) -> tuple[tf.Tensor, tf.Tensor]:
    return _Bags(params_shape[0], ids, row_splits, weights, **attributes).transposed(
        gradient, *winners
    )


def grouped_embedding_bag_grad(
    gradient: list[tf.Tensor], winners: list[tf.Tensor], params_shape: list[tf.Tensor], **group: Any
) -> list[list[tf.Tensor]]:
    each = spread(winners, [combiner == "max" for combiner in group["combiners"]])
    triples = zip(_group([x[0] for x in params_shape], **group), gradient, each, strict=True)
    return list(map(list, zip(*(bags.transposed(g, *w) for bags, g, w in triples), strict=True)))


def _group(
    table_rows: list[tf.Tensor],
    ids: list[tf.Tensor],
    row_splits: list[tf.Tensor],
    weights: list[tf.Tensor],
    is_ragged: list[bool],
    is_weighted: list[bool],
    is_padded: list[bool],
    padding_ids: list[int],
    combiners: list[str],
    names: list[str],
    values_names: list[str],
) -> list["_Bags"]:
    splits, all_weights = spread(row_splits, is_ragged), spread(weights, is_weighted)
    paddings = [[x] if padded else [] for x, padded in zip(padding_ids, is_padded, strict=True)]
    columns = (table_rows, ids, splits, all_weights, paddings, combiners, values_names, names)
    return [_Bags(*arguments) for arguments in zip(*columns, strict=True)]


class _Bags:
    """The bags of one lookup. `ids` are the table's rows to read, one for each given id."""

    def __init__(
        self,
        table_rows: tf.Tensor,
        ids: tf.Tensor,
        row_splits: list[tf.Tensor],
        weights: Sequence[tf.Tensor],
        padding_id: Sequence[int] = (),
        combiner: str = "sum",
        values_name: str = "",
        ids_name: str = "ids",
    ) -> None:
        self._rows = rows = Rows(ids_name, ids, row_splits, 0, values_name)
        self._table_rows, self._combiner = table_rows, combiner
        self._given = tf.cast(rows.values, tf.int64)
        self._kept = self._given != padding_id[0] if padding_id else None
        name = ids_name.replace("ids", "weights", 1)
        self._weights = self._masked(rows.aligned(name, weights[0])) if weights else None
        self._bad = self._masked((self._given < 0) | (self._given >= self._table_rows), False)
        if is_tracing("converted"):
            # Both runtimes refuse the row after the last. ONNX counts negative ids from the end.
            beyond = tf.where(self._given < 0, table_rows, tf.minimum(self._given, table_rows))
            self.ids, self._usable = self._masked(beyond), None
        elif is_compiling():  # XLA cannot raise, so it must get past the bad ids too.
            self.ids, self._usable = self._given, self._masked(~self._bad, False)
        else:
            self.ids, self._usable = self._checked(self._given), self._kept
        if self._usable is not None:
            # The others read a row that is in use anyway, so no optimizer touches another.
            stand_in = tf.maximum(tf.reduce_max(tf.where(self._usable, self.ids, 0)), 0)
            self.ids = tf.where(self._usable, self.ids, stand_in)

    def marked_ids(self) -> tf.Tensor:
        """`ids`, with -1 in place of each stand-in."""
        return self.ids if self._usable is None else tf.where(self._usable, self.ids, -1)

    def pool(self, vectors: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        if self._combiner == "max":
            vectors = tf.where(self._winners(vectors), vectors, 0)
        pooled = self._divided(self._rows.reduce("sum", self._masked(self._weighted(vectors))))
        return self._rows.arranged(tf.cast(self._spoiled(pooled), dtype))

    def transposed(
        self, gradient: tf.Tensor, winners: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The distinct ids and their summed gradients, as in cc/lib/embedding/transpose.h."""
        rows, shape = self._rows, [self._rows.count, shape_of(gradient)[-1]]
        pooled = self._spoiled(tf.cast(tf.reshape(gradient, shape), wide_type(gradient.dtype)))
        vectors = self._weighted(tf.gather(self._divided(pooled), rows.ids))
        if winners is not None:
            places = tf.gather(tf.reshape(winners, shape), rows.ids)
            vectors = tf.where(places == tf.range(rows.size)[:, None], vectors, 0)
        used = (x if self._kept is None else x[self._kept] for x in (self.ids, vectors))
        ids, sums = sum_rows(next(used), next(used), self._table_rows, rows.name)
        return ids, tf.cast(sums, gradient.dtype)

    def _masked(self, x: tf.Tensor, fill: Any = 0) -> tf.Tensor:
        if self._kept is None:
            return x
        kept = self._kept if x.shape.rank == 1 else _column(self._kept)
        return chosen(kept, x, tf.constant(fill, x.dtype))

    def _weighted(self, vectors: tf.Tensor) -> tf.Tensor:
        return vectors if self._weights is None else vectors * _column(self._weights)

    def _divided(self, pooled: tf.Tensor) -> tf.Tensor:
        if self._combiner not in ("mean", "sqrtn"):
            return pooled
        if self._weights is not None:
            return pooled / _column(self._weighted_divisors(self._weights, pooled.dtype))
        counts = tf.cast(tf.maximum(self._rows.counts(self._kept), 1), pooled.dtype)
        return pooled / _column(counts if self._combiner == "mean" else tf.sqrt(counts))

    def _weighted_divisors(self, weights: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        """Infinity takes the place of a zero, so that the quotient is zero unless it is NaN."""
        rows, scale = self._rows, None
        if not is_tracing("converted"):
            weights = tf.cast(weights, tf.float64)
        elif self._combiner == "sqrtn":  # LiteRT has no doubles, and squares would overflow.
            scale = tf.maximum(rows.reduce("max", tf.abs(weights)), 1e-37)
            weights /= tf.gather(scale, rows.ids)
        total = rows.reduce("sum", weights if self._combiner == "mean" else weights * weights)
        is_zero = total == 0
        if self._combiner == "sqrtn":  # The root of zero would have a gradient of infinity.
            total = tf.sqrt(tf.where(is_zero, tf.constant(1, total.dtype), total))
        divisors = tf.cast(total if scale is None else total * scale, dtype)
        return tf.where(is_zero, tf.constant(math.inf, dtype), divisors)

    def _spoiled(self, pooled: tf.Tensor) -> tf.Tensor:
        """Under XLA, NaN in each bag that has a bad id. Elsewhere such an id has raised."""
        if not is_compiling():
            return pooled
        return self._checked(pooled, _column(self._rows.counts(self._bad) > 0))

    def _checked(self, x: tf.Tensor, spoils: tf.Tensor | None = None) -> tf.Tensor:
        rows = self._rows

        def describe(i: tf.Tensor) -> tuple[Any, ...]:
            column = rows.name.removeprefix("ids[:")  # Such a name is that of a matrix's column.
            place = (rows.where(i),) if column == rows.name else ("ids[", i, column)
            return *place, " = ", self._given[i], " is not in [0, ", self._table_rows, ")"

        count = None if tf.executing_eagerly() else tf.get_static_value(self._table_rows)
        bounds = "the table" if count is None else f"[0, {count})"
        rule = f"{rows.name} has an id that is not in {bounds}"
        return checked(x, self._bad, describe, spoils, rule=rule)

    def _winners(self, vectors: tf.Tensor) -> tf.Tensor:
        """True at the first greatest value of each bag and column. NaN is the greatest."""
        rows, x = self._rows, tf.stop_gradient(vectors)
        finite = tf.clip_by_value(x, x.dtype.min, x.dtype.max)
        keys = tf.where(tf.math.is_nan(x), tf.constant(math.inf, x.dtype), finite)
        keys = self._masked(keys, -math.inf)
        is_greatest = keys == tf.gather(rows.reduce("max", keys), rows.ids)
        # A GPU has no minimum of int64, and doubles hold any position. LiteRT has no doubles.
        exact = tf.int32 if is_tracing("converted") else tf.float64
        positions = _column(tf.cast(tf.range(rows.size), exact))
        firsts = rows.reduce("min", tf.where(is_greatest, positions, exact.max))
        return positions == tf.gather(firsts, rows.ids)


def _read(table: tf.Tensor, uses: list[_Bags], dtype: tf.DType, bits: int = 0) -> list[tf.Tensor]:
    """For each use of a table, a row for each id: packed, or in the type of the arithmetic."""
    if bits:  # A GPU cannot split bytes, and they have no gradient to be joined.
        return [_tables.gather(table, bags.ids, tf.uint8) for bags in uses]
    if is_off_host(table) and not is_compiling():
        vectors = _read_each_row_once(table, _joined([x.marked_ids() for x in uses]), dtype)
    else:
        ids = _joined([bags.ids for bags in uses])
        vectors = _wide_rows(table, ids, dtype)
        vectors = _with_summed_gradient(vectors, ids) if is_compiling() else vectors
    if len(uses) == 1:
        return [vectors]
    return tf.split(vectors, tf.stack([tf.size(bags.ids) for bags in uses]), num=len(uses))


def _joined(vectors: list[tf.Tensor]) -> tf.Tensor:
    return vectors[0] if len(vectors) == 1 else tf.concat(vectors, 0)


def _column(vector: tf.Tensor) -> tf.Tensor:
    return tf.expand_dims(vector, 1)  # Slicing would take twice the nodes.


def _wide_rows(table: tf.Tensor, ids: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    rows = _tables.gather(table, ids, dtype)
    rows = rows if rows.shape.rank == 2 else tf.ensure_shape(rows, [None, None])
    return tf.cast(rows, wide_type(dtype))


def _read_each_row_once(table: tf.Tensor, ids: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Gives zeros for the id -1. As with the kernels, the gradient has just the used rows, once."""
    distinct, places = tf.unique(tf.concat([[-1], ids], 0))
    rows = tf.pad(_wide_rows(table, distinct[1:], dtype), [[1, 0], [0, 0]])
    # The gradient of reshape is dense, and so sums the uses of each row.
    return tf.gather(tf.reshape(rows, tf.shape(rows)), places[1:])


def _with_summed_gradient(vectors: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """Moves the whole gradient of each id to one of its uses, and leaves zeros at the others.

    Most of Keras' optimizers square the parts of a repeated row one by one, and on a GPU Keras
    compiles `fit` unasked. Serving needs none of this, and a SavedModel is simpler without it.
    """

    def summed(gradient: tf.Tensor) -> tf.Tensor:
        gradient = tf.convert_to_tensor(gradient)
        if gradient.shape.rank != 2:  # tf.vectorized_map has added an axis, but not to `ids`.
            return gradient
        order, run = runs_of(ids)
        owners = tf.gather(tf.math.unsorted_segment_min(order, run, tf.size(ids)), run)
        return tf.math.unsorted_segment_sum(tf.gather(gradient, order), owners, tf.size(ids))

    return tf.custom_gradient(lambda x: (tf.identity(x), summed))(vectors)
