"""Keyed tables in each format, and the hashes that stored tables rely on."""

import functools

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tests.promises.stored import training
from tests.promises.stored.fixture import Fixture
from tests.promises.stored.inputs import numbers
from tf_ops import layers, optimizers

KEYS = np.array([0, -(2**63), 2**63 - 1, -1, *(np.arange(1, 13) ** 5 << 29)])
WORDS = np.array(["", "né", "pad", "x" * 70, *"abcdefghijkl"], object)
EVERY_KEY = {"keys": tf.constant(KEYS[:, None]), "words": tf.constant(WORDS[:, None], tf.string)}


def _batch(step):
    """Each step has the first key, repeats another, and brings three new ones."""
    places = np.array([[0, 1, 2], [3, 4, 4]])
    places += 3 * step * (places > 0)
    return {"keys": tf.constant(KEYS[places]), "words": tf.constant(WORDS[places], tf.string)}


def _inputs():
    return {
        name: keras.Input((None,), dtype=x.dtype.name, name=name) for name, x in EVERY_KEY.items()
    }


def _step(model, batch):
    with tf.GradientTape() as tape:
        loss = training.loss_of(model(batch, training=True))
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)


def _trained(model):
    for step in range(3):
        _step(model, _batch(step))
    return model


def _model():
    """Its tables are too small for the keys. One has a seed that only its weights hold."""
    x = _inputs()
    tables = {
        "keyed": {"capacity": 7, "output_dim": 3, "num_shards": 2, "seed": 1},
        "plain": {"input_dim": 10, "output_dim": 2, "embeddings_initializer": "ones"},
    }
    grouped = layers.GroupedEmbeddingBag(tables, {"in a group": "keyed", "rows": "plain"})
    counted = layers.KeyedEmbeddingBag(
        4, 3, "truncated_normal", combiner=None, padding_key="pad", min_count=2, seed=-3
    )
    outputs = {
        "whole": layers.KeyedEmbeddingBag(6, 16, "random_normal", combiner="mean")(x["keys"]),
        "counted": counted(x["words"]),
        **grouped({"in a group": x["keys"], "rows": x["keys"] % 10}),
    }
    model = keras.Model(x, outputs)
    model.compile(optimizers.Ftrl(0.1, initial_accumulator_value=0.3))
    model.optimizer.build(model.trainable_weights)
    return model


def _keyed_layers(model):
    groups = (x.tables.values() for x in model.layers if isinstance(x, layers.GroupedEmbeddingBag))
    found = [*model.layers, *(x for tables in groups for x in tables)]
    return [x for x in found if isinstance(x, layers.KeyedEmbeddingBag)]


def _stats(model, *names):
    return np.int64([[x.stats()[name] for name in names] for x in _keyed_layers(model)])


def _outputs_and_weights(model):
    return dict(model(EVERY_KEY)) | {"weights": model.get_weights()}


def _outputs_and_an_evicting_step(model):
    results, evicted = _outputs_and_weights(model), _stats(model, "evicted")
    _step(model, _batch(3))
    assert (_stats(model, "evicted") > evicted).all()
    stats = _stats(model, "size", "admitted", "evicted", "refused", "steps")
    return results | {"next stats": stats} | training.state_after_a_step(model)


def _quantized():
    model = _trained(_model())
    model = keras.Model(model.input, model.output)  # It has no optimizer.
    _keyed_layers(model)[0].quantize("int4")
    for layer in _keyed_layers(model)[1:]:
        layer.quantize("int8")
    return model


def _keras_file(make, observe):
    def save(folder):
        model = make()
        model.save(folder / "model.keras")
        return model

    return Fixture(save, lambda folder: keras.saving.load_model(folder / "model.keras"), observe)


def _save_weights(folder):
    model = _trained(_model())
    model.save_weights(folder / "model.weights.h5")
    return model


def _load_weights(folder):
    model = _model()
    model.load_weights(folder / "model.weights.h5")
    return model


def _sharded(num_shards):
    """Every key fits any shard, so no result depends on their number."""
    x = _inputs()
    bag = functools.partial(layers.KeyedEmbeddingBag, 64, 2, num_shards=num_shards)
    model = keras.Model(x, {"all": bag()(x["keys"]), "counted": bag(min_count=3)(x["words"])})
    model.compile(optimizers.LazyAdam(0.1))
    return model


def _save_checkpoint(folder):
    model = _trained(_sharded(3))
    tf.train.Checkpoint(saved=model).write(folder / "checkpoint")
    return model


def load_checkpoint(folder, num_shards=3):
    model = _sharded(num_shards)
    status = tf.train.Checkpoint(saved=model).read(str(folder / "checkpoint"))
    model.optimizer.build(model.trainable_variables)
    status.assert_consumed()
    return model


