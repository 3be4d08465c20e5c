import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tests.reference import tagging as reference
from tests.sequence.test_crf_properties import ROUNDINGS, problems
from tests.support import strategies as some
from tests.support.calls import as_lists, assert_rounded, call
from tests.support.helpers import to_lists

pytestmark = pytest.mark.filterwarnings("ignore:labels cannot form a span")


@st.composite
def schemes(draw):
    """Labels in any order, of which some may be missing, and their scheme."""
    scheme = draw(st.sampled_from(list(reference.PATTERNS)))
    suffixes = st.lists(
        st.sampled_from(["-X", "", "-Y-Z", "-é"]), min_size=1, max_size=2, unique=True
    )
    labels = ["O", *(a + b for b in draw(suffixes) for a in reference.prefixes(scheme))]
    return draw(st.permutations(labels))[draw(st.integers(0, 1)) :], scheme


def label_forms(labels):
    return st.sampled_from([labels, tuple(labels), np.array(labels), [x.encode() for x in labels]])


def tags_of(labels, dtype, shape):
    skipped = st.sampled_from([-1, -100] if np.iinfo(dtype).min else [0])
    return some.arrays(dtype, shape, some.now_and_then(skipped, st.integers(0, len(labels) - 1)))


@given(st.data(), schemes())
def test_allowed_transitions(data, meaning):
    labels, scheme = meaning
    found = tf_ops.tagging.allowed_transitions(data.draw(label_forms(labels)), scheme)
    np.testing.assert_array_equal(found, reference.allowed_transitions(labels, scheme), strict=True)


@given(st.data(), schemes(), some.layouts([2, 2, 1, 3], longest=20), some.integer_types)
def test_spans(data, meaning, layout, dtype):
    labels, scheme = meaning
    tags = data.draw(tags_of(labels, dtype, layout.size))
    given_tags = data.draw(some.forms(layout, tags, data.draw(some.kinds(layout))))
    found = call(data, tf_ops.tagging.spans, given_tags, data.draw(label_forms(labels)), scheme)

    rows = [reference.spans(row, labels, scheme) for row in layout.rows(tags)]
    rows = [[(start, end, kind.encode()) for start, end, kind in row] for row in rows]
    parts = [[[span[part] for span in row] for row in rows] for part in range(3)]
    assert to_lists(found) == list(map(layout.outer.nest, parts))


@given(st.data(), schemes(), some.layouts([2], longest=20), some.index_types)
def test_span_f1(data, meaning, layout, dtype):
    gold, guesses = (data.draw(tags_of(meaning[0], dtype, layout.size)) for _ in range(2))
    guesses = np.where(data.draw(some.arrays(bool, layout.size, st.booleans())), guesses, gold)
    kind = data.draw(some.kinds(layout))
    forms = [data.draw(some.forms(layout, x, kind)) for x in (gold, guesses)]
    found = tf_ops.metrics.SpanF1(*meaning)(*forms)

    wanted, given_spans = (
        {(i, x) for i, row in enumerate(layout.rows(tags)) for x in reference.spans(row, *meaning)}
        for tags in (gold, np.where(gold < 0, -1, guesses))
    )
    expected = 2 * len(wanted & given_spans) / max(1, len(wanted) + len(given_spans))
    assert float(found) == pytest.approx(expected)


@given(st.data(), schemes())
def test_span_probabilities(data, meaning):
    labels, scheme = meaning[0][:5], meaning[1]
    problem = data.draw(problems(st.just(len(labels)), longest=4))._replace(allowed_tags=None)
    batch, states = problem.batch, st.integers(0, len(labels) - 1)
    paths = [data.draw(some.arrays(int, len(steps), states)) for steps in batch.counted()]
    tags = problem.spread(paths, -100).astype(data.draw(some.index_types))
    arguments = {**problem.arguments(data), "tags": data.draw(batch.forms(tags))}
    del arguments["allowed_tags"]
    found = call(data, tf_ops.crf.span_probabilities, labels=labels, scheme=scheme, **arguments)

    expected = [
        reference.span_probabilities(row, problem.matrix, path, labels, scheme)
        for row, path in zip(problem.rows(), paths, strict=True)
    ]
    zeros = [[0] * len(row) for row in expected]
    assert as_lists(found * 0) == batch.layout.outer.nest(zeros)
    values = [x for row in expected for x in row]
    assert_rounded(found, values, problem.dtype, ROUNDINGS, problem.scale)
