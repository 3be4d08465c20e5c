import codecs
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tests.reference.tokenize import WHITE_SPACE, characters, tokenize
from tests.support import strategies as some
from tests.support.calls import call
from tests.support.helpers import to_lists

# Cut short, too long, a surrogate, past the last code point, and whitespace with a byte missing.
ILL_FORMED = [b"\x80", b"\xf0\x9f\x98", b"\xc0\xa0", b"\xed\xa0\x80", b"\xf4\x90", b"\xe2\x80"]
NEARLY_WHITE_SPACE = "\x1c\x1f\u180e\u200b\ufeff\0"
pieces = st.one_of(
    st.sampled_from(["a", " ", "é", "我", "😀", "plain words, for a whole vector"]).map(str.encode),
    st.sampled_from([*sorted(WHITE_SPACE), *NEARLY_WHITE_SPACE]).map(str.encode),
    st.sampled_from(ILL_FORMED),
    st.binary(max_size=4),
)
texts = st.lists(pieces, max_size=6).map(b"".join)
units = st.sampled_from(["byte", "char"])


class Batch(NamedTuple):
    texts: np.ndarray
    layout: some.Layout  # Of the decisions.

    def strings(self):
        outer = self.layout.outer
        return some.kinds(outer).flatmap(lambda kind: some.forms(outer, self.texts, kind))

    def decisions(self, values):
        return some.kinds(self.layout).flatmap(lambda kind: some.forms(self.layout, values, kind))

    def is_read(self):
        """For each decision."""
        read = []
        for text, length in zip(self.texts, self.layout.lengths[-1], strict=True):
            row = [
                codecs.decode(x, "utf-8", "replace") not in WHITE_SPACE for x in characters(text)
            ]
            read += row + [False] * (length - len(row))
        return np.array(read, bool)

    def expected(self, splits, *options):
        rows = zip(self.texts, self.layout.rows(splits), strict=True)
        results = [tokenize(text, row, *options) for text, row in rows]
        return [self.layout.outer.nest(x[part] for x in results) for part in range(3)]


@st.composite
def batches(draw):
    outer = draw(some.layouts([1, 1, 0, 2, 3], longest=3))
    strings = draw(some.arrays(object, outer.size, texts))
    lengths, spare = [len(characters(x)) for x in strings], draw(st.integers(0, 2))
    if draw(st.booleans()):
        lengths = [max(lengths, default=0)] * outer.size
    return Batch(strings, outer.with_rows(length + spare for length in lengths))


def drawn_logits(data, batch):
    """NaN wherever it is not read, at times."""
    dtype = data.draw(some.float_types)
    close = 1 + (2**-40 if dtype == np.float64 else 2**-7)
    elements = st.sampled_from([0.0, 1.0, -0.0, close, -6e4, np.inf, -np.inf])
    logits = data.draw(some.arrays(dtype, (batch.layout.size, 2), elements))
    splits = logits[:, 0] > logits[:, 1]
    if data.draw(st.booleans()):
        logits[~batch.is_read()] = np.nan
    return logits, splits


def drawn_labels(data, batch):
    dtype = data.draw(some.integer_types)
    return data.draw(some.arrays(dtype, batch.layout.size, st.just(0) | some.anything_of(dtype)))


def tokenized(data, function, batch, values, *args, **options):
    strings, decisions = data.draw(batch.strings()), data.draw(batch.decisions(values))
    return to_lists(call(data, function, strings, decisions, *args, **options))


@given(st.data(), batches(), st.booleans(), units)
def test_from_logits(data, batch, force, unit):
    logits, splits = drawn_logits(data, batch)
    forced = data.draw(some.dense_forms(np.array(force)))
    options = {"force_split_at_break_character": forced, "offset_unit": unit}
    found = tokenized(data, tf_ops.tokenize_from_logits, batch, logits, **options)
    assert found == batch.expected(splits, force, unit)


@given(st.data(), batches(), st.booleans(), units)
def test_from_labels(data, batch, force, unit):
    labels = drawn_labels(data, batch)
    labels[batch.is_read() & (labels < 0)] = 1
    options = {"force_split_at_break_character": force, "offset_unit": unit}
    found = tokenized(data, tf_ops.tokenize_from_labels, batch, labels, **options)
    assert found == batch.expected(labels == 0, force, unit)


@given(st.data(), batches(), st.booleans())
def test_the_class_for_logits(data, batch, force):
    logits, splits = drawn_logits(data, batch)
    tokenizer, expected = tf_ops.SplitMergeFromLogitsTokenizer(force), batch.expected(splits, force)
    assert tokenized(data, tokenizer.tokenize_with_offsets, batch, logits) == expected
    assert tokenized(data, tokenizer.tokenize, batch, logits) == expected[:1]


@given(st.data(), batches(), st.booleans())
def test_the_class_for_labels_merges_on_negative_ones(data, batch, force):
    labels = drawn_labels(data, batch)
    tokenizer, expected = tf_ops.SplitMergeTokenizer(), batch.expected(labels == 0, force)
    assert tokenized(data, tokenizer.tokenize_with_offsets, batch, labels, force) == expected
    assert tokenized(data, tokenizer.tokenize, batch, labels, force) == expected[:1]


@given(st.data(), batches().filter(lambda batch: batch.is_read().any()), st.booleans())
def test_a_missing_decision_that_is_read_raises(data, batch, as_logits):
    place = data.draw(st.sampled_from(np.flatnonzero(batch.is_read()).tolist()))
    if as_logits:
        function, values = tf_ops.tokenize_from_logits, drawn_logits(data, batch)[0]
        values[place, data.draw(st.integers(0, 1))] = np.nan
    else:
        function, values = tf_ops.tokenize_from_labels, np.zeros(batch.layout.size, np.int32)
        values[place] = -1
    with pytest.raises(tf.errors.InvalidArgumentError, match="logits" if as_logits else "labels"):
        tokenized(data, function, batch, values)


@given(texts)
def test_strict_refuses_what_python_cannot_decode(text):
    def strictly():
        return tf_ops.tokenize_from_labels(text, [0] * len(text), errors="strict")

    if text.decode(errors="ignore").encode() == text:
        assert to_lists(strictly()) == list(tokenize(text, [True] * len(text)))
    else:
        with pytest.raises(tf.errors.InvalidArgumentError, match="strings.*UTF-8"):
            strictly()
