"""Encoders as people write them. Each takes ids `[B, T]`, of which 0 is padding."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import tf_ops

LABELS = ["O", "B-X", "I-X"]
ALLOWED = tf_ops.tagging.allowed_transitions(LABELS)
VOCABULARY = 9


def embedding(**options):
    return layers.Embedding(VOCABULARY, 4, **{"mask_zero": True, **options})


def bilstm():
    return layers.Bidirectional(layers.LSTM(2, return_sequences=True))


def convolution():
    return layers.Conv1D(4, 3, padding="same", activation="tanh")


def functional(body, **options):
    words = keras.Input((None,), dtype="int32", name="words")
    return keras.Model(words, layers.Dense(3)(body(embedding(**options)(words), words)))


def chain(*makers):
    return lambda: keras.Sequential([embedding(), *(make() for make in makers), layers.Dense(3)])


def with_an_unmasked_feature(merge):
    return lambda: functional(
        lambda x, words: bilstm()(merge()([embedding(mask_zero=False)(words), x]))
    )


def attention(x, _):
    x = x * 2
    return layers.LayerNormalization()(x + layers.MultiHeadAttention(1, 2)(x, x))


def pooled_context(x, _):
    x = convolution()(x)
    context = layers.GlobalMaxPooling1D()(x) + layers.GlobalAveragePooling1D()(x)
    return x * context[:, None]


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    """Its plain ops drop every mask."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.words, self.first, self.second = embedding(), convolution(), bilstm()
        self.attention, self.scores = layers.MultiHeadAttention(1, 2), layers.Dense(3)

    def call(self, words):
        x = self.second(self.first(self.words(words) * 2) + 1)
        return self.scores(x + self.attention(x, x)) / 2


class Characters(layers.Layer):
    """A second mask, of other rows and steps, comes after that of the words."""

    def __init__(self):
        super().__init__()
        self.words, self.letters, self.spelling = embedding(), embedding(), layers.GRU(4)
        self.context, self.scores = bilstm(), layers.Dense(3)

    def call(self, words):
        x = self.words(words)
        letters = tf.reshape(tf.stack([words % 3, words // 3], 2), [-1, 2])
        spelt = tf.reshape(self.spelling(self.letters(letters)), tf.shape(x))
        return self.scores(self.context(tf.ensure_shape(x + spelt, x.shape)))


def written_by_hand(call, **parts):
    """A subclassed model with these layers as attributes."""

    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            for name, layer in parts.items():
                setattr(self, name, layer)

        def call(self, inputs):
            return call(self, inputs)

    return Model()


ENCODERS = {
    "bilstm": lambda: functional(lambda x, _: bilstm()(x)),
    "stacked": chain(bilstm, bilstm),
    "time_distributed": chain(bilstm, lambda: layers.TimeDistributed(layers.Dense(4))),
    "convolutions": chain(convolution, lambda: layers.Conv1D(4, 2, padding="causal")),
    "lambda": chain(lambda: layers.Lambda(lambda x: x + 1), convolution, bilstm),
    "nested": chain(lambda: keras.Sequential([convolution(), bilstm()]), bilstm),
    "added": with_an_unmasked_feature(layers.Add),
    "concatenated": with_an_unmasked_feature(layers.Concatenate),
    "explicit": lambda: functional(
        lambda x, words: convolution()(bilstm()(x, mask=keras.ops.not_equal(words, 0))),
        mask_zero=False,
    ),
    "attention": lambda: functional(attention),
    "pooled": lambda: functional(pooled_context),
    "subclassed": Subclassed,
    "characters": Characters,
}


def randomized(model):
    """Weights so large that any leak of padding shows."""
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.standard_normal(weight.shape))
    return model


def tagger_of(encoder, **options):
    tagger = tf_ops.models.CRFTagger(encoder, **(options or {"allowed_transitions": ALLOWED}))
    tagger(tf.constant([[1, 0]]))
    return randomized(tagger)
