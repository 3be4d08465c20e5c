import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.reference.embedding import pool
from tests.support.helpers import ragged, raises, refuses, unchecked
from tf_ops import embedding_bag
from tf_ops._runtime import _library

COMBINERS = ["sum", "mean", "sqrtn", "max"]
# Around each change of vector width and tile count, for 2 to 16 lanes.
WIDTHS = [*range(1, 20), 24, 31, 32, 33, 40, 48, 56, 63, 64, 65, 85, 100, 127, 128, 129, 163, 300]
TOLERANCE = {tf.float16: 2**-10, tf.bfloat16: 2**-7, tf.float32: 1e-5, tf.float64: 1e-13}
TABLE = np.arange(10, dtype=np.float32).reshape(5, 2)


def random_bags(rng, count, rows, longest=12):
    bags = [rng.integers(rows, size=n).tolist() for n in rng.integers(longest, size=count)]
    weights = [(rng.integers(1, 9, len(bag)) / 4).tolist() for bag in bags]
    return bags, weights


@pytest.mark.parametrize("dtype", TOLERANCE, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("combiner", COMBINERS)
def test_every_width_equals_the_oracle(rng, dtype, combiner):
    bags, weights = random_bags(rng, 9, 20)
    ids, weight_tensor = ragged(bags), ragged(weights, tf.float32)
    for width in WIDTHS:
        table = tf.cast(rng.standard_normal((20, width)), dtype)
        for weighted in {False, combiner != "max"}:
            result = embedding_bag(
                table, ids, weight_tensor if weighted else None, combiner=combiner, padding_id=3
            )
            expected = pool(table, bags, weights if weighted else None, combiner, 3)
            assert result.dtype == dtype
            tolerance = TOLERANCE[dtype]
            np.testing.assert_allclose(tf.cast(result, tf.float64), expected, tolerance, tolerance)


@pytest.mark.parametrize("ids_type", [tf.int32, tf.int64])
@pytest.mark.parametrize("splits_type", [tf.int32, tf.int64])
def test_a_large_batch_with_one_huge_bag(rng, ids_type, splits_type):
    bags, weights = random_bags(rng, 3000, 500)
    bags[7], weights[7] = rng.integers(500, size=20_000).tolist(), [0.5] * 20_000
    table = rng.integers(-8, 8, (500, 33)).astype(np.float32)  # Every sum is exact.
    result = embedding_bag(
        table, ragged(bags, ids_type, splits_type), ragged(weights, tf.float32, splits_type)
    )
    np.testing.assert_array_equal(result, pool(table, bags, weights))


@pytest.mark.parametrize("combiner", COMBINERS[:3])
def test_equals_embedding_lookup_sparse(rng, combiner):
    bags, weights = random_bags(rng, 30, 5)
    ids = ragged([bag + [1] for bag in bags]).to_sparse()
    weights = ragged([row + [1] for row in weights], tf.float32).to_sparse()
    expected = tf.nn.embedding_lookup_sparse(TABLE, ids, weights, combiner=combiner)
    np.testing.assert_allclose(
        embedding_bag(TABLE, ids, weights, combiner=combiner), expected, 1e-5
    )


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_half_types_round_once_to_nearest_even(rng, dtype):
    table = tf.cast(rng.integers(-2000, 2000, (50, 35)), dtype)
    ids = rng.integers(50, size=(200, 7))
    expected = tf.cast(embedding_bag(tf.cast(table, tf.float32), ids), dtype)
    np.testing.assert_array_equal(embedding_bag(table, ids), expected)


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("convert", [list, ragged, lambda rows: ragged(rows).to_sparse()])
def test_an_empty_last_bag_keeps_its_row(convert, combiner):
    result = embedding_bag(TABLE, convert([[1], [2], []]), combiner=combiner)
    assert result.numpy().tolist() == [[2, 3], [4, 5], [0, 0]]


@pytest.mark.parametrize("shape", [(3,), (0,), (0, 4), (4, 0), (2, 3, 4), (2, 0, 4), (2, 1, 3, 2)])
def test_dense_and_sparse_ids_of_any_rank(rng, shape):
    ids = rng.integers(1, 5, shape)
    expected = TABLE[ids].sum(axis=-2)
    np.testing.assert_array_equal(embedding_bag(TABLE, ids), expected, strict=True)
    sparse = tf.sparse.from_dense(ids)
    np.testing.assert_array_equal(embedding_bag(TABLE, sparse), expected, strict=True)


def test_nested_ragged_ids_keep_their_outer_axes():
    assert embedding_bag(TABLE, [[[1, 2], []], [], [[4]]]).to_list() == [
        [[6, 8], [0, 0]],
        [],
        [[8, 9]],
    ]
    pairs = ragged([[[1, 2], [0, 0]], []])
    assert embedding_bag(TABLE, pairs).to_list() == [[[6, 8], [0, 2]], []]
    weights = [[[1, 2], [3, 4]], []]
    assert embedding_bag(TABLE, pairs, weights).to_list() == [[[10, 13], [0, 7]], []]


def test_unusual_forms_just_work():
    assert embedding_bag(TABLE, [[], []]).numpy().tolist() == [[0, 0], [0, 0]]
    assert embedding_bag([[1, 2]], np.uint8([[0, 0]])).numpy().tolist() == [[2, 4]]
    assert embedding_bag(TABLE, ragged([[1], [2]]), np.ones((2, 1))).shape == (2, 2)
    assert embedding_bag(np.zeros((5, 0), np.float32), [[1]]).shape == (1, 0)
    assert embedding_bag(np.zeros((0, 2), np.float32), [[-1]], padding_id=-1).shape == (1, 2)
    assert embedding_bag(TABLE.astype(float), [[1]], [[0.1]]).numpy().tolist() == [[0.2, 0.1 * 3]]
    assert embedding_bag(TABLE, [tf.constant([1, 2]), tf.constant([1])]).numpy().sum() == 19
    sliced = tf.constant(np.ones((9, 3), np.float32))[1:]
    assert embedding_bag(sliced, tf.constant([[0], [1], [7]])[1:]).numpy().sum() == 6


@pytest.mark.parametrize("padding", [-1, 0, 99, -(2**63), np.int32(2)])
def test_padding_counts_in_neither_sum_nor_divisor(padding):
    ids = np.array([[1, padding, 3], [padding] * 3], np.int64)
    weights = [[1, np.nan, 1], [np.nan] * 3]
    result = embedding_bag(TABLE, ids, weights, combiner="mean", padding_id=padding)
    assert result.numpy().tolist() == [[4, 5], [0, 0]]


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("ids", [[[0, 1]], [[1, 0]]])
def test_nan_in_the_table_reaches_the_result(combiner, ids):
    result = embedding_bag([[np.nan, 1.0], [2.0, 3.0]], ids, combiner=combiner)
    assert np.isnan(result).tolist() == [[True, False]]


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_every_half_value_is_read_and_written_exactly(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    for width in (1, 32):
        table = values.reshape(-1, width)
        ids = np.arange(len(table))[:, None]
        for weight in (1, 2**-10, -3):  # Scaling shows an infinity that was read as a large number.
            result = embedding_bag(table, ids, np.full(ids.shape, weight))
            expected = tf.cast(tf.cast(table, tf.float32) * weight, dtype)
            np.testing.assert_array_equal(
                tf.cast(result, tf.float32), tf.cast(expected, tf.float32)
            )


def test_max_of_negative_rows_is_negative():
    result = embedding_bag([[-3.0, -np.inf], [-2.0, -np.inf]], [[0, 1]], combiner="max")
    assert result.numpy().tolist() == [[-2, -np.inf]]


@pytest.mark.parametrize("make", [tf.Variable, keras.Variable])
def test_a_variable_is_read_through_its_handle_in_program_order(make):
    table = make(TABLE)

    @tf.function
    def read_write_read():
        before = embedding_bag(table, [[1]])
        table.assign(tf.zeros_like(TABLE))
        return before, embedding_bag(table, [[1]])

    before, after = read_write_read()
    assert (before.numpy().tolist(), after.numpy().tolist()) == ([[2, 3]], [[0, 0]])
    types = {op.type for op in read_write_read.get_concrete_function().graph.get_operations()}
    assert "TfOpsResourceEmbeddingBag" in types
    assert "ReadVariableOp" not in types


@pytest.mark.parametrize("bad", [5, -1, 10**9, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("convert", [tf.constant, ragged])
def test_a_bad_id_is_named(bad, convert):
    with refuses(f"ids[1, 0] = {bad} is not in [0, 5)"):
        embedding_bag(TABLE, convert([[0, 1], [bad, 2]]), padding_id=-2)


def test_a_bad_id_is_named_in_the_values_of_other_layouts():
    with refuses("ids.values[1] = 9 is not in"):
        embedding_bag(TABLE, tf.sparse.from_dense([[1, 0], [0, 9]]))
    with refuses("ids.flat_values[3] = 9 is not in"):
        embedding_bag(TABLE, [[[1, 2]], [[1], [9]]])
    with refuses("ids.flat_values[1, 0] = 9 is not in"):
        embedding_bag(TABLE, ragged([[], [[1, 2], [9, 1]]]))


def test_the_first_bad_id_is_named_on_any_number_of_threads():
    ids = np.zeros((40, 50, 60), np.int64)
    ids[20, 3, 7], ids[39, 0, 0] = 8, 9
    with refuses("ids[20, 3, 7] = 8 is not in [0, 5)"):
        embedding_bag(TABLE, ids)


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ([0, 2, 0], "ids.row_splits[2] = 0 is less than the split before it, 2"),
        ([5, -2, 9, 1], "ids.row_splits[0] = 5 must be 0"),
        ([0, 1, 3], "ids.row_splits[2] = 3 must be the number of values, 2"),
    ],
)
def test_bad_splits_are_named(splits, message):
    with refuses(message):
        embedding_bag(TABLE, unchecked([1, 2], splits))


def test_weights_must_have_the_layout_of_the_ids():
    ids = ragged([[1, 2], [3]])
    with refuses("weights must have the layout of ids, but weights.row_splits[1] = 1, not 2"):
        embedding_bag(TABLE, ids, [[1.0], [2.0, 3.0]])
    other = tf.SparseTensor([[0, 0], [1, 0], [1, 1]], [1.0, 2.0, 3.0], [2, 2])
    with refuses("weights.indices[1, 0] = 1, not 0"):
        embedding_bag(TABLE, ids.to_sparse(), other)
    with raises(TypeError, "weights must be sparse, but is dense"):
        embedding_bag(TABLE, ids.to_sparse(), np.ones((2, 2)))


def test_bad_sparse_ids_are_named():
    with refuses("ids.indices[1] = [0, 0] is out of row order; call tf.sparse.reorder"):
        embedding_bag(TABLE, tf.SparseTensor([[1, 0], [0, 0]], [1, 2], [2, 1]))
    with refuses("ids.indices[0] = [2, 0] is outside the dense shape [2, 1]"):
        embedding_bag(TABLE, tf.SparseTensor([[2, 0]], [1], [2, 1]))


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (ValueError, "combiner = 'min' is not one of", {"combiner": "min"}),
        (ValueError, "'max' takes no weights", {"combiner": "max", "weights": [[1.0]]}),
        (ValueError, "weights must have shape (1, 1)", {"weights": [[1.0, 2.0]]}),
        (ValueError, "params must have rank 2, but has shape (2,)", {"params": [1.0, 2.0]}),
        (ValueError, "ids must have rank 1 or more", {"ids": 1}),
        (ValueError, f"padding_id = {2**63} is not in", {"padding_id": 2**63}),
        (TypeError, "padding_id must be an integer, but is 0.5", {"padding_id": 0.5}),
        (TypeError, "ids must hold integers, but has dtype float32", {"ids": [[1.5]]}),
        (TypeError, "ids cannot be made a tensor", {"ids": None}),
        (TypeError, "params must be float16", {"params": np.ones((2, 2), np.int32)}),
    ],
)
def test_bad_arguments(error, message, arguments):
    with raises(error, message):
        embedding_bag(**{"params": TABLE, "ids": [[1]], **arguments})


@pytest.mark.parametrize("dim", [3, 16, 21, 130])
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_dense_bags_of_one_equal_ragged_ones_bit_for_bit(rng, dim, combiner):
    table = rng.standard_normal((50, dim), np.float32)
    table[7] = -0.0
    ids = tf.constant(rng.integers(50, size=(20_000, 1)), tf.int32)
    dense, uneven = (
        embedding_bag(table, x, combiner=combiner, padding_id=3).numpy()
        for x in (ids, tf.RaggedTensor.from_row_lengths(ids[:, 0], [1] * len(ids)))
    )
    np.testing.assert_array_equal(dense, uneven)
    if _library.uses_kernels():  # Stock ops do not promise the sign of a zero.
        assert dense.tobytes() == uneven.tobytes()
    with refuses("ids[1, 0] = 50 is not in [0, 50)"):
        embedding_bag(table, [[0], [50]], combiner=combiner)
