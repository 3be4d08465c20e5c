import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.keyed.helpers import KEYS, LABELS, assert_same_tables, contents, held, ranker, step
from tests.support.helpers import our_warnings, raises, refuses, to_lists
from tf_ops import optimizers
from tf_ops.layers import CRF, EmbeddingBag, KeyedEmbeddingBag


def train(model, first=0):
    for rows in range(first, first + 32, 8):
        model.train_step((tf.constant(KEYS[rows : rows + 8]), tf.constant(LABELS[rows : rows + 8])))
    return model


@pytest.mark.parametrize("way", ["keras", "weights", "checkpoint", "asynchronous"])
def test_training_resumes_bit_for_bit_while_the_tables_evict(way, tmp_path):
    def new(seed):
        model = ranker(optimizers.LazyAdam(0.1), capacity=16, seed=seed, num_shards=2)
        model.optimizer.build(model.trainable_variables)
        return model

    model, resumed = train(new(0)), new(1)
    if way == "keras":
        model.save(tmp_path / "a.keras")
        resumed = keras.saving.load_model(tmp_path / "a.keras")
    elif way == "weights":
        model.save_weights(tmp_path / "a.weights.h5")
        resumed.load_weights(tmp_path / "a.weights.h5")
    else:
        checkpoint = tf.train.Checkpoint(model)
        options = tf.train.CheckpointOptions(enable_async=way == "asynchronous")
        path = checkpoint.save(str(tmp_path / "a"), options)
        checkpoint.sync()
        tf.train.Checkpoint(resumed).restore(path).assert_consumed()
    train(model, 32), train(resumed, 32)
    assert model.get_layer("bags").tables["items"].stats()["evicted"] > 0
    assert to_lists(resumed.get_weights()) == to_lists(model.get_weights())


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("stored", "restored"), [(1, 3), (3, 2)])
def test_a_checkpoint_resumes_under_another_number_of_shards(stored, restored, dtype, tmp_path):
    model = train(ranker(optimizers.RowwiseAdagrad(0.1), num_shards=stored, dtype=dtype))
    path = tf.train.Checkpoint(model).write(tmp_path / "a")
    resumed = ranker(optimizers.RowwiseAdagrad(0.1), seed=1, num_shards=restored, dtype=dtype)
    tf.train.Checkpoint(resumed).read(path)
    assert_same_tables(resumed, model)
    # The optimizer reads its slots only after this step has admitted keys.
    assert_same_tables(train(resumed, 32), train(model, 32), 0 if dtype == "float32" else 2e-3)


def test_a_layer_that_is_built_after_the_read_gets_its_keys(tmp_path):
    layer, later = KeyedEmbeddingBag(20, 2), KeyedEmbeddingBag(20, 2, num_shards=2)
    layer([[0, 5, 9]], training=True)
    tf.train.Checkpoint(layer=later).read(tf.train.Checkpoint(layer=layer).write(tmp_path / "a"))
    assert to_lists(later([[0], [5], [9]])) == to_lists(layer([[0], [5], [9]]))


class Subclassed(keras.Model):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def call(self, x):
        return self.inner(x)


@pytest.mark.parametrize(
    ("kind", "stored", "restored"),
    [
        (KeyedEmbeddingBag, 1, 1),
        (KeyedEmbeddingBag, 1, 2),
        (EmbeddingBag, 1, 1),
        (EmbeddingBag, 2, 3),
    ],
)
def test_a_table_that_keras_builds_for_a_model_gets_a_waiting_checkpoint(
    kind, stored, restored, tmp_path
):
    model, later = (Subclassed(kind(20, 2, num_shards=x)) for x in (stored, restored))
    keys = np.array([[0], [5], [19]])
    model(keys)
    expected = model.inner(keys, training=True)
    tf.train.Checkpoint(later).read(tf.train.Checkpoint(model).write(tmp_path / "a"))
    assert to_lists(later(keys)) == to_lists(expected)


def test_so_does_a_crf(tmp_path):
    model, later, scores = (
        Subclassed(CRF(transitions_initializer="ones")),
        Subclassed(CRF()),
        tf.ones([1, 2, 3]),
    )
    model(scores)
    tf.train.Checkpoint(later).read(tf.train.Checkpoint(model).write(tmp_path / "a"))
    later(scores)
    assert later.inner.transitions.numpy().tolist() == [[1] * 4] * 4


