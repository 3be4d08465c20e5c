import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.reference import cross as reference
from tests.support.helpers import ragged, raises, refuses, to_lists, unchecked


def column(rng, kind, strings, rows=17):
    lengths = np.full(rows, 2) if kind == "dense" else rng.integers(4, size=rows)
    values = rng.integers(-(2**63), 2**63, lengths.sum()) >> rng.integers(64, size=lengths.sum())
    if strings:
        values = tf.constant([b"\xff\0y"[: v % 4] * (v % 23) for v in values], tf.string)
    x = tf.RaggedTensor.from_row_lengths(values, lengths)
    return {"dense": x.to_tensor, "sparse": x.to_sparse, "ragged": lambda: x}[kind]()


@pytest.mark.parametrize("strings", list(itertools.product([False, True], repeat=3)))
def test_every_mix_of_columns_equals_tensorflow(rng, strings):
    for kinds in itertools.product(["dense", "sparse", "ragged"], repeat=3):
        inputs = [column(rng, *pair) for pair in zip(kinds, strings, strict=True)]
        pairs = [(tf_ops.cross, tf.ragged.cross), (tf_ops.cross_hashed, tf.ragged.cross_hashed)]
        if "ragged" not in kinds:
            pairs += [(tf_ops.sparse_cross, tf.sparse.cross)]
            pairs += [(tf_ops.sparse_cross_hashed, tf.sparse.cross_hashed)]
        for ours, theirs in pairs:
            assert to_lists(ours(inputs)) == to_lists(theirs(inputs))


@pytest.mark.parametrize("buckets", [0, 1, 2, 3, 1_000_003, 2**32, 2**62 + 1, 2**63 - 1])
@pytest.mark.parametrize("key", [None, 0, 1, -5, 2**63 - 1])
def test_buckets_and_keys_equal_tensorflow(rng, buckets, key):
    inputs = [column(rng, "dense", True, 200), column(rng, "sparse", False, 200)]
    ours, theirs = (m.cross_hashed(inputs, buckets, key) for m in (tf_ops, tf.ragged))
    assert to_lists(ours) == to_lists(theirs)
    ours = tf_ops.sparse_cross_hashed(inputs, buckets, key)
    assert to_lists(ours) == to_lists(tf.sparse.cross_hashed(inputs, buckets, key))


@pytest.mark.parametrize("count", range(1, 7))
def test_equals_the_oracle(rng, count):
    inputs = [column(rng, "ragged", False, 40) for _ in range(count)]
    lists = [x.to_list() for x in inputs]
    assert tf_ops.cross(inputs, separator="").to_list() == reference.joined(lists, b"")
    for key in (2**63, 2**64 - 1):
        assert tf_ops.cross_hashed(inputs, 97, key).to_list() == reference.hashed(lists, 97, key)


def test_threads_share_one_row_that_holds_most_of_the_output(rng):
    lengths = [[1, 0, n, 2, 0] for n in (61, 47, 53)]
    inputs = [tf.RaggedTensor.from_row_lengths(rng.integers(999, size=sum(n)), n) for n in lengths]
    for ours, theirs in [
        (tf_ops.cross, tf.ragged.cross),
        (tf_ops.cross_hashed, tf.ragged.cross_hashed),
    ]:
        np.testing.assert_array_equal(ours(inputs).values, theirs(inputs).values)


@pytest.mark.parametrize("count", range(1, 6))
def test_rows_of_every_length_cut_anywhere(rng, count):
    """The output is made in batches, which start and end inside the longer of these rows."""
    longest = [3000, 70, 18, 9, 6][count - 1]
    lengths = rng.integers(longest + 1, size=(count, 40))
    lengths[-1, :20] = range(20)
    inputs = [tf.RaggedTensor.from_row_lengths(rng.integers(999, size=sum(n)), n) for n in lengths]
    assert to_lists(tf_ops.cross_hashed(inputs)) == to_lists(tf.ragged.cross_hashed(inputs))
    assert to_lists(tf_ops.cross(inputs)) == to_lists(tf.ragged.cross(inputs))


def test_joined_strings_of_every_length():
    sizes = [*range(70), 499, 500, 998, 999, 1000, 8150, 8192, 20_000]
    words = [[bytes(range(256)).join([b"w"] * 80)[:size] for size in sizes]]
    inputs = [words, [[b"", b"x", b"y" * 17]]]
    for columns in (inputs, inputs[::-1]):
        assert tf_ops.cross(columns, separator="").to_list() == reference.joined(columns, b"")
    assert tf_ops.cross([[1], [2]], separator="é\0").to_list() == [["1é\0002".encode()]]


def test_a_string_outlives_those_it_shares_memory_with():
    def crosses(letter):
        return tf_ops.cross([[letter * 30], [list(range(1000))]]).values

    kept = tf.gather(crosses("a"), [0, 500, 999])
    crosses("b")
    assert kept.numpy().tolist() == [b"a" * 30 + b"_X_%d" % i for i in (0, 500, 999)]


