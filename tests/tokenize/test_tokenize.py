import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.reference import tokenize as reference
from tests.support.helpers import ragged, raises, refuses, to_lists, unchecked

ALPHABET = [*"abc é中文ก😀\t\u3000\u200b\u00a0\0"]
# Each first and last byte of the ranges that UTF-8 tells apart.
BYTES = list(
    bytes.fromhex(
        "00 20 41 7f 80 85 8f 90 9f a0 bb bf c0 c1 c2 df e0 e1 e3 ec ed ee ef f0 f1 f4 f5 ff"
    )
)


def random_strings(rng, count, longest=30):
    picks = (rng.integers(len(ALPHABET), size=n) for n in rng.integers(longest + 1, size=count))
    return ["".join(ALPHABET[i] for i in row).encode() for row in picks]


def expected(strings, splits, *options):
    rows = [reference.tokenize(s, row, *options) for s, row in zip(strings, splits, strict=True)]
    return [list(part) for part in zip(*rows, strict=True)]


@pytest.mark.parametrize("force", [True, False])
@pytest.mark.parametrize("unit", ["byte", "char"])
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_logits_equal_the_oracle(rng, force, unit, dtype):
    strings = random_strings(rng, 2000)
    logits = rng.integers(3, size=(2000, 30, 2))  # A third are ties.
    result = tf_ops.tokenize_from_logits(
        strings, tf.cast(logits, dtype), force_split_at_break_character=force, offset_unit=unit
    )
    assert to_lists(result) == expected(strings, logits[..., 0] > logits[..., 1], force, unit)


@pytest.mark.parametrize("force", [True, False])
def test_the_classes_equal_tf_text(rng, text, force):
    strings = random_strings(rng, 300)
    logits = rng.integers(3, size=(300, 30, 2)).astype(np.float32)
    ours, theirs = (m.SplitMergeFromLogitsTokenizer(force) for m in (tf_ops, text))
    for method in ("tokenize", "tokenize_with_offsets"):
        results = [getattr(tokenizer, method)(strings, logits) for tokenizer in (ours, theirs)]
        assert to_lists(results[0]) == to_lists(results[1])

    labels = rng.integers(-1, 3, (300, 30), np.int32)
    ours, theirs = tf_ops.SplitMergeTokenizer(), text.SplitMergeTokenizer()
    matrix = (tf.reshape(strings, [100, 3]), labels.reshape(100, 3, 30))
    for arguments in [(strings, labels), (strings[0], labels[0]), matrix]:
        for method in ("tokenize", "tokenize_with_offsets"):
            results = [getattr(t, method)(*arguments, force) for t in (ours, theirs)]
            assert to_lists(results[0]) == to_lists(results[1])


def test_ill_formed_text_counts_as_in_unicode_decode(rng):
    strings = [bytes(rng.choice(BYTES, n).tolist()) for n in rng.integers(9, size=20_000)]
    labels = np.zeros((len(strings), 8), np.int32)
    result = tf_ops.tokenize_from_labels(strings, labels)
    assert to_lists(result) == expected(strings, labels == 0)
    codes, offsets = tf.strings.unicode_decode_with_offsets(strings, "UTF-8")
    is_space = np.isin(codes.values, list(map(ord, reference.WHITE_SPACE)))
    assert (
        result.starts.to_list()
        == tf.ragged.boolean_mask(offsets, codes.with_values(~is_space)).to_list()
    )


def test_each_kind_of_ill_formed_character_is_found_alone():
    strings = [bytes([a, b]) + b"\x80" * n + b"z" for a in BYTES for b in BYTES for n in range(3)]
    labels = np.zeros((len(strings), 5), np.int32)
    assert to_lists(tf_ops.tokenize_from_labels(strings, labels)) == expected(strings, labels == 0)


