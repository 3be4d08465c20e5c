"""Missing values are refused by their position, and no integer is rounded on its way in."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import raises, to_lists
from tf_ops import addons, crf, layers

NAN, HUGE = float("nan"), 2**53 + 1
TABLE = np.float32([[1], [10], [100]])
TRANSITIONS = np.zeros((2, 2), np.float32)

# Each has the position of its missing value, and how that is shown.
NEVER_NUMBERS = {
    "object": (pd.Series(["a", None], dtype=object), "[1]", "None"),
    "object of integers": (pd.Series([1, pd.NA], dtype=object), "[1]", "<NA>"),
    "string": (pd.Series(["a", None], dtype="string"), "[1]", "<NA>"),
    "only gaps": (pd.Series([None, None], dtype="string"), "[0]", "<NA>"),
    "category": (pd.Series(["a", None], dtype="category"), "[1]", "nan"),
    "category of integers": (pd.Series(pd.Categorical([1, None])), "[1]", "nan"),
    "Int64": (pd.Series([1, None], [7, 5], "Int64"), "[1]", "<NA>"),
    "boolean": (pd.Series([None, True], dtype="boolean"), "[0]", "<NA>"),
    "Float64": (pd.Series([1, None], dtype="Float64"), "[1]", "<NA>"),
    "index": (pd.Index([1, None], dtype="Int64"), "[1]", "<NA>"),
    "frame": (pd.DataFrame({"a": [1, 2], "b": pd.array([None, 1])}), "[0, 1]", "<NA>"),
    "cell": (pd.Series([[1], None]), "[1]", "None"),
    "cell after a join": (pd.Series([np.array([1])]).reindex([0, 1]), "[1]", "nan"),
    "cell after an empty one": (pd.Series([[], NAN]), "[1]", "nan"),
    "item": (pd.Series([[1], [1, 2, None]]), "[1, 2]", "None"),
    "list": ([1, None], "[1]", "None"),
    "listed column": ([[1], pd.Series([1, None], dtype="Int64")], "[1, 1]", "<NA>"),
}
NOT_FLOATS = {
    "default strings": (pd.Series(["a", "b"]).reindex([0, 2]), "[1]", "nan"),
    "listed strings": ([["a"], ["b", NAN]], "[1, 1]", "nan"),
    "integers as objects": (pd.Series([[1], [2, NAN]]), "[1, 1]", "nan"),
}
FLOATS = {
    "integers made float": (pd.Series([1, None]), "[1]", "nan"),
    "frame made float": (pd.DataFrame({"a": [1, 2], "b": [1, None]}), "[1, 1]", "nan"),
    "arrays made float": (pd.Series([np.array([1]), np.array([1, NAN])]), "[1, 1]", "nan"),
}


def cases(*tables):
    named = {name: case for table in tables for name, case in table.items()}
    return pytest.mark.parametrize(("column", "place", "shown"), named.values(), ids=named)


def check(calls, column, place, shown):
    for name, call in calls:
        with raises(TypeError, f"{name}{place} is a missing value ({shown})"):
            call(column)


def group():
    return layers.GroupedEmbeddingBag({"t": {"input_dim": 3, "output_dim": 1}}, {"a": "t"})


@cases(NEVER_NUMBERS, NOT_FLOATS, FLOATS)
def test_a_missing_id_string_or_flag_is_named(column, place, shown):
    scores = tf.zeros([2, 2, 2])
    calls = [
        ("ids", lambda x: tf_ops.embedding_bag(TABLE, x)),
        ("ids[0]", lambda x: tf_ops.grouped_embedding_bag([TABLE], [x])),
        ("inputs[1]", lambda x: tf_ops.cross([[1, 2], x])),
        ("counts", lambda x: tf_ops.unique_with_counts([1, 2], counts=x)),
        ("strings", lambda x: tf_ops.tokenize_from_labels(x, [[0], [0]])),
        ("labels", lambda x: tf_ops.tokenize_from_labels(["a", "b"], x)),
        ("mask", lambda x: crf.decode(scores, TRANSITIONS, mask=x)),
        ("tags", lambda x: tf_ops.tagging.spans(x, ["O"])),
        ("word_ids", lambda x: tf_ops.tagging.to_words(scores, x)),
        ("sequence_lengths", lambda x: addons.crf_log_norm(scores, x, TRANSITIONS)),
        ("ids", layers.EmbeddingBag(3, 1)),
        ("ids['a']", lambda x: group()({"a": x})),
        ("inputs[0]", lambda x: layers.FeatureCross(9)([x, [1, 2]])),
        ("strings", lambda x: layers.LogitsTokenizer()(x, scores)),
        ("lengths", lambda x: layers.ConstrainedDecoder()(scores, x)),
        ("mask", lambda x: layers.CRF()(scores, mask=x)),
    ]
    check(calls, column, place, shown)


@cases(NEVER_NUMBERS, NOT_FLOATS)
def test_a_missing_value_of_any_type_is_named(column, place, shown):
    traced = ("x", lambda x: tf.function(lambda: tf_ops.unique(x), autograph=False)())
    check([("x", tf_ops.unique), traced, ("inputs", layers.Unique())], column, place, shown)


@cases(NEVER_NUMBERS)
def test_a_missing_weight_or_score_is_named(column, place, shown):
    calls = [
        ("weights", lambda x: tf_ops.embedding_bag(TABLE, [0, 1], x)),
        ("weights['a']", lambda x: group()({"a": [[0]]}, {"a": x})),
        ("scores", lambda x: crf.decode(x, TRANSITIONS)),
        ("scores", layers.CRF()),
    ]
    check(calls, column, place, shown)


@pytest.mark.parametrize("ids", [[1, NAN], np.array([1, NAN])])
def test_nan_among_plain_ids_is_missing_too(ids):
    calls = [
        ("ids", lambda x: tf_ops.embedding_bag(TABLE, x)),
        ("inputs[0]", lambda x: layers.FeatureCross(9)([x])),
    ]
    check(calls, ids, "[1]", "nan")


def test_nan_among_floats_stays_a_number():
    weights = pd.Series([[1, NAN], [2]])
    for pooled in (
        tf_ops.embedding_bag(TABLE, [[0, 1], [1]], weights),
        layers.EmbeddingBag(3, 1, "ones")([[0, 1], [1]], weights) * 10,
    ):
        np.testing.assert_array_equal(pooled, [[NAN], [20]])
    assert to_lists(crf.decode(pd.DataFrame([[0, NAN]]), TRANSITIONS).tags) == [[-1]]
    for x in (pd.Series([1, NAN, NAN]), pd.Series([0.5, NAN, NAN], dtype=object), [1, NAN, NAN]):
        assert to_lists(tf_ops.unique(x).idx) == [[0, 1, 2]]
    with raises(TypeError, "weights[1, 0] is a missing value (None)"):
        tf_ops.embedding_bag(TABLE, [[0], [1]], [[NAN], [None]])


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([HUGE, HUGE - 1], dtype="Int64"),
        pd.Series([HUGE, HUGE - 1], dtype="UInt64"),
        pd.Series([HUGE, HUGE - 1], dtype="category"),
        pd.Series([np.array([HUGE, HUGE - 1]), np.array([])]),
        pd.DataFrame({"a": pd.array([HUGE]), "b": [HUGE - 1]}),
        pd.DataFrame({"a": [HUGE], "b": np.uint64([HUGE - 1])}),
    ],
)
def test_huge_integers_stay_exact(column):
    assert to_lists(tf_ops.unique(column).y) == [[HUGE, HUGE - 1]]
    assert to_lists(tf.reshape(layers.Unique()(column).values, [-1])) == [[HUGE, HUGE - 1]]
    assert to_lists(tf_ops.cross([column]).values) == [[b"%d" % HUGE, b"%d" % (HUGE - 1)]]


@pytest.mark.parametrize(
    "x",
    [
        [HUGE, 0.5],
        pd.Series([np.array([HUGE]), np.array([0.5])]),
        pd.DataFrame({"a": [HUGE], "b": [0.5]}),
    ],
)
def test_floats_do_not_round_the_integers_beside_them(x):
    with raises(TypeError, f"x cannot be made a tensor: the floats in it would round {HUGE}"):
        tf_ops.unique(x)


def test_integers_that_floats_hold_may_stand_beside_them():
    assert to_lists(tf_ops.unique([2**40, 0.5]).y) == [[2**40, 0.5]]
    assert to_lists(tf_ops.unique(pd.DataFrame({"a": [2**53 - 1], "b": [0.1]})).y) == [
        [2**53 - 1, 0.1]
    ]
