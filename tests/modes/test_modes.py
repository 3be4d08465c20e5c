"""Each function gives its eager result wherever TensorFlow runs it."""

import keras
import pytest
import tensorflow as tf

from tests.support.cases import CASES, loose_spec
from tests.support.helpers import to_lists

every_case = pytest.mark.parametrize(("function", "arguments", "shape"), CASES.values(), ids=CASES)


@every_case
@pytest.mark.parametrize("known_rank", [True, False])
def test_in_a_function_with_unknown_shapes(function, arguments, shape, known_rank):
    signature = [loose_spec(x, known_rank) for x in arguments]
    traced = tf.function(lambda *x: function(*x), input_signature=signature)
    assert to_lists(traced(*arguments)) == to_lists(function(*arguments))


@every_case
def test_static_shapes_are_kept(function, arguments, shape):
    outputs = tf.function(function).get_concrete_function(*arguments).structured_outputs
    assert tf.nest.flatten(outputs)[0].shape.as_list() == shape


@every_case
def test_in_a_parallel_dataset_map(function, arguments, shape):
    dataset = tf.data.Dataset.from_tensors(tuple(arguments)).repeat(4)
    results = list(map(to_lists, dataset.map(lambda *x: function(*x), num_parallel_calls=4)))
    assert results == [to_lists(function(*arguments))] * 4


@every_case
def test_on_symbolic_keras_tensors(function, arguments, shape, tmp_path):
    inputs = [
        keras.Input(
            (None, *x.shape[2:])[: x.shape.rank - 1],
            dtype=x.dtype.name,
            ragged=isinstance(x, tf.RaggedTensor),
            sparse=isinstance(x, tf.SparseTensor),
        )
        for x in arguments
    ]
    outputs, expected = function(*inputs), function(*arguments)
    for symbolic, real in zip(keras.tree.flatten(outputs), tf.nest.flatten(expected), strict=True):
        assert (symbolic.dtype, len(symbolic.shape)) == (real.dtype.name, real.shape.rank)
        assert symbolic.ragged == isinstance(real, tf.RaggedTensor)
        assert symbolic.sparse == isinstance(real, tf.SparseTensor)
    keras.Model(inputs, outputs).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert to_lists(model(arguments)) == to_lists(expected)
