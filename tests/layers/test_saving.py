import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.cases import CASES, IDS, SCORES, WORDS, loose_spec
from tests.support.helpers import raises, refuses, rows_in, to_lists
from tests.support.processes import python
from tf_ops import layers

BATCH = {"ids": IDS, "sparse": IDS.to_sparse(), "words": WORDS, "scores": SCORES}


def model_of_every_layer():
    inputs = {
        "ids": keras.Input((None,), dtype="int64", ragged=True, name="ids"),
        "sparse": keras.Input((None,), dtype="int64", sparse=True, name="sparse"),
        "words": keras.Input((), dtype="string", name="words"),
        "scores": keras.Input((None, 2), name="scores"),
    }
    crossed = layers.FeatureCross(50, hash_key=2**63 + 1)([inputs["ids"], inputs["words"]])
    weights = [[0, -np.inf, 0], [0.5, 0, 0], [0, 0, 0]]
    decoder = layers.ConstrainedDecoder([[1, 1], [0, 1]], weights, method="greedy")
    outputs = {
        "crossed": layers.EmbeddingBag(50, 3, combiner="sqrtn")(*layers.Unique()(crossed)),
        "sparse": layers.EmbeddingBag(5, 2, padding_id=1, dtype="mixed_float16")(inputs["sparse"]),
        "tokens": layers.LogitsTokenizer(False)(inputs["words"], inputs["scores"]).tokens,
        "tags": decoder(inputs["scores"]),
    }
    return keras.Model(inputs, outputs)


def test_a_model_of_every_layer_reloads_in_a_new_process(tmp_path):
    model = model_of_every_layer()
    model.save(tmp_path / "model.keras")
    tf_ops.export(model, tmp_path / "exported")
    script = f"""
import keras, tensorflow as tf, tf_ops
from tests.support.helpers import to_lists
from tests.layers.test_saving import BATCH
exported = tf.saved_model.load("{tmp_path}/exported")
print(to_lists(keras.saving.load_model("{tmp_path}/model.keras")(BATCH)))
print(to_lists(exported.serve(BATCH)))
"""
    assert python("-c", script).stdout.splitlines() == [str(to_lists(model(BATCH)))] * 2


def test_every_function_reloads_in_a_new_process(tmp_path):
    def traced(function, arguments):
        return tf.function(
            lambda x: function(*x), input_signature=[list(map(loose_spec, arguments))]
        )

    module = tf.Module()
    module.cases = {name: traced(f, arguments) for name, (f, arguments, _) in CASES.items()}
    tf.saved_model.save(module, tmp_path)
    script = f"""
import tensorflow as tf, tf_ops
from tests.support.cases import CASES
from tests.support.helpers import to_lists
module = tf.saved_model.load("{tmp_path}")
for name, (_, arguments, _) in CASES.items():
    print(to_lists(module.cases[name](arguments)))
"""
    expected = [str(to_lists(function(*arguments))) for function, arguments, _ in CASES.values()]
    assert python("-c", script).stdout.splitlines() == expected


def test_a_loaded_model_checks_its_ids_and_has_a_sparse_gradient(tmp_path):
    model = keras.Sequential(
        [keras.Input((None,), dtype="int64", ragged=True), layers.EmbeddingBag(5, 2)]
    )
    tf_ops.export(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    with tf.GradientTape() as tape:
        pooled = loaded.serve(IDS)
    assert rows_in(tape.gradient(pooled, loaded.variables[0])) == [1, 2, 4]
    with refuses("ids[0, 2] = 5 is not in [0, 5)"):
        loaded.serve(IDS + 1)


def test_the_default_signature_has_the_inputs_names(tmp_path):
    ids = keras.Input((None,), dtype="int64", name="ids")
    model = keras.Model([ids], keras.layers.Dropout(0.9)(layers.EmbeddingBag(5, 2)(ids)))
    tf_ops.export(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    result = loaded.signatures["serving_default"](ids=IDS.to_tensor())
    assert to_lists(result) == to_lists(model([IDS.to_tensor()]))


@pytest.mark.parametrize("wrap", [lambda spec: spec, lambda spec: [spec]])
def test_a_subclassed_model_needs_a_signature(tmp_path, wrap):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.lookup = keras.layers.StringLookup(vocabulary=["a", "b"])
            self.bag = layers.EmbeddingBag(3, 2)

        def call(self, inputs):
            return self.bag(self.lookup(inputs["words"]))

    model, batch = Model(), {"words": tf.ragged.constant([["a", "z"], []])}
    with raises(ValueError, "is not built"):
        tf_ops.export(model, tmp_path)
    expected = to_lists(model(batch))
    with raises(ValueError, "input_signature must give the specs"):
        tf_ops.export(model, tmp_path)
    with raises(TypeError, "input_signature must hold specs"):
        tf_ops.export(model, tmp_path, input_signature="ragged")
    assert not list(tmp_path.iterdir())

    tf_ops.export(model, tmp_path, input_signature=wrap({"words": loose_spec(batch["words"])}))
    loaded = tf.saved_model.load(tmp_path)
    assert to_lists(loaded.serve(batch)) == expected


def test_the_default_signature_names_the_parts_of_ragged_and_sparse_tensors(tmp_path):
    model = model_of_every_layer()
    tf_ops.export(model, tmp_path)
    loaded, sparse = tf.saved_model.load(tmp_path), BATCH["sparse"]
    result = loaded.signatures["serving_default"](
        ids_values=IDS.values,
        ids_row_splits=IDS.row_splits,
        sparse_indices=sparse.indices,
        sparse_values=sparse.values,
        sparse_dense_shape=sparse.dense_shape,
        words=WORDS,
        scores=SCORES,
    )
    result["tokens"] = tf.RaggedTensor.from_row_splits(
        result.pop("tokens_values"), result.pop("tokens_row_splits")
    )
    assert sorted(result) == ["crossed", "sparse", "tags", "tokens"]
    assert to_lists(result) == to_lists(model(BATCH))


def test_the_default_signature_numbers_the_inner_row_splits(tmp_path):
    ids = tf.ragged.constant([[[[0], [1, 2]], [[3]]], [[[4, 0]]]], tf.int64)
    layer = layers.EmbeddingBag(5, 2)
    expected = layer(ids)
    tf_ops.export(layer, tmp_path, input_signature=loose_spec(ids))
    loaded, (outer, middle, inner) = tf.saved_model.load(tmp_path), ids.nested_row_splits
    result = loaded.signatures["serving_default"](
        input_0_values=ids.flat_values,
        input_0_row_splits=outer,
        input_0_row_splits_1=middle,
        input_0_row_splits_2=inner,
    )
    names = ["output_0_values", "output_0_row_splits", "output_0_row_splits_1"]
    assert set(result) == set(names)
    assert to_lists([result[x] for x in names]) == to_lists([expected.flat_values, outer, middle])


def test_an_input_that_keras_invented_is_not_exported(tmp_path):
    model = keras.Sequential([layers.EmbeddingBag(5, 1)])
    model.compile("sgd", "mse")
    model.fit(IDS, np.ones(3), batch_size=2, verbose=0)
    # For ragged batches, Keras 3.12 invents an input that looks just like a declared one.
    if not keras.__version__.startswith("3.12."):
        with raises(ValueError, "has no keras.Input"):
            tf_ops.export(model, tmp_path)
    tf_ops.export(model, tmp_path, input_signature=loose_spec(IDS))
    loaded = tf.saved_model.load(tmp_path)
    assert to_lists(loaded.serve(IDS)) == to_lists(model(IDS))
