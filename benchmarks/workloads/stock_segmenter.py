"""The segmentation example as one would write it in TensorFlow and Keras alone."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from examples.segmentation import BINS, PADDING, B, E, M, S

FORBIDDEN = -1e4


def _penalties() -> np.ndarray:
    """Indexed `[from, to]`, with the start in the last row and the end in the last column."""
    edge, penalties = 4, np.full((5, 5), FORBIDDEN, np.float32)
    penalties[np.ix_([B, M], [M, E])] = penalties[np.ix_([E, S, edge], [B, S, edge])] = 0
    return penalties


def _chain(weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return weights[-1, :-1], weights[:-1, :-1], weights[:-1, -1]


def best_tags(scores: tf.Tensor, mask: tf.Tensor | None, weights: tf.Tensor) -> tf.Tensor:
    """Viterbi. The scores, the mask and the result have the steps first."""
    start, inner, end = _chain(weights)
    stay = tf.zeros_like(scores[0], tf.int32) + tf.range(scores.shape[-1])

    def forward(state: Any, step: Any) -> Any:
        paths = state[0][:, :, None] + inner
        best, previous = step[0] + tf.reduce_max(paths, 1), tf.argmax(paths, 1, tf.int32)
        if mask is None:
            return best, previous
        kept = step[1][:, None]
        return tf.where(kept, best, state[0]), tf.where(kept, previous, stay)

    steps = (scores[1:],) if mask is None else (scores[1:], mask[1:])
    best, previous = tf.scan(forward, steps, (start + scores[0], stay))
    last = tf.argmax(best[-1] + end, 1, tf.int32)
    back = tf.scan(lambda x, p: tf.gather(p, x, batch_dims=1), previous, last, reverse=True)
    return tf.concat([back, last[None]], 0)


class StockSegmenter(keras.Model):
    """Trains on texts and their tags, and gives tokens. `stack` are the layers after the table."""

    def __init__(self, rows: np.ndarray, stack: list[keras.Layer], transitions: np.ndarray) -> None:
        super().__init__()
        self.table = keras.layers.Embedding(*rows.shape, weights=[rows])
        self.stack = stack
        self.transitions = self.add_weight((5, 5), keras.initializers.Constant(transitions))
        self.mean_loss = keras.metrics.Mean(name="loss")
        self.built = True

    def scores(self, text: tf.Tensor, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """The scores and the mask, both with the steps first."""
        characters = tf.strings.unicode_decode(text, "UTF-8")
        codes = tf.cast(tf.pad(characters.to_tensor(), [[0, 0], [1, PADDING]]), tf.int64)
        before, here = tf.reshape(codes[:, :-1], [-1, 1]), tf.reshape(codes[:, 1:], [-1, 1])
        shape = tf.shape(codes[:, 1:])
        single, pair = (
            self.table(tf.reshape(tf.ragged.cross_hashed(columns, BINS).values, shape))
            for columns in ([here], [before, here])
        )
        x = single + pair
        for layer in self.stack:
            x = layer(x, training=training)
        mask = tf.sequence_mask(characters.row_lengths())
        return tf.transpose(x[:, : tf.shape(mask)[1]], [1, 0, 2]), tf.transpose(mask)

    def _negative_log_likelihoods(
        self, scores: tf.Tensor, mask: tf.Tensor, tags: tf.Tensor
    ) -> tf.Tensor:
        start, inner, end = _chain(self.transitions + _penalties())

        def forward(alpha: tf.Tensor, step: Any) -> tf.Tensor:
            following = step[0] + tf.reduce_logsumexp(alpha[:, :, None] + inner, 1)
            return tf.where(step[1][:, None], following, alpha)

        alpha = tf.foldl(forward, (scores[1:], mask[1:]), start + scores[0])
        kept = tf.cast(mask, tf.float32)
        picked = tf.one_hot(tags, 4) * kept[..., None]
        is_last = kept - tf.pad(kept[1:], [[0, 1], [0, 0]])
        gains = scores + is_last[..., None] * end
        gains += tf.concat([tf.zeros_like(scores[:1]) + start, picked[:-1] @ inner], 0)
        return tf.reduce_logsumexp(alpha + end, 1) - tf.reduce_sum(picked * gains, [0, 2])

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        text, tags = data
        with tf.GradientTape() as tape:
            scores, mask = self.scores(text, training=True)
            losses = self._negative_log_likelihoods(scores, mask, tf.transpose(tags.to_tensor()))
            loss = tf.reduce_mean(losses)
        # Keras' Adam would square the rows of a repeated id one by one. It walks the table anyway.
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, self.trainable_variables))
        self.optimizer.apply(list(gradients), self.trainable_variables)
        self.mean_loss.update_state(losses)
        return {"loss": self.mean_loss.result()}

    def call(self, text: tf.Tensor) -> tf.RaggedTensor:
        scores, mask = self.scores(text, training=False)
        tags = tf.transpose(best_tags(scores, mask, self.transitions + _penalties()))
        starts = tf.transpose(mask) & ((tags == B) | (tags == S))
        characters = tf.strings.unicode_split(text, "UTF-8").values
        firsts = tf.where(tf.boolean_mask(starts, tf.transpose(mask)))[:, 0]
        words = tf.RaggedTensor.from_row_starts(characters, firsts, validate=False)
        counts = tf.math.count_nonzero(starts, 1)
        return tf.RaggedTensor.from_row_lengths(
            tf.strings.reduce_join(words, 1), counts, validate=False
        )
