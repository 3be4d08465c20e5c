"""A character model that finds the words in text without spaces.

It tags each character as the Beginning, Middle or End of a word, or as a Single-character word.
A CRF keeps those tags in a legal order. The exported model goes from raw strings to tokens.
"""

import argparse
import csv
import itertools
import re
from pydoc_data.topics import topics

import keras
import pandas as pd
import tensorflow as tf

import tf_ops

Sentences = list[list[str]]

B, M, E, S = range(4)
BINS = 2**17
# Each row is padded past the convolutions' reach, so no result depends on the rest of its batch.
PADDING = 5


def python_manual() -> Sentences:
    """The help text that ships with Python, in pieces of a dozen words."""
    paragraphs = dict.fromkeys(p for text in topics.values() for p in text.split("\n\n"))
    words = [word for p in paragraphs for word in re.findall(r"[a-z]+|[,.]", p.lower())]
    return [words[i : i + 12] for i in range(0, len(words), 12)]


def universal_ner(path: str) -> Sentences:
    """Lines of tab-separated columns: a word's number in its sentence, the word, and others."""
    lines = pd.read_csv(
        path, sep="\t", names=range(10), quoting=csv.QUOTE_NONE, na_filter=False, dtype=str
    )
    lines = lines[~lines[0].str.startswith("#") & (lines[0] + lines[1] != "")]
    bad = lines[~lines[0].str.isdigit() | (lines[1].str.strip() == "")]
    if lines.empty or len(bad):
        found = bad.iloc[0, :2].tolist() if len(bad) else "no words"
        raise SystemExit(f"{path}: expected lines of a number, a tab and a word, but found {found}")
    sentences = lines[1].groupby((lines[0] == "1").cumsum())
    return [" ".join(words).split() for _, words in sentences]


class Characters(keras.layers.Layer):
    """Strings `[B]` to a mask, and ids `[B, T, 2]` for each character and pair of characters."""

    def call(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        characters = tf.strings.unicode_decode(text, "UTF-8")
        codes = tf.pad(characters.to_tensor(), [[0, 0], [1, PADDING]])
        before, here = tf.reshape(codes[:, :-1], [-1]), tf.reshape(codes[:, 1:], [-1])
        ids = [tf_ops.cross_hashed(columns, BINS).values for columns in ([here], [before, here])]
        shape = [tf.shape(codes)[0], tf.shape(codes)[1] - 1, 2]
        mask = tf.sequence_mask(characters.row_lengths(), shape[1])
        return mask, tf.reshape(tf.stack(ids, axis=1), shape)


def build_models() -> tuple[keras.Model, keras.Model]:
    """One model that gives tags, to train, and one around it that gives tokens."""
    text = keras.Input((), dtype="string", name="text")
    mask, ids = Characters()(text)
    x = tf_ops.layers.EmbeddingBag(BINS, 32)(ids)
    for _ in range(2):
        x = keras.layers.Conv1D(96, 5, padding="same", activation="relu")(
            keras.layers.Dropout(0.3)(x)
        )
    scores = keras.layers.Dense(4)(x)

    allowed = tf_ops.tagging.allowed_transitions(["B", "M", "E", "S"], "BMES")
    tagger = tf_ops.models.CRFTagger(keras.Model(text, (scores, mask)), allowed_transitions=allowed)
    tags = tagger(text)
    # B is 0 and starts a word, as S does. A -1, for no path, stays and makes the tokenizer raise.
    labels = keras.ops.where(keras.ops.equal(tags, S), B, tags)
    tokens = tf_ops.tokenize_from_labels(text, labels).tokens
    return tagger, keras.Model(text, tokens)


def batches(sentences: Sentences) -> tf.data.Dataset:
    def tags(word: str) -> list[int]:
        return [S] if len(word) == 1 else [B, *[M] * (len(word) - 2), E]

    texts = ["".join(words) for words in sentences]
    flat_tags = [tag for words in sentences for word in words for tag in tags(word)]
    all_tags = tf.RaggedTensor.from_row_lengths(flat_tags, list(map(len, texts)))
    return (
        tf.data.Dataset.from_tensor_slices((texts, all_tags)).shuffle(len(texts)).ragged_batch(32)
    )


def word_f1(gold: Sentences, found: Sentences) -> float:
    """A word is right if it starts and ends at the right characters."""

    def spans(sentences: Sentences) -> set[tuple[int, int]]:
        lengths = (len(word) for words in sentences for word in words)
        return set(itertools.pairwise(itertools.accumulate(lengths, initial=0)))

    return 200 * len(spans(gold) & spans(found)) / (len(spans(gold)) + len(spans(found)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", nargs="?", help="a Universal NER file")
    parser.add_argument("test", nargs="?", help="another; by default the last tenth of the first")
    parser.add_argument("--epochs", type=int, help="by default 6 for a file, else 3")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--export", metavar="FOLDER", help="where to write a SavedModel")
    parser.add_argument("--portable", action="store_true", help="export stock ops only")
    args = parser.parse_args()

    if not args.train:
        print("Segmenting Python's help text with its spaces removed. For other text, see --help.")
    train = universal_ner(args.train) if args.train else python_manual()
    cut = len(train) * 9 // 10
    train, test = (train, universal_ner(args.test)) if args.test else (train[:cut], train[cut:])

    keras.utils.set_random_seed(args.seed)
    tagger, segmenter = build_models()
    tagger.compile(keras.optimizers.Adam(3e-3))
    tagger.fit(batches(train), epochs=args.epochs or (6 if args.train else 3), shuffle=False)

    tokens = segmenter(tf.constant(["".join(words) for words in test])).to_list()
    found = [[token.decode() for token in row] for row in tokens]
    for words in found[:3]:
        print(f"{''.join(words)}\n  -> {' '.join(words)}")
    print(f"Test word F1 {word_f1(test, found):.2f}")
    if args.export:
        tf_ops.export(segmenter, args.export, portable=args.portable)
        print(f"Exported to {args.export}\n")


if __name__ == "__main__":
    main()
