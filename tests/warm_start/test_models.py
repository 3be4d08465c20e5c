"""Layers and weights find their partners in every kind of model."""

import keras
import numpy as np
import pytest

import tf_ops
from tests.support.helpers import our_warnings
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
from tf_ops import layers, optimizers
from tf_ops._embedding import _blocks


class Towers(keras.Model):
    """It is not registered, and its config holds the size of its tables."""

    def __init__(self, rows, order=("a", "b"), **kwargs):
        super().__init__(**kwargs)
        self.bags = {key: bag(rows, seed=ord(key)) for key in order}
        self.top, self.rows = dense(), rows

    def call(self, ids):
        return self.top(self.bags["a"](ids) - self.bags["b"](ids[:, :2]))

    def get_config(self):
        return {"rows": self.rows}


def subclassed(rows, **options):
    model = Towers(rows, **options)
    model(np.zeros((1, 3), "int64"))
    return model


def shared_and_nested(rows):
    ids, shared = ids_input(), bag(rows, mask_zero=True)
    inner = keras.Sequential([keras.Input((WIDTH,)), keras.layers.BatchNormalization(), dense()])
    x = keras.Input((WIDTH,))
    outer = keras.Model(x, inner(x))
    return keras.Model(ids, outer(shared(ids) * 2 + shared(ids[:, :1])))


def grouped(rows):
    ids = ids_input()
    sizes = {"a": (rows, 1 if rows == OLD_ROWS else 2), "b": (NEW_ROWS, 1)}
    tables = {
        name: {"input_dim": size, "output_dim": WIDTH, "num_shards": shards}
        | {"embeddings_initializer": start(size, seed=ord(name))}
        for name, (size, shards) in sizes.items()
    }
    pooled = layers.GroupedEmbeddingBag(tables, {"x": "a", "y": "b"})({"x": ids, "y": ids})
    return keras.Model(ids, dense()(pooled["x"] * pooled["y"]))


def embedding(rows):
    return keras.layers.Embedding(rows, WIDTH, start(rows), mask_zero=True)


def stock(rows):
    return chain(embedding(rows), keras.layers.GlobalAveragePooling1D(), dense())


def tagger(rows):
    ids = ids_input()
    return tf_ops.models.CRFTagger(keras.Model(ids, dense(2)(embedding(rows)(ids))))


KINDS = [subclassed, shared_and_nested, grouped, stock, tagger]


def builder(kind):
    def build(rows):
        model = kind(rows)
        loss = None if kind is tagger else "mse"
        model.compile(optimizers.Adagrad(0.1), loss, run_eagerly=True)
        return model

    return build


@pytest.mark.ci
@pytest.mark.parametrize("kind", KINDS)
def test_training_goes_on_from_a_file(kind, tmp_path):
    check_goes_on(builder(kind), through=saved_in(tmp_path))


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_training_goes_on(kind):
    check_goes_on(builder(kind))


@pytest.mark.ci
def test_dropout_goes_on_with_the_next_random_numbers():
    def build(rows):
        return compiled(chain(bag(rows), keras.layers.Dropout(0.5, seed=1), dense()), "sgd")

    check_goes_on(build)


def test_another_seed_is_kept():
    source, model = (chain(bag(5), keras.layers.Dropout(0.5, seed=seed)) for seed in (1, 2))
    tf_ops.warm_start(model, source)
    assert model.variables[-1].numpy().tolist() == [2, 0]


def test_a_dict_that_was_filled_in_another_order_pairs_by_its_keys():
    source, model = subclassed(OLD_ROWS), subclassed(NEW_ROWS, order=("b", "a"))
    source.set_weights([x + 1 for x in source.get_weights()])
    tf_ops.warm_start(model, source)
    ids = np.array([[1, 2, 6]])
    np.testing.assert_array_equal(model(ids), source(ids))


def heads(*names):
    ids = ids_input()
    return keras.Model(ids, {name: layers.EmbeddingBag(5, 2, name=name)(ids) for name in names})


@pytest.mark.parametrize("from_file", [False, True])
def test_generated_names_that_sort_otherwise_pair_by_order(from_file, tmp_path):
    source, model = heads("bag_9", "bag_10"), heads("bag_10", "bag_11")
    given = saved_in(tmp_path)(source) if from_file else source
    assert our_warnings(lambda: tf_ops.warm_start(model, given)) == []
    for new, old in [("bag_10", "bag_9"), ("bag_11", "bag_10")]:
        assert_same_state(model.get_layer(new).get_weights(), source.get_layer(old).get_weights())


def test_chosen_names_that_changed_places_pair_by_order_and_warn():
    source, model = (
        chain(bag(5), *(keras.layers.Dense(WIDTH, name=x) for x in names)) for names in ("ab", "ba")
    )
    (message,) = our_warnings(lambda: tf_ops.warm_start(model, source))
    assert "'b' takes the place of 'a'" in message
    assert_same_state(state_of(model), state_of(source))


@pytest.mark.parametrize(("new_shards", "old_shards"), [(1, 1), (1, 3), (3, 2)])
def test_quantized_rows_cross_the_bounds_of_shards(new_shards, old_shards, monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_VALUES", 32)
    source = chain(layers.EmbeddingBag(OLD_ROWS, 16, num_shards=old_shards))
    model = chain(layers.EmbeddingBag(NEW_ROWS, 16, num_shards=new_shards))
    for one in (source, model):
        one.layers[0].quantize("int4")
    old, initial = (np.concatenate(x.get_weights()) for x in (source, model))
    tf_ops.warm_start(model, source)
    assert_same_state([np.concatenate(model.get_weights())], [np.r_[old, initial[OLD_ROWS:]]])


def test_a_quantized_stock_embedding_grows_with_its_scales():
    source, model = (chain(keras.layers.Embedding(rows, WIDTH)) for rows in (OLD_ROWS, NEW_ROWS))
    for one in (source, model):
        one.layers[0].quantize("int8")
    tf_ops.warm_start(model, source)
    ids = np.array([[0, 3, 6]])
    np.testing.assert_array_equal(model(ids), source(ids))


def test_the_models_may_share_layers():
    table = bag(OLD_ROWS)
    source, model = chain(table, dense()), chain(table, keras.layers.Dense(1))
    tf_ops.warm_start(model, source)
    assert_same_state(state_of(model), state_of(source))


def test_adapted_statistics_take_effect_in_a_model_that_was_traced():
    source, model = (
        keras.Sequential([keras.Input((1,)), keras.layers.Normalization()]) for _ in range(2)
    )
    source.layers[0].adapt(np.array([[1.0], [5.0]]))
    x = np.array([[7.0]])
    assert model.predict_on_batch(x) == 7
    tf_ops.warm_start(model, source)
    assert model.predict_on_batch(x) == 2


@pytest.mark.ci
def test_a_source_whose_optimizer_lists_a_table_from_before_quantizing():
    source = train(compiled(chain(bag(OLD_ROWS), dense()), optimizers.Adagrad()), OLD_ROWS)
    model = chain(bag(NEW_ROWS), dense())
    for one in (source, model):
        one.layers[0].quantize("int8")
    tf_ops.warm_start(compiled(model, optimizers.Adagrad()), source)
    assert_same_state(state_of(model)[-2:], state_of(source)[-2:])
