"""Tags and sample weights, in the forms in which Keras hands them to losses and metrics."""

import tensorflow as tf

from tf_ops import _arguments, _inputs
from tf_ops._arguments import TensorLike


def padded_tags(name: str, given: TensorLike, like: tf.Tensor | None = None) -> tf.Tensor:
    """int64 `[B, T]`, with the first two axes of `like`. Ragged rows are padded with -1."""
    tags = _arguments.cast(_arguments.tensor(name, given), tf.int64)  # Keras may pass floats.
    tags = _inputs.with_known_rank(tags, 2)
    if tags.shape.rank == 3 and tags.shape[-1] == 1:
        tags = tf.squeeze(tags, [2])
    _arguments.check_layout(name, tags, "dense", "ragged")
    _arguments.check_rank(name, tags, 2)
    if like is None:
        return tags.to_tensor(-1) if isinstance(tags, tf.RaggedTensor) else tags
    shape = tf.shape(like, tf.int64)[:2]
    if isinstance(tags, tf.RaggedTensor):
        width = tf.maximum(tags.bounding_shape(1, out_type=tf.int64), shape[1])
        tags = tags.to_tensor(-1, shape=tf.stack([tags.nrows(tf.int64), width]))
    _arguments.check_shape(name, tags, like.shape[:2])
    message = f"{name} must have a tag for each step, but its shape"
    return _inputs.match(message, tf.shape(tags, tf.int64), shape, tags)


def step_weights(given: TensorLike, tags: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """A weight for each of `tags`. Plain broadcasting would take the rows' as the steps'."""
    weights = _arguments.floats("sample_weight", given, dtype)
    _arguments.check_rank("sample_weight", weights, 0, 1, 2)
    if isinstance(weights, tf.RaggedTensor):
        return weights.to_tensor(shape=tf.shape(tags))
    return tf.broadcast_to(weights[:, None] if weights.shape.rank == 1 else weights, tf.shape(tags))
