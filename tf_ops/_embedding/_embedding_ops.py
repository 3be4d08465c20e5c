"""The embedding ops and their gradients.

With the ids fixed, pooling is bilinear in table and weights. Its two gradients (`table_gradient`,
`dots`) are too, and the gradients of each of the three are the other two. So derivatives of any
order need no more kernels.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._embedding import _vectorized
from tf_ops._runtime import _internals
from tf_ops._runtime._library import ops
from tf_ops._tensors import _arguments


def table_shape(table: tf.Tensor) -> tf.Tensor:
    if table.dtype == tf.resource:
        return _internals.variable_shape(table, tf.int64)
    return tf.shape(table, tf.int64)


class Bags(NamedTuple):
    """The arguments that all embedding ops share."""

    ids: tf.Tensor
    splits: list[tf.Tensor]
    padding_id: int | None
    dtype: tf.DType

    @classmethod
    def of(cls, op: tf.Operation) -> "Bags":
        splits = list(op.inputs[2 : 2 + len(op.get_attr("Tsplits"))])
        padding_id = next(iter(op.get_attr("padding_id") or ()), None)
        return cls(op.inputs[1], splits, padding_id, tf.as_dtype(op.get_attr("dtype")))

    def _run(self, op: str, first: tf.Tensor, *inputs: Any, **attributes: Any) -> Any:
        if first.dtype == tf.resource:
            op = f"resource_{op}"
            if "gradient" not in attributes:  # No input tells the table's type.
                attributes["dtype"] = self.dtype
        padding = [] if self.padding_id is None else [self.padding_id]
        run = getattr(ops, f"tf_ops_{op}")
        return run(first, self.ids, self.splits, *inputs, padding_id=padding, **attributes)

    def pool(
        self, table: tf.Tensor, weights: list[tf.Tensor], combiner: str, **attributes: Any
    ) -> tf.Tensor:
        return self._run("embedding_bag", table, weights, combiner=combiner, **attributes)

    def winners(self, table: tf.Tensor) -> tf.Tensor:
        return self._run("embedding_bag_winners", table)

    def table_gradient(
        self, table: tf.Tensor, weights: list[tf.Tensor], combiner: str, gradient: tf.Tensor
    ) -> tf.IndexedSlices:
        winners = [self.winners(table)] if combiner == "max" else []
        return self.transposed(gradient, table_shape(table), weights, combiner, winners)

    def transposed(
        self,
        gradient: tf.Tensor,
        shape: tf.Tensor,
        weights: Sequence[tf.Tensor] = (),
        combiner: str = "sum",
        winners: Sequence[tf.Tensor] = (),
    ) -> tf.IndexedSlices:
        rows, values = self._run(
            "embedding_bag_grad", gradient, weights, winners, shape, combiner=combiner
        )
        return tf.IndexedSlices(values, rows, shape)

    def transposed_gradients(
        self,
        gradient: tf.Tensor,
        weights_or_winners: list[tf.Tensor],
        combiner: str,
        rows: tf.Tensor,
        cotangent: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The gradients of `transposed`, which gave `rows`, for its gradient and its weights."""
        # The cotangent is a table of just those rows. Renumber the ids for it.
        table = tf.convert_to_tensor(cotangent)
        slots = tf.searchsorted(rows, self.flat_ids(), out_type=tf.int64)
        if combiner == "max":
            # An empty bag has the winner -1, which picks an added row of zeros.
            winners, dim = weights_or_winners[0], tf.shape(table, tf.int64)[1]
            picked = tf.gather(tf.pad(slots + 1, [[1, 0]]), winners + 1) * dim + tf.range(dim)
            return tf.gather(tf.reshape(tf.pad(table, [[1, 0], [0, 0]]), [-1]), picked), None
        bags, weights = self.renumbered(slots), weights_or_winners
        pooled = bags.pool(table, weights, combiner)
        if not weights:
            return pooled, None
        return pooled, bags.weights_gradient(table, weights[0], combiner, gradient)

    def renumbered(self, flat_ids: tf.Tensor) -> "Bags":
        """The same bags, and the same padding, with other ids."""
        ids = tf.reshape(tf.where(self.flat_kept(), flat_ids, -1), tf.shape(self.ids))
        return self._replace(ids=ids, padding_id=-1)

    def weights_gradient(
        self, table: tf.Tensor, weights: tf.Tensor, combiner: str, gradient: tf.Tensor
    ) -> tf.Tensor:
        out_type = _arguments.wide_type(self.dtype)
        dots = self._run("embedding_bag_dots", table, gradient=gradient, out_type=out_type)
        if combiner == "sum":
            return dots
        # The quotient rule, on one number for each id. In float64, as the kernel has its divisors.
        kept, bag = self.flat_kept(), self._bag_of_each_id()
        d, w = (tf.cast(tf.reshape(x, [-1]), tf.float64) for x in (dots, weights))
        w = tf.where(kept, w, 0)
        total = tf.math.segment_sum(w if combiner == "mean" else w * w, bag)
        is_zero = tf.equal(total, 0)
        total = tf.where(is_zero, tf.ones_like(total), total)
        scale = tf.where(
            is_zero, tf.zeros_like(total), total ** (-1 if combiner == "mean" else -0.5)
        )
        shared = tf.gather(tf.math.segment_sum(w * d, bag) / total, bag)
        result = (d - (shared if combiner == "mean" else w * shared)) * tf.gather(scale, bag)
        return tf.reshape(tf.cast(tf.where(kept, result, 0), dots.dtype), tf.shape(dots))

    def flat_ids(self) -> tf.Tensor:
        return tf.cast(tf.reshape(self.ids, [-1]), tf.int64)

    def flat_kept(self) -> tf.Tensor:
        """Which ids are not padding. Negative ids that are not padding have raised by now."""
        return tf.not_equal(self.flat_ids(), -1 if self.padding_id is None else self.padding_id)

    def _bag_of_each_id(self) -> tf.Tensor:
        if self.splits:
            return tf.ragged.row_splits_to_segment_ids(self.splits[0])
        length = tf.maximum(tf.shape(self.ids, tf.int64)[-1], 1)
        return tf.range(tf.size(self.ids, tf.int64)) // length


