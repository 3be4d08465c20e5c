from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_ops._keras._call_arguments import Converters
from tf_ops._keras._functions import tokenize_from_logits
from tf_ops._keras._symbolic import OpLayer
from tf_ops._tensors import TensorLike, _arguments
from tf_ops._tokenize import Tokens


@keras.saving.register_keras_serializable("tf_ops")
class LogitsTokenizer(OpLayer):
    """Splits text where logits say so, as `tf_ops.tokenize_from_logits`.

    >>> logits = tf.one_hot([[0, 1, 0, 1]], 2)
    >>> tf_ops.layers.LogitsTokenizer()(tf.constant(["itis"]), logits).tokens.to_list()
    [[b'it', b'is']]

    Args:
        force_split_at_break_character: Boolean. Whether whitespace always ends a token. It is never
            part of one. Defaults to True.
        **kwargs: Keyword arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Call arguments:
        strings: String tensor `[B]`, `[B, 1]` or of any other shape. UTF-8 text.
        logits: Float tensor `[B, characters, 2]`, or with the leading axes of `strings`. The pair
            (split, merge) for each character. Each string's length says how many are read, so
            padding needs no mask.

    Returns:
        A named tuple of ragged `(tokens, starts, ends)`. Offsets count bytes, and ends are
        exclusive.

    Raises:
        TypeError: If an argument has the wrong dtype or layout.
        ValueError: If the shapes of the arguments do not fit each other.
        tf.errors.InvalidArgumentError: If a string has more characters than logits, or a logit that
            is read is NaN.
    """

    _converters: ClassVar[Converters] = {"strings": _arguments.strings, "logits": _arguments.floats}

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
