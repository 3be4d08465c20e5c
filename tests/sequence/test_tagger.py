import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import tf_ops
from tests.support.helpers import raises, refuses, to_lists
from tests.support.processes import python
from tf_ops import crf
from tf_ops.layers import CRF
from tf_ops.metrics import SpanF1
from tf_ops.models import CRFTagger

pytestmark = pytest.mark.filterwarnings("ignore:`shuffle=True` was passed")

LABELS = ["O", "B-X", "I-X"]
ALLOWED = tf_ops.tagging.allowed_transitions(LABELS)
# As many rows as steps, where a mask or a weight that broadcasts wrongly goes unnoticed. Word 2 is
# B or I, by what comes before it, so only the transitions can tell.
WORDS = np.int32([[1, 2, 2, 1], [2, 2, 0, 0], [2, 0, 1, 2], [0, 0, 0, 0]])
TAGS = np.int32([[0, 1, 2, 0], [1, 2, -1, -1], [1, -1, 0, 1], [-1, -1, -1, -1]])


def encoder_of(kind="masked", **options):
    words = keras.Input((None,), dtype="int32", name="words")
    scores = keras.layers.Embedding(3, 3, mask_zero=kind == "masked", **options)(words)
    return keras.Model(words, (scores, keras.ops.not_equal(words, 0)) if kind == "pair" else scores)


def tagger_of(encoder, **options):
    tagger = CRFTagger(encoder, allowed_transitions=ALLOWED)
    tagger.compile(keras.optimizers.Adam(0.3), **options)
    return tagger


def row_losses(tagger):
    scores, _ = tagger.encode(WORDS)
    options = {"mask": TAGS >= 0, "allowed_transitions": ALLOWED}
    return -crf.log_likelihood(scores, TAGS, tagger.crf.transitions, **options).numpy()


def test_the_layer_follows_keras_masks():
    scores = keras.layers.Embedding(3, 3, "normal", mask_zero=True)(WORDS)
    layer = CRF(allowed_transitions=ALLOWED, transitions_initializer="normal")
    likelihood = layer.log_likelihood(scores, TAGS)
    assert layer.transitions.shape == (4, 4) and not hasattr(likelihood, "_keras_mask")
    options = {"transitions": layer.transitions, "mask": WORDS > 0, "allowed_transitions": ALLOWED}
    assert_array_equal(likelihood, crf.log_likelihood(scores, TAGS, **options))
    assert_array_equal(layer.marginals(scores), crf.marginals(scores, **options))
    for tags in (layer(scores), layer(tf.identity(scores) + 0, mask=tf.constant(WORDS > 0))):
        assert_array_equal(tags, crf.decode(scores, **options).tags)
        assert_array_equal(tags._keras_mask, WORDS > 0)
    rows = layer(tf.ragged.boolean_mask(scores, WORDS > 0))
    assert rows.to_list() == tf.ragged.boolean_mask(tags, WORDS > 0).to_list()


@pytest.mark.parametrize("ragged", [False, True])
def test_the_layer_reloads_and_exports(rng, tmp_path, ragged):
    scores = keras.Input((None, 3), ragged=ragged)
    layer = CRF(
        allowed_transitions=ALLOWED, transitions_initializer="normal", transitions_regularizer="l2"
    )
    model = keras.Model(scores, layer(scores))
    model.save(tmp_path / "model.keras")
    tf_ops.export(model, tmp_path / "exported")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    assert reloaded.layers[-1].get_config() == layer.get_config()
    x = np.float32(rng.standard_normal((20, 9, 3)) / 20)
    x = tf.RaggedTensor.from_tensor(x) if ragged else x
    expected = crf.decode(x, layer.transitions, allowed_transitions=ALLOWED).tags
    exported = tf.saved_model.load(tmp_path / "exported")
    for call in (reloaded, exported.serve):
        assert_array_equal(call(x).numpy(), expected.numpy())


@pytest.mark.parametrize(
    "kind", ["masked", *(pytest.param(x, marks=pytest.mark.ci) for x in ("pair", "unmasked"))]
)
def test_fit_learns_what_only_transitions_can_tell(kind):
    tagger = tagger_of(encoder_of(kind), metrics=[SpanF1(LABELS), "accuracy"])
    stop = keras.callbacks.EarlyStopping("val_span_f1", patience=30)
    data = tf.data.Dataset.from_tensors((WORDS, TAGS))
    history = tagger.fit(
        data.repeat(20), validation_data=data, epochs=2, callbacks=[stop], verbose=0
    )
    assert stop.monitor_op(1, 0)
    assert history.history["val_span_f1"][-1] == history.history["val_accuracy"][-1] == 1
    assert history.history["val_loss"][-1] < 0.05
    if kind != "unmasked":
        tags = tagger.predict(WORDS, verbose=0)
        assert tags.dtype == np.int32 and tags.tolist() == TAGS.tolist()


