"""The functions of `tf_ops.tagging`."""

import inspect
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops._runtime._library import ops
from tf_ops._tensors import TensorLike, _arguments, _inputs

tf.no_gradient("TfOpsTagSpans")

# These are the bits of Role in cc/lib/sequence/spans.h.
_BEGINS, _CONTINUES, _EXTENDS, _ENDS, _PARTS = 1, 2, 4, 8, 16
_FIRST, _MIDDLE = _BEGINS | _EXTENDS, _CONTINUES | _EXTENDS
_LAST, _SINGLE = _CONTINUES | _ENDS, _BEGINS | _ENDS
_ROLES = {
    "BIO": {"B": _FIRST | _SINGLE, "I": _MIDDLE | _LAST},
    "BIOES": {"B": _FIRST, "I": _MIDDLE, "E": _LAST, "S": _SINGLE},
    "BILOU": {"B": _FIRST, "I": _MIDDLE, "L": _LAST, "U": _SINGLE},
    "BMES": {"B": _FIRST, "M": _MIDDLE, "E": _LAST, "S": _SINGLE},
    "IO": {"I": _FIRST | _LAST},
    "IOB1": {"I": _FIRST | _LAST, "B": _FIRST | _SINGLE | _PARTS},
}


class Spans(NamedTuple):
    starts: TensorLike
    ends: TensorLike
    types: TensorLike


class Scheme:
    """The role that each label has in a span, and the number of its type.

    Unless it is `strict`, every label but "O" can begin and end a span, as in conlleval.
    """

    def __init__(self, labels: Iterable[str], scheme: str, strict: bool = True) -> None:
        prefixes = _ROLES[_arguments.choice("scheme", scheme, list(_ROLES))]
        strict = _arguments.flag("strict", strict)
        if not strict:
            prefixes = {prefix: (role | _SINGLE) & ~_PARTS for prefix, role in prefixes.items()}
        self.labels = _label_names(labels)
        roles, types = [], []
        for i, label in enumerate(self.labels):
            prefix, dash, kind = label.partition("-")
            if label != "O" and (prefix not in prefixes or (dash and not kind)):
                raise ValueError(
                    f"labels[{i}] = {label!r} does not fit the scheme {scheme}: a label is 'O', or "
                    f"one of {', '.join(prefixes)}, alone or with a type as in 'B-PER'"
                )
            roles.append(prefixes.get(prefix, 0))
            types.append(kind)
        self.type_names = sorted(set(types))
        self.roles = np.array(roles, np.int64)
        self.types = np.array([self.type_names.index(kind) for kind in types], np.int64)
        if strict:
            _warn_of_types_without_spans(self.labels, scheme)


def _types_without_spans(labels: list[str], scheme: str) -> list[str]:
    """The types of which no well-formed span can be made. The labels must fit the scheme."""
    bits: dict[str, int] = {}
    for prefix, _, kind in (label.partition("-") for label in labels if label != "O"):
        role = _ROLES[scheme][prefix]
        # A tag that parts two spans needs another tag to make the first of them.
        bits[kind] = bits.get(kind, 0) | (0 if role & _PARTS else role)
    return sorted(kind for kind, roles in bits.items() if roles & _SINGLE != _SINGLE)


def _warn_of_types_without_spans(labels: list[str], scheme: str) -> None:
    lost = _types_without_spans(labels, scheme)
    if not lost:
        return
    used = {label[0] for label in labels} - {"O"}
    fitting = [x for x in _ROLES if used <= set(_ROLES[x]) and not _types_without_spans(labels, x)]
    fix = f"The labels fit {' or '.join(map(repr, fitting))}" if fitting else "Add what is missing"
    warnings.warn(
        f"labels cannot form a span of type {' or '.join(map(repr, lost))} under the scheme "
        f"{scheme}. {fix}. Where I begins a span, the scheme is 'IO', or 'IOB1' if B parts two "
        "spans of one type.",
        stacklevel=_level_of_user(),
    )


def _level_of_user() -> int:
    """The caller's `stacklevel` for the nearest frame outside this package and its frameworks."""
    level, frame = 0, inspect.currentframe()
    while frame and (
        frame.f_globals.get("__name__", "").partition(".")[0] in ("tf_ops", "tensorflow", "keras")
        or "__autograph_generated_file" in frame.f_code.co_filename
    ):
        level, frame = level + 1, frame.f_back
    return level


