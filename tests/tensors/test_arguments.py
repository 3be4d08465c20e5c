"""Python's lists, which carry neither a type nor a layout, and integers past those of int64."""

import collections

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import ragged, raises, refuses, to_lists
from tf_ops import addons, crf

TABLE = np.float32([[1], [10]])
TRANSITIONS = np.zeros((2, 2), np.float32)
GREATEST = 2**64 - 1


@pytest.mark.parametrize("rows", [[[], [1]], ((), (1,)), [np.int64([]), np.int64([1])]])
def test_rows_after_an_empty_first_one_are_kept(rows):
    assert to_lists(tf_ops.embedding_bag(TABLE, rows)) == [[[0], [10]]]
    assert to_lists(tf_ops.embedding_bag(TABLE, ragged([[], [1]]), rows)) == [[[0], [10]]]
    assert tf_ops.cross([rows, ["a", "b"]]).to_list() == [[], [b"1_X_b"]]
    assert to_lists(tf_ops.unique(rows)) == [[1], [[], [0]]]
    assert tf_ops.tokenize_from_labels(["", "a"], rows).tokens.to_list() == [[], [b"a"]]
    assert tf_ops.tagging.spans(rows, ["O", "B"]).ends.to_list() == [[], [1]]
    assert crf.decode([[], [[1, 0]]], TRANSITIONS, mask=rows).tags.to_list() == [[], [0]]


def test_uneven_lists_are_not_taken_for_an_empty_matrix():
    with raises(TypeError, "allowed_transitions must be dense, but is ragged"):
        crf.decode([[[1, 0]]], TRANSITIONS, allowed_transitions=[[], [1, 0]])


def test_lists_that_happen_to_be_even_go_with_ragged_tensors():
    ones, scores = [[1], [1]], [[[-np.inf, 0.0]]] * 2
    assert to_lists(tf_ops.embedding_bag(TABLE, ones, ragged([[2], [3]]))) == [[[20], [30]]]
    assert to_lists(tf_ops.unique_with_counts(ones, counts=ragged([[2], [3]])).count) == [[5]]
    for arguments in [(scores, ragged(ones)), (ragged(scores, tf.float32), ones)]:
        assert to_lists(crf.log_likelihood(*arguments, TRANSITIONS)) == [[0, 0]]
    with refuses("tags must have the layout of scores, but tags.row_splits[1] = 0, not 1"):
        crf.log_likelihood(scores, [[], [1, 1]], TRANSITIONS)


def test_lists_without_values_fit_any_last_axes():
    none, scores = [[], []], tf.zeros([2, 0, 2])
    for given, allowed in [(scores, none), (none, scores > 0)]:
        assert to_lists(crf.log_partition(given, TRANSITIONS, allowed_tags=allowed)) == [[0, 0]]
    assert to_lists(crf.log_likelihood([], [], TRANSITIONS)) == [[]]
    assert to_lists(addons.crf_decode(none, TRANSITIONS, [0, 0])) == [none, [0, 0]]
    found = tf_ops.tokenize_from_logits([["", ""], [""]], [none, [[]]])
    assert found.tokens.to_list() == [none, [[]]]
    with raises(ValueError, "logits must end in an axis of 2"):
        tf_ops.tokenize_from_logits(["a"], [[[]]])


def test_lists_of_arrays_give_float32_as_all_lists_do_and_stay_dense_in_a_graph():
    for rows in ([np.float64([[2, 1]]), np.zeros((0, 2))], [np.float64([[2, 1]])]):
        score = crf.decode(rows, TRANSITIONS).score
        assert (score.dtype, score[0]) == (tf.float32, 2)
    pool = tf.function(lambda: tf_ops.embedding_bag(list(TABLE), [0, 1]))
    assert to_lists(pool()) == [[11]]
    fit = tf.function(lambda: addons.crf_log_likelihood([[[0, 0]]], [[0]], [0], list(TRANSITIONS)))
    assert to_lists(fit()) == [[0], TRANSITIONS.tolist()]


def eagerly_and_traced(function):
    return [function(), tf.function(function, autograph=False)()]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([np.array([1]), np.array([0, 1])]),
        pd.Series([np.array([1]), np.array([0, 1])]).values,
        pd.Series([[1], [0, 1]]),
        [np.array([1], object), np.array([0, 1], object)],
        [np.int32([1]), [0, 1]],
        [tf.constant([1]), [0, 1]],
    ],
)
def test_a_column_of_rows_is_ragged(column):
    for crosses in eagerly_and_traced(lambda: tf_ops.cross([column, pd.Series(["x", "y"])])):
        assert crosses.to_list() == [[b"1_X_x"], [b"0_X_y", b"1_X_y"]]
    for pooled in eagerly_and_traced(lambda: tf_ops.embedding_bag(TABLE, column)):
        assert to_lists(pooled) == [[[10], [11]]]


@pytest.mark.parametrize("dtype", [object, str, bytes])
def test_a_column_of_rows_of_strings_is_ragged(dtype):
    column = pd.Series([np.array(["a", "a"], dtype), np.array([]), np.array(["bc"], dtype)])
    for values, _ in eagerly_and_traced(lambda: tf_ops.unique_per_row(column)):
        assert values.to_list() == [[b"a"], [], [b"bc"]]


def test_rows_that_are_tensors_may_stand_beside_an_empty_list():
    for pooled in eagerly_and_traced(lambda: tf_ops.embedding_bag(TABLE, [tf.range(2), []])):
        assert to_lists(pooled) == [[[11], [0]]]


@pytest.mark.parametrize("rows", [[np.int64([1, 2])] * 2, [np.uint8([1]), np.uint8([1, 2])]])
def test_listed_integers_that_fit_are_int32(rows):
    assert tf_ops.unique(rows).y.dtype == tf.int32


