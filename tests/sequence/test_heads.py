"""Several CRFs and ordinary outputs in one tagger."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from numpy.testing import assert_allclose

import tf_ops
from tests.sequence.encoders import ALLOWED, LABELS, convolution, embedding, tagger_of
from tests.support.helpers import assert_close, our_warnings, raises
from tf_ops.layers import CRF
from tf_ops.metrics import SpanF1
from tf_ops.models import CRFTagger

pytestmark = pytest.mark.filterwarnings("ignore:Layer '.* was passed an input with a mask")

# There are as many rows as steps, where a weight that broadcasts wrongly goes unnoticed.
WORDS = np.int32([[1, 2, 3], [3, 1, 0], [2, 0, 0]])
Y = {
    "names": np.int32([[1, 2, 0], [0, 1, -1], [0, -1, -1]]),
    "parts": np.int32([[0, 1, 1], [1, 0, 0], [1, 0, 0]]),
    "intent": np.int32([0, 1, 1]),
}
LOSS = {"intent": "sparse_categorical_crossentropy"}


def encoder(*left_out):
    words = keras.Input((None,), dtype="int32", name="words")
    x = convolution()(embedding()(words))
    outputs = {
        "names": layers.Dense(3)(x),
        "parts": (layers.Dense(2)(x), keras.ops.not_equal(words, 0)),
        "intent": layers.Dense(2, "softmax")(layers.GlobalAveragePooling1D()(x)),
        "each": layers.Dense(2, "softmax")(x),
    }
    return keras.Model(words, {k: x for k, x in outputs.items() if k not in left_out})


def two_heads():
    regularized = CRF(transitions_regularizer=keras.regularizers.L1(0.5))
    return tagger_of(encoder(), heads={"parts": regularized, "names": ALLOWED})


def test_the_loss_is_the_weighted_sum_of_all_outputs():
    tagger, weights = two_heads(), {"names": np.float32([1, 0, 4]), "intent": np.float32([2, 1, 0])}
    weighted = {"names": ["accuracy"], "intent": ["accuracy"]}
    options = {"metrics": {"parts": "accuracy"}, "weighted_metrics": weighted, "run_eagerly": True}
    tagger.compile("sgd", LOSS, {"parts": 3.0}, **options)
    logs = tagger.evaluate(WORDS, Y, sample_weight=weights, verbose=0, return_dict=True)

    encoded, tags, kept = tagger.encode(WORDS), tagger(WORDS), WORDS > 0
    rows = {
        name: -crf.log_likelihood(encoded[name][0], Y[name], kept).numpy()
        for name, crf in tagger.crfs.items()
    }
    rows["intent"] = -np.log(encoded["intent"].numpy()[range(3), Y["intent"]])
    losses = {name: np.mean(x * weights.get(name, 1)) for name, x in rows.items()}
    right = {name: (tags[name].numpy() == Y[name]) & kept for name in tagger.crfs}
    penalty = np.abs(tagger.crfs["parts"].transitions).sum() / 2
    assert logs == pytest.approx(
        {
            "loss": losses["names"] + 3 * losses["parts"] + losses["intent"] + penalty,
            **{f"{name}_loss": x for name, x in losses.items()},
            "parts_accuracy": right["parts"].sum() / kept.sum(),
            "names_accuracy": right["names"].sum(1) @ weights["names"] / 7,
            "intent_accuracy": (np.argmax(tags["intent"], 1) == Y["intent"])
            @ weights["intent"]
            / 3,
        },
        rel=1e-5,
    )


def test_a_softmax_at_each_step_skips_the_padding_too():
    tagger = tagger_of(encoder(), heads={"names": None})
    tagger.compile("sgd", {"each": "sparse_categorical_crossentropy"}, run_eagerly=True)
    y = {"names": Y["names"], "each": Y["parts"]}
    chances = np.take_along_axis(tagger(WORDS)["each"].numpy(), y["each"][..., None], 2)
    found = tagger.evaluate(WORDS, y, verbose=0, return_dict=True)["each_loss"]
    assert_allclose(found, -np.log(chances[WORDS > 0]).mean(), 1e-5)


@pytest.mark.parametrize(
    "jit_compile",
    [pytest.param(False, marks=pytest.mark.ci), pytest.param(True, marks=pytest.mark.long)],
)
def test_every_head_trains_reloads_and_exports(tmp_path, jit_compile):
    keras.utils.set_random_seed(0)
    tagger = CRFTagger(encoder("each"), heads={"parts": None, "names": ALLOWED})
    metrics = {"names": SpanF1(LABELS), "parts": "accuracy", "intent": "accuracy"}
    tagger.compile(keras.optimizers.Adam(0.1), LOSS, metrics=metrics, jit_compile=jit_compile)
    weights = {"parts": np.float32([1, 2, 1])}
    options = {"sample_weight": weights, "validation_data": (WORDS, Y, weights), "verbose": 0}
    assert (
        our_warnings(lambda: tagger.fit(WORDS, Y, epochs=40, validation_freq=40, **options)) == []
    )
    last = {name: x[-1] for name, x in tagger.history.history.items()}
    assert last["val_names_span_f1"] == last["parts_accuracy"] == last["intent_accuracy"] == 1
    assert all(np.any(crf.transitions) for crf in tagger.crfs.values())

    narrow = tf.data.Dataset.from_tensor_slices(tf.RaggedTensor.from_tensor(WORDS, padding=0))
    found = tagger.predict(narrow.map(lambda x: x[None]), verbose=0)
    assert found["names"].tolist() == Y["names"].tolist() and found["intent"].shape == (3, 2)

    tagger.save(tmp_path / "tagger.keras")
    tf_ops.export(tagger, tmp_path / "exported")
    exported = tf.saved_model.load(tmp_path / "exported")
    assert_close(exported.signatures["serving_default"](words=WORDS), tagger(WORDS))
    reloaded = keras.saving.load_model(tmp_path / "tagger.keras")
    for model in (tagger, reloaded):
        model.train_on_batch(WORDS, Y)
    assert_close(reloaded.get_weights(), tagger.get_weights())


def test_misuse_of_heads_is_explained():
    with raises(ValueError, "with heads, leave out allowed_transitions"):
        CRFTagger(encoder(), allowed_transitions=ALLOWED, heads={"names": None})
    with raises(TypeError, "heads must be a dict by the names of outputs, but is ['names']"):
        CRFTagger(encoder(), heads=["names"])
    with raises(ValueError, "encoder must give a dict that has ['typo']"):
        CRFTagger(encoder(), heads={"typo": None})
    with raises(ValueError, "or the pair (scores, mask) as 'intent', but gave"):
        CRFTagger(encoder(), heads={"intent": None})
    with raises(ValueError, "for a dict, pass heads"):
        CRFTagger(encoder())
    tagger = two_heads()
    for error, message, options in [
        (ValueError, "head 'names' has its own loss", {"loss": {"names": "mse"}}),
        (TypeError, "with heads, loss must be a dict by output", {"loss": "mse"}),
        (TypeError, "with heads, metrics must be a dict", {"metrics": ["accuracy"]}),
        (ValueError, "loss_weights names ['intent'], but", {"loss_weights": {"intent": 2}}),
        (ValueError, "the metric 'AUC' is made for scores", {"metrics": {"parts": "AUC"}}),
    ]:
        with raises(error, message):
            tagger.compile("sgd", **options)
    for message, options, y in [
        ("it lacks ['parts']", {}, {"names": Y["names"]}),
        ("loss names ['typo'], but the outputs", {"loss": {"typo": "mse"}}, {**Y, "typo": WORDS}),
        ("metrics names ['typo'], but the outputs", {"metrics": {"typo": "mse"}}, Y),
        ("it lacks ['each']", {"metrics": {"each": "accuracy"}}, Y),
    ]:
        tagger.compile("sgd", run_eagerly=True, **options)
        with raises(ValueError, message):
            tagger.test_on_batch(WORDS, y)


def test_a_subclass_with_labels_and_metrics_of_its_own_still_trains():
    class Own(CRFTagger):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            return super().compute_loss(x, y["names"], y_pred, sample_weight, training)

    class WithScores(Own):
        def compute_metrics(self, x, y, y_pred, sample_weight=None):
            return keras.Model.compute_metrics(self, x, y["parts"], self.encode(x)[0])

    for cls, metrics in [(Own, None), (WithScores, ["sparse_top_k_categorical_accuracy"])]:
        tagger = cls(layers.Embedding(4, 3, "zeros", mask_zero=True))
        tagger.crfs = ["an attribute of the subclass"]
        tagger.compile("sgd", metrics=metrics, run_eagerly=True)
        logs = tagger.train_on_batch(WORDS, Y, return_dict=True)
        expected = {"loss": 2 * np.log(3), **dict.fromkeys(metrics or [], 1)}
        assert logs == pytest.approx(expected)