def _weighting(op: tf.Operation, bags: Bags) -> tuple[int, list[tf.Tensor], str]:
    """The index at which an op's optional weights stand, the weights, and the combiner."""
    index = 2 + len(bags.splits)
    weights = list(op.inputs[index : index + len(op.get_attr("Tweights"))])
    return index, weights, tf.compat.as_str(op.get_attr("combiner"))


def _pool_gradients(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    bags, table, gradient = Bags.of(op), op.inputs[0], tf.convert_to_tensor(gradient)
    index, weights, combiner = _weighting(op, bags)
    result: list[Any] = [None] * len(op.inputs)
    if _internals.needs_gradient(op, 0):
        result[0] = bags.table_gradient(table, weights, combiner, gradient)
    if weights and _internals.needs_gradient(op, index):
        result[index] = bags.weights_gradient(table, weights[0], combiner, gradient)
    return result


def _dots_gradients(op: tf.Operation, cotangent: tf.Tensor) -> list[Any]:
    bags, table, weights = Bags.of(op), op.inputs[0], [tf.convert_to_tensor(cotangent)]
    result: list[Any] = [None] * len(op.inputs)
    result[0] = bags.table_gradient(table, weights, "sum", op.inputs[-1])
    result[-1] = bags.pool(table, weights, "sum")
    return result


@tf.RegisterGradient("TfOpsEmbeddingBagGrad")
def _table_gradient_gradients(op: tf.Operation, _: Any, cotangent: tf.Tensor) -> list[Any]:
    bags = Bags.of(op)
    index, weights, combiner = _weighting(op, bags)
    extra = [op.inputs[index]] if combiner == "max" else weights
    result: list[Any] = [None] * len(op.inputs)
    result[0], result[index] = bags.transposed_gradients(
        op.inputs[0], extra, combiner, op.outputs[0], cotangent
    )
    return result


for _prefix in ("TfOps", "TfOpsResource"):
    tf.RegisterGradient(f"{_prefix}EmbeddingBag")(_pool_gradients)
    tf.RegisterGradient(f"{_prefix}EmbeddingBagDots")(_dots_gradients)
    tf.no_gradient(f"{_prefix}EmbeddingBagWinners")
for _suffix in ("", "Dots", "Winners"):
    _internals.register_read_only_op(f"TfOpsResourceEmbeddingBag{_suffix}")
_vectorized.register("TfOpsEmbeddingBagGrad")
