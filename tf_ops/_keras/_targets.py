"""Puts gold tags and sample weights, as Keras hands them over, on the steps that they belong to."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops._tensors import TensorLike, _arguments, _inputs
from tf_ops._tensors._checks import checked, shape_of, text


class Steps(NamedTuple):
    """The steps for which a model gives tags."""

    kept: tf.Tensor  # [B, T]
    is_masked: Any = True  # Where this is false, a kept step may be padding. It is a scalar or [B].
    lengths: tf.Tensor | None = None  # Rows have these if they were ragged before their padding.


def tag_rows(name: str, given: TensorLike) -> TensorLike:
    """Dense or ragged tags `[B, T]`. Floats stay floats, and others become int64."""
    tags = _arguments.tensor(name, given, tf.int64)
    if not tags.dtype.is_floating:
        tags = tags if tags.dtype.is_bool else _arguments.integers(name, tags)
        tags = _arguments.cast(tags, tf.int64)
    tags = _inputs.with_known_rank(tags, 2)
    if tags.shape.rank == 3 and tags.shape[-1] == 1:
        tags = tf.squeeze(tags, [2])
    _arguments.check_layout(name, tags, "dense", "ragged")
    _arguments.check_rank(name, tags, 2)
    return tags


def padded(tags: TensorLike) -> tf.Tensor:
    return tags.to_tensor(-1) if isinstance(tags, tf.RaggedTensor) else tags


class Gold:
    """Gold `tags` `[B, T]` for the given steps, with -1 at a step that has none.

    A row with as many tags as kept steps goes to those steps. Any other row goes by position, and
    what it has beyond the steps, or the steps beyond it, must be padding.
    """

    def __init__(self, name: str, given: TensorLike, steps: Steps) -> None:
        self._rows = rows = tag_rows(name, given)
        self._sources, kept = None, steps.kept
        _arguments.check_shape(name, rows, [kept.shape[0], None])
        self._given = tags = padded(rows)
        (count, width), (batch, length) = (tf.unstack(shape_of(x), 2) for x in (tags, kept))
        message = f"{name} must have a tag for each step, but its "
        is_ragged = isinstance(rows, tf.RaggedTensor)
        if not is_ragged and tags.shape[1] is not None and tags.shape[1] == kept.shape[1]:
            self.tags = _inputs.match(message + "shape", shape_of(tags), shape_of(kept), tags)
            return

        counts = tf.cast(rows.row_lengths(), tf.int64) if is_ragged else tf.fill([count], width)
        counts = _inputs.match(message + "shape", count[None], batch[None], counts)
        ones = tf.cast(kept, tf.int64)
        kept_counts = tf.reduce_sum(ones, 1)
        is_packed = counts == kept_counts
        if is_ragged and steps.lengths is not None:
            wanted = tf.where(is_packed, counts, tf.cast(steps.lengths, tf.int64))
            counts = _inputs.match(message + "row_lengths", counts, wanted, counts)
        in_order = tf.where(kept, tf.cumsum(ones, 1, exclusive=True), width)
        sources = tf.where(is_packed[:, None], in_order, tf.range(length))
        has_tag = sources < counts[:, None]
        self._sources = tf.where(has_tag, sources, width)

        lacks = tf.reduce_any(kept & ~has_tag, 1) & (steps.is_masked if is_ragged else True)
        is_beyond = tf.range(width) >= length
        bad = lacks | tf.reduce_any(is_beyond & _is_read(tags), 1)
        if not is_ragged and tf.executing_eagerly() and np.any(bad):
            raise ValueError(
                f"{name} must have shape {kept.shape}, but has shape {tags.shape}; widths may "
                "differ only by padding, whose tags are negative"
            )

        def describe(i: tf.Tensor) -> tuple[Any, ...]:
            fewer = text(kept_counts[i], " steps that are not padding")
            more = text("only ", length, " steps; a tag beyond them must be negative")
            has = f"{name} must have a tag for each step, but {name}[", i, "] has ", counts[i]
            return *has, " tags for ", tf.where(lacks[i], fewer, more)

        self.tags = checked(self._placed(tags, -1), bad, describe, bad[:, None])
        self.tags.set_shape(kept.shape)

    def _placed(self, x: tf.Tensor, fill: int) -> tf.Tensor:
        if self._sources is None:
            return x
        x = tf.pad(x, [[0, 0], [0, 1]], constant_values=fill)
        return tf.gather(x, self._sources, batch_dims=1)

    def weights(self, given: TensorLike, dtype: tf.DType) -> tf.Tensor:
        """A weight for each of `tags`. Weights in the layout of the given tags move with them."""
        weights = _arguments.floats("sample_weight", given, dtype)
        _arguments.check_rank("sample_weight", weights, 0, 1, 2)
        if isinstance(weights, tf.RaggedTensor):
            return self._placed(weights.to_tensor(shape=tf.shape(self._given)), 0)
        if weights.shape.rank == 1:  # Plain broadcasting would spread [B] along the steps.
            weights = weights[:, None]
        if isinstance(self._rows, tf.RaggedTensor):
            return tf.broadcast_to(weights, tf.shape(self.tags))
        return self._placed(tf.broadcast_to(weights, tf.shape(self._given)), 0)


def _is_read(tags: tf.Tensor) -> tf.Tensor:
    """Any number up to -1 hides its step, but NaN must not."""
    return (tags > -1) | tf.math.is_nan(tags) if tags.dtype.is_floating else tags >= 0


def checked_tags(name: str, tags: tf.Tensor, read: TensorLike) -> tf.Tensor:
    """Dense tags as int64. Those that count must be whole numbers."""
    return _arguments.whole_numbers(name, tags, _is_read(tags) & read)
