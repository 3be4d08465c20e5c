from typing import NamedTuple

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tests.reference import addons as reference
from tests.sequence import strategies as sequences
from tests.support import strategies as some
from tests.support.calls import as_lists, assert_rounded, call

# Addons takes tags and lengths of any numeric type.
whole_types = some.index_types | st.sampled_from([np.float32, np.uint8])


class Problem(NamedTuple):
    inputs: np.ndarray
    transitions: np.ndarray
    tags: np.ndarray
    bitmap: np.ndarray
    lengths: np.ndarray

    def call(self, data, function, *names):
        return call(data, function, *(data.draw(some.dense_forms(getattr(self, x))) for x in names))

    def rows(self, x):
        return [row[:length] for row, length in zip(x, self.lengths.astype(int), strict=True)]

    def filtered(self):
        return np.where(self.bitmap, self.inputs.astype(float), -np.inf)

    def unary_scores(self):
        pairs = zip(self.rows(self.inputs), self.rows(self.tags.astype(int)), strict=True)
        return np.array([reference.unary_score(*pair) for pair in pairs])

    def binary_scores(self):
        rows = self.rows(self.tags.astype(int))
        return np.array([reference.binary_score(self.transitions, row) for row in rows])

    def log_norms(self, inputs):
        return np.array([reference.log_norm(row, self.transitions) for row in self.rows(inputs)])

    def assert_scores(self, found, expected, exact=True):
        assert found.shape == self.lengths.shape
        dtype = self.inputs.dtype
        roundings, scale = (8, 16) if dtype == some.wide(dtype) else (1, 1)
        assert_rounded(found, expected, dtype, 0 if exact else roundings, scale)

    def assert_decoded(self, found, inputs):
        best = [reference.decode(row, self.transitions) for row in self.rows(inputs)]
        assert as_lists(found[0]) == [(x + [0] * 4)[: inputs.shape[1]] for x, _ in best]
        self.assert_scores(found[1], [score for _, score in best])


@st.composite
def problems(draw):
    rows, steps = draw(st.sampled_from([1, 2, 3, 0])), draw(st.sampled_from([1, 2, 3, 4, 0]))
    states, dtype = draw(sequences.few_states), draw(some.float_types)
    return Problem(
        draw(some.arrays(dtype, (rows, steps, states), some.whole_numbers)),
        draw(sequences.matrices(dtype, states, some.whole_numbers)),
        draw(some.arrays(draw(whole_types), (rows, steps), st.integers(0, states - 1))),
        draw(some.arrays(bool, (rows, steps, states), sequences.mostly_true)),
        draw(some.arrays(draw(whole_types), rows, st.integers(0, steps).map(lambda n: steps - n))),
    )


@given(st.data(), problems())
def test_the_scores_of_given_tags(data, problem):
    unary, binary = problem.unary_scores(), problem.binary_scores()
    found = problem.call(data, tf_ops.addons.crf_unary_score, "tags", "lengths", "inputs")
    problem.assert_scores(found, unary)
    found = problem.call(data, tf_ops.addons.crf_binary_score, "tags", "lengths", "transitions")
    problem.assert_scores(found, binary)
    names = ("inputs", "tags", "lengths", "transitions")
    found = problem.call(data, tf_ops.addons.crf_sequence_score, *names)
    problem.assert_scores(found, unary + binary)
    found, transitions = problem.call(data, tf_ops.addons.crf_log_likelihood, *names)
    problem.assert_scores(found, unary + binary - problem.log_norms(problem.inputs), exact=False)
    assert_rounded(transitions, problem.transitions, problem.inputs.dtype)


@given(st.data(), problems())
def test_the_sums_over_paths(data, problem):
    found = problem.call(data, tf_ops.addons.crf_log_norm, "inputs", "lengths", "transitions")
    problem.assert_scores(found, problem.log_norms(problem.inputs), exact=False)
    found = problem.call(data, tf_ops.addons.crf_filtered_inputs, "inputs", "bitmap")
    assert_rounded(found, problem.filtered(), problem.inputs.dtype)
    names = ("inputs", "bitmap", "lengths", "transitions")
    found = problem.call(data, tf_ops.addons.crf_multitag_sequence_score, *names)
    problem.assert_scores(found, problem.log_norms(problem.filtered()), exact=False)


@given(st.data(), problems())
def test_decoding(data, problem):
    found = problem.call(data, tf_ops.addons.crf_decode, "inputs", "transitions", "lengths")
    problem.assert_decoded(found, problem.inputs)
    names = ("inputs", "bitmap", "transitions", "lengths")
    found = problem.call(data, tf_ops.addons.crf_constrained_decode, *names)
    problem.assert_decoded(found, problem.filtered())
    for row in problem.inputs[:1]:
        forms = (data.draw(some.dense_forms(x)) for x in (row, problem.transitions))
        assert tf_ops.addons.viterbi_decode(*forms) == reference.decode(row, problem.transitions)
