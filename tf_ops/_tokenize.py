"""Cuts strings into tokens where a model says so."""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._runtime._library import ops
from tf_ops._tensors import TensorLike, _arguments, _inputs

tf.no_gradient("TfOpsTokenizeFromLogits")
tf.no_gradient("TfOpsTokenizeFromLabels")


class Tokens(NamedTuple):
    tokens: tf.RaggedTensor
    starts: tf.RaggedTensor
    ends: tf.RaggedTensor


def tokenize_from_logits(
    strings: TensorLike,
    logits: TensorLike,
    *,
    force_split_at_break_character: TensorLike = True,
    offset_unit: str = "byte",
    errors: str = "keep",
    name: str | None = None,
) -> Tokens:
    """Starts a token at each character whose split logit is greater than its merge logit.

    >>> split, merge = [1.0, 0.0], [0.0, 1.0]
    >>> tf_ops.tokenize_from_logits(["itis"], [[split, merge, split, merge]]).tokens.to_list()
    [[b'it', b'is']]

    Args:
        strings: String tensor of any rank, dense or ragged. UTF-8 text.
        logits: Float tensor `[*strings.shape, characters, 2]`, dense or ragged. The pair (split,
            merge) for each character. Those of whitespace, and those past a string's end, are not
            read.
        force_split_at_break_character: Boolean or scalar tensor. Whether whitespace always ends a
            token. It is never part of one. Defaults to True.
        offset_unit: String. What offsets count: "byte" or "char". Defaults to "byte".
        errors: String. "keep" leaves ill-formed UTF-8 in the tokens, and "strict" raises on it.
            Defaults to "keep".
        name: String. A name for the op. Defaults to None.

    Returns:
        A named tuple of ragged `(tokens, starts, ends)`, each `[*strings.shape, None]`. Ends are
        exclusive.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If the shapes do not fit each other, or an option is unknown.
        tf.errors.InvalidArgumentError: If a string has more characters than logits, a logit that is
            read is NaN, or `errors` is "strict" and the text is ill-formed.
    """
    options = _options(force_split_at_break_character, offset_unit, errors)
    return _tokenize(strings, "logits", logits, name=name, **options)


def tokenize_from_labels(
    strings: TensorLike,
    labels: TensorLike,
    *,
    force_split_at_break_character: TensorLike = True,
    offset_unit: str = "byte",
    errors: str = "keep",
    name: str | None = None,
) -> Tokens:
    """Starts a token at each character whose label is 0.

    >>> tf_ops.tokenize_from_labels(["itis"], [[0, 1, 0, 1]]).ends.to_list()
    [[2, 4]]

    Args:
        strings: String tensor of any rank, dense or ragged. UTF-8 text.
        labels: Integer tensor `[*strings.shape, characters]`, dense or ragged. 0 starts a token,
            and a positive label continues one. Those of whitespace, and those past a string's end,
            are not read.
        force_split_at_break_character: Boolean or scalar tensor. Whether whitespace always ends a
            token. It is never part of one. Defaults to True.
        offset_unit: String. What offsets count: "byte" or "char". Defaults to "byte".
        errors: String. "keep" leaves ill-formed UTF-8 in the tokens, and "strict" raises on it.
            Defaults to "keep".
        name: String. A name for the op. Defaults to None.

    Returns:
        A named tuple of ragged `(tokens, starts, ends)`, each `[*strings.shape, None]`. Ends are
        exclusive.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If the shapes do not fit each other, or an option is unknown.
        tf.errors.InvalidArgumentError: If a string has more characters than labels, `errors` is
            "strict" and the text is ill-formed, or a label that is read is negative, which is how a
            decoder says that it found no path.
    """
    options = _options(force_split_at_break_character, offset_unit, errors)
    return _tokenize(strings, "labels", labels, name=name, **options)


def split_merge_tokenize(
    strings: TensorLike, labels: TensorLike, force_split_at_break_character: TensorLike
) -> Tokens:
    """Tokenizes for `SplitMergeTokenizer`. `.keras` files store this function's name."""
    options = _options(force_split_at_break_character, "byte", "keep")
    return _tokenize(strings, "labels", labels, negative_merges=True, **options)