def _label_names(labels: Iterable[str]) -> list[str]:
    known = tf.get_static_value(labels) if tf.is_tensor(labels) else labels
    # A set or a dict does not say which label has which tag.
    if isinstance(known, Iterable) and not isinstance(known, str | bytes | set | frozenset | dict):
        names = list(known)
        if all(isinstance(name, str | bytes) for name in names):
            return [str(tf.compat.as_text(name)) for name in names]
    raise TypeError(f"labels must be a list of strings, known while tracing, but is {labels!r}")


def allowed_transitions(labels: Iterable[str], scheme: str = "BIO") -> tf.Tensor:
    """The transitions that keep every span well formed.

    >>> tf_ops.tagging.allowed_transitions(["O", "B-PER", "I-PER"]).numpy().astype(int).tolist()
    [[1, 1, 0, 1], [1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 0, 0]]

    Args:
        labels: List of strings, known while tracing. The name of each of the `S` tags: "O", or a
            prefix of the scheme, alone or with a type as in "B-PER".
        scheme: String. One of "BIO", "BIOES", "BILOU", "BMES", "IO" and "IOB1". Defaults to "BIO".

    Returns:
        A boolean tensor `[S + 1, S + 1]`, indexed `[from, to]`, with the start in the last row and
        the end in the last column.

    Raises:
        TypeError: If `labels` is not a list of strings.
        ValueError: If `scheme` is unknown, or a label does not fit it.
    """
    meaning = Scheme(labels, scheme)
    # The start and the end are outside any span, like "O".
    roles, types = np.append(meaning.roles, 0), np.append(meaning.types, 0)

    def has(role: int) -> np.ndarray:
        return roles & role != 0

    outside, same_type = roles == 0, np.equal.outer(types, types)
    within_a_span = np.outer(has(_EXTENDS), has(_CONTINUES)) & same_type
    allowed = within_a_span | np.outer(has(_ENDS) | outside, has(_BEGINS) | outside)
    allowed &= ~has(_PARTS) | (same_type & ~outside[:, None])
    allowed[-1, -1] = False
    return tf.constant(allowed)


def spans(
    tags: TensorLike, labels: Iterable[str], scheme: str = "BIO", *, name: str | None = None
) -> Spans:
    """Finds the well-formed spans in each row of tags, as seqeval's strict mode does.

    >>> found = tf_ops.tagging.spans([[1, 2, 0, 2, 1]], ["O", "B-PER", "I-PER"])
    >>> found.starts.to_list(), found.ends.to_list(), found.types.to_list()
    ([[0, 4]], [[2, 5]], [[b'PER', b'PER']])

    Args:
        tags: Integer tensor `[B, T]`, dense or ragged, or with other leading axes. Negative tags
            are skipped, but offsets count them.
        labels: List of strings, known while tracing. The name of each of the `S` tags: "O", or a
            prefix of the scheme, alone or with a type as in "B-PER".
        scheme: String. One of "BIO", "BIOES", "BILOU", "BMES", "IO" and "IOB1". Defaults to "BIO".
        name: String. A name for the op. Defaults to None.

    Returns:
        A named tuple of ragged `starts`, exclusive `ends`, and `types` as strings, which are empty
        for labels without a type. Ill-formed spans are dropped.

    Raises:
        TypeError: If `tags` is sparse or holds no integers, or `labels` is not a list of strings.
        ValueError: If `tags` is a scalar, `scheme` is unknown, or a label does not fit it.
        tf.errors.InvalidArgumentError: If a tag is `S` or more.
    """
    meaning = Scheme(labels, scheme)
    tags = _inputs.with_known_rank(_arguments.integers("tags", tags), 2)
    _arguments.check_layout("tags", tags, "dense", "ragged")
    starts, ends, types, splits = ops.tf_ops_tag_spans(
        *_inputs.rows("tags", tags), meaning.roles, meaning.types, name=name
    )
    names = tf.gather(tf.constant(meaning.type_names, tf.string), types)
    outputs = (starts, ends, names, tf.cast(splits, _inputs.splits_type(tags)))
    return Spans(*_inputs.ragged_results(outputs, tags, tags.shape.rank - 1))
