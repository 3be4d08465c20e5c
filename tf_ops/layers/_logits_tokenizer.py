from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras._functions import tokenize_from_logits
from tf_ops._keras._symbolic import OpLayer
from tf_ops._tensors import TensorLike, _arguments
from tf_ops._tokenize import Tokens


@keras.saving.register_keras_serializable("tf_ops")
class LogitsTokenizer(OpLayer):
    """Gives ragged `(tokens, starts, ends)`, as `tf_ops.tokenize_from_logits`.

    >>> logits = tf.one_hot([[0, 1, 0, 1]], 2)
    >>> tf_ops.layers.LogitsTokenizer()(tf.constant(["itis"]), logits).tokens.to_list()
    [[b'it', b'is']]

    Args:
        force_split_at_break_character: Whether whitespace always ends a token.

    Call arguments:
        strings: `[B]`, `[B, 1]` or of any other shape.
        logits: (split, merge) for each character. Each string's length says how many are read,
            so padding needs no mask.
    """

    def __init__(self, force_split_at_break_character: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.force_split_at_break_character = _arguments.flag(
            "force_split_at_break_character", force_split_at_break_character
        )

    def call(self, strings: TensorLike, logits: TensorLike) -> Tokens:
        strings = _arguments.strings("strings", strings)
        # Keras' text layers take their strings as [B, 1].
        if strings.shape[1:] == [1] and _arguments.tensor("logits", logits).shape.rank == 3:
            strings = tf.squeeze(strings, [1])
        return tokenize_from_logits(
            strings, logits, force_split_at_break_character=self.force_split_at_break_character
        )

    def get_config(self) -> dict[str, Any]:
        force = self.force_split_at_break_character
        return {**super().get_config(), "force_split_at_break_character": force}
