"""From word pieces to words."""

import warnings
from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._runtime import _internals, _library
from tf_ops._tensors import TensorLike, _arguments, _checks, _inputs
from tf_ops._tensors._checks import checked, flat, shape_of


class Words(NamedTuple):
    values: tf.Tensor
    mask: tf.Tensor


def to_words(
    values: TensorLike,
    word_ids: TensorLike,
    *,
    num_words: int | None = None,
    name: str | None = None,
) -> Words:
    """Picks each word's first piece. An encoder that ends in this tags words and not pieces.

    >>> values, mask = tf_ops.tagging.to_words([[9, 1, 2, 3]], [[-1, 0, 0, 1]], num_words=3)
    >>> values.numpy().tolist(), mask.numpy().tolist()
    ([[1, 3, 0]], [[True, True, False]])

    Args:
        values: Tensor `[B, T, ...]`, dense or ragged. The scores or the vector of each piece.
        word_ids: Integer tensor `[B, T]`, dense or ragged. The word of each piece, counted from 0
            in each row. It is negative for special pieces and for padding.
        num_words: Integer. The width `W` of the result, which XLA needs to know. Defaults to None,
            for the batch's largest number of words.
        name: String. A name for the ops. Defaults to None.

    Returns:
        A named tuple of dense `values` `[B, W, ...]` and their boolean `mask` `[B, W]`, which is
        also their Keras mask. A word without a piece is hidden by the mask, and holds zeros.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If `num_words` is negative, or the shapes do not fit each other.
        tf.errors.InvalidArgumentError: If a word id is `num_words` or more, or if the words without
            a piece would exceed `TF_OPS_MAX_EMPTY_ROWS`.
    """
    if num_words is not None:
        num_words = _arguments.integer("num_words", num_words, 0, tf.int32.max)
    elif _library.is_compiling():
        warnings.warn(
            "to_words has no num_words, so XLA compiles anew for nearly every batch; give it one, "
            "or compile the model with jit_compile=False",
            stacklevel=2,
        )
    with tf.name_scope(name or "to_words"):
        values, ids = _dense_pieces(values, word_ids)
        rows, steps = shape_of(ids)[0], shape_of(ids)[1]
        if num_words is None:
            last = tf.reduce_max(tf.pad(flat(ids), [[1, 0]], constant_values=-1))
        else:
            last, values = tf.constant(num_words - 1, tf.int64), _within(num_words, ids, values)
        spare = tf.cast(rows, tf.float64) * tf.cast(last - steps, tf.float64)
        before = ["word_ids or num_words asks for"]
        width = _checks.limited(last, "TF_OPS_MAX_EMPTY_ROWS", before, spare, "empty words") + 1

        first = _first_pieces(ids, width)
        first.set_shape([values.shape[0], num_words])

        one_step = tf.concat([[rows, 1], shape_of(values)[2:]], 0)
        spare_step = tf.ensure_shape(tf.zeros(one_step, values.dtype), [None, 1, *values.shape[2:]])
        found = tf.gather(tf.concat([values, spare_step], 1), first, batch_dims=1)
        mask = first < steps
    _internals.set_keras_mask(found, mask)
    return Words(found, mask)


def _first_pieces(ids: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    """`[B, width]`: the step at which each word begins, or the number of steps if it has none."""
    rows, steps = shape_of(ids)[0], shape_of(ids)[1]
    if _library.is_tracing("converted"):  # Other runtimes have no segment reductions.
        is_piece = tf.cast(ids[:, None] == tf.range(width)[:, None], tf.int32)
        return tf.cast(tf.reduce_sum(tf.cast(tf.cumsum(is_piece, 2) == 0, tf.int32), 2), tf.int64)
    # Segment reductions drop negative ids, and give a word without a piece the greatest value.
    is_word = (ids >= 0) & (ids < width)
    words = tf.where(is_word, tf.range(rows)[:, None] * width + ids, -1)
    places = tf.broadcast_to(tf.range(steps), shape_of(ids))
    first = tf.math.unsorted_segment_min(places, words, rows * width)
    return tf.reshape(tf.minimum(first, steps), [rows, width])


def _dense_pieces(given_values: TensorLike, word_ids: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
    """The values and int64 ids, padded to the same steps."""
    values = _inputs.with_known_rank(_arguments.tensor("values", given_values), 3)
    ids = _inputs.with_known_rank(_arguments.tensor("word_ids", word_ids, tf.int64), 2)
    _arguments.check_layout("values", values, "dense", "ragged")
    _arguments.check_layout("word_ids", ids, "dense", "ragged")
    _arguments.check_rank("word_ids", ids, 2)
    if values.shape.rank < 2:
        raise ValueError(f"values must be [batch, pieces, ...], but has shape {values.shape}")
    # Ids are floats where they come from a `keras.Input` without a dtype.
    ids = _arguments.integers("word_ids", _arguments.whole_numbers("word_ids", ids))
    ids = _arguments.cast(ids, tf.int64)
    if isinstance(values, tf.RaggedTensor):
        if isinstance(ids, tf.RaggedTensor):
            message = "word_ids must have an id for each piece, but its row_lengths"
            found, wanted = (tf.cast(x.row_lengths(), tf.int64) for x in (ids, values))
            ids = ids.with_values(_inputs.match(message, found, wanted, ids.values))
        values = values.to_tensor()
    steps = shape_of(values)[:2]
    if isinstance(ids, tf.RaggedTensor):
        ids = ids.to_tensor(-1, tf.maximum(ids.bounding_shape(out_type=tf.int64), steps * [0, 1]))
    _arguments.check_shape("word_ids", ids, values.shape[:2])
    return values, _checks.with_shape("word_ids", ids, "the pieces", steps)


def _within(num_words: int, ids: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`values`, once no word is seen to be cut off."""

    def describe(i: tf.Tensor) -> tuple[Any, ...]:
        index = _checks.coordinates(i, shape_of(ids))
        return "word_ids", index, " = ", flat(ids)[i], f" is not below num_words = {num_words}"

    bad = ids >= num_words
    row_is_bad = tf.reshape(tf.reduce_any(bad, 1), [-1, *[1] * (values.shape.rank - 1)])
    return checked(values, bad, describe, row_is_bad)
