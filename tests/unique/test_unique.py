import time

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.reference import unique as reference
from tests.support.helpers import ragged, raises, refuses, to_lists, unchecked

INTEGERS = [tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64]
FLOATS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
SIZE = 150_001
LARGE = {
    "equal": lambda rng: np.full(SIZE, -1),
    "few": lambda rng: rng.integers(1000, size=SIZE),
    "some": lambda rng: rng.integers(5000, size=SIZE),
    "many": lambda rng: rng.integers(SIZE // 3, size=SIZE),
    "distinct": lambda rng: rng.permutation(SIZE),
    "sorted runs": lambda rng: np.arange(SIZE) // 100,
    "few, then many": lambda rng: np.maximum(np.arange(SIZE), SIZE - 20_000),
    "half padding": lambda rng: rng.permutation(SIZE) * rng.integers(2, size=SIZE),
    "high bits": lambda rng: rng.integers(2**16, size=SIZE) << 48,
    "skewed": lambda rng: rng.zipf(1.1, SIZE),
    "strings": lambda rng: tf.as_string(rng.zipf(1.1, SIZE)),
    "long prefix": lambda rng: "x" * 45 + tf.as_string(rng.integers(SIZE, size=SIZE)),
    "floats": lambda rng: rng.integers(SIZE, size=SIZE).astype(np.float32),
}


def check(x, axis=None, out_idx=tf.int32):
    array = tf.convert_to_tensor(x).numpy()
    items = array.ravel() if axis is None else np.moveaxis(array, axis, 0)
    firsts, inverse, counts = reference.unique(items.tolist())
    result = tf_ops.unique_all(x, out_idx, axis=axis)
    assert {part.dtype for part in result[1:]} == {out_idx}
    expected = np.take(array, firsts, axis)
    assert result.values.shape == expected.shape
    if array.dtype == object:
        assert result.values.numpy().tolist() == expected.tolist()
    else:
        assert result.values.numpy().tobytes() == expected.tobytes()
    np.testing.assert_array_equal(result.indices, firsts)
    np.testing.assert_array_equal(
        result.inverse_indices, inverse.reshape(array.shape if axis is None else -1)
    )
    np.testing.assert_array_equal(result.counts, counts)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, tf.bool], ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_every_type_equals_the_oracle(rng, dtype, axis):
    check(tf.cast(rng.integers(2, size=(9, 2, 2)), dtype), axis)
    check(tf.cast(rng.integers(100, size=(300, 1)), dtype), axis, tf.int64)


@pytest.mark.parametrize("kind", LARGE)
@pytest.mark.parametrize("out_idx", [tf.int32, tf.int64])
def test_large_inputs_equal_tensorflow(rng, kind, out_idx):
    x = tf.constant(LARGE[kind](rng))
    theirs = tf.unique_with_counts(x, out_idx)
    for ours, expected in zip(tf_ops.unique_with_counts(x, out_idx), theirs, strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("size", [0, 1, 2, 511, 512, 65_535, 65_536, 65_537, 81_919, 81_920])
def test_sizes_around_each_change_of_method(rng, size):
    check(rng.permutation(size))


def test_a_last_block_of_every_length_and_alignment(rng):
    values = tf.constant(rng.integers(30_000, size=70_000))
    for extra in range(1, 34):
        x = values[extra % 8 :][: 65_536 + extra]
        for ours, expected in zip(tf_ops.unique(x), tf.unique(x.numpy()), strict=True):
            np.testing.assert_array_equal(ours, expected)


def test_large_slices(rng):
    check(rng.integers(40, size=(70_000, 3)), axis=0)
    check(rng.integers(3, size=(5, 30_000, 1)), axis=1)
    check(rng.integers(2, size=(2, 3000, 5)).astype(np.float32), axis=1)


@pytest.mark.parametrize("dtype", INTEGERS, ids=lambda dtype: dtype.name)
def test_no_integer_is_reserved(dtype):
    check(np.array([dtype.min, dtype.max, 0, 1, dtype.max, dtype.min, 0], dtype.as_numpy_dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.name)
def test_each_nan_is_distinct_and_zeros_are_equal(dtype):
    x = np.array(
        [-0.0, np.nan, 0.0, np.nan, np.inf, -np.inf, np.inf, -np.nan], dtype.as_numpy_dtype
    )
    assert tf_ops.unique(x).idx.numpy().tolist() == [0, 1, 0, 2, 3, 4, 3, 5]
    assert tf_ops.unique(np.stack([x, x]), axis=1).idx.numpy().tolist() == [0, 1, 0, 2, 3, 4, 3, 5]
    assert tf_ops.unique_per_row(x).counts.numpy().tolist() == [2, 1, 1, 2, 1, 1]


def test_slices_that_differ_in_one_element():
    for width in range(2, 40):
        check(np.tile(np.eye(width + 1, width, dtype=np.uint8), (2, 1)), axis=0)


def test_subnormal_floats_are_not_zero():
    check(np.float32([0, 1e-45, 3e-45, 1e-45]))


def test_strings_that_differ_in_one_byte_or_in_length():
    base = [b"\0" * n for n in range(50)]
    changed = [s[:i] + b"a" + s[i + 1 :] for s in base for i in range(len(s))]
    check(tf.constant((base + changed) * 2))
    check(tf.constant([["ab", ""], ["a", "b"], ["ab", ""]]), axis=0)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 0, 2)])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_empty_arrays(shape, axis):
    check(np.zeros(shape, np.int64), axis)


