import inspect

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.reference import crf as reference
from tests.reference.sequence import fold, path_score
from tests.support.helpers import to_lists
from tf_ops import addons

SIGNATURES = {
    "crf_binary_score": "tag_indices sequence_lengths transition_params",
    "crf_constrained_decode": "potentials tag_bitmap transition_params sequence_length",
    "crf_decode": "potentials transition_params sequence_length",
    "crf_filtered_inputs": "inputs tag_bitmap",
    "crf_log_likelihood": "inputs tag_indices sequence_lengths transition_params",
    "crf_log_norm": "inputs sequence_lengths transition_params",
    "crf_multitag_sequence_score": "inputs tag_bitmap sequence_lengths transition_params",
    "crf_sequence_score": "inputs tag_indices sequence_lengths transition_params",
    "crf_unary_score": "tag_indices sequence_lengths inputs",
    "viterbi_decode": "score transition_params",
}


def test_the_signatures_are_those_of_addons():
    found = {name: inspect.signature(getattr(addons, name)) for name in addons.__all__}
    assert {name: " ".join(x.parameters) for name, x in found.items()} == SIGNATURES


def every_result(inputs, transitions, tags, bitmap, lengths):
    return [
        addons.crf_unary_score(tags, lengths, inputs),
        addons.crf_binary_score(tags, lengths, transitions),
        addons.crf_sequence_score(inputs, tags, lengths, transitions),
        addons.crf_log_norm(inputs, lengths, transitions),
        addons.crf_multitag_sequence_score(inputs, bitmap, lengths, transitions),
        addons.crf_log_likelihood(inputs, tags, lengths, transitions)[0],
        *addons.crf_decode(inputs, transitions, lengths),
        *addons.crf_constrained_decode(inputs, bitmap, transitions, lengths),
    ]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_results_equal_the_enumeration_of_all_paths(rng, dtype, traced):
    # Small integers make ties, which go to the lowest state.
    inputs, transitions = (
        dtype(rng.integers(3, size=(9, 4, 3))),
        dtype(rng.integers(2, size=(3, 3))),
    )
    tags, lengths = np.float32(rng.integers(3, size=(9, 4))), np.arange(9) % 4 + 1
    bitmap = (rng.random(inputs.shape) < 0.5) | (np.eye(3)[tags.astype(int)] > 0)
    arguments = (inputs, transitions, tags, bitmap, lengths)
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in arguments]
    results = (tf.function(every_result, input_signature=specs) if traced else every_result)(
        *arguments
    )
    assert {x.dtype for x in results} == {tf.int32, tf.as_dtype(dtype)}

    matrix = fold(3, None, transitions)
    for row, length in enumerate(lengths):
        steps, path = np.float64(inputs[row, :length]), tags[row, :length].astype(int)
        within = np.where(bitmap[row, :length], steps, -np.inf)
        unary, whole = steps[range(length), path].sum(), path_score(steps, matrix, path)
        norm, multitag = (reference.by_enumeration(x, matrix)[0] for x in (steps, within))
        expected = [unary, whole - unary, whole, norm, multitag, whole - norm]
        for x in (steps, within):
            best, score = min(reference.every_path(x, matrix), key=lambda p: (-p[1], p[0][::-1]))
            expected += [[*best, 0, 0, 0][:4], score]
        for found, wanted in zip(results, expected, strict=True):
            assert_allclose(found[row], wanted, rtol=20 * np.finfo(dtype).eps, atol=1e-6)
        assert addons.viterbi_decode(steps, transitions) == (expected[6][:length], expected[7])


def test_a_row_of_length_zero():
    found = every_result(
        tf.ones([1, 2, 2]), tf.ones([2, 2]), [[1, 1]], tf.ones([1, 2, 2], bool), [0]
    )
    assert to_lists(found) == [[0]] * 6 + [[[0, 0]], [0]] * 2


def test_missing_transitions_become_a_variable_that_trains():
    with tf.GradientTape() as tape:
        likelihood, transitions = addons.crf_log_likelihood(tf.zeros([1, 2, 3]), [[0, 1]], [2])
    assert isinstance(transitions, tf.Variable)
    assert_allclose(
        tape.gradient(likelihood, transitions),
        np.eye(9)[1].reshape(3, 3) - tf.exp(transitions) / tf.reduce_sum(tf.exp(transitions)),
        atol=1e-6,
    )
