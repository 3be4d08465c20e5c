from typing import NamedTuple

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tests.reference import cross as reference
from tests.support import strategies as some
from tests.support.calls import as_lists, call

column_types = st.just(object) | st.sampled_from([*some.INTEGER_TYPES, np.bool_])
separators = st.text(max_size=3) | st.binary(max_size=3)
bucket_counts = st.sampled_from([0, 1, 2, 2**32, 2**63 - 1]) | st.integers(1, 2**63 - 1)
hash_keys = st.sampled_from([None, 0, -1, 2**63, 2**64 - 1]) | st.integers(-(2**63), 2**64 - 1)


class Column(NamedTuple):
    given: object
    rows: list


@st.composite
def column(draw, count):
    layout, dtype = draw(some.layouts([2, 2, 1], longest=4, rows=count)), draw(column_types)
    values = draw(some.arrays(dtype, layout.size, some.anything_of(dtype)))
    form = draw(some.forms(layout, values, draw(some.kinds(layout, sparse=layout.rank == 2))))
    items = [x if dtype is object else int(x) for x in values]
    return Column(form, layout.rows(items) if layout.rank == 2 else [[x] for x in items])


columns = st.integers(0, 4).flatmap(lambda count: st.lists(column(count), min_size=1, max_size=4))


def is_dense(column):
    if isinstance(column.given, list):
        return len(set(map(len, column.rows))) < 2
    return not isinstance(column.given, tf.RaggedTensor | tf.SparseTensor)


def with_fingerprints(rows):
    """The contract takes the hash of a string from TensorFlow."""

    def number(x):
        return int(tf.fingerprint([x]).numpy().view("<u8")[0, 0]) if isinstance(x, bytes) else x

    return [list(map(number, row)) for row in rows]


def as_sparse(rows):
    indices = [[i, j] for i, row in enumerate(rows) for j in range(len(row))]
    return [indices, [x for row in rows for x in row], [len(rows), max(map(len, rows), default=0)]]


@given(st.data(), columns, separators)
def test_cross(data, inputs, separator):
    found = call(data, tf_ops.cross, [x.given for x in inputs], separator=separator)
    expected = reference.joined([x.rows for x in inputs], tf.compat.as_bytes(separator))
    assert as_lists(found) == expected


@given(st.data(), columns, bucket_counts, hash_keys)
def test_cross_hashed(data, inputs, buckets, key):
    found = call(data, tf_ops.cross_hashed, [x.given for x in inputs], buckets, key)
    rows = [with_fingerprints(x.rows) for x in inputs]
    assert as_lists(found) == reference.hashed(rows, buckets, *([] if key is None else [key]))


@given(st.data(), columns, some.optional(separators))
def test_sparse_cross(data, inputs, separator):
    found = call(data, tf_ops.sparse_cross, [x.given for x in inputs], separator=separator)
    rows = [x.rows for x in sorted(inputs, key=is_dense)]
    between = b"_X_" if separator is None else tf.compat.as_bytes(separator)
    assert as_lists(found) == as_sparse(reference.joined(rows, between))


@given(st.data(), columns, bucket_counts, hash_keys)
def test_sparse_cross_hashed(data, inputs, buckets, key):
    found = call(data, tf_ops.sparse_cross_hashed, [x.given for x in inputs], buckets, key)
    rows = [with_fingerprints(x.rows) for x in sorted(inputs, key=is_dense)]
    assert as_lists(found) == as_sparse(reference.hashed(rows, buckets, *([key] if key else [])))
