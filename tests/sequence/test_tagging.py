import itertools

import numpy as np
import pytest
import tensorflow as tf
from seqeval import scheme as schemes
from seqeval.metrics import f1_score

from tests.support.helpers import raises, refuses, to_lists
from tf_ops import metrics, tagging

# Each scheme's prefixes, and seqeval's scheme and prefixes that mean the same.
SCHEMES = {
    "BIO": ("BI", schemes.IOB2, "BI"),
    "BIOES": ("BIES", schemes.IOBES, "BIES"),
    "BILOU": ("BILU", schemes.BILOU, "BILU"),
    "BMES": ("BMES", schemes.IOBES, "BIES"),
}
BIO = ["O", "B-X", "I-X"]
every_scheme = pytest.mark.parametrize("scheme", SCHEMES)


def labels_of(prefixes):
    return ["O", *(f"{prefix}-{kind}" for kind in ("X", "Y-Z") for prefix in prefixes)]


def as_seqeval(scheme, rows):
    names = labels_of(SCHEMES[scheme][2])
    return [[names[tag] for tag in row] for row in rows]


@every_scheme
def test_spans_and_transitions_agree_with_seqeval_on_every_short_sequence(scheme):
    labels = labels_of(SCHEMES[scheme][0])
    rows = [row for n in (1, 2, 3, 4) for row in itertools.product(range(len(labels)), repeat=n)]
    found = zip(*to_lists(tagging.spans(rows, labels, scheme)), strict=True)
    entities = schemes.Entities(as_seqeval(scheme, rows), SCHEMES[scheme][1]).entities
    allowed = tagging.allowed_transitions(labels, scheme).numpy()
    for row, spans, expected in zip(rows, found, entities, strict=True):
        assert list(zip(*spans, strict=True)) == [
            (x.start, x.end, x.tag.encode()) for x in expected
        ]
        all_in_spans = sum(x.end - x.start for x in expected) == np.count_nonzero(row)
        assert allowed[[-1, *row], [*row, -1]].all() == all_in_spans


@every_scheme
def test_span_f1_equals_seqeval(rng, scheme):
    labels = labels_of(SCHEMES[scheme][0])
    gold = rng.integers(len(labels), size=(200, 12))
    predicted = np.where(rng.random(gold.shape) < 0.8, gold, rng.permuted(gold))
    kept = rng.random(gold.shape) < 0.8
    rows = (as_seqeval(scheme, map(np.compress, kept, x)) for x in (gold, predicted))
    expected = f1_score(*rows, mode="strict", scheme=SCHEMES[scheme][1])
    metric = metrics.SpanF1(labels, scheme)
    update = tf.function(metric.update_state, input_signature=[tf.TensorSpec([None, None])] * 2)
    for half in (slice(77), slice(77, None)):
        update(np.float32(np.where(kept, gold, -100)[half]), np.float32(predicted[half]))
    assert 0.3 < expected < 0.9
    assert float(metric.result()) == pytest.approx(expected)
    metric.reset_state()
    assert metric.result() == 0


def test_span_f1_takes_weights_scores_and_ragged_rows():
    gold, predicted = [[1, 2], [1, 1]], [[1, 2], [1, 0]]

    def f1(*arguments):
        return pytest.approx(float(metrics.SpanF1(BIO)(*arguments)))

    assert f1(gold, predicted) == f1(gold, np.eye(3)[predicted]) == 4 / 5
    assert f1(gold, predicted, [0, 1]) == f1(gold, predicted, [[0], [1]]) == 2 / 3
    assert f1(gold, predicted, [[1, 9], [1, 4]]) == 4 / 8
    assert f1([[1], [1, 1]], predicted) == f1([[1], [1, 1]], [[1], [1, 0]]) == 4 / 5
    with raises(ValueError, "y_true must have shape (2, 2), but has shape (2, 3)"):
        f1([[0] * 3] * 2, predicted)


def test_spans_skip_negative_tags_and_keep_the_outer_axes():
    assert to_lists(tagging.spans([-1, 1, -100, 2, -1], BIO)) == [[1], [4], [b"X"]]
    assert tagging.spans([[[1], [0]], [[0], [1]]], BIO).ends.to_list() == [[[1], []], [[], [1]]]
    assert to_lists(tagging.spans([[], []], BIO)) == [[[], []]] * 3
    words = tagging.spans([[0, 1, 2, 3, 0]], tf.constant(list("BMES")), "BMES")
    assert to_lists(words) == [[[0, 3]], [[3, 4]], [[b"", b""]]]


@pytest.mark.parametrize("function", [tagging.allowed_transitions, metrics.SpanF1])
def test_labels_are_checked(function):
    for label in ("E-X", "B-", "B_X", "O-X", "", "PER", "b-X"):
        with raises(ValueError, f"labels[1] = {label!r} does not fit the scheme BIO"):
            function(["O", label])
    with raises(ValueError, "scheme = 'IOB' is not one of 'BIO', 'BIOES', 'BILOU', 'BMES'"):
        function(BIO, "IOB")
    for labels in ("BIO", [0, 1], {"O": 1, "B": 0}):
        with raises(TypeError, "labels must be a list of strings"):
            function(labels)


def test_a_tag_without_a_label_is_refused():
    with refuses("tags[1, 0] = 3 is not below the 3 labels"):
        tagging.spans([[0], [3]], BIO)