def check_with_exact_rows(rng, strings, dtype, force=True, unit="byte"):
    """No row has a decision to spare, so each starts at another alignment."""
    lengths = [len(reference.characters(string)) for string in strings]
    splits = rng.random(sum(lengths)) < 0.3
    if dtype.is_floating:
        tokenize, decisions = tf_ops.tokenize_from_logits, np.stack([splits, ~splits], axis=1)
    else:
        tokenize, decisions = tf_ops.tokenize_from_labels, ~splits
    result = tokenize(
        strings,
        tf.RaggedTensor.from_row_lengths(tf.cast(decisions, dtype), lengths),
        force_split_at_break_character=force,
        offset_unit=unit,
    )
    assert to_lists(result) == expected(
        strings, np.split(splits, np.cumsum(lengths)[:-1]), force, unit
    )


@pytest.mark.parametrize("force", [True, False])
@pytest.mark.parametrize("unit", ["byte", "char"])
def test_each_kind_of_character_at_every_offset(rng, force, unit):
    kinds = [c.encode() for c in [*" \x85\u1680\u2028\u3000é“あ😀", " " * 70, "\u3000" * 45]]
    kinds += [b"\x80", b"\xe4\xb8", b"\xf0\x9f\x98", b"\xed\xa0\x80", b"\xbf" * 70]
    ends = [b"", b"z", b"xyz"]
    strings = [b"a" * n + kind + end for n in range(130) for kind in kinds for end in ends]
    check_with_exact_rows(rng, strings, tf.int32, force, unit)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.int32, tf.int64])
def test_strings_of_every_length(rng, dtype):
    check_with_exact_rows(rng, [(c * n).encode() for c in "aéก😀" for n in range(140)], dtype)
    check_with_exact_rows(rng, random_strings(rng, 50, longest=400), dtype, force=False)
    for length in range(1, 35):  # The decisions end within a vector.
        check_with_exact_rows(rng, [b"a" * length], dtype)


def test_tokens_of_every_length():
    text = "".join(chr(33 + i % 90) for i in range(1100))
    words = [text[:n].encode() for n in [*range(1, 70), 998, 999, 1000, 1100, *range(30, 0, -1)]]
    joined = b" ".join(words)
    result = tf_ops.tokenize_from_labels(joined, np.ones(len(joined), np.int32))
    assert result.tokens.numpy().tolist() == words


def test_a_fault_is_found_at_every_offset():
    for place in range(135):
        logits = np.zeros((135, 2), np.float32)
        logits[place, place % 2] = np.nan
        with refuses(f"logits[{place}] = "):
            tf_ops.tokenize_from_logits("é" * 135, logits)
        unread = tf_ops.tokenize_from_logits("é" * place + " " * (135 - place), logits)
        assert unread.ends.numpy().tolist() == ([2 * place] if place else [])
        with refuses(f"is not valid UTF-8 at byte {place} "):
            tf_ops.tokenize_from_labels(b"a" * place + b"\xe4\xb8", [1] * 135, errors="strict")
        with refuses(f"has {place + 1} characters, but labels covers only {place}"):
            tf_ops.tokenize_from_labels("中" * (place + 1), np.ones(place, np.int32))


def test_a_truncated_character_ends_with_the_string():
    result = tf_ops.tokenize_from_labels(b"abc\xe4\xb8", [0, 0, 0, 0])
    assert to_lists(result) == [[b"a", b"b", b"c", b"\xe4\xb8"], [0, 1, 2, 3], [1, 2, 3, 5]]
    with refuses("strings[1] is not valid UTF-8 at byte 3 (0xe4)"):
        tf_ops.tokenize_from_labels([b"", b"abc\xe4\xb8"], np.zeros((2, 4), int), errors="strict")


def test_whitespace_is_exactly_white_space():
    codes = [*range(0xD800), *range(0xE000, 0x110000)]
    everything = "".join(map(chr, codes))
    labels = np.zeros(len(codes), np.int32)
    kept = tf_ops.tokenize_from_labels(everything, labels, offset_unit="char", errors="strict")
    assert set(map(chr, np.delete(codes, kept.starts))) == reference.WHITE_SPACE