def test_a_bad_index_is_found_anywhere_in_a_large_sparse_column():
    size = 100_000
    good = np.stack([np.arange(size) // 2, np.arange(size) % 2], axis=1)
    for place in (5, size // 16, size // 2 - 1, size // 2, size - 4):
        for index, fault in [
            ([0, 0], f"indices[{place}] = [0, 0] is out of row order"),
            ([size // 2 - 1, 0], f"indices[{place + 1}] = {good[place + 1].tolist()} is out of"),
            ([-1, 0], f"indices[{place}] = [-1, 0] is outside"),
            ([place // 2, 2], f"indices[{place}] = [{place // 2}, 2] is outside"),
        ]:
            indices = good.copy()
            indices[place] = index
            with refuses(fault):
                tf_ops.cross_hashed([tf.SparseTensor(indices, good[:, 0], [size // 2, 2])])
    with refuses("indices[0] = [0, 0] is outside the dense shape [0, 2]"):
        tf_ops.cross_hashed([tf.SparseTensor([[0, 0]], [1], [0, 2])])


def test_many_rows(rng):
    inputs = [column(rng, "sparse", strings, 30_000) for strings in (True, False, False)]
    assert to_lists(tf_ops.sparse_cross_hashed(inputs)) == to_lists(tf.sparse.cross_hashed(inputs))


def test_unusual_forms_just_work():
    assert tf_ops.cross([["x"], [["a", "b"]]]).to_list() == [[b"x_X_a", b"x_X_b"]]
    assert tf_ops.cross((np.int8([-1]), [True], np.array(["é"]))).to_list() == [
        ["-1_X_1_X_é".encode()]
    ]
    assert tf_ops.cross([[[], []], [1, 2]]).to_list() == [[], []]
    assert tf_ops.cross_hashed([[], []]).to_list() == []
    assert tf_ops.cross([[1], [2]], separator=tf.constant("+")).to_list() == [[b"1+2"]]
    assert tf_ops.sparse_cross([[1], ragged([[2]])], None, "-").values.numpy().tolist() == [b"2-1"]
    assert to_lists(tf_ops.sparse_cross([[[], []]])) == [[[], [], [2, 0]]]


@pytest.mark.parametrize("splits", [tf.int32, tf.int64])
def test_row_splits_have_the_type_that_tensorflow_gives(splits):
    inputs = [ragged([[1, 2], [3]], tf.int32, splits)] * 2
    ours, theirs = tf_ops.cross_hashed(inputs), tf.ragged.cross_hashed(inputs)
    assert (ours.row_splits.dtype, ours.to_list()) == (theirs.row_splits.dtype, theirs.to_list())


def test_columns_may_differ_in_the_type_of_their_row_splits():
    """tf.ragged.cross aborts the process on these."""
    result = tf_ops.cross([ragged([[1, 2]], splits=tf.int32), ragged([[3]], splits=tf.int64)])
    assert (result.row_splits.dtype, result.to_list()) == (tf.int64, [[b"1_X_3", b"2_X_3"]])


def test_bad_contents_are_named():
    with refuses("inputs[1].indices[1] = [0, 0] is out of row order; call tf.sparse.reorder"):
        tf_ops.sparse_cross([[1, 2], tf.SparseTensor([[1, 0], [0, 0]], ["a", "b"], [2, 1])])
    with refuses("inputs[0].row_splits[2] = 0 is less than"):
        tf_ops.cross([unchecked([1, 2], [0, 2, 0])])
    with refuses("inputs[1].row_splits[2] = 0 is less than"):
        tf_ops.sparse_cross([[1, 2], unchecked([1, 2], [0, 2, 0])])
    spec = tf.TensorSpec([None], tf.int32)
    with refuses("inputs[1] has 1 rows, but inputs[0] has 2"):
        tf.function(lambda a, b: tf_ops.cross([a, b]), input_signature=[spec] * 2)([1, 2], [3])


def test_an_empty_column_cancels_any_number_of_crosses():
    wide = np.zeros((1, 10_000), np.int64)
    assert tf_ops.cross_hashed([wide] * 100 + [[[]]]).to_list() == [[]]


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (TypeError, "inputs[1] must hold strings or integers", {"inputs": [[1], [0.5]]}),
        (TypeError, "put floats into buckets", {"inputs": [[0.5]]}),
        (TypeError, "inputs must be a list of columns", {"inputs": np.ones((2, 2), int)}),
        (ValueError, "at least one column", {"inputs": []}),
        (ValueError, "inputs[0] must have rank 1 or 2", {"inputs": [[[[1]]]]}),
        (ValueError, "the same number of rows", {"inputs": [[1], [1, 2]]}),
        (ValueError, "num_buckets = -1 is not in [0,", {"num_buckets": -1}),
        (ValueError, f"hash_key = {2**64} is not in", {"hash_key": 2**64}),
    ],
)
def test_bad_arguments(error, message, arguments):
    with raises(error, message):
        tf_ops.cross_hashed(**{"inputs": [[1]], **arguments})
