"""A tagger in each of Keras' own containers, and as part of another model."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.sequence import test_heads
from tests.sequence.encoders import ENCODERS, LABELS, embedding, tagger_of
from tests.support.helpers import assert_close, raises
from tf_ops.models import CRFTagger

pytestmark = pytest.mark.filterwarnings("ignore:Layer '.* was passed an input with a mask")

WORDS, TAGS = np.int32([[5, 6, 1, 0]]), np.int32([[1, 2, 0, -1]])


def functional():
    words = keras.Input((None,), dtype="int32", name="words")
    return keras.Model(words, keras.layers.Conv1D(3, 3, padding="same")(embedding()(words)))


TAGGERS = {
    "functional": lambda: tagger_of(functional()),
    "sequential": lambda: tagger_of(ENCODERS["convolutions"]()),
    "layer": lambda: tagger_of(keras.layers.Embedding(9, 3, mask_zero=True)),
    "subclassed": lambda: tagger_of(ENCODERS["subclassed"]()),
    "heads": test_heads.two_heads,
}
every_kind = pytest.mark.parametrize(
    "kind", [x if x == "functional" else pytest.param(x, marks=pytest.mark.ci) for x in TAGGERS]
)


@every_kind
def test_the_export_of_keras_takes_rows_of_any_length(kind, tmp_path):
    tagger = TAGGERS[kind]()
    tagger.export(tmp_path / "exported", verbose=False)
    exported = tf.saved_model.load(tmp_path / "exported")
    assert_close(exported.serve(WORDS), tagger(WORDS))


def test_the_export_of_keras_refuses_ragged_input(tmp_path):
    scores = keras.Input((None, 3), ragged=True)
    with raises(ValueError, "use tf_ops.export"):
        CRFTagger(keras.Model(scores, keras.layers.Identity()(scores))).export(tmp_path)


@every_kind
def test_a_tagger_reloads_from_h5(kind, tmp_path):
    tagger, y = TAGGERS[kind](), {"names": TAGS, "parts": WORDS % 2} if kind == "heads" else TAGS
    metrics = [tf_ops.metrics.SpanF1(LABELS), "accuracy"]
    tagger.compile("adam", metrics={"names": metrics} if kind == "heads" else metrics)
    tagger.save(tmp_path / "tagger.h5")
    reloaded = keras.saving.load_model(tmp_path / "tagger.h5")
    assert_close(reloaded.encode(WORDS), tagger.encode(WORDS))
    tagger.run_eagerly = reloaded.run_eagerly = True
    assert reloaded.test_on_batch(WORDS, y) == tagger.test_on_batch(WORDS, y)


@pytest.mark.parametrize("kind", ["functional", pytest.param("layer", marks=pytest.mark.ci)])
def test_encode_takes_symbolic_input_and_stays_shared(kind, tmp_path):
    tagger, words = TAGGERS[kind](), keras.Input((None,), dtype="int32")
    model = keras.Model(words, [tagger(words), tagger.crf.marginals(*tagger.encode(words))])
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    assert len(reloaded.weights) == len(tagger.weights)
    assert_close(reloaded(WORDS), [tagger(WORDS), tagger.crf.marginals(*tagger.encode(WORDS))])