def observe_by_key(model):
    """The step shows the slots, the counts and the seed, and expiring shows the ages."""
    results = {"vectors": dict(model(EVERY_KEY))}
    _step(model, {name: x[::2] for name, x in EVERY_KEY.items()})
    results["next vectors"] = dict(model(EVERY_KEY))
    for layer in _keyed_layers(model):
        layer.expire(2)
    results["vectors of recent keys"] = dict(model(EVERY_KEY))
    return results | {"stats": _stats(model, "size", "admitted", "evicted", "refused", "steps")}


def _load_saved_model(folder):
    return tf.saved_model.load(folder / "model")


def _export(folder, portable):
    model = _trained(_model())
    layer, spec = _keyed_layers(model)[0], tf.TensorSpec([None], tf.int64)
    lookup = tf.function(lambda keys: layer.lookup(keys), input_signature=[spec], autograph=False)
    tf_ops.export(model, folder / "model", portable=portable, endpoints={"lookup": lookup})
    return _load_saved_model(folder)


def _observe_export(model):
    named = model.signatures["serving_default"](**EVERY_KEY)
    return {"serve": model.serve(EVERY_KEY), "lookup": model.lookup(KEYS), **named}


def _save_every_op(folder):
    words = _inputs()["words"]
    layer = layers.KeyedEmbeddingBag(5, 2, min_count=2, seed=2)
    model, saved = keras.Model(words, layer(words)), tf.Module()
    model.compile(optimizers.Adagrad(0.1, use_ema=True))
    _step(model, _batch(0)["words"])

    def change(words):
        _step(model, words)
        layer.assign(["p", "q", "r"], numbers(3, 2))
        return layer.remove(["q", "s"]), layer.expire(1), *layer.lookup(words)

    spec = tf.TensorSpec([None, None], tf.string)
    saved.change = tf.function(change, input_signature=[spec], autograph=False)
    saved.state = [x.value for x in (*model.weights, *model.optimizer.variables)]
    saved.flags = list(layer._table.steps.flags)
    tf.saved_model.save(saved, folder / "model", signatures={})
    return saved


def _observe_every_op(model):
    results = [model.change(tf.tile(_batch(step)["words"], [step, 1])) for step in (1, 2)]
    return {"results": results, "next state": [x.numpy() for x in model.state]}


def _observe_hashes(_):
    known = keras.initializers
    first_vectors = {
        "uniform": (known.RandomUniform(-1, 3), 0, "float32"),
        "normal": (known.RandomNormal(1, 2), -1, "float64"),
        "truncated": (known.TruncatedNormal(-1, 2), 2**63 - 1, "float32"),
        "half": (known.RandomNormal(0, 1), 7, "float16"),
        "constant": (known.Constant(0.25), 7, "float32"),
    }
    results = {}
    for name, (initializer, seed, dtype) in first_vectors.items():
        layer = layers.KeyedEmbeddingBag(8, 19, initializer, seed=seed, dtype=dtype)
        results[f"first vectors, {name}"] = layer(KEYS[:6, None], training=True)
    for name, keys in EVERY_KEY.items():
        for count in (2, 7):
            layer = layers.KeyedEmbeddingBag(12 * count, 1, num_shards=count)
            layer(keys, training=True)
            held = [x.numpy() for x in layer.weights if x.name.endswith("keys")]
            results[f"{name} in {count} shards"] = held
    for count in (1, 7):
        layer = layers.KeyedEmbeddingBag(1000, 1, min_count=6, num_shards=count)
        layer(np.repeat(KEYS, np.arange(16) % 7)[None], training=True)
        words = np.concatenate([x.numpy() for x in layer.weights if x.name.endswith("counts")])
        shape, used = np.int64(words.shape), np.argwhere(words)
        results[f"counts in {count} shards"] = shape, used, words[words != 0]
    return results


FIXTURES = {
    "keyed_model": _keras_file(lambda: _trained(_model()), _outputs_and_an_evicting_step),
    "keyed_quantized": _keras_file(_quantized, _outputs_and_weights),
    "keyed_weights": Fixture(_save_weights, _load_weights, _outputs_and_an_evicting_step),
    "keyed_checkpoint": Fixture(_save_checkpoint, load_checkpoint, observe_by_key),
    **{
        name: Fixture(functools.partial(_export, portable=x), _load_saved_model, _observe_export)
        for name, x in [("keyed_export", False), ("keyed_portable_export", True)]
    },
    "keyed_ops": Fixture(_save_every_op, _load_saved_model, _observe_every_op),
    "keyed_hashes": Fixture(lambda folder: None, lambda folder: None, _observe_hashes),
}