def test_results_are_named():
    assert tf_ops.unique(5)._fields == ("y", "idx")
    assert to_lists(tf_ops.unique(5)) == [[5], 0]
    assert tf_ops.unique_with_counts([1])._fields == ("y", "idx", "count")
    assert tf_ops.unique_all([1])._fields == ("values", "indices", "inverse_indices", "counts")


def test_the_inverse_has_the_layout_of_x():
    assert to_lists(tf_ops.unique([[5, 6], [], [5]])) == [[5, 6], [[0, 1], [], [0]]]


def test_counts_merge_partial_results(rng):
    x = rng.integers(3000, size=400_000)
    parts = [tf_ops.unique_with_counts(part) for part in np.split(x, 100)]
    merged = tf_ops.unique_with_counts(
        tf.concat([part.y for part in parts], 0),
        counts=tf.concat([part.count for part in parts], 0),
    )
    whole = tf.unique_with_counts(x)
    assert to_lists((merged.y, merged.count)) == to_lists((whole.y, whole.count))
    rows = tf_ops.unique_with_counts([[1, 2], [1, 2]], axis=0, counts=[3, 4])
    assert rows.count.numpy().tolist() == [7]


def test_counts_that_overflow_are_refused():
    with refuses("for y[0], which does not fit in out_idx, int32"):
        tf_ops.unique_with_counts([1, 1], counts=[2**31 - 1, 1])
    with refuses("does not fit in out_idx, int64"):
        tf_ops.unique_with_counts([1, 1], tf.int64, counts=[2**63 - 1, 1])


@pytest.mark.parametrize("splits", [tf.int32, tf.int64])
@pytest.mark.parametrize("strings", [False, True])
def test_per_row_equals_the_oracle(rng, splits, strings):
    lengths = [*rng.integers(30, size=2000), 20_000, 0]
    rows = [rng.integers(n // 2 + 1, size=n).tolist() for n in lengths]
    x = ragged(rows, splits=splits)
    x = x.with_values(tf.as_string(x.values)) if strings else x
    values, counts = tf_ops.unique_per_row(x)
    assert values.row_splits.dtype == splits
    for row, found, found_counts in zip(
        x.to_list(), values.to_list(), counts.to_list(), strict=True
    ):
        firsts, _, expected_counts = reference.unique(row)
        assert (found, found_counts) == ([row[i] for i in firsts], expected_counts.tolist())


def test_per_row_keeps_the_outer_axes():
    x = np.array([[[1, 1], [2, 3]], [[4, 4], [5, 5]]])
    expected = [[[1], [2, 3]], [[4], [5]]]
    for form in (x, tf.sparse.from_dense(x), ragged(x), tf.ragged.constant(x.tolist())):
        assert tf_ops.unique_per_row(form).values.to_list() == expected
    assert tf_ops.unique_per_row(x).counts.shape.as_list() == [2, 2, None]
    assert tf_ops.unique_per_row(np.zeros((2, 0, 3))).values.to_list() == [[], []]


def test_bad_input():
    with raises(ValueError, "axis = 2 is not in [-2, 1]"):
        tf_ops.unique([[1]], axis=2)
    with raises(TypeError, "out_idx must be tf.int32 or tf.int64"):
        tf_ops.unique([1], tf.float32)
    with raises(TypeError, "but has dtype complex128"):
        tf_ops.unique([1j])
    with raises(ValueError, "counts must have shape (2,), but has shape (1,)"):
        tf_ops.unique_with_counts([1, 2], counts=[1])
    with refuses("x.row_splits[0] = 5 must be 0"):
        tf_ops.unique_per_row(unchecked([1], [5, -2, 9, 1]))
    with refuses("more than int32 can index; pass out_idx=tf.int64"):
        tf_ops.unique(tf.zeros([2**31, 0]), axis=0)


def colliding_keys(count):
    """Sets of distinct keys that are known to fall into one slot of common hash tables."""
    steps = np.arange(count, dtype=np.uint64)
    for stride in (2**20, 2**32, 2**46, 107_897, pow(0x9E3779B97F4A7C15, -1, 2**64)):
        yield (steps * np.uint64(stride)).view(np.int64)
    yield (steps << np.uint64(32) | steps).view(np.int64)
    # Polynomial hashes with the base 31 cannot tell these two pieces apart.
    yield [b"".join([b"Aa", b"BB"][i >> bit & 1] for bit in range(17)) for i in range(count)]
    yield [b"x" * 40 + str(i).encode() + b"x" * 40 for i in range(count)]


def test_keys_chosen_to_collide_take_linear_time(rng):
    def seconds(x):
        start = time.process_time()
        sizes = tf.size(tf_ops.unique(x).y), tf.size(tf_ops.unique_per_row(x).values)
        assert sizes == (len(x), len(x))
        return time.process_time() - start

    harmless = rng.integers(2**62, size=100_000)
    for keys in map(tf.constant, colliding_keys(len(harmless))):
        like = tf.constant(harmless)
        like = tf.strings.as_string(like, width=40) if keys.dtype == tf.string else like
        # Quadratic time would be a thousand times as long.
        assert min(map(seconds, [keys] * 3)) < 20 * min(map(seconds, [like] * 3))


def test_repeats_after_a_long_run_of_distinct_values_are_found(rng):
    # A block whose first values are distinct skips its own search for repeats.
    x = rng.permutation(100_000)
    x[np.arange(len(x)) % 2**14 > 5000] %= 3
    for actual, expected in zip(tf_ops.unique(x), tf.unique(x), strict=True):
        np.testing.assert_array_equal(actual, expected)