def _labels(given: TensorLike) -> TensorLike:
    x = _arguments.discrete("labels", given, tf.int64)
    if x.dtype == tf.uint64:  # Every label but 0 merges, even one that int64 cannot hold.
        x = _arguments.cast(_arguments.cast(x, tf.bool), tf.int32)
    return _arguments.integers("labels", x)


def _decisions(kind: str, given: TensorLike, strings: TensorLike) -> TensorLike:
    """The logits or the labels, as a dense or ragged tensor."""
    x = _arguments.floats(kind, given) if kind == "logits" else _labels(given)
    _arguments.check_layout(kind, x, "dense", "ragged")
    if isinstance(given, list | tuple):  # Only lists need the shape, which is slow if ragged.
        shape = [*(strings.shape or []), None] + [2] * (kind == "logits")
        x = _arguments.with_hidden_axes(given, x, shape)
    if kind == "labels":
        return x
    x = _inputs.with_dense_last_axis(kind, x, width=2)
    if x.shape.rank and x.shape[-1] not in (2, None):
        raise ValueError(
            f"logits must end in an axis of 2, (split, merge), but has shape {x.shape}"
        )
    return x


def _options(force_split: TensorLike, offset_unit: str, errors: str) -> dict[str, Any]:
    force = "force_split_at_break_character"
    if not isinstance(force_split, bool):  # The op converts a plain bool more quickly.
        force_split = _arguments.dense(force, _arguments.booleans(force, force_split), 0)
    return {
        force: force_split,
        "offset_unit": _arguments.choice("offset_unit", offset_unit, ("byte", "char")),
        "errors": _arguments.choice("errors", errors, ("keep", "strict")),
    }


def _starts_with(shape: tf.TensorShape, outer: tf.TensorShape, more_axes: int) -> bool:
    """Whether `shape` may be `outer` followed by `more_axes`. Both ranks are known."""
    sizes = zip(shape.as_list(), outer.as_list(), strict=False)
    return shape.rank == outer.rank + more_axes and all(a == b or None in (a, b) for a, b in sizes)


def _tokenize(strings: TensorLike, kind: str, decisions: TensorLike, **options: Any) -> Tokens:
    """Runs the op for `kind`, which is "logits" or "labels"."""
    strings = _arguments.strings("strings", strings)
    _arguments.check_layout("strings", strings, "dense", "ragged")
    decisions = _decisions(kind, decisions, strings)
    item_rank = int(kind == "logits")
    known_rank = _arguments.rank_of(decisions)
    likely_rank = max(0, known_rank - item_rank - 1) if known_rank else 1
    strings = _inputs.with_known_rank(strings, likely_rank)
    rank = strings.shape.rank
    decisions = _inputs.with_known_rank(decisions, rank + 1 + item_rank)
    if not _starts_with(decisions.shape, strings.shape, 1 + item_rank):
        raise ValueError(
            f"{kind} must have the shape of strings, {strings.shape}, followed by "
            f"{'(characters, 2)' if item_rank else 'characters'}, but has shape {decisions.shape}"
        )

    flat_strings = _arguments.flat_values(strings)
    if rank > 1 and "ragged" in (_arguments.layout(strings), _arguments.layout(decisions)):
        # The kernel sees both flattened, and can compare only their counts.
        both = (_inputs.as_ragged(x, rank - 1) for x in (decisions, strings))
        given, wanted = (x.nested_row_splits[: rank - 1] for x in both)
        message = f"{kind} must have a row for each of strings, but {kind}"
        flat_strings = _inputs.match_splits(message, given, wanted, tf.reshape(flat_strings, [-1]))
    outputs = getattr(ops, f"tf_ops_tokenize_from_{kind}")(
        flat_strings,
        *_inputs.rows(kind, decisions, item_rank),
        out_splits_type=_inputs.splits_type(strings),
        values_name=_inputs.values_name(decisions, item_rank),
        **options,
    )
    return Tokens(*_inputs.ragged_results(outputs, strings, rank))
