"""The tokenizer: see cc/lib/tokenize/tokenize.h."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._portable._tensors._rows import Rows, previous, row_ids, splits_of
from tf_ops._tensors._checks import checked, differs, flat, shape_of

_WHITE_SPACE = [*range(0x09, 0x0E), 0x20, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B)]
_WHITE_SPACE += [0x2028, 0x2029, 0x202F, 0x205F, 0x3000]
_ILL_FORMED = 0xD800  # No UTF-8 decodes to a surrogate.


def tokenize_from_logits(
    strings: tf.Tensor,
    logits: tf.Tensor,
    row_splits: list[tf.Tensor],
    values_name: str,
    **options: Any,
) -> tuple[tf.Tensor, ...]:
    shape = flat(shape_of(logits))
    message = "logits must end in an axis of 2, (split, merge), but has shape "
    logits = checked(logits, shape[-1] != 2, lambda _: (message, shape))
    rows = Rows("logits", logits, row_splits, 1, values_name)

    def splits_at(positions: tf.Tensor) -> tf.Tensor:
        pairs = tf.gather(rows.values, positions)
        split, merge = pairs[:, 0], pairs[:, 1]

        def describe(i: tf.Tensor) -> tuple[Any, ...]:
            return rows.where(positions[i]), " = (", split[i], ", ", merge[i], ") must not hold NaN"

        return checked(split > merge, tf.math.is_nan(split) | tf.math.is_nan(merge), describe)

    return _tokenize(strings, rows, splits_at, **options)


def tokenize_from_labels(
    strings: tf.Tensor,
    labels: tf.Tensor,
    row_splits: list[tf.Tensor],
    values_name: str,
    negative_merges: bool = False,
    **options: Any,
) -> tuple[tf.Tensor, ...]:
    rows = Rows("labels", labels, row_splits, 0, values_name)
    why = " must be 0 (split) or positive (merge); a decoder gives -1 where it finds no legal path"

    def splits_at(at: tf.Tensor) -> tf.Tensor:
        read = tf.gather(rows.values, at)
        if negative_merges:
            return read == 0
        return checked(read == 0, read < 0, lambda i: (rows.where(at[i]), " = ", read[i], why))

    return _tokenize(strings, rows, splits_at, **options)


def _tokenize(
    strings: tf.Tensor,
    rows: Rows,
    splits_at: Callable[[tf.Tensor], tf.Tensor],
    *,
    force_split_at_break_character: Any,
    offset_unit: str,
    errors: str,
    out_splits_type: tf.DType,
) -> tuple[tf.Tensor, ...]:
    strings = _one_for_each_row(strings, rows)
    splits, codes, offsets = tf.raw_ops.UnicodeDecodeWithOffsets(
        input=strings, input_encoding="UTF-8", replacement_char=_ILL_FORMED
    )
    lengths, covered = splits[1:] - splits[:-1], rows.lengths

    def too_long(row: tf.Tensor) -> tuple[Any, ...]:
        where, has = rows.where_row(row), (" has ", lengths[row], " characters, but ")
        return "strings", where, *has, rows.name, where, " covers only ", covered[row]

    # `row` and `bounds` have an entry for each character. `bounds` index the joined text.
    row = row_ids(checked(splits, lengths > covered, too_long), splits[-1])
    text, string_bounds = tf.strings.reduce_join(strings), splits_of(tf.strings.length(strings))
    bounds = tf.concat([offsets + tf.gather(string_bounds, row), string_bounds[-1:]], 0)
    if errors == "strict":

        def ill_formed(i: tf.Tensor) -> tuple[Any, ...]:
            byte = tf.io.decode_raw(tf.strings.substr(text, bounds[i], tf.ones_like(i)), tf.uint8)
            endings = [f'{x:x}); errors="keep" accepts such text' for x in range(256)]
            where, ending = rows.where_row(row[i]), tf.gather(endings, tf.cast(byte[0], tf.int32))
            return "strings", where, " is not valid UTF-8 at byte ", offsets[i], " (0x", ending

        codes = checked(codes, codes == _ILL_FORMED, ill_formed)
    is_space = tf.scatter_nd([[x] for x in _WHITE_SPACE], [1] * len(_WHITE_SPACE), [0x3002])
    kept = tf.where(tf.gather(is_space, tf.minimum(codes, 0x3001)) == 0)[:, 0]

    # From here on, the vectors leave out whitespace.
    row = tf.gather(row, kept)
    places = kept - tf.gather(splits, row)
    opens = splits_at(tf.gather(rows.splits, row) + places) | (row != previous(row))
    opens |= (kept != previous(kept) + 1) & force_split_at_break_character
    firsts = tf.where(opens)[:, 0]
    lasts = tf.concat([firsts, shape_of(kept)], 0)[1:] - 1
    widths = tf.gather(bounds[1:] - bounds[:-1], kept)
    characters = tf.strings.substr(text, tf.gather(bounds, kept), widths)
    token_ids = tf.cumsum(tf.cast(opens, tf.int64)) - 1
    tokens = tf.strings.unsorted_segment_join(characters, token_ids, tf.size(firsts, tf.int64))
    starts = tf.gather(offsets, kept) if offset_unit == "byte" else places
    ends = starts + (widths if offset_unit == "byte" else 1)
    token_splits = rows.splits_of_ids(tf.gather(row, firsts), out_splits_type)
    if strings.shape[0] is not None:
        token_splits.set_shape([strings.shape[0] + 1])
    return flat(tokens), tf.gather(starts, firsts), tf.gather(ends, lasts), token_splits


def _one_for_each_row(strings: tf.Tensor, rows: Rows) -> tf.Tensor:
    shape, outer = flat(shape_of(strings)), flat(rows.outer)
    # Ragged strings and ragged decisions come flattened, and then only the counts can agree.
    flattened = strings.shape.rank == 1 or rows.is_ragged
    bad = tf.reduce_prod(shape) != rows.count if flattened else differs(shape, outer)
    has = f"{rows.name} must have a row for each string, but has "
    return checked(flat(strings), bad, lambda _: (has, outer, " rows for strings of shape ", shape))
