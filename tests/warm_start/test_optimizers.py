"""The optimizer's state follows the rows."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import our_warnings, raises
from tests.warm_start.models import (
    NEW_ROWS,
    OLD_ROWS,
    WIDTH,
    assert_same_state,
    bag,
    chain,
    check_goes_on,
    compiled,
    dense,
    ids_input,
    saved_in,
    start,
    state_of,
    train,
)
from tf_ops import optimizers as ours

stock = keras.optimizers
needs_multi = pytest.mark.skipif(not hasattr(stock, "MultiOptimizer"), reason="older Keras")


def ci(*values, **options):
    return pytest.param(*values, marks=pytest.mark.ci, **options)


def long(*values, **options):
    return pytest.param(*values, marks=pytest.mark.long, **options)


def multi(pattern=".*embeddings", rest=stock.Adam):
    return stock.MultiOptimizer(stock.OptimizerMap(rest(0.1), {pattern: ours.RowwiseAdagrad(0.1)}))


def builder(optimizer, eagerly=True, **options):
    return lambda rows: compiled(chain(bag(rows, **options), dense()), optimizer(), eagerly)


OPTIMIZERS = [
    ci(lambda: ours.LazyAdam(0.1, amsgrad=True), id="LazyAdam"),
    pytest.param(lambda: ours.RowwiseAdagrad(0.1), id="RowwiseAdagrad"),
    ci(lambda: ours.SGD(0.1, momentum=0.9), id="SGD"),
    ci(lambda: ours.Adagrad(0.1), id="Adagrad"),
    ci(lambda: ours.Ftrl(0.1), id="Ftrl"),
    ci(lambda: ours.Adagrad(0.1, gradient_accumulation_steps=2), id="accumulating"),
    ci(lambda: ours.SGD(stock.schedules.ExponentialDecay(0.1, 1, 0.5)), id="schedule"),
    ci(lambda: stock.LossScaleOptimizer(ours.LazyAdam(0.1), dynamic_growth_steps=2), id="scaled"),
    ci(lambda: stock.Nadam(0.1), id="stock Nadam"),
    long(lambda: stock.RMSprop(0.1, momentum=0.5, centered=True), id="stock RMSprop"),
    pytest.param(multi, id="multi", marks=[needs_multi, pytest.mark.ci]),
]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_goes_on_in_other_shards(optimizer):
    check_goes_on(builder(optimizer, num_shards=3), builder(optimizer, num_shards=2))


@pytest.mark.long
@pytest.mark.parametrize("shards", [(1, 1), (1, 5), (4, 1)])
@pytest.mark.parametrize("optimizer", [pytest.param(*x.values, id=x.id) for x in OPTIMIZERS])
def test_training_goes_on_from_a_file_in_traced_steps(optimizer, shards, tmp_path):
    if optimizer is multi and not hasattr(stock, "MultiOptimizer"):
        pytest.skip("older Keras")
    new, old = (builder(optimizer, eagerly=False, num_shards=count) for count in shards)
    check_goes_on(new, old, saved_in(tmp_path), tolerance=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("name", ["Adam", "Adadelta", "Adagrad", "Adamax", "Lion", "Muon", "SGD"])
def test_training_goes_on_with_other_stock_optimizers(name):
    if name == "Muon" and keras.__version__.startswith("3.12."):
        pytest.skip("this Keras cannot run Muon on TensorFlow")
    kind = getattr(stock, name)
    no_decay = {x: None for x in inspect.signature(kind).parameters if x.endswith("weight_decay")}
    check_goes_on(builder(lambda: kind(**no_decay)))


@pytest.mark.parametrize("dtype", [ci("float16"), long("bfloat16"), long("mixed_float16")])
def test_training_goes_on_in_a_half_type(dtype):
    check_goes_on(builder(lambda: ours.Adagrad(0.1), dtype=dtype))


@pytest.mark.parametrize("optimizer", [ours.SGD, long(stock.SGD)])
def test_the_average_of_a_new_row_is_its_initial_value(optimizer):
    build = builder(lambda: optimizer(0.1, use_ema=True, ema_momentum=0.5), num_shards=2)
    check_goes_on(build, tolerance=1e-6)


def test_a_table_that_was_frozen_starts_with_fresh_slots_and_its_own_average():
    source = builder(lambda: ours.Adagrad(0.1, use_ema=True), trainable=False)(OLD_ROWS)
    source.layers[0].embeddings.assign(np.ones((OLD_ROWS, WIDTH)))
    model = builder(lambda: ours.Adagrad(0.1, use_ema=True))(NEW_ROWS)
    tf_ops.warm_start(model, train(source, OLD_ROWS, steps=2))
    table = model.get_weights()[0]
    model.optimizer.finalize_variable_values(model.trainable_variables)
    np.testing.assert_array_equal(model.get_weights()[0], table)
    assert (table[:OLD_ROWS] == 1).all()
    *_, of_table, of_kernel, of_bias = state_of(model)
    assert (of_table == np.float32(0.1)).all()
    assert_same_state([of_kernel, of_bias], state_of(source)[-2:])


def test_a_table_that_is_now_frozen_leaves_the_other_slots_in_place():
    source = train(builder(ours.Adagrad)(OLD_ROWS), OLD_ROWS, steps=1)
    model = builder(ours.Adagrad, trainable=False)(NEW_ROWS)
    tf_ops.warm_start(model, source)
    assert_same_state(state_of(model)[-2:], state_of(source)[-2:])


def test_a_slot_that_was_added_after_build_is_added_again():
    class Scaled(keras.Layer):
        def __init__(self):
            super().__init__()
            self.matrix = matrix

        def call(self, x):
            return tf.matmul(x, self.matrix)

    def build(rows):
        nonlocal matrix
        matrix = keras.Variable(np.ones((WIDTH, 1), "float32"))
        return compiled(chain(bag(rows), Scaled()), ours.RowwiseAdagrad(0.1))

    matrix = None
    assert train(build(OLD_ROWS), OLD_ROWS, steps=1).optimizer._added_slots
    check_goes_on(build)


@pytest.mark.ci
def test_slots_for_columns_are_copied_whole_and_cannot_be_sharded_anew():
    source = train(builder(stock.Adafactor)(OLD_ROWS), OLD_ROWS, steps=1)
    model = builder(stock.Adafactor)(NEW_ROWS)
    tf_ops.warm_start(model, source)
    for new, old in zip(state_of(model), state_of(source), strict=True):
        np.testing.assert_array_equal(new[: len(old)] if old.shape else new, old)
    with raises(ValueError, "Keep the old num_shards, which is 1"):
        tf_ops.warm_start(builder(stock.Adafactor, num_shards=2)(NEW_ROWS), source)


def test_the_new_learning_rate_stays_and_a_difference_warns():
    source = train(builder(lambda: ours.SGD(0.5))(OLD_ROWS), OLD_ROWS, steps=2)
    same, lower = (builder(lambda rate=rate: ours.SGD(rate))(NEW_ROWS) for rate in (0.5, 0.25))
    assert our_warnings(lambda: tf_ops.warm_start(same, source)) == []
    (message,) = our_warnings(lambda: tf_ops.warm_start(lower, source))
    assert "keeps its learning_rate of 0.25, while source has reached 0.5" in message
    assert float(lower.optimizer.learning_rate) == 0.25

    scheduled = builder(lambda: ours.SGD(stock.schedules.ExponentialDecay(1.0, 1, 0.5)))(NEW_ROWS)
    tf_ops.warm_start(scheduled, source)
    assert float(scheduled.optimizer.learning_rate) == 0.25


def test_either_model_may_lack_an_optimizer():
    source = train(builder(ours.Adagrad)(OLD_ROWS), OLD_ROWS, steps=1)
    plain, model = chain(bag(NEW_ROWS), dense()), builder(ours.LazyAdam)(NEW_ROWS)
    (message,) = our_warnings(lambda: tf_ops.warm_start(plain, source))
    assert "call compile before warm_start" in message
    tf_ops.warm_start(model, plain)
    assert model.optimizer.built and int(model.optimizer.iterations) == 0
    np.testing.assert_array_equal(model.get_weights()[0][:OLD_ROWS], source.get_weights()[0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (ours.Adagrad, ours.RowwiseAdagrad, "tf_ops RowwiseAdagrad, but of class tf_ops Adagrad"),
        (stock.Adagrad, ours.Adagrad, "class tf_ops Adagrad, but of class Adagrad in source"),
        (ours.SGD, lambda: ours.SGD(momentum=0.9), "momentum = 'above 0', but 0 in source"),
        (ours.SGD, lambda: ours.SGD(use_ema=True), "use_ema = True, but False"),
        (ours.LazyAdam, lambda: ours.LazyAdam(amsgrad=True), "amsgrad = True"),
        (ours.SGD, lambda: ours.SGD(gradient_accumulation_steps=2), "accumulation_steps = 2"),
        (
            lambda: stock.LossScaleOptimizer(ours.SGD()),
            lambda: stock.LossScaleOptimizer(ours.Ftrl()),
            "tf_ops Ftrl, but of class tf_ops SGD",
        ),
        pytest.param(
            multi, lambda: multi(rest=stock.SGD), "SGD, but of class Adam", marks=needs_multi
        ),
        pytest.param(
            multi, lambda: multi(".*shard_0.*"), "divides the weights otherwise", marks=needs_multi
        ),
    ],
)
def test_another_optimizer_is_refused_before_it_is_built(old, new, message):
    source, model = builder(old, seed=1)(OLD_ROWS), builder(new, num_shards=2)(NEW_ROWS)
    source.optimizer.build(source.trainable_variables)
    before = state_of(model)
    with raises(ValueError, message):
        tf_ops.warm_start(model, source)
    assert_same_state(state_of(model), before)


@pytest.mark.ci
def test_a_variable_that_is_passed_to_the_function_grows(tmp_path):
    def build(rows):
        ids, table = ids_input(), keras.Variable(start(rows), (rows, WIDTH))
        model = keras.Model(ids, dense()(tf_ops.embedding_bag(table, ids)))
        return compiled(model, ours.RowwiseAdagrad(0.1))

    check_goes_on(build, through=saved_in(tmp_path))
