"""Turns serialized `tf.train.Example`s into a model's input."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_ops._export._padding import WeightsOf, padding_of
from tf_ops._export._signature import leaf_names, names_of_specs

SPEC = tf.TensorSpec([None], tf.string, "examples")
_FEATURES = (
    tf.io.FixedLenFeature,
    tf.io.FixedLenSequenceFeature,
    tf.io.RaggedFeature,
    tf.io.SparseFeature,
    tf.io.VarLenFeature,
)


def parser(
    model: keras.Model, specs: Any, names: list[str], examples: bool | Mapping[str, Any]
) -> Callable[[tf.Tensor], Any]:
    """The function from a batch of Examples to tensors that fit `specs`."""
    keys = leaf_names(specs, "input", names_of_specs(specs, names))
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"two features of the examples would both be named {repeated[0]!r}")
    leaves = dict(zip(keys, keras.tree.flatten_with_path(specs), strict=True))
    if isinstance(examples, Mapping):
        features = _checked(examples, keys)
    else:
        features = {key: _feature(key, spec) for key, (_, spec) in leaves.items()}

    def parse(serialized: tf.Tensor) -> Any:
        parsed = tf.io.parse_example(serialized, features)
        by_path, tensors = {path: key for key, (path, _) in leaves.items()}, []
        for key, (path, spec) in leaves.items():
            x, is_padded = parsed[key], isinstance(spec, tf.TensorSpec)
            is_padded &= not isinstance(x, tf.Tensor)
            padding = padding_of(model, specs, path) if is_padded else None
            if isinstance(padding, WeightsOf):
                ids = by_path[padding.ids]
                x, padding = _one_for_each(key, x, ids, parsed[ids]), 0
            tensors.append(_fitted(key, x, spec, padding))
        return keras.tree.pack_sequence_as(specs, tensors)

    return parse


def _checked(examples: Mapping[str, Any], keys: list[str]) -> dict[str, Any]:
    for key, feature in examples.items():
        if not isinstance(feature, _FEATURES):
            raise TypeError(
                f"examples[{key!r}] must be a feature spec such as tf.io.FixedLenFeature, but is "
                f"{feature!r}"
            )
    if set(examples) != set(keys):
        raise ValueError(
            f"examples must have a feature spec for each of the inputs {keys}, but has "
            f"{list(examples)}"
        )
    # Both read a plain list, and the ragged form converts to every layout.
    return {
        key: tf.io.RaggedFeature(x.dtype) if isinstance(x, tf.io.VarLenFeature) else x
        for key, x in examples.items()
    }


def _feature(key: str, spec: Any) -> Any:
    """The feature for an input. An Example holds flat lists of int64, float32 and bytes."""
    is_tensor = isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec)
    if is_tensor and spec.shape.rank and not spec.dtype.is_complex:
        dtype = tf.float32 if spec.dtype.is_floating else tf.int64
        dtype = tf.string if spec.dtype == tf.string else dtype
        if isinstance(spec, tf.TensorSpec) and spec.shape[1:].is_fully_defined():
            return tf.io.FixedLenFeature(spec.shape[1:], dtype)
        if _is_one_list_each(spec):
            return tf.io.RaggedFeature(dtype)
    raise ValueError(
        f"examples = True reads each example's {key!r} from one flat list, which cannot describe "
        f"{spec}; give a dict of feature specs, such as tf.io.RaggedFeature with partitions"
    )


def _is_one_list_each(spec: Any) -> bool:
    """Whether a list's length tells the shape of one example."""
    if isinstance(spec, tf.SparseTensorSpec):
        return spec.shape.rank == 2
    is_flat = getattr(spec, "ragged_rank", 1) == 1 and (spec.shape.rank or 0) >= 2
    return is_flat and spec.shape[2:].is_fully_defined()


def _one_for_each(key: str, weights: Any, ids_key: str, ids: Any) -> Any:
    """Once both are padded, a weight that is missing would pass for a zero."""
    if not all(isinstance(x, tf.RaggedTensor) for x in (weights, ids)):
        return weights
    message = f"each example's feature {key} must have a value for each of {ids_key}"
    lengths = [tf.cast(x.row_lengths(), tf.int64) for x in (weights, ids)]
    return weights.with_flat_values(_provided(tf.equal(*lengths), message, weights.flat_values))


