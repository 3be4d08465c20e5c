"""`RowwiseAdagrad` has one rule for a table, whatever its name and its owner."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.optimizers.test_training import fit
from tests.reference import optimizers as reference
from tf_ops.optimizers import RowwiseAdagrad

pytestmark = pytest.mark.filterwarnings("ignore:Each step walks")
START = np.random.default_rng(0).standard_normal((30, 3), np.float32)


def weight_of_a_layer():
    with keras.name_scope("layer"):
        return keras.layers.Layer().add_weight(START.shape, lambda *_, **__: START, name="items")


def step(optimizer, table, is_dense):
    with tf.GradientTape() as tape:
        loss = tf_ops.embedding_bag(table, [[1, 2]]) * [1.0, 2.0, 4.0]
    gradient = tape.gradient(loss, table)
    optimizer.apply([tf.convert_to_tensor(gradient) if is_dense else gradient], [table])


@pytest.mark.parametrize(("steps", "is_dense"), [(2, False), (2, True), (None, True)])
@pytest.mark.parametrize(
    ("make", "slot_shape"),
    [
        (weight_of_a_layer, (30, 3)),
        (lambda: keras.Variable(START), (30,)),
        (lambda: tf.Variable(START), (30,)),
    ],
)
def test_accumulated_and_dense_gradients_get_the_rule(make, slot_shape, steps, is_dense):
    table, optimizer = make(), RowwiseAdagrad(0.5, gradient_accumulation_steps=steps)
    for _ in range(steps or 1):
        step(optimizer, table, is_dense)
    reference.step("RowwiseAdagrad", expected := START.copy(), {}, [1, 2], [[1, 2, 4]] * 2, 0.5)
    np.testing.assert_allclose(table.numpy(), expected, 1e-5, 1e-6)
    assert optimizer.variables[-1].shape == slot_shape


@pytest.mark.parametrize("is_checkpoint", [False, True])
@pytest.mark.parametrize(("steps", "is_dense"), [(2, False), (None, True)])
def test_a_stored_full_slot_goes_on_serving_its_table(is_checkpoint, steps, is_dense, tmp_path):
    """Earlier releases stored for such a table what any free matrix with dense gradients gets."""
    old, new = (RowwiseAdagrad(0.5, gradient_accumulation_steps=steps) for _ in range(2))
    matrix, table = tf.Variable(START), tf.Variable(START)
    for _ in range(steps or 1):
        old.apply([tf.fill(START.shape, 3.0)], [matrix])
    new.build([table])
    if is_checkpoint:
        status = tf.train.Checkpoint(new).read(tf.train.Checkpoint(old).write(tmp_path / "c"))
    else:
        old.save_own_variables(store := {})
        new.load_own_variables(store)
    table.assign(START)
    for _ in range(steps or 1):
        step(new, table, is_dense)
    if is_checkpoint:
        status.assert_consumed()
    expected = START[1] - 0.5 * np.array([1, 2, 4]) / np.sqrt(0.1 + 9 + 7)
    np.testing.assert_allclose(table[1], expected, 1e-5)


@pytest.mark.ci
@pytest.mark.parametrize(("steps", "regularizer"), [(3, None), (None, keras.regularizers.L2())])
def test_an_argument_of_the_function_resumes_exactly(steps, regularizer, tmp_path):
    table, ids = keras.Variable(START, name="embeddings"), keras.Input((3,), dtype="int64")
    table.regularizer = regularizer
    model = keras.Model(ids, keras.layers.Dense(1)(tf_ops.embedding_bag(table, ids)))
    model.compile(RowwiseAdagrad(0.1, gradient_accumulation_steps=steps), "mse")
    fit(model)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")  # The variable loses its name.
    assert fit(loaded) == fit(model)
    np.testing.assert_array_equal(loaded.weights[0].numpy(), table.numpy())
