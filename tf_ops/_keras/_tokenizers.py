"""The tokenizer classes of TF Text. Like the functions, they take symbolic tensors."""

from typing import Any

import tensorflow as tf

from tf_ops._keras._functions import split_merge_tokenize, tokenize_from_logits
from tf_ops._tensors import TensorLike
from tf_ops._tokenize import Tokens


class SplitMergeFromLogitsTokenizer(tf.Module):
    """Splits text where logits say so. It takes the place of TF Text's class of this name.

    >>> logits = tf.one_hot([[0, 1, 0, 1]], 2)
    >>> tf_ops.SplitMergeFromLogitsTokenizer().tokenize(["itis"], logits).to_list()
    [[b'it', b'is']]

    Args:
        force_split_at_break_character: Boolean or scalar tensor. Whether whitespace always ends a
            token. It is never part of one. Defaults to True.
    """

    def __init__(self, force_split_at_break_character: TensorLike = True) -> None:
        super().__init__()
        self._force_split = force_split_at_break_character

    def tokenize(self, strings: TensorLike, logits: TensorLike) -> tf.RaggedTensor:
        """Starts a token at each character whose split logit is greater than its merge logit.

        Args:
            strings: String tensor of any rank, dense or ragged. UTF-8 text.
            logits: Float tensor `[*strings.shape, characters, 2]`, dense or ragged. The pair
                (split, merge) for each character. Those of whitespace, and those past a string's
                end, are not read.

        Returns:
            A ragged string tensor `[*strings.shape, None]`.

        Raises:
            TypeError: If an argument has the wrong dtype or layout.
            ValueError: If the shapes of the arguments do not fit each other.
            tf.errors.InvalidArgumentError: If a string has more characters than logits, or a logit
                that is read is NaN.
        """
        return self.tokenize_with_offsets(strings, logits).tokens

    def tokenize_with_offsets(self, strings: TensorLike, logits: TensorLike) -> Tokens:
        """Gives the tokens of `tokenize` with their offsets in bytes.

        Args:
            strings: String tensor of any rank, dense or ragged. UTF-8 text.
            logits: Float tensor `[*strings.shape, characters, 2]`, dense or ragged. The pair
                (split, merge) for each character. Those of whitespace, and those past a string's
                end, are not read.

        Returns:
            A named tuple of ragged `(tokens, starts, ends)`, each `[*strings.shape, None]`. Ends
            are exclusive.

        Raises:
            TypeError: If an argument has the wrong dtype or layout.
            ValueError: If the shapes of the arguments do not fit each other.
            tf.errors.InvalidArgumentError: If a string has more characters than logits, or a logit
                that is read is NaN.
        """
        return tokenize_from_logits(
            strings, logits, force_split_at_break_character=self._force_split
        )


class SplitMergeTokenizer(tf.Module):
    """Splits text where labels say so. It takes the place of TF Text's class of this name.

    As there, and unlike in `tokenize_from_labels`, a negative label merges.

    >>> tf_ops.SplitMergeTokenizer().tokenize(["itis"], [[0, 1, 0, -1]]).to_list()
    [[b'it', b'is']]
    """

    def __init__(self) -> None:
        super().__init__()

    def tokenize(
        self, input: TensorLike, labels: TensorLike, force_split_at_break_character: Any = True
    ) -> tf.RaggedTensor:
        """Starts a token at each character whose label is 0.

        Args:
            input: String tensor of any rank, dense or ragged. UTF-8 text.
            labels: Integer tensor `[*input.shape, characters]`, dense or ragged. 0 starts a token,
                and any other label continues one.
            force_split_at_break_character: Boolean or scalar tensor. Whether whitespace always ends
                a token. It is never part of one. Defaults to True.

        Returns:
            A ragged string tensor `[*input.shape, None]`.

        Raises:
            TypeError: If an argument has the wrong dtype or layout.
            ValueError: If the shapes of the arguments do not fit each other.
            tf.errors.InvalidArgumentError: If a string has more characters than labels.
        """
        return self.tokenize_with_offsets(input, labels, force_split_at_break_character).tokens

    def tokenize_with_offsets(
        self, input: TensorLike, labels: TensorLike, force_split_at_break_character: Any = True
    ) -> Tokens:
        """Gives the tokens of `tokenize` with their offsets in bytes.

        Args:
            input: String tensor of any rank, dense or ragged. UTF-8 text.
            labels: Integer tensor `[*input.shape, characters]`, dense or ragged. 0 starts a token,
                and any other label continues one.
            force_split_at_break_character: Boolean or scalar tensor. Whether whitespace always ends
                a token. It is never part of one. Defaults to True.

        Returns:
            A named tuple of ragged `(tokens, starts, ends)`, each `[*input.shape, None]`. Ends are
            exclusive.

        Raises:
            TypeError: If an argument has the wrong dtype or layout.
            ValueError: If the shapes of the arguments do not fit each other.
            tf.errors.InvalidArgumentError: If a string has more characters than labels.
        """
        return split_merge_tokenize(input, labels, force_split_at_break_character)
