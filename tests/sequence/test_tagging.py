import itertools
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from seqeval import scheme as schemes
from seqeval.metrics import f1_score
from seqeval.metrics.sequence_labeling import get_entities

from tests.sequence.seqeval_schemes import SCHEMES, labels_of, seqeval_prefixes
from tests.support.helpers import raises, refuses, to_lists
from tf_ops import metrics, tagging
from tf_ops._runtime._library import ops
from tf_ops._sequence._tagging import Scheme

BIO = ["O", "B-X", "I-X"]
every_scheme = pytest.mark.parametrize("scheme", SCHEMES)


def as_seqeval(scheme, rows):
    names = labels_of(seqeval_prefixes(scheme))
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


@pytest.mark.parametrize(
    "scheme", [pytest.param(x, marks=[pytest.mark.ci] * x.startswith("IO")) for x in SCHEMES]
)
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


@every_scheme
@pytest.mark.parametrize("strict", [True, False])
def test_roles_agree_with_both_modes_of_seqeval_across_skipped_steps(rng, scheme, strict):
    meaning = Scheme(labels_of(SCHEMES[scheme][0]), scheme, strict)
    tags = rng.integers(-1, len(meaning.labels), size=(300, 12))
    outputs = ops.tf_ops_tag_spans(tf.constant(tags), [], meaning.roles, meaning.types)
    *found, splits = map(np.array, outputs)
    names = labels_of(seqeval_prefixes(scheme, strict))
    for row, spans in zip(tags, np.split(np.transpose(found), splits[1:-1]), strict=True):
        places = np.flatnonzero(row >= 0)
        given = [names[tag] for tag in row[places]]
        if strict:
            entities = schemes.Tokens(given, SCHEMES[scheme][1]).entities
            expected = [(x.tag, x.start, x.end - 1) for x in entities]
        else:
            expected = get_entities(given)
        assert spans.tolist() == [
            [places[first], places[last] + 1, meaning.type_names.index(kind)]
            for kind, first, last in expected
        ]


def test_in_iob1_the_label_o_does_not_have_the_type_of_a_bare_prefix():
    found = tagging.spans([[0, 1, 2], [2, 1, 1]], list("OBI"), "IOB1")
    assert found.starts.to_list() == [[2], [0, 1, 2]]


def test_strict_is_checked():
    with raises(TypeError, "strict must be True or False, but is 'no'"):
        Scheme(BIO, "BIO", "no")


@pytest.mark.parametrize(
    ("labels", "scheme", "lost", "fix"),
    [
        ("O I-PER I-LOC", "BIO", "'LOC' or 'PER'", "The labels fit 'IO' or 'IOB1'"),
        ("O I-PER B-LOC I-LOC", "BIO", "'PER'", "The labels fit 'IOB1'"),
        ("O B-X I-X", "BIOES", "'X'", "The labels fit 'BIO' or 'IOB1'"),
        ("O B-X", "IOB1", "'X'", "The labels fit 'BIO'"),
        ("M E S-X", "BMES", "''", "Add what is missing"),
    ],
)
def test_labels_that_form_no_span_warn_once_at_the_line_of_the_user(labels, scheme, lost, fix):
    def spans_of(tags):
        return lambda *meaning: tagging.spans(tags, *meaning)

    symbolic = spans_of(keras.Input([2], dtype="int32"))
    for function in (tagging.allowed_transitions, metrics.SpanF1, spans_of([0]), symbolic):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            function(labels.split(), scheme)
        (warning,) = (x for x in caught if x.category is UserWarning)
        assert warning.filename == __file__
        assert f"type {lost} under the scheme {scheme}. {fix}. " in str(warning.message)
        assert "'IO', or 'IOB1'" in str(warning.message)


@pytest.mark.filterwarnings("error")
def test_labels_that_form_spans_or_have_no_type_do_not_warn():
    for scheme in SCHEMES:
        Scheme(["O"], scheme)
        Scheme(["O", *(f"{x}-X" for x in SCHEMES[scheme][0][-2:-1])], scheme, strict=False)
    Scheme(["O", "B-X"], "BIO")
    Scheme(["B-X", "E-X", "S-Y"], "BIOES")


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
    with raises(
        ValueError, "scheme = 'IOB' is not one of 'BIO', 'BIOES', 'BILOU', 'BMES', 'IO', 'IOB1'"
    ):
        function(BIO, "IOB")
    for labels in ("BIO", [0, 1], {"O": 1, "B": 0}):
        with raises(TypeError, "labels must be a list of strings"):
            function(labels)


def test_a_tag_without_a_label_is_refused():
    with refuses("tags[1, 0] = 3 is not below the 3 labels"):
        tagging.spans([[0], [3]], BIO)
