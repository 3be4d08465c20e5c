import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_ops
from tests.reference import optimizers as reference
from tests.support import strategies as some
from tests.support.calls import assert_rounded

fractions = st.sampled_from([0.5, 0.0, 0.125, 0.875])
epsilons = st.sampled_from([1e-7, 0.125])
ADAGRAD = {"initial_accumulator_value": fractions, "epsilon": epsilons}
STRENGTHS = [f"{x}_regularization_strength" for x in ("l1", "l2", "l2_shrinkage")]
OPTIONS = {
    tf_ops.optimizers.SGD: {"momentum": fractions, "nesterov": st.booleans()},
    tf_ops.optimizers.Adagrad: ADAGRAD,
    tf_ops.optimizers.RowwiseAdagrad: ADAGRAD,
    tf_ops.optimizers.LazyAdam: {
        "beta_1": fractions,
        "beta_2": fractions,
        "epsilon": epsilons,
        "amsgrad": st.booleans(),
    },
    tf_ops.optimizers.Ftrl: {
        "learning_rate_power": st.sampled_from([-0.5, -1.0, -0.25, 0.0]),
        **dict.fromkeys([*STRENGTHS, "beta"], fractions),
    },
}
row_shapes = st.tuples(some.widths) | st.sampled_from([(), (2, 3)])


@st.composite
def gradients(draw, table):
    """Ids repeat, stand in any order, and may be none."""
    ids = draw(st.lists(st.integers(0, len(table) - 1), max_size=8))
    values = draw(some.arrays(table.dtype, (len(ids), *table.shape[1:]), some.quarters))
    return np.array(ids, draw(some.index_types)), values


@pytest.mark.parametrize("optimizer_class", OPTIONS)
@settings(max_examples=settings().max_examples // 2)  # Building an optimizer is slow.
@given(data=st.data(), dtype=some.float_types, rows=st.integers(1, 6), row_shape=row_shapes)
def test_steps(optimizer_class, data, dtype, rows, row_shape):
    choices = {**OPTIONS[optimizer_class], "weight_decay": fractions}
    options = data.draw(st.fixed_dictionaries({}, optional=choices))
    options["learning_rate"] = data.draw(st.sampled_from([0.125, 1.0]))
    start = data.draw(some.arrays(dtype, (rows, *row_shape), some.whole_numbers))
    is_keras = data.draw(st.booleans())
    table = keras.Variable(start, dtype=start.dtype.name) if is_keras else tf.Variable(start)
    optimizer, state = optimizer_class(**options), {}
    for ids, values in data.draw(st.lists(gradients(start), min_size=1, max_size=3)):
        # Half types round at random, so each step starts from the table as it is.
        before = table.numpy()
        expected = before.astype(float)
        optimizer.apply([tf.IndexedSlices(tf.constant(values), tf.constant(ids))], [table])
        name = optimizer_class.__name__
        reference.step(name, expected, state, ids, values.astype(float), **options)
        roundings = 64 if dtype == some.wide(dtype) else 1
        assert_rounded(table.numpy(), expected, dtype, roundings, scale=4 if roundings > 1 else 1)
        assert np.delete(table.numpy(), ids, 0).tobytes() == np.delete(before, ids, 0).tobytes()
