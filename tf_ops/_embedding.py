"""Embedding bags."""

from typing import Any

import keras
import tensorflow as tf

from tf_ops import _arguments, _inputs, _internals
from tf_ops._arguments import TensorLike
from tf_ops._embedding_ops import Bags
from tf_ops._symbolic import op_function

COMBINERS = ("sum", "mean", "sqrtn", "max")
_TABLE_TYPES = (tf.float16, tf.bfloat16, tf.float32, tf.float64)


@op_function
def embedding_bag(
    params: TensorLike,
    ids: TensorLike,
    weights: TensorLike = None,
    *,
    combiner: str = "sum",
    padding_id: int | None = None,
    name: str | None = None,
) -> TensorLike:
    """Looks up rows of a table and pools them over the last axis of `ids`.

    >>> table = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
    >>> tf_ops.embedding_bag(table, [[0, 2], [1], []]).numpy().tolist()
    [[6.0, 8.0], [3.0, 4.0], [0.0, 0.0]]

    Args:
        params: `[rows, dim]` tensor or variable of any float type. A variable is read in place.
        ids: Integers `[..., length]`; dense, ragged or sparse.
        weights: One for each id, in the same layout.
        combiner: "sum"; "mean", which divides by the sum of the weights; "sqrtn", which divides by
            the root of their summed squares; or "max", which takes no weights.
        padding_id: An id, in the table or not, that counts in neither result nor gradient.
        name: A name for the op.

    Returns:
        `[..., dim]`, of the table's type. An empty bag, or a divisor of zero, gives zeros.
    """
    _arguments.choice("combiner", combiner, COMBINERS)
    if padding_id is not None:
        padding_id = _arguments.integer("padding_id", padding_id)
    table, dtype, result_type = _table(params)
    ids = _arguments.integers("ids", ids)
    if _arguments.layout(ids) != "dense":
        ids = _inputs.with_known_rank(ids, 2)
    flat_weights = []
    if weights is not None:
        if combiner == "max":
            raise ValueError("combiner = 'max' takes no weights, but weights were given")
        weights = _arguments.floats("weights", weights, _arguments.wide_type(dtype))
        ids, values = _inputs.aligned("weights", weights, "ids", ids)
        flat_weights = [values]

    rows = _inputs.rows("ids", ids)
    bags = Bags(rows.values, rows.splits, padding_id, dtype)
    pooled = bags.pool(
        table, flat_weights, combiner, name=name, values_name=_inputs.values_name(ids)
    )
    pooled = _arguments.cast(pooled, result_type)
    if rows.splits:
        return _inputs.arrange(pooled, ids, ids.shape.rank - 1)
    return _arguments.with_flat_values(ids, pooled)


def _table(params: Any) -> tuple[tf.Tensor, tf.DType, tf.DType]:
    """A tensor or a handle, the type that it stores, and the type that the caller expects."""
    expected = None
    if isinstance(params, keras.Variable):
        expected = tf.as_dtype(params.dtype)  # The compute type, under a mixed policy.
        params = _internals.stored_value(params)
    table = _internals.watched_handle(params)
    if table is None:
        table = params = _arguments.dense("params", _arguments.tensor("params", params, tf.float32))
    _arguments.check_rank("params", params, 2)
    if params.dtype not in _TABLE_TYPES:
        raise TypeError(
            f"params must be float16, bfloat16, float32 or float64, but is {params.dtype.name}"
        )
    return table, params.dtype, expected or params.dtype
