from typing import NamedTuple

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tests.reference import crf as reference
from tests.reference.sequence import fold, path_score, viterbi
from tests.sequence import strategies as sequences
from tests.support import strategies as some
from tests.support.calls import as_lists, assert_in_layout, assert_rounded, call, flat

# The larger ones leave some states too far behind for scaled probabilities.
scales = st.sampled_from([1, 1, 0.25, 32, 512])
ROUNDINGS = 16


class Problem(NamedTuple):
    batch: sequences.Batch
    transitions: np.ndarray
    allowed_transitions: np.ndarray | None
    allowed_tags: np.ndarray | None

    @property
    def matrix(self):
        return fold(self.batch.states, self.allowed_transitions, self.transitions)

    @property
    def dtype(self):
        return some.wide(self.batch.scores.dtype)

    @property
    def scale(self):
        """The greatest size of a path's score, to which rounding errors are in proportion."""
        values = np.append(self.batch.scores, self.transitions).astype(float)
        largest = abs(values[np.isfinite(values)]).max(initial=1)
        return largest * max(self.batch.layout.lengths[-1], default=1)

    def rows(self):
        scores = self.batch.scores.astype(float)
        if self.allowed_tags is not None:
            scores[~self.allowed_tags] = -np.inf
        return [scores[steps] for steps in self.batch.counted()]

    def expectations(self):
        return [reference.expectations(row, self.matrix) for row in self.rows()]

    def spread(self, rows, fill, *item_shape):
        """Puts the items for the steps that count among all steps."""
        result = np.full((self.batch.layout.size, *item_shape), fill)
        for steps, row in zip(self.batch.counted(), rows, strict=True):
            result[steps] = row
        return result

    def arguments(self, data):
        return {
            "scores": data.draw(self.batch.forms(self.batch.scores)),
            "transitions": data.draw(some.dense_forms(self.transitions)),
            "lengths": data.draw(self.batch.lengths_forms()),
            "mask": data.draw(self.batch.forms(self.batch.mask)),
            "allowed_transitions": data.draw(sequences.matrix_forms(self.allowed_transitions)),
            "allowed_tags": data.draw(self.batch.forms(self.allowed_tags)),
        }

    def assert_for_each_row(self, found, expected, roundings=ROUNDINGS):
        assert found.shape == self.batch.layout.outer.shape
        assert_rounded(found, expected, self.dtype, roundings, self.scale)


@st.composite
def problems(draw, states=some.widths, longest=6):
    scale = draw(scales)
    elements = sequences.log_scores.map(lambda x: x * scale)
    batch = draw(sequences.batches(elements, states, longest))
    sizes = st.sampled_from([batch.states, batch.states + 1])
    return Problem(
        batch,
        draw(sequences.matrices(batch.scores.dtype, draw(sizes), elements)),
        draw(some.optional(sequences.matrices(bool, draw(sizes), sequences.mostly_true))),
        draw(some.optional(some.arrays(bool, batch.scores.shape, sequences.mostly_true))),
    )


small_problems = problems(sequences.few_states, longest=4)


def draw_legal_paths(data, problem):
    """Draws a path for each row, and lifts whatever in `problem` forbids it."""
    states = problem.batch.states
    tags = st.integers(0, states - 1)
    paths = [data.draw(some.arrays(int, len(x), tags)) for x in problem.batch.counted()]
    uses = [reference.uses(path, states) for path in paths]
    steps = problem.spread([x > 0 for x, _ in uses], False, states)
    links = sum((x for _, x in uses), np.zeros_like(problem.matrix)) > 0
    for values, taken in ((problem.batch.scores, steps), (problem.transitions, links)):
        values[taken[: len(values), : values.shape[1]] & (values == -np.inf)] = 0
    for allowed, taken in ((problem.allowed_tags, steps), (problem.allowed_transitions, links)):
        if allowed is not None:
            allowed |= taken[: len(allowed), : allowed.shape[1]]
    return paths


@given(st.data(), problems())
def test_log_partition(data, problem):
    found = call(data, tf_ops.crf.log_partition, **problem.arguments(data))
    problem.assert_for_each_row(found, [x for x, _, _ in problem.expectations()])


