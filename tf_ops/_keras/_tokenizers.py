"""The tokenizer classes of TF Text. Like the functions, they take symbolic tensors."""

from typing import Any

import tensorflow as tf

from tf_ops._keras._functions import split_merge_tokenize, tokenize_from_logits
from tf_ops._tensors import TensorLike
from tf_ops._tokenize import Tokens


class SplitMergeFromLogitsTokenizer(tf.Module):
    """Takes the place of TF Text's class of this name. See `tokenize_from_logits`."""

    def __init__(self, force_split_at_break_character: TensorLike = True) -> None:
        super().__init__()
        self._force_split = force_split_at_break_character

    def tokenize(self, strings: TensorLike, logits: TensorLike) -> tf.RaggedTensor:
        return self.tokenize_with_offsets(strings, logits).tokens

    def tokenize_with_offsets(self, strings: TensorLike, logits: TensorLike) -> Tokens:
        return tokenize_from_logits(
            strings, logits, force_split_at_break_character=self._force_split
        )


class SplitMergeTokenizer(tf.Module):
    """Takes the place of TF Text's class of this name.

    As there, and unlike in `tokenize_from_labels`, a negative label merges.
    """

    def __init__(self) -> None:
        super().__init__()

    def tokenize(
        self, input: TensorLike, labels: TensorLike, force_split_at_break_character: Any = True
    ) -> tf.RaggedTensor:
        return self.tokenize_with_offsets(input, labels, force_split_at_break_character).tokens

    def tokenize_with_offsets(
        self, input: TensorLike, labels: TensorLike, force_split_at_break_character: Any = True
    ) -> Tokens:
        return split_merge_tokenize(input, labels, force_split_at_break_character)
