"""A row does not depend on its batch or its padding, and `evaluate` agrees with `predict`."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tf_ops
from tests.sequence import encoders
from tests.sequence.encoders import ENCODERS, LABELS, VOCABULARY
from tests.support.calls import call
from tests.support.helpers import ragged, to_lists

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ANY_BATCH = tf.TensorSpec([None, None], tf.int32)
# Recurrent layers and attention skip a hole too, but a convolution sees one as a gap.
SKIP_HOLES = {"bilstm", "stacked", "time_distributed", "added", "concatenated", "attention"}
batches = st.lists(st.lists(st.integers(1, VOCABULARY - 1), max_size=5), min_size=1, max_size=4)


def paired():
    words = keras.Input((None,), dtype="int32")
    return keras.Model(words, (ENCODERS["convolutions"]()(words), keras.ops.not_equal(words, 0)))


def masking():
    one_hot = keras.layers.Lambda(lambda x: tf.one_hot(tf.cast(x, tf.int32) - 1, VOCABULARY))
    rest = keras.layers.Masking(), encoders.convolution(), keras.layers.Dense(3)
    return keras.Sequential([keras.Input((None,), dtype="int32"), one_hot, *rest])


KINDS = {**ENCODERS, "paired": paired, "masking": masking}
IN_CI = {"concatenated", "paired"}


@functools.cache
def traced(kind):
    """The tagger's steps, traced once for all shapes and for each layout of the tags."""
    tagger = encoders.tagger_of(KINDS[kind]())
    tagger.compile(metrics=[tf_ops.metrics.SpanF1(LABELS), "accuracy"])
    predict = tf.function(lambda x: (tagger.predict_step(x), tagger.encode(x)[0]), [ANY_BATCH])
    specs = {False: ANY_BATCH, True: tf.RaggedTensorSpec([None, None], tf.int32)}
    tests = {
        k: tf.function(lambda *xy: tagger.test_step(xy), [ANY_BATCH, x]) for k, x in specs.items()
    }

    def evaluate(x, y):
        tagger.reset_metrics()
        return tests[isinstance(y, tf.RaggedTensor)](x, y)

    return predict, evaluate


@st.composite
def masks(draw, rows, holes):
    """Where each row's words stand among the padding."""
    width = max(1, *map(len, rows)) + draw(st.integers(0, 3))
    mask = np.zeros((len(rows), width), bool)
    for kept, row in zip(mask, rows, strict=True):
        start = draw(st.integers(0, width - len(row)))
        places = draw(st.permutations(range(width))) if holes else range(start, width)
        kept[list(places)[: len(row)]] = True
    return mask


def spread(rows, mask, fill):
    result = np.full(mask.shape, fill, np.int32)
    result[mask] = sum(rows, [])
    return result


def legal(tags):
    return [
        1 if (before, tag) == (0, 2) else tag for before, tag in zip([0, *tags], tags, strict=False)
    ]


@pytest.mark.parametrize(
    "kind",
    [pytest.param(x, marks=pytest.mark.ci if x in IN_CI else pytest.mark.long) for x in KINDS],
)
@given(data=st.data(), rows=batches)
def test_rows_stand_alone_and_evaluate_agrees_with_predict(kind, data, rows):
    predict, evaluate = traced(kind)
    mask = data.draw(masks(rows, kind in SKIP_HOLES and data.draw(st.booleans())))
    words = spread(rows, mask, 0)
    gold = [
        legal(data.draw(st.lists(st.integers(0, 2), min_size=len(x), max_size=len(x))))
        for x in rows
    ]
    tags, scores = (x.numpy() for x in predict(words))
    assert_array_equal(tags >= 0, mask)

    loss = 0
    for i, row in enumerate(rows):
        if row:
            own_tags, own_scores = predict(np.int32([row]))
            assert_allclose(scores[i, mask[i]], own_scores[0], 1e-4, 1e-4)
            assert_array_equal(tags[i, mask[i]], own_tags[0])
            loss += evaluate(np.int32([row]), np.int32([gold[i]]))["loss"] / len(rows)

    dense = spread(gold, mask, -100)
    wider = np.pad(dense, [[0, 0], [0, 2]], constant_values=-1)
    y = data.draw(st.sampled_from([dense, wider, ragged(gold, tf.int32)]))
    logs = evaluate(words, y)
    assert_allclose(logs["loss"], loss, 1e-4, 1e-4)
    assert_allclose(logs["accuracy"], np.sum((tags == dense) & mask) / max(1, mask.sum()), 1e-6)
    assert_allclose(
        logs["span_f1"], tf_ops.tagging.report(y, tags, LABELS)["micro avg"]["f1-score"], 1e-6
    )


@given(st.data(), st.integers(1, 3), st.integers(0, 5), st.sampled_from([None, 4, 6]))
def test_to_words(data, rows, steps, num_words):
    ids = np.int32([[data.draw(st.integers(-2, 3)) for _ in range(steps)] for _ in range(rows)])
    values = 1 + np.arange(ids.size * 2, dtype=np.float32).reshape(rows, steps, 2)
    found = call(
        data, tf_ops.tagging.to_words, tf.constant(values), tf.constant(ids), num_words=num_words
    )
    expected = np.zeros((rows, num_words or ids.max(initial=-1) + 1, 2))
    for row, step in reversed(np.argwhere(ids >= 0)):
        expected[row, ids[row, step]] = values[row, step]
    assert to_lists(found) == [expected.tolist(), expected.any(2).tolist()]
