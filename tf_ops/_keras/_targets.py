"""Tags and sample weights, in the forms in which Keras hands them to losses and metrics."""

import tensorflow as tf

from tf_ops._tensors import TensorLike, _arguments, _inputs


def padded_tags(
    name: str, given: TensorLike, like: tf.Tensor | None = None, lengths: tf.Tensor | None = None
) -> tf.Tensor:
    """Dense tags `[B, T]`, with the first two axes of `like`. Floats stay floats.

    Ragged rows are padded with -1, and must have the `lengths` that `like` had before its padding.
    """
    tags = _arguments.tensor(name, given, tf.int64)
    if not tags.dtype.is_floating:
        tags = tags if tags.dtype.is_bool else _arguments.integers(name, tags)
        tags = _arguments.cast(tags, tf.int64)
    tags = _inputs.with_known_rank(tags, 2)
    if tags.shape.rank == 3 and tags.shape[-1] == 1:
        tags = tf.squeeze(tags, [2])
    _arguments.check_layout(name, tags, "dense", "ragged")
    _arguments.check_rank(name, tags, 2)
    if like is None:
        return tags.to_tensor(-1) if isinstance(tags, tf.RaggedTensor) else tags
    shape = tf.shape(like, tf.int64)[:2]
    message = f"{name} must have a tag for each step, but its "
    if isinstance(tags, tf.RaggedTensor):
        if lengths is not None:
            found, wanted = (tf.cast(x, tf.int64) for x in (tags.row_lengths(), lengths))
            shape = _inputs.match(message + "row_lengths", found, wanted, shape)
        width = tf.maximum(tags.bounding_shape(1, out_type=tf.int64), shape[1])
        tags = tags.to_tensor(-1, shape=tf.stack([tags.nrows(tf.int64), width]))
    _arguments.check_shape(name, tags, like.shape[:2])
    return _inputs.match(message + "shape", tf.shape(tags, tf.int64), shape, tags)


def checked_tags(name: str, tags: tf.Tensor, read: TensorLike) -> tf.Tensor:
    """`padded_tags` as int64. Any float up to -1 hides its step, but NaN must not."""
    if tags.dtype.is_floating:
        read = ((tags > -1) | tf.math.is_nan(tags)) & read
    return _arguments.whole_numbers(name, tags, read)


def step_weights(given: TensorLike, tags: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """A weight for each of `tags`. Plain broadcasting would spread `[B]` along the steps."""
    weights = _arguments.floats("sample_weight", given, dtype)
    _arguments.check_rank("sample_weight", weights, 0, 1, 2)
    if isinstance(weights, tf.RaggedTensor):
        return weights.to_tensor(shape=tf.shape(tags))
    return tf.broadcast_to(weights[:, None] if weights.shape.rank == 1 else weights, tf.shape(tags))