def test_merging_over_whitespace_leaves_it_out():
    result = tf_ops.tokenize_from_labels(
        "a b", [0, 0, 1], force_split_at_break_character=tf.constant(False)
    )
    assert to_lists(result) == [[b"ab"], [0], [3]]


def test_any_rank_and_layout():
    split, merge = [1.0, 0.0], [0.0, 1.0]
    logits = [[split, merge, split], [], [merge]]
    for form in (
        logits,
        ragged(logits, tf.float32, tf.int32),
        ragged(logits, tf.float32).to_tensor(),
    ):
        result = tf_ops.tokenize_from_logits(["abc", "", "d"], form)
        assert result.tokens.to_list() == [[b"ab", b"c"], [], [b"d"]]
    nested = tf_ops.tokenize_from_logits([["abc", ""], [], ["d"]], [logits[:2], [], logits[2:]])
    assert nested.ends.to_list() == [[[2, 3], []], [], [[1]]]
    matrix = tf_ops.tokenize_from_labels([["ab"], ["c"]], [[[0, 0]], [[0]]])
    assert matrix.tokens.to_list() == [[[b"a", b"b"]], [[b"c"]]]
    assert matrix.tokens.shape.as_list() == [2, 1, None]
    assert tf_ops.tokenize_from_logits([], np.zeros((0, 0, 2))).tokens.to_list() == []
    for function in (tf_ops.tokenize_from_logits, tf_ops.tokenize_from_labels):
        for strings, nothing in [([""], [[]]), ("", []), ([], [])]:
            assert to_lists(function(strings, nothing)) == [nothing] * 3
    assert tf_ops.tokenize_from_labels(["", ""], [[], []]).tokens.to_list() == [[], []]


def test_only_decisions_that_are_read_can_be_refused():
    logits = np.zeros((2, 4, 2), np.float32)
    logits[:, [1, 3], 1] = np.nan
    assert tf_ops.tokenize_from_logits(["a", "a b"], logits).tokens.to_list() == [
        [b"a"],
        [b"a", b"b"],
    ]
    with refuses("logits[1, 1] = (0, nan) must not hold NaN"):
        tf_ops.tokenize_from_logits(["a", "ab"], logits)
    with refuses("labels[1, 0] = -1 must be 0 (split) or positive (merge)"):
        tf_ops.tokenize_from_labels(["a", "b"], [[0, -1], [-1, -1]])


def test_bad_input():
    with refuses("labels.flat_values[2] = -1 must be"):
        tf_ops.tokenize_from_labels([["a"], ["b", "c"]], [[[0]], [[0], [-1]]])
    with refuses("strings (row 2 when flattened) has 2 characters"):
        tf_ops.tokenize_from_labels([["a"], ["b", "cd"]], [[[0]], [[0], [0]]])
    with refuses("strings[1] has 3 characters, but labels[1] covers only 2"):
        tf_ops.tokenize_from_labels(["a", "中文 "], [[0, 0], [0, 0]])
    with refuses("labels.row_splits[2] = 0 is less than"):
        tf_ops.tokenize_from_labels(["a", "b"], unchecked([0, 0], [0, 2, 0]))
    with refuses("labels must have a row for each of strings, but labels.row_splits[1] = 1, not 2"):
        tf_ops.tokenize_from_labels([["a", "b"], ["c"]], [[[0]], [[0], [0]]])
    with refuses("logits must have a last axis of one length"):
        tf_ops.tokenize_from_logits(["ab"], [[[1.0], [1.0, 2.0, 3.0]]])
    with raises(ValueError, "labels must have the shape of strings, (2,)"):
        tf_ops.tokenize_from_labels(["a", "b"], [[0]])
    with raises(ValueError, "logits must end in an axis of 2"):
        tf_ops.tokenize_from_logits(["a"], np.zeros((1, 1, 3)))
    with raises(ValueError, "offset_unit = 'word' is not one of 'byte', 'char'"):
        tf_ops.tokenize_from_labels(["a"], [[0]], offset_unit="word")
    with raises(TypeError, "strings must hold strings, but has dtype int32"):
        tf_ops.tokenize_from_labels([1], [[0]])
