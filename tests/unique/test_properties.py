import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tests.reference.unique import unique
from tests.support import strategies as some
from tests.support.calls import as_lists, call, flat

comparable_types = st.sampled_from([*some.INTEGER_TYPES, *some.FLOAT_TYPES, np.bool_, object])


@st.composite
def keys(draw, shape):
    dtype = draw(comparable_types)
    pool = draw(st.lists(some.anything_of(dtype), min_size=1, max_size=6))
    return draw(some.arrays(dtype, shape, st.sampled_from(pool)))


def assert_same_bits(actual, expected):
    actual = flat(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


def form_of(data, layout, values, kind):
    # Lists of no values have no type, and small integers are int32. Python quiets a NaN.
    lists = values.size > 0 and values.dtype != np.int64 and bool(np.all(values == values))
    return data.draw(some.forms(layout, values, kind, lists))


@pytest.mark.parametrize("function", [tf_ops.unique, tf_ops.unique_with_counts, tf_ops.unique_all])
@given(data=st.data(), layout=some.layouts([1, 2, 3, 0], longest=20), out_idx=some.index_types)
def test_elements(function, data, layout, out_idx):
    values, kind = data.draw(keys(layout.size)), data.draw(some.kinds(layout, sparse=True))
    x = form_of(data, layout, values, kind)
    found = call(data, function, x, tf.as_dtype(out_idx))._asdict()

    firsts, inverse, counts = unique(values.tolist())
    assert_same_bits(found.pop("y" if "y" in found else "values"), values[firsts])
    idx = found.pop("idx" if "idx" in found else "inverse_indices")
    assert idx.dtype == out_idx
    if kind == "sparse":
        assert as_lists(idx) == as_lists(x.with_values(inverse))
    else:
        assert as_lists(idx) == layout.nest(inverse)
    for name, result in found.items():
        assert_same_bits(result, out_idx(firsts if name == "indices" else counts))


@given(st.data(), st.lists(st.integers(0, 4), min_size=1, max_size=4), some.index_types)
def test_slices(data, shape, out_idx):
    values = data.draw(keys(shape))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = data.draw(some.dense_forms(values, lists=False))
    found = call(data, tf_ops.unique_all, x, out_idx, axis=axis)

    firsts, inverse, counts = unique(np.moveaxis(values, axis, 0).tolist())
    assert_same_bits(found.values, np.take(values, firsts, axis))
    for result, expected in zip(found[1:], (firsts, inverse, counts), strict=True):
        assert_same_bits(result, out_idx(expected))


@given(st.data(), some.layouts([1, 2, 3]), some.index_types, some.index_types)
def test_given_counts_add_up(data, layout, counts_type, out_idx):
    values, kind = data.draw(keys(layout.size)), data.draw(some.kinds(layout, sparse=True))
    amounts = data.draw(some.arrays(counts_type, layout.size, st.integers(0, 2**24)))
    x, counts = form_of(data, layout, values, kind), data.draw(some.forms(layout, amounts, kind))
    found = call(data, tf_ops.unique_with_counts, x, out_idx, counts=counts)
    assert_same_bits(found.count, out_idx(np.bincount(unique(values.tolist())[1], amounts)))


@given(st.data(), some.layouts([2, 1, 3, 4], longest=40))
def test_each_row(data, layout):
    values = data.draw(keys(layout.size))
    x = form_of(data, layout, values, data.draw(some.kinds(layout, sparse=True)))
    found = call(data, tf_ops.unique_per_row, x)

    rows = [(row, unique(row.tolist())) for row in layout.rows(values)]
    distinct = [values[:0], *(row[firsts] for row, (firsts, _, _) in rows)]
    assert_same_bits(found.values, np.concatenate(distinct))
    assert as_lists(found.counts) == layout.outer.nest(x.tolist() for _, (_, _, x) in rows)
    assert as_lists(tf.zeros_like(found.values, tf.int32)) == as_lists(found.counts * 0)