@given(st.data(), problems())
def test_marginals(data, problem):
    batch = problem.batch
    found = call(data, tf_ops.crf.marginals, **problem.arguments(data))
    assert_in_layout(found, batch.layout, [batch.states])
    expected = problem.spread([x for _, x, _ in problem.expectations()], 0.0, batch.states)
    assert_probabilities(found, expected, problem)


def assert_probabilities(found, expected, problem):
    """They are computed in the wide type, and may then be rounded once to a half type."""
    dtype = problem.batch.scores.dtype
    roundings = ROUNDINGS if dtype == problem.dtype else 1
    assert_rounded(found, expected, dtype, roundings, problem.scale if roundings > 1 else 1)


@given(st.data(), problems())
def test_log_likelihood(data, problem):
    paths = draw_legal_paths(data, problem)
    tags = problem.spread(paths, -100).astype(data.draw(some.index_types))
    arguments = {**problem.arguments(data), "tags": data.draw(problem.batch.forms(tags))}
    found = call(data, tf_ops.crf.log_likelihood, **arguments)
    rows = zip(problem.rows(), paths, problem.expectations(), strict=True)
    expected = [path_score(x, problem.matrix, path) - e[0] if len(x) else 0 for x, path, e in rows]
    problem.assert_for_each_row(found, expected)


@given(st.data(), problems())
def test_partial_log_likelihood(data, problem):
    if problem.allowed_tags is None:
        problem = problem._replace(allowed_tags=np.ones(problem.batch.scores.shape, bool))
    found = call(data, tf_ops.crf.partial_log_likelihood, **problem.arguments(data))
    pairs = zip(
        problem.expectations(), problem._replace(allowed_tags=None).expectations(), strict=True
    )
    expected = [part[0] if part[0] == -np.inf else part[0] - whole[0] for part, whole in pairs]
    problem.assert_for_each_row(found, expected)


def best_paths(problem):
    paths = [viterbi(row, problem.matrix) for row in problem.rows()]
    return paths, [
        -np.inf if -1 in path else path_score(row, problem.matrix, path) if path else 0
        for row, path in zip(problem.rows(), paths, strict=True)
    ]


@given(st.data(), problems())
def test_decode(data, problem):
    tags, score = call(data, tf_ops.crf.decode, **problem.arguments(data))
    paths, scores = best_paths(problem)
    assert tags.dtype == tf.int32
    assert as_lists(tags) == problem.batch.layout.nest(problem.spread(paths, -1))
    problem.assert_for_each_row(score, scores, roundings=0)


@given(st.data(), small_problems, st.sampled_from([1, 2, 3, 10, 100, 0]))
def test_decode_top_k(data, problem, k):
    count = data.draw(some.dense_forms(np.array(k, data.draw(some.index_types))))
    tags, score = call(data, tf_ops.crf.decode_top_k, k=count, **problem.arguments(data))
    layout = problem.batch.layout
    assert score.shape == (*layout.outer.shape, k)
    tags, score = ([as_lists(x)] if layout.rank == 1 else as_lists(x) for x in (tags, score))

    all_steps, best = layout.rows(np.arange(layout.size)), best_paths(problem)[0]
    rows = zip(problem.rows(), problem.batch.counted(), all_steps, best, tags, score, strict=True)
    for row, counted, steps, first, found, found_scores in rows:
        legal = dict(reference.every_path(row, problem.matrix))
        assert found_scores == [*legal.values(), *[-np.inf] * k][:k]
        found, counts = np.reshape(found, (k, len(steps))), np.isin(steps, counted)
        assert np.all(found[:, ~counts] == -1) and np.all(found[len(legal) :] == -1)
        paths = [tuple(path) for path in found[: len(legal), counts]]
        assert [legal[path] for path in paths] == found_scores[: len(legal)]
        assert len(set(paths)) == len(paths) and paths[:1] in ([], [tuple(first)])


