"""`gradient_accumulation_steps` gives one sparse step on the mean gradient."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.optimizers.test_training import IDS, LABELS, bytes_of, fit, model_with
from tests.optimizers.test_updates import every_setting, ours, state_of
from tests.reference import optimizers as reference
from tests.support.helpers import our_warnings, refuses
from tf_ops import optimizers

pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")
long = functools.partial(pytest.param, marks=pytest.mark.long)


def rows(ids, values=1.0):
    values = np.ones((len(ids), 2), np.float32) * np.float32(values)
    return tf.IndexedSlices(tf.constant(values), tf.constant(ids, tf.int64))


def accumulating(steps=2, name="SGD", **options):
    table = tf.Variable(tf.ones([6, 2]))
    optimizer = ours(name, 0.5, gradient_accumulation_steps=steps, **options)
    optimizer.build([table])
    return table, optimizer


def assert_steps_on_means(name, options, wrap, rng):
    table, optimizer = accumulating(2, name, **options)
    expected, state = np.ones((6, 2)), {}
    step = wrap(lambda ids, values: optimizer.apply([tf.IndexedSlices(values, ids)]))
    for ids in ([0, 0, 2, 3, 2, 2], [4, 4, 4, 2, 4, 2]):
        ids, values = np.array(ids), rng.standard_normal((6, 2), np.float32)
        values[3] = 0  # This row is touched all the same.
        step(ids[3:], values[3:])
        np.testing.assert_allclose(table, expected, 1e-5, 1e-5)
        step(ids[:3], values[:3])
        reference.step(name, expected, state, ids, values / 2, 0.5, **options)
        np.testing.assert_allclose(table, expected, 1e-5, 1e-5)
    assert np.all(table.numpy()[[1, 5]] == 1)


@every_setting
def test_each_rule_steps_on_the_mean(name, options, rng):
    assert_steps_on_means(name, options, lambda f: f, rng)


@pytest.mark.ci
@pytest.mark.parametrize(("name", "jit"), [("Ftrl", False), ("Ftrl", True), long("LazyAdam", True)])
def test_traced_steps_do_too_and_only_xla_warns(name, jit, rng):
    def run():
        assert_steps_on_means(name, {"weight_decay": 0.1}, tf.function(jit_compile=jit), rng)

    assert ["under XLA" in message for message in our_warnings(run)] == [True] * jit


@pytest.mark.ci
@pytest.mark.filterwarnings("ignore:Each step walks")
def test_compiled_and_plain_steps_share_an_accumulation():
    table, optimizer = accumulating(weight_decay=1.0)
    compiled = tf.function(lambda x: optimizer.apply([x]), jit_compile=True)
    for gradient in (rows([]), rows([]), rows([1])):
        compiled(gradient)
    optimizer.apply([rows([2])])
    assert table.numpy()[:, 0].tolist() == [1, 0.25, 0.25, 1, 1, 1]


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(tf.function, marks=pytest.mark.ci)])
def test_no_step_looks_at_another_row(wrap):
    table, optimizer = accumulating()
    optimizer.variables[2].value[5].assign([7, 7])  # A search would find this row, and clear it.
    step = wrap(lambda gradient: optimizer.apply([gradient]))
    for i in range(4):
        step(rows([i]))
    assert optimizer.variables[2].numpy()[:, 0].tolist() == [0, 0, 0, 0, 0, 7]
    assert table.numpy()[:, 0].tolist() == [0.75] * 4 + [1, 1]


def by_set_weights(source, target, _):
    target.set_weights([x.numpy() for x in source.variables])


def by_store(source, target, _):
    source.save_own_variables(store := {})
    target.load_own_variables(store)


def by_checkpoint(source, target, folder):
    tf.train.Checkpoint(target).read(tf.train.Checkpoint(source).write(folder / "c"))


def by_plain_variables(source, target, _):
    for old, new in zip(source.variables, target.variables, strict=True):
        new.value.assign(old.value)


@pytest.mark.parametrize(
    ("copy", "own_steps"),
    [(x, n) for x in (by_set_weights, by_store, by_checkpoint) for n in (0, 1, 3)]
    + [(by_plain_variables, 0), (by_plain_variables, 3)],
)
def test_state_from_the_middle_of_an_accumulation_replaces_any_other(copy, own_steps, tmp_path):
    (table, source), (other, target) = (accumulating(weight_decay=1.0) for _ in range(2))
    source.apply([rows([0, 1, 2], [[1], [1], [0]])])
    for _ in range(own_steps):
        target.apply([rows([0, 4])])
    other.assign(table)
    copy(source, target, tmp_path)
    for optimizer in (source, target):
        optimizer.apply([rows([3])])
    assert other.numpy()[:, 0].tolist() == [0.25, 0.25, 0.5, 0.25, 1, 1]
    assert state_of(target, other) == state_of(source, table)


def test_the_stored_state_is_that_of_keras():
    table, optimizer = accumulating(name="Adagrad")
    stock = keras.optimizers.Adagrad(0.5, gradient_accumulation_steps=2)
    stock.apply([tf.scatter_nd([[4]], [[1.0, 2.0]], [6, 2])], [expected := tf.Variable(table)])
    by_store(stock, optimizer, None)
    optimizer.apply([rows([1])])
    stock.apply([tf.scatter_nd([[1]], [[1.0, 1.0]], [6, 2])])
    np.testing.assert_allclose(table, expected, 1e-6)


@pytest.mark.parametrize(
    ("gradients", "expected"),
    [
        ([rows([1]), None], [1, 0.75, 1]),
        ([None, rows([1])], [1, 0.75, 1]),
        ([rows([1]), tf.ones([3, 2])], [0.75, 0.5, 0.75]),
        ([tf.ones([3, 2]), rows([1])], [0.75, 0.5, 0.75]),
    ],
)
def test_the_steps_may_have_gradients_of_other_kinds(gradients, expected):
    table, bias = tf.Variable(tf.ones([3, 2])), tf.Variable(1.0)
    optimizer = optimizers.SGD(0.5, gradient_accumulation_steps=2)
    for gradient in gradients:
        optimizer.apply([gradient, tf.constant(1.0)], [table, bias])
    assert (table.numpy()[:, 0].tolist(), bias.numpy()) == (expected, 0.5)


def test_a_bad_id_adds_nothing():
    table, optimizer = accumulating()
    before = state_of(optimizer, table)
    with refuses("indices[1] = 6 is not in [0, 6)"):
        optimizer.apply([rows([1, 6])])
    assert state_of(optimizer, table) == before


@pytest.mark.ci
@pytest.mark.parametrize(
    ("name", "options", "layer_options", "is_scaled"),
    [
        long("Ftrl", {"global_clipnorm": 0.1}, {}, True),
        ("RowwiseAdagrad", {"clipnorm": 0.01, "weight_decay": 0.1}, {"num_shards": 3}, False),
        long("LazyAdam", {"clipvalue": 0.01, "loss_scale_factor": 4.0}, {}, False),
    ],
)
def test_fit_equals_that_on_larger_batches(name, options, layer_options, is_scaled):
    optimizer = ours(name, 0.1, gradient_accumulation_steps=2, **options)
    optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 8.0) if is_scaled else optimizer
    model, plain = (model_with(x, **layer_options) for x in (optimizer, ours(name, 0.1, **options)))
    assert not our_warnings(lambda: fit(model))
    plain.fit(IDS, LABELS, 32, verbose=0, shuffle=False)
    for a, b in zip(model.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-5)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Each step walks")
def test_compiled_fit_equals_plain_fit():
    def train(jit_compile):
        inner = optimizers.Ftrl(0.1, gradient_accumulation_steps=3, global_clipnorm=0.1)
        model = model_with(keras.optimizers.LossScaleOptimizer(inner, 8.0))
        model.jit_compile = jit_compile
        fit(model, 2)
        return model.get_weights()

    for a, b in zip(train(True), train(False), strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-5)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Each step walks")
def test_the_moving_average_is_that_of_keras():
    options = {"use_ema": True, "ema_momentum": 0.5, "gradient_accumulation_steps": 2}
    models = [model_with(x.SGD(0.1, **options)) for x in (optimizers, keras.optimizers)]
    np.testing.assert_allclose(*map(fit, models), 1e-5)
    for a, b in zip(*(x.get_weights() for x in models), strict=True):
        np.testing.assert_allclose(a, b, 1e-5, 1e-6)


@pytest.mark.long
def test_a_file_from_the_middle_of_an_accumulation_resumes_exactly(tmp_path):
    optimizer = optimizers.Ftrl(0.1, gradient_accumulation_steps=3)
    model = model_with(optimizer, num_shards=2, dtype="bfloat16")
    fit(model)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert fit(loaded) == fit(model)
    assert bytes_of(loaded) == bytes_of(model)


@pytest.mark.ci
def test_a_saved_function_can_take_steps(tmp_path):
    module = tf.Module()
    module.table, module.optimizer = accumulating()
    module.step = tf.function(lambda: module.optimizer.apply([rows([1])]), input_signature=[])
    module.step()
    tf.saved_model.save(module, tmp_path)
    (loaded := tf.saved_model.load(tmp_path)).step()
    assert loaded.table.numpy()[:2, 0].tolist() == [1, 0.5]
