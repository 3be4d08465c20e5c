from typing import NamedTuple

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tests.reference import embedding as reference
from tests.support import strategies as some
from tests.support.calls import assert_in_layout, assert_rounded, call, flat
from tests.support.helpers import rows_in

not_finite = st.sampled_from([np.nan, np.inf, -np.inf])
any_combiner = st.sampled_from(["sum", "mean", "sqrtn", "max"])
bit_counts = st.sampled_from([8, 4])


@st.composite
def tables(draw, elements=some.whole_numbers, widths=some.widths):
    shape = draw(st.integers(1, 6)), draw(widths)
    return draw(some.arrays(draw(some.float_types), shape, elements))


def table_forms(table):
    as_keras_variable = st.builds(lambda: keras.Variable(table, dtype=table.dtype.name))
    return some.now_and_then(as_keras_variable, some.dense_forms(table))


class Bags(NamedTuple):
    layout: some.Layout
    kind: str
    ids: np.ndarray
    weights: np.ndarray | None
    combiner: str
    padding_id: int | None

    @property
    def options(self):
        return {"combiner": self.combiner, "padding_id": self.padding_id}

    @property
    def roundings(self):
        return 0 if self.combiner in ("sum", "max") else 2

    def forms(self):
        """Of the ids and the weights."""
        return st.tuples(
            *(
                st.none() if x is None else some.forms(self.layout, x, self.kind)
                for x in (self.ids, self.weights)
            )
        )

    def for_oracle(self):
        weights = None if self.weights is None else self.layout.rows(self.weights)
        return self.layout.rows(self.ids.tolist()), weights, self.combiner, self.padding_id

    def assert_pooled(self, found, table):
        assert_in_layout(found, self.layout.outer, table.shape[1:])
        with np.errstate(invalid="ignore"):
            expected = reference.pool(table, *self.for_oracle())
        assert_rounded(found, expected, table.dtype, self.roundings)


@st.composite
def bags_for(draw, table, weights=some.quarters, combiners=any_combiner):
    layout, combiner = draw(some.layouts([2, 2, 1, 3, 4], longest=9)), draw(combiners)
    id_type = draw(some.now_and_then(some.integer_types, some.index_types))
    limits = np.iinfo(id_type)
    padding_id = draw(st.sampled_from([None, 0, -1, len(table), -(2**63), 2**63 - 1, 2**32]))
    choices = list(range(len(table)))
    if padding_id is not None and limits.min <= padding_id <= limits.max:
        choices += [padding_id] * 2
    ids = draw(some.arrays(id_type, layout.size, st.sampled_from(choices)))
    weight_type = draw(st.sampled_from([some.wide(table.dtype), table.dtype]))
    weighted = combiner != "max" and draw(st.booleans())
    values = draw(some.arrays(weight_type, layout.size, weights)) if weighted else None
    return Bags(layout, draw(some.kinds(layout, sparse=True)), ids, values, combiner, padding_id)


def pooled(data, params, bags):
    return call(data, tf_ops.embedding_bag, params, *data.draw(bags.forms()), **bags.options)


@given(st.data(), tables(widths=some.now_and_then(st.just(0), some.widths)))
def test_pooling(data, table):
    bags = data.draw(bags_for(table))
    bags.assert_pooled(pooled(data, data.draw(table_forms(table)), bags), table)


@given(st.data(), tables(some.now_and_then(not_finite, some.whole_numbers)))
def test_values_that_are_not_finite_reach_their_bags_and_no_others(data, table):
    bags = data.draw(bags_for(table, some.now_and_then(st.just(np.nan), some.quarters)))
    bags.assert_pooled(pooled(data, table, bags), table)


@given(st.data(), tables(), st.sampled_from([-100, -70, 70, 100]))
def test_the_size_of_the_weights_cancels(data, table, exponent):
    bags = data.draw(bags_for(table, combiners=st.sampled_from(["mean", "sqrtn"])))
    weights = np.ones(bags.layout.size) if bags.weights is None else bags.weights
    scaled = bags._replace(weights=weights.astype(np.float32) * np.float32(2.0**exponent))
    bags.assert_pooled(pooled(data, table, scaled), table)


@given(st.data(), tables())
def test_an_id_outside_the_table_is_named(data, table):
    bags = data.draw(bags_for(table).filter(lambda bags: bags.layout.size))
    outside = some.anything_of(bags.ids.dtype.type).filter(lambda x: not 0 <= x < len(table))
    bad = data.draw(outside.filter(lambda x: x != bags.padding_id))
    bags.ids[data.draw(st.integers(0, bags.layout.size - 1))] = bad
    message = rf"ids.*\] = {bad} is not in" if bad < 2**63 else f"ids holds {bad}, which"
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        pooled(data, table, bags)


def as_tensor_like(ids, values):
    if isinstance(ids, tf.SparseTensor):
        return ids.with_values(values)
    if isinstance(ids, tf.RaggedTensor):
        return ids.with_flat_values(tf.reshape(values, tf.shape(ids.flat_values)))
    return tf.reshape(values, tf.shape(ids))