def test_uneven_rows_of_hashes_stay_uint64():
    rows = [np.uint64([1]), np.uint64([GREATEST, GREATEST - 1])]
    for values, _ in eagerly_and_traced(lambda: tf_ops.unique_per_row(rows)):
        assert values.to_list() == [[1], [GREATEST, GREATEST - 1]]


def test_pandas_within_lists_and_frames_keeps_its_values():
    frame = pd.DataFrame({"a": [np.array([1, 2]), np.array([3, 1])]})
    assert to_lists(eagerly_and_traced(lambda: tf_ops.unique(frame).y)) == [[1, 2, 3]] * 2
    near = [1, 1 + 1e-12]
    assert to_lists(eagerly_and_traced(lambda: tf_ops.unique([pd.Series(near)]).y)) == [near] * 2


@pytest.mark.parametrize("last", [np.float64([1]), [1], [np.float64(1)]])
def test_listed_doubles_keep_their_precision(last):
    times = [1_700_000_000.0, 1_700_000_001.0]
    for values, _ in eagerly_and_traced(lambda: tf_ops.unique_per_row([np.array(times), last])):
        assert values.to_list() == [times, [1]]


@pytest.mark.parametrize(
    "x",
    [
        [-1, 2**63 + 1, 2**63 + 2],
        [np.int64([2**60]), np.uint64([2**60 + 1])],
        [np.int64([-1]), np.uint64([2**63 + 1, 1])],
        [np.uint64([2**63 + 1, 1]), [-1]],
        [np.array([1, 2]), np.array(["1", "b"])],
        [["a"], np.array([1, 2])],
        [tf.constant([1, 2]), np.array([2**32 + 1])],
        [tf.constant([1]), [2**32 + 1]],
        [tf.constant([1, 2]), np.array([1.7])],
        pd.Series(["", np.array(["b", "c"], object)]),
        pd.Series(["a", None]),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_values_that_no_type_holds_are_refused_and_not_merged(x, wrap):
    with raises(TypeError, "x cannot be made a tensor"):
        wrap(lambda: tf_ops.unique(x))()


@pytest.mark.parametrize("allowed", [[[], []], tf.ragged.constant([[], []], bool, ragged_rank=2)])
def test_allowed_tags_without_steps_fit_any_number_of_states(allowed):
    def log_sums(scores):
        return crf.log_partition(scores, TRANSITIONS, allowed_tags=allowed)

    traced = tf.function(log_sums, input_signature=[tf.TensorSpec([None] * 3)])
    assert to_lists([f(tf.zeros((2, 0, 2))) for f in (log_sums, traced)]) == [[0, 0]] * 2
    with refuses("allowed_tags must have"):
        traced(tf.zeros((2, 1, 2)))


def nested(x, times, kind=list):
    for _ in range(times):
        x = kind([x])
    return x


def test_lists_nested_past_any_tensor_do_not_abort():
    deep, endless, holder = nested(1, 255), [], np.empty(1, object)
    endless.append(endless)
    holder[0] = holder
    for x in (deep, endless, holder):
        with raises(TypeError, "x cannot be made a tensor"):
            tf_ops.unique(x)


def test_any_sequence_and_any_item_counts_towards_the_depth():
    twice = []
    twice += [twice, twice]
    for x in (
        nested(1, 255, collections.deque),
        [nested(1, 254, collections.UserList)],
        nested(range(2), 254),
        nested(tf.zeros([1, 1, 1]), 252),
        [tf.constant(1), nested(1, 255)],
        [[], nested(1, 254)],
        collections.deque([pd.Series([nested(1, 254)])]),
        [pd.Series([nested(1, 254)]).to_numpy(), tf.constant(1.0)],
        collections.UserDict({0: nested(1, 254)}),
        twice,
    ):
        with raises(TypeError, "x cannot be made a tensor: it is nested more than 254 deep"):
            tf_ops.unique(x)


def test_the_deepest_tensor_can_be_given_as_lists():
    for x in (nested(7, 254), nested(7, 254, collections.deque), nested(tf.constant([7]), 253)):
        assert tf_ops.unique(x)[0].numpy().tolist() == [7]


def test_a_sequence_of_symbolic_tensors_that_is_no_list_is_refused_by_name():
    with raises(TypeError, "x cannot be made a tensor"):
        tf.function(lambda x: tf_ops.unique(collections.deque([x, [1]])))(tf.constant(1))


def test_allowed_tags_must_fit_the_steps_of_scores_without_states():
    with raises(ValueError, "allowed_tags must have shape (2, 0, None), but has shape (7, 7, 7)"):
        crf.log_partition(tf.zeros((2, 0, 0)), TRANSITIONS, allowed_tags=tf.ones((7, 7, 7), bool))


def test_addons_takes_whole_numbers_and_variables():
    assert to_lists(addons.crf_filtered_inputs([[[1, 2]]], [[[1, 0]]])) == [[[[1, -np.inf]]]]
    assert addons.viterbi_decode(tf.Variable([[1, 2]]), TRANSITIONS) == ([1], 2)


def test_the_greatest_uint64_does_not_become_negative():
    rows = np.uint64([[0, GREATEST]])
    assert tf_ops.cross([rows]).to_list() == [[b"0", b"%d" % GREATEST]]
    assert tf_ops.tokenize_from_labels(["ab"], rows).tokens.to_list() == [[b"ab"]]
    with refuses(f"ids holds {GREATEST}, which does not fit in int64"):
        tf_ops.embedding_bag(TABLE, rows, padding_id=-1)
    with refuses(f"tags holds {GREATEST}, which does not fit in int64"):
        tf_ops.tagging.spans(rows, ["O"])
