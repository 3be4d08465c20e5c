"""What the ops take as a table: a tensor, a variable read in place, or quantized rows."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops._runtime import _internals
from tf_ops._runtime._library import ops
from tf_ops._tensors import _arguments
from tf_ops._tensors._arguments import TensorLike

_FLOAT_TYPES = (tf.float16, tf.bfloat16, tf.float32, tf.float64)
_BITS = (8, 4)

tf.no_gradient("TfOpsQuantizeTable")
_internals.register_read_only_op("TfOpsQuantizeTable")


def row_bytes(dim: int, bits: int) -> int:
    """The size of a quantized row: its codes, and a float32 scale and offset."""
    return (dim * bits + 7) // 8 + 8


def _bits(bits: Any) -> int:
    if _arguments.integer("bits", bits) not in _BITS:
        raise ValueError(f"bits = {bits} is not 8 or 4")
    return int(bits)


class QuantizedTable(_internals.CompositeTensor, _internals.AutoTrackable):
    """A table of 8 or 4 bits a value, as `quantize_table` gives it.

    It can be an argument or a result of a `tf.function`. As an attribute of a `tf.Module` or in a
    `tf.train.Checkpoint`, it is saved if `data` is a variable.

    Args:
        data: The packed rows, a uint8 matrix or a variable of one.
        dim: The width of the rows that they stand for.
        bits: 8 or 4.
    """

    def __init__(self, data: TensorLike, dim: int, bits: int = 8) -> None:
        self._dim, self._bits = _arguments.integer("dim", dim, least=1), _bits(bits)
        if not isinstance(data, tf.Variable | keras.Variable):
            data = _arguments.dense("data", _arguments.tensor("data", data))
        if tf.as_dtype(data.dtype) != tf.uint8:
            raise TypeError(f"data must be uint8, but is {tf.as_dtype(data.dtype).name}")
        _arguments.check_shape("data", data, [None, row_bytes(self._dim, self._bits)])
        self.data = data

    @property
    def dim(self) -> int:
        return self._dim

    @property
    def bits(self) -> int:
        return self._bits

    @property
    def shape(self) -> tf.TensorShape:
        """`[rows, dim]`"""
        return tf.TensorShape([self.data.shape.with_rank(2)[0], self.dim])

    @property
    def _type_spec(self) -> tf.TypeSpec:
        return _QuantizedTableSpec(self.shape, self.bits)

    def __repr__(self) -> str:
        return f"<QuantizedTable shape={self.shape} bits={self.bits}>"


# SavedModels store this name, and what `_serialize` gives.
@_internals.register_type_spec("tf_ops.QuantizedTableSpec")
class _QuantizedTableSpec(tf.TypeSpec):
    value_type = QuantizedTable

    def __init__(self, shape: tf.TensorShape, bits: int) -> None:
        self._shape, self._bits = tf.TensorShape(shape), bits

    def _serialize(self) -> tuple[tf.TensorShape, int]:
        return self._shape, self._bits

    @property
    def _component_specs(self) -> tf.TensorSpec:
        return tf.TensorSpec([self._shape[0], row_bytes(self._shape[1], self._bits)], tf.uint8)

    def _to_components(self, table: QuantizedTable) -> tf.Tensor:
        return tf.convert_to_tensor(table.data)

    def _from_components(self, data: tf.Tensor) -> QuantizedTable:
        return QuantizedTable(data, self._shape[1], self._bits)


class Table(NamedTuple):
    """A table as the ops take it."""

    source: tf.Tensor  # The values, or the handle of their variable.
    dtype: tf.DType  # In which the kernel gives its rows.
    result_type: tf.DType  # In which the caller expects them.
    bits: int = 0
    dim: int = 0  # 0 unless it is quantized.


def view(name: str, params: Any) -> Table:
    if isinstance(params, QuantizedTable):
        source, _ = _source(name, params.data)
        return Table(source, tf.float32, tf.float32, params.bits, params.dim)
    source, stored = _source(name, params)
    _arguments.check_rank(name, stored, 2)
    if stored.dtype not in _FLOAT_TYPES:
        raise TypeError(
            f"{name} must be float16, bfloat16, float32 or float64, but is {stored.dtype.name}"
        )
    # Under a mixed policy, a Keras variable claims the compute type.
    claimed = tf.as_dtype(params.dtype) if isinstance(params, keras.Variable) else stored.dtype
    return Table(source, stored.dtype, claimed)


def _source(name: str, params: Any) -> tuple[tf.Tensor, Any]:
    """A handle or a tensor, and something with the shape and type of its values."""
    if isinstance(params, keras.Variable):
        params = _internals.stored_value(params)
    source = _internals.watched_handle(params)
    if source is None:
        source = params = _arguments.dense(name, _arguments.tensor(name, params, tf.float32))
    return source, params


def pack(params: TensorLike, bits: int, name: str | None = None) -> tuple[tf.Tensor, int]:
    """The quantized rows of a table, and its width."""
    if isinstance(params, QuantizedTable):
        raise TypeError(f"params is already quantized: {params!r}")
    if not isinstance(params, tf.Variable | keras.Variable):
        params = _arguments.tensor("params", params, tf.float32)
    table = view("params", params)
    dim = params.shape.with_rank(2)[1]
    if not dim:
        raise ValueError(f"params must have a known width above 0, but has shape {params.shape}")
    data = ops.tf_ops_quantize_table(table.source, dtype=table.dtype, bits=bits, name=name)
    data.set_shape([None, row_bytes(dim, bits)])
    return data, dim


def quantize_table(params: TensorLike, bits: int = 8, name: str | None = None) -> QuantizedTable:
    """Packs each row of a table into integer codes, with a scale and an offset of its own.

    >>> table = tf_ops.quantize_table([[0.0, 1.2, 15.0], [-1.0, -1.0, -1.0]], bits=4)
    >>> tf_ops.embedding_bag(table, [[0, 1]]).numpy().tolist()
    [[-1.0, 0.0, 14.0]]

    Args:
        params: `[rows, dim]` tensor or variable of any float type, with no NaN or infinity.
        bits: 8 or 4.
        name: A name for the op.

    Returns:
        A table for `embedding_bag` and `grouped_embedding_bag`, which pool it into float32.
    """
    data, dim = pack(params, _bits(bits), name)
    if tf.executing_eagerly():  # A variable is saved in checkpoints, not copied into graphs.
        data = tf.Variable(data, trainable=False, name="quantized_table")
    return QuantizedTable(data, dim, bits)