@given(st.data(), tables(), st.integers(1, 3), st.booleans())
def test_gradients(data, table, lookups, as_variable):
    """One lookup goes through `embedding_bag`, and several share the table in a group."""
    group = [data.draw(bags_for(table)) for _ in range(lookups)]
    ids = [data.draw(some.forms(x.layout, x.ids, x.kind, lists=False)) for x in group]
    cotangents = [
        data.draw(some.arrays(table.dtype, (x.layout.outer.size, table.shape[1]), some.quarters))
        for x in group
    ]

    def gradients(params, ids, weights):
        with tf.GradientTape() as tape:
            sources = [params, *(w for w in weights if w is not None)]
            tape.watch(sources)
            pairs = zip(ids, weights, strict=True)
            laid_out = [None if w is None else as_tensor_like(x, w) for x, w in pairs]
            if lookups == 1:
                found = [tf_ops.embedding_bag(params, *ids, *laid_out, **group[0].options)]
            else:
                options = {key: [x.options[key] for x in group] for key in group[0].options}
                found = tf_ops.grouped_embedding_bag([params] * lookups, ids, laid_out, **options)
            values = [getattr(x, "flat_values", x) for x in found]
        shaped = [tf.reshape(c, tf.shape(x)) for c, x in zip(cotangents, values, strict=True)]
        return tape.gradient(values, sources, shaped)

    params = (tf.Variable if as_variable else tf.constant)(table)
    weights = [None if x.weights is None else tf.constant(x.weights) for x in group]
    for_table, *for_weights = call(data, gradients, params, ids, weights)

    expected = [
        reference.pool_gradients(table, *x.for_oracle(), cotangent.astype(float))
        for x, cotangent in zip(group, cotangents, strict=True)
    ]
    used = {id_ for x in group for id_ in x.ids.tolist() if id_ != x.padding_id}
    assert rows_in(for_table) == sorted(used)
    # Each lookup's share is rounded to a half type before they are added.
    is_exact = not any(x.roundings for x in group) and (lookups == 1 or table.itemsize > 2)
    scale = max(1, *(abs(x).max() for x, _ in expected))
    total = sum(x for x, _ in expected)
    assert_rounded(tf.convert_to_tensor(for_table), total, table.dtype, 4 * (not is_exact), scale)
    weighted = [(x, e) for x, (_, e) in zip(group, expected, strict=True) if x.weights is not None]
    # The quotient rule subtracts two dot products of a row and a cotangent, in the wide type.
    dot = abs(table.astype(float)).sum(axis=1).max()
    for found, (bags, wanted) in zip(for_weights, weighted, strict=True):
        dtype = bags.weights.dtype
        assert_rounded(found, wanted, dtype, bags.roundings, dot if dtype.itemsize > 2 else 1)


@st.composite
def quantized_exactly(draw):
    """A table whose rows span all codes in steps of a quarter, and what it was made from."""
    bits, shape = draw(bit_counts), (draw(st.integers(1, 6)), draw(some.widths) + 1)
    codes = draw(some.arrays(np.float32, shape, st.integers(0, 2**bits - 1)))
    codes[:, 0], codes[:, -1] = 0, 2**bits - 1
    table = codes / 4 + draw(some.arrays(np.float32, (shape[0], 1), some.whole_numbers))
    made = tf_ops.quantize_table(draw(table_forms(table)), bits)
    return tf_ops.QuantizedTable(draw(some.dense_forms(flat(made.data))), shape[1], bits), table


@given(st.data(), quantized_exactly())
def test_pooling_a_quantized_table(data, quantized):
    params, table = quantized
    bags = data.draw(bags_for(table))
    bags.assert_pooled(pooled(data, params, bags), table)


@given(st.data(), st.integers(0, 3))
def test_a_group_of_any_tables(data, count):
    plain = tables().flatmap(lambda table: st.tuples(table_forms(table), st.just(table)))
    members = [data.draw(plain | quantized_exactly()) for _ in range(count)]
    members += members[: data.draw(st.integers(0, 1))]
    group = [data.draw(bags_for(table)) for _, table in members]
    arguments = [data.draw(bags.forms()) for bags in group]
    found = call(
        data,
        tf_ops.grouped_embedding_bag,
        [params for params, _ in members],
        [ids for ids, _ in arguments],
        [weights for _, weights in arguments],
        combiner=[bags.combiner for bags in group],
        padding_id=[bags.padding_id for bags in group],
    )
    for result, bags, (_, table) in zip(found, group, members, strict=True):
        bags.assert_pooled(result, table)


@given(st.data(), tables(st.floats(-4, 4, width=16)), bit_counts, st.integers(-100, 125))
def test_quantizing_gives_each_value_its_nearest_code(data, table, bits, exponent):
    if table.dtype != np.float16:
        table = (table.astype(float) * 2.0**exponent).astype(table.dtype)
    found = tf_ops.quantize_table(data.draw(table_forms(table)), bits)
    assert (found.shape, found.bits) == (table.shape, bits)

    values = table.astype(float)
    codes, scales, offsets = reference.unpack(found.data, found.dim, bits)
    np.testing.assert_array_equal(offsets[:, 0], values.min(axis=1))
    np.testing.assert_allclose(scales[:, 0], np.ptp(values, axis=1) / (2**bits - 1), 2**-22)
    assert np.all(abs(codes * scales + offsets - values) <= scales * 0.5001)


@given(st.data(), tables(), bit_counts, not_finite)
def test_quantizing_names_a_row_that_is_not_finite(data, table, bits, value):
    row, column = (data.draw(st.integers(0, size - 1)) for size in table.shape)
    table[row, column] = value
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"params\[{row}\b"):
        tf_ops.quantize_table(data.draw(table_forms(table)), bits)