def test_a_quantized_table_restores_under_another_number_of_shards(tmp_path):
    layer, other = (
        KeyedEmbeddingBag(8, 16, num_shards=x, dtype="int8_from_float32") for x in (2, 1)
    )
    layer.assign([1, 2, 3], np.repeat([[1], [2], [3]], 16, 1))
    other.build()
    tf.train.Checkpoint(other).read(tf.train.Checkpoint(layer).write(tmp_path / "a"))
    assert other.lookup([1, 2, 3])[0].numpy()[:, 0].tolist() == [1, 2, 3]


def test_restoring_an_optimizer_alone_keeps_rows_and_keys_together(tmp_path):
    layer, optimizer = KeyedEmbeddingBag(2, 2), optimizers.Adagrad()
    step(layer, optimizer, [1, 2])
    expected, checkpoint = contents(layer), tf.train.Checkpoint(optimizer=optimizer)
    path = checkpoint.write(tmp_path / "a")
    step(layer, optimizer, [3, 4])
    checkpoint.read(path)
    assert to_lists(contents(layer)) == to_lists(expected)


@pytest.mark.parametrize("num_shards", [1, 2])
def test_a_quantized_table_serves_is_edited_and_is_stored(num_shards, tmp_path):
    model = train(ranker(optimizers.SGD(), num_shards=num_shards))
    layer = model.get_layer("bags").tables["items"]
    keys, vectors = contents(layer)
    model.get_layer("bags").quantize("int8")
    np.testing.assert_allclose(layer.lookup(keys)[0], vectors, atol=1e-3)
    layer([[12345]], training=True)
    layer.assign([7], [np.arange(16) * 17])
    layer.remove(keys[1:])
    assert held(layer) == sorted([7, keys[0]])
    assert to_lists(layer([[7, keys[1]]])) == [[list(range(0, 256, 17))]]

    served = keras.Model(model.input, model.output)
    served.save(tmp_path / "a.keras")
    loaded, floats = (
        keras.saving.load_model(tmp_path / "a.keras"),
        ranker(None, num_shards=num_shards),
    )
    our_warnings(lambda: floats.load_weights(tmp_path / "a.keras"))
    for other in (loaded, floats):
        assert_same_tables(other, model)
        assert to_lists(other.get_weights()) == to_lists(model.get_weights())


def test_a_function_from_before_quantizing_keeps_its_keys_with_its_rows():
    layer = KeyedEmbeddingBag(1, 16)
    layer.assign([1], np.ones((1, 16)))
    earlier, weights = tf.function(lambda x: layer(x, training=True)), layer.weights
    earlier(tf.constant([[1]]))
    layer.quantize("int8")
    earlier(tf.constant([[2]]))
    assert to_lists(layer.items()) == [[1], [[1] * 16]]
    layer.assign([3], np.ones((1, 16)))
    assert weights[1].numpy().tolist() == [2]


@pytest.mark.parametrize(
    "options", [{"capacity": 21}, {"min_count": 3}, {"min_count": 1}, {"num_shards": 2}]
)
def test_weights_of_another_table_are_refused_before_any_is_loaded(options, tmp_path):
    def model_of(key, **options):
        layer = KeyedEmbeddingBag(**{"capacity": 20, "output_dim": 2, "min_count": 2, **options})
        layer.assign([key], [[1, 2]])
        return keras.Sequential([keras.Input((1,), dtype="int64"), layer])

    model_of(1).save_weights(tmp_path / "a.weights.h5")
    model = model_of(2, **options)
    before = model.get_weights()
    with raises(ValueError, model.layers[0].name):
        model.load_weights(tmp_path / "a.weights.h5")
    assert to_lists(model.get_weights()) == to_lists(before)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("keys", 1, 5, "it has the key 5 twice"),
        ("keys", 3, 8, "it has 3 keys, but a size of 2"),
        ("last_used", 0, 2**62, f"row 0 was last used by step {2**62} of 1"),
        ("counters", 6, 99, "its counters put the key 0 in row 99"),
        ("counters", 4, -5, "one of its counters is -5"),
    ],
)
def test_corrupt_state_is_named_and_good_state_loads_after_it(name, place, value, message):
    layer = KeyedEmbeddingBag(4, 2)
    expected = layer([[5, 6]], training=True)
    good, bad = layer.get_weights(), layer.get_weights()
    bad[[x.name for x in layer.weights].index(name)][place] = value
    layer.set_weights(bad)
    with refuses(f"the state of a keyed table is corrupt: {message}"):
        layer([[5, 6]], training=True)
    layer.set_weights(good)
    assert to_lists(layer([[5, 6]], training=True)) == to_lists(expected)
