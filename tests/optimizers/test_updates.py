"""The optimizers' arithmetic, on variables and gradients made by hand."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.reference import optimizers as reference
from tests.support.helpers import raises, refuses
from tf_ops import optimizers

FTRL = {
    "l1_regularization_strength": 0.5,
    "l2_regularization_strength": 0.2,
    "l2_shrinkage_regularization_strength": 0.1,
    "beta": 0.3,
}
SETTINGS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adagrad", {"initial_accumulator_value": 0.01, "epsilon": 1e-3}),
    ("RowwiseAdagrad", {"weight_decay": 0.3}),
    ("LazyAdam", {"beta_2": 0.9, "weight_decay": 0.1}),
    ("LazyAdam", {"beta_1": 0.5, "beta_2": 0.5, "amsgrad": True}),
    ("Ftrl", {}),
    ("Ftrl", {"learning_rate_power": -0.7, **FTRL}),
]
every_setting = pytest.mark.parametrize(("name", "options"), SETTINGS)
every_optimizer = pytest.mark.parametrize("name", optimizers.__all__)
KERAS_NAMES = {"LazyAdam": "Adam", "RowwiseAdagrad": "Adagrad"}


def ours(name, *args, **options):
    return getattr(optimizers, name)(*args, **options)


def stock(name, *args, **options):
    return getattr(keras.optimizers, KERAS_NAMES.get(name, name))(*args, **options)


def random_gradient(rng, table, count=12):
    ids = rng.integers(table.shape[0] // 2, size=count) * 2  # Repeats, and no odd rows.
    values = tf.constant(rng.standard_normal((count, *table.shape[1:])), table.dtype)
    return tf.IndexedSlices(values, tf.constant(ids), tf.constant(table.shape))


def state_of(optimizer, *variables):
    return [np.array(v.numpy()).tobytes() for v in (*variables, *optimizer.variables)]


@every_setting
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((10, dim), tf.float32) for dim in (1, 7, 16, 85)]
    + [((10,), tf.float32), ((10, 3, 2), tf.float32), ((10, 13), tf.float64)],
)
def test_each_rule_equals_its_oracle(name, options, shape, dtype, rng):
    table = tf.Variable(rng.standard_normal(shape), dtype=dtype)
    expected, state = table.numpy().astype(np.float64), {}
    optimizer, untouched = ours(name, 0.125, **options), table.numpy()[1::2]
    for _ in range(4):
        gradient = random_gradient(rng, table)
        optimizer.apply([gradient], [table])
        reference.step(name, expected, state, gradient.indices, gradient.values, 0.125, **options)
    tolerance = 1e-12 if dtype == tf.float64 else 1e-5
    np.testing.assert_allclose(table, expected, tolerance, tolerance)
    np.testing.assert_array_equal(table[1::2], untouched)


@every_optimizer
@pytest.mark.parametrize("by_name", [False, True])
def test_a_table_can_be_excluded_from_weight_decay(name, by_name, rng):
    start = rng.standard_normal((10, 3), np.float32)
    excluded, decayed, plain = (keras.Variable(start, name=x) for x in ("users", "items", "plain"))
    gradient = random_gradient(rng, plain.value)
    optimizer = ours(name, 0.125, weight_decay=0.5)
    optimizer.exclude_from_weight_decay(*(None, ["users"]) if by_name else ([excluded], None))
    optimizer.apply([gradient, gradient], [excluded, decayed])
    ours(name, 0.125).apply([gradient], [plain])
    np.testing.assert_array_equal(excluded, plain)
    assert not np.allclose(decayed, plain)


@every_optimizer
def test_many_rows_on_threads(name, rng):
    table = tf.Variable(rng.standard_normal((40_000, 19), np.float32))
    expected, gradient = table.numpy().astype(np.float64), random_gradient(rng, table, 30_000)
    ours(name, 0.125).apply([gradient], [table])
    reference.step(name, expected, {}, gradient.indices, gradient.values, 0.125)
    np.testing.assert_allclose(table, expected, 1e-4, 1e-4)


@pytest.mark.parametrize("name", ["SGD", "Adagrad"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"clipnorm": 0.5},
        {"clipvalue": 0.5},
        {"global_clipnorm": 0.5},
        {"loss_scale_factor": 8.0},
        {"learning_rate": keras.optimizers.schedules.ExponentialDecay(0.5, 1, 0.5)},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_repeated_ids_equal_keras_on_the_densified_gradient(name, options, rng):
    start = [rng.standard_normal(shape, np.float32) for shape in ((10, 5), (4, 3))]
    mine, theirs = (list(map(tf.Variable, start)) for _ in range(2))
    options = {"learning_rate": 0.1, **options}
    optimizer, model = ours(name, **options), stock(name, **options)
    step = tf.function(lambda *gradients: optimizer.apply(gradients, mine))
    for _ in range(3):
        sparse, dense = random_gradient(rng, mine[0]), tf.constant(start[1])
        step(sparse, dense)
        model.apply([tf.convert_to_tensor(sparse), dense], theirs)
    for actual, expected in zip(mine, theirs, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-6)


@every_setting
@pytest.mark.parametrize("gradient_has_rows", [False, True])
def test_dense_variables_and_full_gradients_move_as_in_keras(name, options, gradient_has_rows, rng):
    shapes = [(4,)] if gradient_has_rows and name == "RowwiseAdagrad" else [(4, 3), (4,)]
    start = [rng.standard_normal(shape, np.float32) for shape in shapes]
    mine, theirs = (list(map(tf.Variable, start)) for _ in range(2))
    optimizer, model = ours(name, 0.1, **options), stock(name, 0.1, **options)
    for _ in range(3):
        dense = [tf.constant(rng.standard_normal(shape, np.float32)) for shape in shapes]
        rows = [tf.IndexedSlices(g, tf.range(4)) for g in dense]
        optimizer.apply_gradients(zip(rows if gradient_has_rows else dense, mine, strict=True))
        model.apply(dense, theirs)
    for actual, expected in zip(mine, theirs, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5)


@every_optimizer
@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("ids", [[1, 10], [3, -1], [2, 2, 2**40]])
def test_a_bad_id_raises_before_anything_is_written(name, traced, ids):
    variables = [tf.Variable(tf.ones([10, 2]), name=key) for key in ("dense", "good", "bad")]
    optimizer = ours(name, 0.1, weight_decay=0.1)
    optimizer.build(variables)

    def step(ids):
        good = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([0]))
        optimizer.apply([tf.ones([10, 2]), good, tf.IndexedSlices(tf.ones([len(ids), 2]), ids)])

    if traced:
        step = tf.function(step).get_concrete_function(tf.constant(ids, tf.int64))
    before = state_of(optimizer, *variables)
    with refuses(f"gradient of bad:0: indices[{len(ids) - 1}] = {ids[-1]} is not in [0, 10)"):
        step(tf.constant(ids, tf.int64))
    assert state_of(optimizer, *variables) == before


def test_repeated_ids_are_summed_also_where_they_ascend():
    table = tf.Variable(tf.zeros([3, 1]))
    gradient = tf.IndexedSlices(tf.constant([[1.0], [2.0], [4.0]]), tf.constant([0, 0, 2]))
    optimizers.Adagrad(1.0, initial_accumulator_value=0.0).apply([gradient], [table])
    # From an empty accumulator, one step has the size of the rate.
    np.testing.assert_allclose(table.numpy(), [[-1], [0], [-1]], rtol=1e-6)


def test_a_gradient_of_the_wrong_width_is_refused():
    gradient = tf.IndexedSlices(tf.ones([1, 3]), tf.constant([0]))
    with raises(ValueError, "the gradient of t:0 must have shape (None, 2), but has shape (1, 3)"):
        optimizers.SGD().apply([gradient], [tf.Variable(tf.ones([4, 2]), name="t")])


@every_optimizer
def test_an_empty_gradient_changes_no_row_and_nan_spreads(name):
    table, optimizer = tf.Variable(tf.ones([3, 9], tf.bfloat16)), ours(name, 0.1)
    optimizer.apply([tf.IndexedSlices(tf.ones([0, 9]), tf.zeros([0], tf.int32))], [table])
    assert np.all(table.numpy() == 1)
    optimizer.apply([tf.IndexedSlices(tf.fill([1, 9], np.nan), tf.constant([1]))], [table])
    assert np.isnan(tf.cast(table, tf.float32)).sum(1).tolist() == [0, 9, 0]


def test_ftrl_gives_zero_where_keras_divides_zero_by_zero():
    table = tf.Variable([[1.0, 1.0]])
    gradient = tf.IndexedSlices(tf.constant([[0.0, 2.0]]), tf.constant([0]))
    optimizers.Ftrl(0.5, initial_accumulator_value=0.0).apply([gradient], [table])
    assert table.numpy().tolist() == [[0.0, 0.5]]


@pytest.mark.parametrize(
    ("rate", "dtype"),
    [(0.0, tf.float32), (2e-38, tf.float32), (0.0, tf.float16), (0.0, tf.float64)],
)
@pytest.mark.parametrize("options", [{}, FTRL])
def test_ftrl_rests_at_a_rate_of_zero(rate, dtype, options):
    def train(rates):
        variables = [tf.Variable(tf.fill(x, tf.constant(3, dtype))) for x in ([3, 2], [2], [])]
        gradients = [tf.fill(x, tf.constant(8, dtype)) for x in ([1, 2], [2], [])]
        gradients[0] = tf.IndexedSlices(gradients[0], tf.constant([1]))
        optimizer = optimizers.Ftrl(weight_decay=0.1, **options)
        for optimizer.learning_rate in rates:
            optimizer.apply(gradients, variables)
        return [x.numpy() for x in (*variables, *optimizer.variables[2:])]

    assert all(np.all(x == 3) for x in train([rate])[:3])
    for actual, expected in zip(train([rate, 0.5, rate]), train([0.5]), strict=True):
        assert np.isfinite(actual).all()
        # A half type rounds by the number of the step.
        np.testing.assert_allclose(actual, expected, 2e-3 if dtype == tf.float16 else 0)


@every_setting
def test_no_rule_moves_at_the_start_of_a_warm_up(name, options, rng):
    rate = keras.optimizers.schedules.CosineDecay(0.0, 2, warmup_target=0.1, warmup_steps=1)
    variables = [tf.Variable(tf.ones([4, 2])), tf.Variable(tf.ones([2]))]
    optimizer = ours(name, rate, **options)
    gradients = [random_gradient(rng, variables[0]), tf.ones([2])]
    optimizer.apply(gradients, variables)
    assert all(np.all(x.numpy() == 1) for x in variables)
    for _ in range(3):  # The last of these has a rate of 0 again.
        optimizer.apply(gradients, variables)
    assert all(np.isfinite(x.numpy()).all() for x in (*variables, *optimizer.variables))


def test_a_tensor_read_earlier_keeps_its_values():
    table = tf.Variable(tf.ones([4, 2]))
    snapshot = table.read_value()  # It shares the variable's memory.
    optimizers.SGD(1.0).apply([tf.IndexedSlices(tf.ones([1, 2]), tf.constant([0]))], [table])
    assert (snapshot[0, 0], table[0, 0]) == (1, 0)


@pytest.mark.parametrize(
    ("dtype", "start", "step"),
    [(tf.bfloat16, 1.0, 1e-4), (tf.float16, -3.0, -2e-5), (tf.float16, 2.0**-20, 2e-9)],
)
@pytest.mark.parametrize("sparse", [True, False])
def test_small_steps_add_up_in_half_types_and_runs_repeat(dtype, start, step, sparse):
    def train():
        table, optimizer = tf.Variable(tf.constant(start, dtype, [200, 21])), optimizers.SGD(step)
        ones = tf.ones(table.shape, dtype)
        optimizer.build([table])

        @tf.function
        def run():
            for _ in tf.range(1000):
                optimizer.apply([tf.IndexedSlices(ones, tf.range(200)) if sparse else ones])

        run()
        return table.numpy().astype(np.float64)

    assert tf.constant(start - step, dtype) == start  # Rounding to nearest would lose each step.
    moved = (start - train()) / (1000 * step)
    assert abs(moved.mean() - 1) < 0.02
    # Draws that were shared within a row or a column would not average out there.
    assert moved.mean(0).std() < 0.2 * moved.std() and moved.mean(1).std() < 0.4 * moved.std()
    np.testing.assert_array_equal((start - train()) / (1000 * step), moved)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_a_step_of_zero_keeps_every_half_value(dtype):
    every = tf.bitcast(tf.cast(tf.range(2**16), tf.uint16), dtype)
    wide = np.abs(tf.cast(every, tf.float32).numpy())
    every = every[(wide >= np.finfo(np.float32).tiny) | (wide == 0)]  # No NaN, nothing flushed.
    table = tf.Variable(every[None])
    optimizers.SGD(1.0).apply([tf.IndexedSlices(tf.zeros_like(table), tf.constant([0]))], [table])
    np.testing.assert_array_equal(table.numpy()[0].view(np.uint16), every.numpy().view(np.uint16))


@every_setting
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_half_tables_follow_the_oracle_with_float32_slots(name, options, dtype, rng):
    table = tf.Variable(tf.constant(rng.standard_normal((10, 21)), dtype))
    expected, optimizer = table.numpy().astype(np.float64), ours(name, 0.125, **options)
    gradient = random_gradient(rng, table)
    optimizer.apply([gradient], [table])
    values = gradient.values.numpy().astype(np.float64)
    reference.step(name, expected, {}, gradient.indices, values, 0.125, **options)
    spacing = 2**-10 if dtype == tf.float16 else 2**-7
    np.testing.assert_allclose(table.numpy().astype(np.float64), expected, spacing, 1e-5)
    assert {slot.dtype for slot in optimizer.variables[2:]} <= {"float32"}


def test_rowwise_updates_do_not_depend_on_the_shape_of_the_slot(rng):
    layer, start = keras.layers.Layer(), rng.standard_normal((10, 9), np.float32)
    with keras.name_scope("layer"):
        tables = [layer.add_weight(start.shape, name=name) for name in ("embeddings", "other")]
    tables.append(tf.Variable(start))
    for table in tables:
        table.assign(start)
    optimizer = optimizers.RowwiseAdagrad(0.1)
    for _ in range(3):
        optimizer.apply([random_gradient(rng, tables[2])] * 3, tables)
    assert [tuple(slot.shape) for slot in optimizer.variables[2:]] == [(10,), (10, 9), (10,)]
    np.testing.assert_allclose(tables[0].numpy(), tables[1].numpy(), 1e-5, 1e-6)
    np.testing.assert_array_equal(tables[0].numpy(), tables[2])


@every_optimizer
@pytest.mark.parametrize("built_first", [False, True])
def test_resuming_from_a_checkpoint_is_exact(name, built_first, rng, tmp_path):
    def fresh():
        variables = [tf.Variable(tf.ones([10, 5], tf.bfloat16)), tf.Variable(tf.ones([3, 2]))]
        optimizer = ours(name, 0.01)
        return optimizer, variables, tf.train.Checkpoint(optimizer=optimizer, variables=variables)

    optimizer, variables, checkpoint = fresh()
    gradients = [random_gradient(rng, variables[0]), tf.constant([[1.0, 2.0]] * 3)]
    optimizer.apply(gradients, variables)
    path = checkpoint.write(tmp_path / "checkpoint")
    optimizer.apply(gradients, variables)

    resumed, resumed_variables, checkpoint = fresh()
    if built_first:
        resumed.build(resumed_variables)
    status = checkpoint.read(path)
    resumed.apply(gradients, resumed_variables)
    status.assert_consumed()
    assert state_of(resumed, *resumed_variables) == state_of(optimizer, *variables)
