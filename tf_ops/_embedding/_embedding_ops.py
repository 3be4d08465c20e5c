"""The embedding ops and their gradients.

With the ids fixed, pooling is bilinear in the table and the weights. So are its gradient for the
table (the op `Grad`) and its gradient for the weights (`Dots`). The gradients of each of these
three ops are the other two, so derivatives of any order need no more kernels.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._embedding._terms import Term, with_terms
from tf_ops._runtime import _internals
from tf_ops._runtime._library import ops
from tf_ops._tensors import _arguments


def table_shape(table: tf.Tensor) -> tf.Tensor:
    if table.dtype == tf.resource:
        return _internals.variable_shape(table, tf.int64)
    return tf.shape(table, tf.int64)


class KeyUse(NamedTuple):
    """What a lookup in a keyed table needs to know beside its bags."""

    admits: bool = False
    kept: tf.Tensor | None = None  # Flat. No key is reserved, so none can stand for a hidden one.
    masks_unknown: bool = False  # Whether a Keras mask hides keys that are not held.
    occurrences: tf.Tensor | None = None  # How often each id counts, if not once.
    keeps_step: bool = False  # Whether the call is known to continue a step.
    keys: tf.Tensor | None = None  # Once the ids are rows, the keys that they were found for.


class Bags(NamedTuple):
    """The bags that a caller wants from a table, and how to pool them."""

    ids: tf.Tensor
    splits: list[tf.Tensor]
    padding_id: int | None
    dtype: tf.DType  # Of the pooled rows.
    weights: Sequence[tf.Tensor] = ()  # One tensor or none.
    combiner: str = "sum"
    name: str = "ids"  # What errors call the ids.
    values_name: str = ""
    key_use: Any = None  # A `KeyUse`, if the table is keyed.

    def _run(self, op: str, first: tf.Tensor, *inputs: Any, **attributes: Any) -> Any:
        if first.dtype == tf.resource:
            op = f"resource_{op}"
            if "gradient" not in attributes:  # Then no input tells the op the table's type.
                attributes["dtype"] = self.dtype
        padding = [] if self.padding_id is None else [self.padding_id]
        run = getattr(ops, f"tf_ops_{op}")
        return run(first, self.ids, self.splits, *inputs, padding_id=padding, **attributes)

    def pool(self, table: tf.Tensor, name: str | None = None) -> tf.Tensor:
        attributes = {"combiner": self.combiner, "values_name": self.values_name}
        return self._run("embedding_bag", table, self.weights, name=name, **attributes)

    def winners(self, table: tf.Tensor) -> list[tf.Tensor]:
        """For "max", one tensor with the position of each greatest value. Otherwise none."""
        return [self._run("embedding_bag_winners", table)] if self.combiner == "max" else []

    def table_gradient(self, table: tf.Tensor, gradient: tf.Tensor) -> tf.IndexedSlices:
        return self.transposed(gradient, table_shape(table), *self.winners(table))

    def transposed(self, gradient: tf.Tensor, shape: tf.Tensor, *winners: Any) -> tf.IndexedSlices:
        inputs = gradient, self.weights, winners, shape
        rows, values = self._run("embedding_bag_grad", *inputs, combiner=self.combiner)
        return with_terms(tf.IndexedSlices(values, rows, shape), [Term(self, gradient)])

    def renumbered(self, flat_ids: tf.Tensor) -> "Bags":
        """The same bags, and the same padding, with other ids."""
        ids = tf.reshape(tf.where(self.flat_kept(), flat_ids, -1), tf.shape(self.ids))
        return self._replace(ids=ids, padding_id=-1)

    def weights_gradient(self, table: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        out_type = _arguments.wide_type(self.dtype)
        dots = self._run("embedding_bag_dots", table, gradient=gradient, out_type=out_type)
        if self.combiner == "sum":
            return dots
        # This is the quotient rule, on one number for each id. Like the kernel's divisors, it is
        # worked out in float64.
        kept, bag, is_mean = self.flat_kept(), self._bag_of_each_id(), self.combiner == "mean"
        d, w = (tf.cast(tf.reshape(x, [-1]), tf.float64) for x in (dots, *self.weights))
        w = tf.where(kept, w, 0)
        total = tf.math.segment_sum(w if is_mean else w * w, bag)
        is_zero = tf.equal(total, 0)
        total = tf.where(is_zero, tf.ones_like(total), total)
        scale = tf.where(is_zero, tf.zeros_like(total), total ** (-1 if is_mean else -0.5))
        shared = tf.gather(tf.math.segment_sum(w * d, bag) / total, bag)
        result = (d - (shared if is_mean else w * shared)) * tf.gather(scale, bag)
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


def bags_of(op: tf.Operation) -> Iterator[tuple[Bags, int]]:
    """The bags of an op on one table or on many, each with the input index of its weights."""
    get = op.get_attr
    if "Grouped" in op.type:
        keys = ("is_ragged", "dtypes", "is_padded", "padding_ids", "is_weighted", "combiners")
        attributes = list(zip(*map(get, keys), strict=True))
    else:
        weighting = ((), "sum") if "Dots" in op.type else (get("Tweights"), get("combiner"))
        padding = get("padding_id") or ()
        attributes = [(bool(get("Tsplits")), get("dtype"), padding, sum(padding), *weighting)]
    next_splits = 2 * len(attributes)
    next_weights = next_splits + sum(ragged for ragged, *_ in attributes)
    for i, (ragged, dtype, padded, padding_id, weighted, combiner) in enumerate(attributes):
        ids, splits = op.inputs[len(attributes) + i], [op.inputs[next_splits]] if ragged else []
        if "Keyed" in op.type:  # That op gives the ids that it has really pooled.
            ids = op.outputs[len(attributes) + i]
        weights = [op.inputs[next_weights]] if weighted else []
        bags = Bags(ids, splits, padding_id if padded else None, tf.as_dtype(dtype), weights)
        yield bags._replace(combiner=tf.compat.as_str(combiner)), next_weights
        next_splits += len(splits)
        next_weights += len(weights)


def after_reads(gradient: tf.Tensor, table: tf.Tensor, reads: list[tf.Tensor]) -> tf.Tensor:
    """Makes what a table's update is computed from wait for `reads`, which need the old rows.

    TensorFlow does not always order the two by itself, for example under `tf.recompute_grad`.
    """
    if not reads or table.dtype != tf.resource or tf.executing_eagerly():
        return gradient
    with tf.control_dependencies(reads):
        return tf.identity(gradient)


def _pool_gradients(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    (bags, weights_index), gradient = next(bags_of(op)), tf.convert_to_tensor(gradient)
    result: list[Any] = [None] * len(op.inputs)
    if bags.weights and _internals.needs_gradient(op, weights_index):
        result[weights_index] = bags.weights_gradient(op.inputs[0], gradient)
        gradient = after_reads(gradient, op.inputs[0], [result[weights_index]])
    if _internals.needs_gradient(op, 0):
        result[0] = bags.table_gradient(op.inputs[0], gradient)
    return result


def _dots_gradients(op: tf.Operation, cotangent: tf.Tensor) -> list[Any]:
    table, *others, gradient = op.inputs
    bags = next(bags_of(op))[0]._replace(weights=[tf.convert_to_tensor(cotangent)])
    pooled = bags.pool(table)
    of_table = bags.table_gradient(table, after_reads(gradient, table, [pooled]))
    return [of_table, *(None for _ in others), pooled]


def _table_gradient_gradients(op: tf.Operation, *cotangents: Any) -> list[Any]:
    result: list[Any] = [None] * len(op.inputs)
    all_bags = list(bags_of(op))
    last, index = all_bags[-1]
    all_winners = iter(op.inputs[index + len(last.weights) :])  # They follow the weights.
    for i, (bags, weights_index) in enumerate(all_bags):
        winners = next(all_winners) if bags.combiner == "max" else None
        if (cotangent := cotangents[len(all_bags) + i]) is None:
            continue
        # The cotangent is a table of just the rows that the op gave. Renumber the ids for it.
        table = tf.convert_to_tensor(cotangent)
        slots = tf.searchsorted(op.outputs[i], bags.flat_ids(), out_type=tf.int64)
        if winners is None:
            bags = bags.renumbered(slots)
            result[i] = bags.pool(table)
        else:  # An empty bag has the winner -1, which picks an added row of zeros.
            dim = tf.shape(table, tf.int64)[1]
            picked = tf.gather(tf.pad(slots + 1, [[1, 0]]), winners + 1) * dim + tf.range(dim)
            result[i] = tf.gather(tf.reshape(tf.pad(table, [[1, 0], [0, 0]]), [-1]), picked)
        if bags.weights:
            result[weights_index] = bags.weights_gradient(table, op.inputs[i])
    return result


def _gradient_of_each_example(call: Any) -> list[Any]:
    """Lets `tf.vectorized_map` take a table's gradient for each example.

    TensorFlow runs an op that it cannot vectorize in a loop, and stacks the results. Those must be
    of one size, so this loop pads each gradient with rows of zeros, to one row for each id.
    """
    dtypes = [x.dtype for x in call.outputs]
    tables = len(dtypes) // 2

    def run(example: tf.Tensor) -> list[tf.Tensor]:
        inputs = [x[example] if is_stacked else x for x, is_stacked, _ in call.inputs]
        op = example.graph.create_op(call.op_type, inputs, dtypes, attrs=call.op.node_def.attr)
        sizes = [tf.size(ids) for ids in inputs[tables : 2 * tables]]
        return [
            tf.pad(x, [[0, size - tf.shape(x)[0]], [0, 0]][: x.shape.rank])
            for x, size in zip(op.outputs, sizes * 2, strict=True)
        ]

    stacked = tf.map_fn(run, tf.range(call.pfor.loop_len_vector[0]), fn_output_signature=dtypes)
    return [_internals.as_stacked(x) for x in stacked]


for _prefix in ("TfOps", "TfOpsResource"):
    tf.RegisterGradient(f"{_prefix}EmbeddingBag")(_pool_gradients)
    tf.RegisterGradient(f"{_prefix}EmbeddingBagDots")(_dots_gradients)
    tf.no_gradient(f"{_prefix}EmbeddingBagWinners")
for _suffix in ("", "Dots", "Winners"):
    _internals.register_read_only_op(f"TfOpsResourceEmbeddingBag{_suffix}")
for _op in ("TfOpsEmbeddingBagGrad", "TfOpsGroupedEmbeddingBagGrad"):
    tf.RegisterGradient(_op)(_table_gradient_gradients)
    _internals.register_vectorized(_op)(_gradient_of_each_example)
