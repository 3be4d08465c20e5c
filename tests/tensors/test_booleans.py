"""Any byte but zero is true, as in the booleans of tf.io.decode_raw and of NumPy's views."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import assert_close, with_gradients, with_true_as
from tf_ops import crf, layers
from tf_ops._runtime import _internals

RNG = np.random.default_rng(0)
SCORES, TRANSITIONS = (tf.constant(RNG.random(x, np.float32)) for x in [(3, 40, 2), (2, 2)])
TAGS = tf.zeros((3, 40), tf.int64)
MASK = RNG.random((3, 40)) < 0.7
ALLOWED = np.array([[True, True], [True, False]])
ALLOWED_TAGS = np.stack([np.ones_like(MASK), RNG.random((3, 40)) < 0.5], -1)


def of_crf(function):
    def call(flags):
        limits = {"mask": MASK, "allowed_transitions": ALLOWED, "allowed_tags": ALLOWED_TAGS}
        limits = {name: flags(x) for name, x in limits.items()}
        return with_gradients(lambda *x: function(*x, **limits))(SCORES, TRANSITIONS)

    return call


def masked_ids(flags):
    ids = tf.reshape(tf.range(120, dtype=tf.int64) % 9, (3, 40))
    _internals.set_keras_mask(ids, flags(MASK))
    return ids


def decoded_with_its_mask(flags):
    tags = layers.ConstrainedDecoder(flags(ALLOWED))(SCORES, lengths=[40, 9, 0], mask=flags(MASK))
    return tags, _internals.keras_mask(tags)


CALLS = {
    "log_likelihood": of_crf(lambda x, y, **limits: crf.log_likelihood(x, TAGS, y, **limits)),
    "log_partition": of_crf(crf.log_partition),
    "marginals": of_crf(crf.marginals),
    "decode": of_crf(crf.decode),
    "decode_top_k": of_crf(lambda *x, **limits: crf.decode_top_k(*x, 2, **limits)),
    "viterbi": lambda flags: tf_ops.viterbi_constrained_sequence(
        SCORES, None, flags(ALLOWED), use_start_and_end_states=False
    ),
    "greedy": lambda flags: tf_ops.greedy_constrained_sequence(SCORES, None, flags(ALLOWED)),
    "decoder layer": decoded_with_its_mask,
    "bag layer": lambda flags: layers.EmbeddingBag(9, 1, "ones")(masked_ids(flags)),
    "cross layer": lambda flags: layers.FeatureCross(9)([masked_ids(flags)]),
    "cross": lambda flags: tf_ops.cross([flags(MASK), ["a"] * 3]),
    "cross_hashed": lambda flags: tf_ops.cross_hashed([flags(MASK)]),
    "span_f1": lambda flags: tf_ops.metrics.SpanF1(["O", "B"])(flags(MASK), MASK[::-1]),
    "tokenize": lambda flags: tf_ops.tokenize_from_labels(
        ["a b"], [[0, 1, 1]], force_split_at_break_character=flags(True)
    ),
    "unique": lambda flags: tf_ops.unique_with_counts(tf.concat([flags(MASK), MASK], 0)),
    "unique slices": lambda flags: tf_ops.unique(tf.concat([flags(MASK), MASK], 0), axis=0),
    "unique_per_row": lambda flags: tf_ops.unique_per_row(tf.concat([flags(MASK), MASK], 1)),
}


@pytest.mark.parametrize("byte", [2, 255])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, tf_ops.portable])
@pytest.mark.parametrize("name", CALLS)
def test_the_byte_of_true_does_not_matter(name, mode, byte):
    with mode():
        assert_close(CALLS[name](lambda x: with_true_as(byte, x)), CALLS[name](tf.constant))