def gradients_of(data, problem, function, cotangent, **more):
    """For the flat scores, and for the transitions."""
    arguments = {**problem.arguments(data), **more}
    batch = problem.batch
    like = data.draw(some.forms(batch.layout, batch.scores, batch.kind, lists=False))
    is_ragged = isinstance(like, tf.RaggedTensor)
    arguments["scores"] = like if is_ragged else tf.constant(flat(like))
    arguments["transitions"] = tf.constant(problem.transitions)

    def gradients(scores, transitions, **arguments):
        sources = [scores.flat_values if is_ragged else scores, transitions]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result = function(scores=scores, transitions=transitions, **arguments)
            result = getattr(result, "flat_values", result)
        shaped = tf.reshape(tf.constant(cotangent, result.dtype), tf.shape(result))
        return tape.gradient(result, sources, shaped)

    return call(data, gradients, **arguments)


def assert_gradients(data, problem, function, uses, **more):
    """`uses` holds the gradients of each row's result."""
    weights = data.draw(some.arrays(float, len(uses), st.sampled_from([1, -1, 0.5, 0])))
    weighted = [(w * steps, w * links) for w, (steps, links) in zip(weights, uses, strict=True)]
    assert_sum_of_rows(gradients_of(data, problem, function, weights, **more), weighted, problem)


def assert_sum_of_rows(gradients, uses, problem):
    for_scores, for_transitions = gradients
    steps = problem.spread([x for x, _ in uses], 0.0, problem.batch.states)
    assert_probabilities(for_scores, steps, problem)
    links = sum((x for _, x in uses), np.zeros_like(problem.matrix))
    size = len(problem.transitions)
    assert_probabilities(for_transitions, links[:size, :size], problem)


@given(st.data(), problems())
def test_the_gradients_of_log_partition(data, problem):
    uses = [x[1:] for x in problem.expectations()]
    assert_gradients(data, problem, tf_ops.crf.log_partition, uses)


@given(st.data(), problems())
def test_the_gradients_of_log_likelihood(data, problem):
    paths, uses = draw_legal_paths(data, problem), []
    for path, (_, marginals, links) in zip(paths, problem.expectations(), strict=True):
        steps, transitions = reference.uses(path, problem.batch.states)
        uses.append((steps - marginals, transitions - links))
    tags = data.draw(problem.batch.forms(problem.spread(paths, -100)))
    assert_gradients(data, problem, tf_ops.crf.log_likelihood, uses, tags=tags)


@given(st.data(), small_problems)
def test_the_gradients_of_marginals(data, problem):
    shape = problem.batch.scores.shape
    cotangent = data.draw(some.arrays(float, shape, st.sampled_from([1, -1, 0.5, 0])))
    rows = zip(problem.rows(), problem.batch.counted(), strict=True)
    uses = [reference.marginals_gradients(x, problem.matrix, cotangent[steps]) for x, steps in rows]
    assert_sum_of_rows(gradients_of(data, problem, tf_ops.crf.marginals, cotangent), uses, problem)


@given(st.data(), problems())
def test_the_gradients_of_the_best_score(data, problem):
    uses = [
        [x * (-1 not in path) for x in reference.uses(path, problem.batch.states)]
        for path in best_paths(problem)[0]
    ]
    assert_gradients(data, problem, lambda **x: tf_ops.crf.decode(**x).score, uses)


@given(st.data(), problems().filter(lambda x: any(map(len, x.batch.counted()))))
def test_a_nan_spoils_its_row_and_no_other(data, problem):
    batch = problem.batch
    log_sums, (paths, scores) = [x for x, _, _ in problem.expectations()], best_paths(problem)
    row = data.draw(st.sampled_from([i for i, x in enumerate(batch.counted()) if len(x)]))
    step = data.draw(st.sampled_from(batch.counted()[row].tolist()))
    batch.scores[step, data.draw(st.integers(0, batch.states - 1))] = np.nan
    log_sums[row], paths[row], scores[row] = np.nan, -1, np.nan

    arguments = problem.arguments(data)
    problem.assert_for_each_row(tf_ops.crf.log_partition(**arguments), log_sums)
    tags, score = tf_ops.crf.decode(**arguments)
    assert as_lists(tags) == batch.layout.nest(problem.spread(paths, -1))
    problem.assert_for_each_row(score, scores, roundings=0)
    marginals = flat(tf_ops.crf.marginals(**arguments)).reshape(batch.scores.shape)
    spoiled = problem.spread(np.arange(len(paths)) == row, False, batch.states)
    np.testing.assert_array_equal(np.isnan(marginals), spoiled)