@pytest.mark.parametrize("eagerly", [False, True])
def test_the_loss_is_the_weighted_mean_over_rows(eagerly):
    encoder = encoder_of(embeddings_regularizer=keras.regularizers.L1(1.0))
    tagger = tagger_of(encoder, weighted_metrics=["accuracy"], run_eagerly=eagerly)
    weights, penalty = np.float32([1, 5, 0, 2]), np.abs(encoder.weights[0]).sum()
    right = (tagger(WORDS).numpy() == TAGS) & (TAGS >= 0)
    accuracy = right.sum(1) @ weights / ((TAGS >= 0).sum(1) @ weights)
    expected = [np.mean(row_losses(tagger) * weights) + penalty, accuracy]
    # Under the encoder's mask, the tags may be anything.
    for tags in (TAGS, np.float32(np.where(TAGS < 0, 7, TAGS))[..., None]):
        assert_allclose(
            tagger.evaluate(WORDS, tags, sample_weight=weights, verbose=0), expected, 1e-6
        )


def test_ragged_rows_and_batches_of_different_widths():
    class Encoder(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.scores = tf_ops.layers.EmbeddingBag(3, 3)

        def call(self, x):
            return x.with_values(self.scores(x.values[:, None]))

    tagger = tagger_of(Encoder(), metrics=[SpanF1(LABELS)])
    x, y = (tf.ragged.boolean_mask(z[:3], WORDS[:3] > 0) for z in (WORDS, TAGS))
    data = tf.data.Dataset.from_tensor_slices((x, y)).ragged_batch(2)
    assert tagger.fit(data.repeat(20), epochs=2, verbose=0).history["span_f1"][-1] == 1
    assert tagger.predict(data, verbose=0).tolist() == y.to_tensor(-1).numpy().tolist()


def test_mixed_precision():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        tagger = tagger_of(encoder_of())
    finally:
        keras.config.set_dtype_policy("float32")
    tagger.fit(tf.data.Dataset.from_tensors((WORDS, TAGS)).repeat(40), verbose=0)
    assert isinstance(tagger.optimizer, keras.optimizers.LossScaleOptimizer)
    assert (tagger.encode(WORDS)[0].dtype, tagger.crf.transitions.dtype) == (tf.float16, "float32")
    assert tagger(WORDS).numpy().tolist() == TAGS.tolist()


@pytest.mark.ci
def test_a_tagger_of_strings_resumes_and_exports(tmp_path):
    lookup = keras.layers.StringLookup(vocabulary=["a"], mask_token="")
    embedding = keras.layers.Embedding(3, 3, mask_zero=True)
    encoder = keras.Sequential([keras.Input((None,), dtype="string"), lookup, embedding])
    tagger = tagger_of(encoder, metrics=[SpanF1(LABELS), "accuracy"])
    text = tf.gather(["", "?", "a"], WORDS)
    tagger.fit(text, TAGS, epochs=2, verbose=0)
    tagger.save(tmp_path / "tagger.keras")
    tf_ops.export(tagger, tmp_path / "exported")
    exported = tf.saved_model.load(tmp_path / "exported")
    assert_array_equal(exported.serve(text[:3, :2]), tagger(text[:3, :2]))
    reloaded = keras.saving.load_model(tmp_path / "tagger.keras")
    for model in (tagger, reloaded):
        model.train_on_batch(text, TAGS)
    assert_array_equal(reloaded.crf.transitions, tagger.crf.transitions)
    assert reloaded.evaluate(text, TAGS, verbose=0) == tagger.evaluate(text, TAGS, verbose=0)


def test_a_tagger_of_a_plain_layer_reloads(tmp_path):
    tagger = tagger_of(keras.layers.Embedding(3, 3, mask_zero=True))
    tagger.fit(WORDS, TAGS, verbose=0)
    tagger.save(tmp_path / "tagger.keras")
    assert_array_equal(
        row_losses(keras.saving.load_model(tmp_path / "tagger.keras")), row_losses(tagger)
    )


@pytest.mark.ci
def test_replicas_train_as_one_device_does():
    script = """
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.sequence.test_tagger import *
for strategy in (tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])):
    with strategy.scope():
        seeded = keras.initializers.RandomNormal(seed=1)  # Rounding would decide ties.
        tagger = CRFTagger(encoder_of(embeddings_initializer=seeded, embeddings_regularizer="l2"))
        tagger.compile(keras.optimizers.SGD(1.0), metrics=[SpanF1(LABELS)])
    tagger.fit(WORDS, TAGS, batch_size=4, shuffle=False, verbose=0)
    weights = np.concatenate([np.ravel(w.numpy()) for w in tagger.trainable_weights])
    metric = tagger.metrics[-1].metrics[0]
    print(float(metric.result()), *metric.counts.numpy(), *weights)
"""
    one, two = (np.float64(line.split()) for line in python("-c", script).stdout.splitlines())
    assert_allclose(two, one, atol=1e-6)


def test_misuse_is_explained():
    tagger = tagger_of(encoder_of())
    with raises(ValueError, "a CRFTagger has its own loss; compile it without loss='mse'"):
        tagger.compile("adam", "mse")
    with raises(ValueError, "sample_weight must have one weight for each row"):
        tagger.evaluate(WORDS, TAGS, sample_weight=np.ones(TAGS.shape), verbose=0)
    with refuses("tags[0, 2] = 2 is forbidden after 0 by allowed_transitions"):
        tagger.evaluate(WORDS, np.where(TAGS == 1, 0, TAGS), verbose=0)
    with raises(ValueError, "encoder must give scores [batch, steps, states]"):
        CRFTagger(keras.layers.Dense(3))(tf.ones([2, 2]))
    with raises(ValueError, "allowed_transitions has shape (4, 4), but 5 states need"):
        CRF(allowed_transitions=ALLOWED)(tf.ones([1, 1, 5]))


@keras.saving.register_keras_serializable("tests")
class TwoLayers(keras.layers.Layer):
    """It has no `build`, so only a call builds what is within."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.bag, self.dense = tf_ops.layers.EmbeddingBag(3, 5), keras.layers.Dense(3)

    def call(self, inputs):
        text, (rows, _) = inputs["text"], inputs["more"]
        ids = tf.strings.length(text)
        return self.dense(self.bag(ids[..., None]) + self.bag(rows)[:, None]), ids > 0


@pytest.mark.filterwarnings("ignore:`build\\(\\)` was called")
def test_an_encoder_without_build_and_a_frozen_crf_resume(tmp_path):
    rows = tf.RaggedTensor.from_tensor(WORDS, padding=0)
    x = {"text": tf.gather(["", "a", "bb"], WORDS), "more": (rows, rows.to_sparse())}
    data = tf.data.Dataset.from_tensors((x, TAGS))
    tagger = tagger_of(TwoLayers())
    tagger.crf.trainable = False
    tagger.fit(data, verbose=0)
    tagger.save(tmp_path / "first.keras")
    keras.saving.load_model(tmp_path / "first.keras").save(tmp_path / "second.keras")
    reloaded = keras.saving.load_model(tmp_path / "second.keras")
    for model in (tagger, reloaded):
        model.fit(data, verbose=0)
    assert len(reloaded.weights) == 4 and not reloaded.crf.transitions.numpy().any()
    assert to_lists(reloaded.weights) == to_lists(tagger.weights)


def test_weights_load_after_build(tmp_path):
    tagger, other = (CRFTagger(keras.layers.Embedding(3, 3)) for _ in range(2))
    tagger(WORDS)
    tagger.crf.transitions.assign(tf.eye(4))
    tagger.save_weights(tmp_path / "tagger.weights.h5")
    other.build((None, None))
    other.load_weights(tmp_path / "tagger.weights.h5")
    assert to_lists(other.weights) == to_lists(tagger.weights)


def test_symbolic_marginals_share_the_layer_and_its_mask(tmp_path):
    encoder, layer = encoder_of(), CRF(transitions_initializer="normal")
    model = keras.Model(encoder.input, [layer.marginals(encoder.output), layer(encoder.output)])
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    assert len(reloaded.weights) == 2
    expected = crf.marginals(encoder(WORDS), layer.transitions, mask=WORDS > 0)
    assert_array_equal(reloaded(WORDS)[0], expected)
    with raises(TypeError, "scores is symbolic"):
        layer.log_likelihood(encoder.output, encoder.input)


def test_a_nan_score_that_counts_makes_the_metric_nan():
    scores = np.float32([[[0, 1, 0], [np.nan, 0, 0]]])
    assert SpanF1(LABELS)([[1, -1]], scores) == 1
    assert np.isnan(SpanF1(LABELS)([[1, 0]], scores))
