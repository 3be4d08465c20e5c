"""Tables of 8 or 4 bits a value, and how a table of floats is packed into one."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._embedding import _blocks
from tf_ops._embedding._embedding_ops import Bags
from tf_ops._embedding._grouped_ops import Matrix, pool_group
from tf_ops._embedding._tables import table_of_floats
from tf_ops._runtime import _internals
from tf_ops._runtime._library import ops
from tf_ops._tensors import _arguments
from tf_ops._tensors._arguments import TensorLike

tf.no_gradient("TfOpsQuantizeTable")
_internals.register_read_only_op("TfOpsQuantizeTable")


def row_bytes(dim: int, bits: int) -> int:
    """The size of a quantized row: its codes, and a float32 scale and offset."""
    return (dim * bits + 7) // 8 + 8


def _bits(bits: Any) -> int:
    if _arguments.integer("bits", bits) not in (8, 4):
        raise ValueError(f"bits = {bits} is not 8 or 4")
    return int(bits)


class QuantizedTable(_internals.CompositeTensor, _internals.AutoTrackable):
    """A table of 8 or 4 bits a value, as `quantize_table` gives it.

    It can be an argument or a result of a `tf.function`. As an attribute of a `tf.Module` or in a
    `tf.train.Checkpoint`, it is saved if `data` is a variable.

    Args:
        data: uint8 tensor, array or variable. The packed rows, `[rows, bytes]`. A row has its
            codes, and then a float32 scale and offset.
        dim: Integer. The width of the rows that the codes stand for.
        bits: Integer. The size of a code, 8 or 4. Defaults to 8.

    Attributes:
        data: The packed rows, as a tensor or as the variable that was given.

    Raises:
        TypeError: If `data` is not uint8, or `dim` or `bits` is not an integer.
        ValueError: If `bits` is not 8 or 4, or a row of `data` does not fit `dim` and `bits`.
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
        """The width of an unpacked row."""
        return self._dim

    @property
    def bits(self) -> int:
        """The size of a code: 8 or 4."""
        return self._bits

    @property
    def shape(self) -> tf.TensorShape:
        """The shape of the unpacked table, `[rows, dim]`."""
        return tf.TensorShape([self.data.shape.with_rank(2)[0], self.dim])

    def numpy(self) -> np.ndarray:
        """Unpacks the table. `np.asarray` raises, so that nothing does this unasked.

        >>> tf_ops.quantize_table([[0.0, 1.2, 15.0]], bits=4).numpy().tolist()
        [[0.0, 1.0, 15.0]]

        Returns:
            A new float32 array `[rows, dim]`, with the values that a lookup gives.

        Raises:
            RuntimeError: If it is called while a `tf.function` is being traced.
        """
        if not tf.executing_eagerly():
            raise RuntimeError(f"{self!r} has no values while a tf.function is being traced")
        result, unpack = np.empty(tuple(self.shape), np.float32), unpacker(self)
        for rows in _blocks.row_blocks(result.shape):
            result[rows] = unpack(rows)
        return result

    @property
    def __array_struct__(self) -> Any:
        # NumPy asks for this first. `__array__` would make Keras and TensorFlow take the table for
        # an array, and convert it wherever it is an argument.
        raise TypeError(f"{self!r} is packed; call its numpy() for the rows as float32")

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


def unpacker(table: QuantizedTable) -> Callable[[slice], tf.Tensor]:
    """Gives ranges of a table's rows as float32, by pooling bags of one id on the host."""
    read = _blocks.reader(table.data)

    def unpack(rows: slice) -> tf.Tensor:
        with tf.device(_blocks.HOST):
            matrix = Matrix(tf.identity(read(rows)), table.bits, table.dim)
            ids = tf.range(rows.stop - rows.start)[:, None]
            return pool_group([(matrix, Bags(ids, [], None, tf.float32))])[0]

    return unpack


def pack(params: TensorLike, bits: int, name: str | None = None) -> tuple[tf.Tensor, int]:
    """The quantized rows of a table, and its width."""
    if isinstance(params, QuantizedTable):
        raise TypeError(f"params is already quantized: {params!r}")
    table = table_of_floats("params", params)
    (values,) = table.variables
    dim = values.shape.with_rank(2)[1]
    if not dim:
        raise ValueError(f"params must have a known width above 0, but has shape {values.shape}")
    # The kernel reaches host memory only, so it gets a copy of a variable that is elsewhere.
    is_elsewhere = isinstance(values, tf.Variable) and not _internals.is_on_host(values)
    source = tf.convert_to_tensor(values) if is_elsewhere else table.matrix().source
    with tf.device(_blocks.HOST) if is_elsewhere else contextlib.nullcontext():
        data = ops.tf_ops_quantize_table(source, dtype=table.dtype, bits=bits, name=name)
    data.set_shape([None, row_bytes(dim, bits)])
    return data, dim


def quantize_table(params: TensorLike, bits: int = 8, name: str | None = None) -> QuantizedTable:
    """Packs each row of a table into integer codes, with a scale and an offset of its own.

    >>> table = tf_ops.quantize_table([[0.0, 1.2, 15.0], [-1.0, -1.0, -1.0]], bits=4)
    >>> tf_ops.embedding_bag(table, [[0, 1]]).numpy().tolist()
    [[-1.0, 0.0, 14.0]]

    Args:
        params: Tensor, array or variable of any float type. The table, `[rows, dim]`.
        bits: Integer. The size of a code, 8 or 4. Defaults to 8.
        name: String. A name for the op. Defaults to None.

    Returns:
        A `QuantizedTable`. `embedding_bag` and `grouped_embedding_bag` pool it into float32.

    Raises:
        TypeError: If `params` is not of a float type, or is quantized already.
        ValueError: If `params` is not a matrix of a known width, or `bits` is not 8 or 4.
        tf.errors.InvalidArgumentError: If a row holds NaN or infinity, or its range does not fit
            in float32.
    """
    data, dim = pack(params, _bits(bits), name)
    if tf.executing_eagerly():  # Graphs would copy a tensor, and checkpoints would leave it out.
        data = tf.Variable(data, trainable=False, name="quantized_table")
    return QuantizedTable(data, dim, bits)