def _fitted(key: str, x: Any, spec: Any, padding: Any) -> Any:
    """A parsed feature in the type, layout and shape of `spec`."""
    misfit = ValueError(
        f"examples[{key!r}] gives {tf.type_spec_from_value(x)}, but the model takes {spec}"
    )
    kinds = {(t == tf.string, t.is_floating) for t in (x.dtype, spec.dtype)}
    if len(kinds) > 1:
        raise misfit
    if isinstance(x, tf.SparseTensor):
        x = x.with_values(_cast(key, x.values, spec.dtype))
    else:
        x = tf.ragged.map_flat_values(lambda values: _cast(key, values, spec.dtype), x)

    if isinstance(x, tf.Tensor) and x.shape.rank == 1 and spec.shape.rank == 2:
        x = x[:, None]
    if isinstance(x, tf.RaggedTensor) and x.shape.rank == 2 and _is_one_list_each(spec):
        x = _in_steps(key, x, spec.shape[1:])
    if not spec.shape.is_compatible_with(x.shape):
        raise misfit
    x = _in_layout(key, x, spec, padding)
    parts, wanted = (tf.nest.flatten(y, expand_composites=True) for y in (x, spec))
    if len(parts) != len(wanted):
        raise misfit
    parts = [tf.ensure_shape(part, y.shape) for part, y in zip(parts, wanted, strict=True)]
    return tf.nest.pack_sequence_as(spec, parts, expand_composites=True)


def _cast(key: str, values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    if values.dtype == dtype or dtype.is_floating:
        return tf.cast(values, dtype)
    narrow = tf.cast(values, dtype)
    fits = tf.cast(narrow, values.dtype) == values
    return _provided(fits, f"feature {key} has a value that is no {dtype.name}", narrow)


def _in_steps(key: str, lists: tf.RaggedTensor, shape: tf.TensorShape) -> tf.RaggedTensor:
    """Cuts each list into steps of `shape[1:]`."""
    if shape.rank == 1:
        return lists
    size = shape[1:].num_elements()
    message = f"the number of values of feature {key} must be a multiple of {size}"
    values = _provided(lists.row_splits % size == 0, message, lists.values)
    steps = tf.reshape(values, [-1, *shape[1:]])
    return tf.RaggedTensor.from_row_splits(steps, lists.row_splits // size, validate=False)


def _in_layout(key: str, x: Any, spec: Any, padding: Any) -> Any:
    length = spec.shape[1] if (spec.shape.rank or 0) > 1 else None
    if isinstance(x, tf.SparseTensor):
        if isinstance(spec, tf.SparseTensorSpec):
            return x
        x = tf.sparse.to_dense(x, None if padding is None else tf.constant(padding, x.dtype))
    if isinstance(spec, tf.TensorSpec):
        return x if isinstance(x, tf.Tensor) else _dense(key, x, length, padding)
    if isinstance(x, tf.Tensor):
        x = tf.RaggedTensor.from_tensor(x, ragged_rank=getattr(spec, "ragged_rank", 1))
    if isinstance(spec, tf.RaggedTensorSpec):
        x = x if length is None else _of_length(key, x, length, tf.equal, "exactly")
        return x.with_row_splits_dtype(spec.row_splits_dtype)
    if length is None:
        return x.to_sparse()
    x = _of_length(key, x, length, tf.less_equal, "at most").to_sparse()
    shape = tf.tensor_scatter_nd_update(x.dense_shape, [[1]], tf.constant([length], tf.int64))
    return tf.SparseTensor(x.indices, x.values, shape)


def _dense(key: str, x: tf.RaggedTensor, length: int | None, padding: Any) -> tf.Tensor:
    """Pads only with what the model ignores. Otherwise a result would depend on its batch."""
    shape = [None, length, *x.shape[2:]]
    if padding is not None:
        x = x if length is None else _of_length(key, x, length, tf.less_equal, "at most")
        return x.to_tensor(tf.constant(padding, x.dtype), shape=shape)
    dense = (x if length is None else _of_length(key, x, length, tf.equal, "exactly")).to_tensor()
    message = (
        f"the examples differ in the length of feature {key}, and the model's padding is not "
        "known; export it with tf.io.FixedLenSequenceFeature(..., allow_missing=True, "
        "default_value=padding) in `examples`, or send examples of one length"
    )
    return _provided(tf.size(dense) == tf.size(x.flat_values), message, dense)


def _of_length(
    key: str, x: tf.RaggedTensor, length: int, compare: Any, words: str
) -> tf.RaggedTensor:
    message = f"each example's feature {key} must have a length of {words} {length}"
    return x.with_flat_values(_provided(compare(x.row_lengths(), length), message, x.flat_values))


def _provided(conditions: tf.Tensor, message: str, x: tf.Tensor) -> tf.Tensor:
    # TensorFlow would put a backslash before each quote in the message.
    check = tf.raw_ops.Assert(condition=tf.reduce_all(conditions), data=[message])
    with tf.control_dependencies([check]):
        return tf.identity(x)
