"""Finds named entities, and compares a CRF with a softmax on the same encoder.

The encoder is a BiLSTM, or a small convolutional network, on hashed features of each word. The
exported model takes words `[B, T]`, padded with "", and gives the starts, ends, types and
probabilities of their entities.
"""

import argparse
import fileinput
import itertools
import re
from typing import NamedTuple

import keras
import tensorflow as tf

import tf_ops

# Each sentence is a pair of its words and their tags.
Sentences = list[tuple[list[str], list[str]]]

TAG = re.compile(r"O|[BI]-\S+")
# These tags are left out: Universal NER's English training set has them, but its test set does not.
LEFT_OUT = {"B-O", "B-OTH", "I-OTH"}
BINS = 2**15


class Entities(NamedTuple):
    starts: tf.RaggedTensor
    ends: tf.RaggedTensor
    types: tf.RaggedTensor
    probabilities: tf.RaggedTensor


def read(path: str) -> Sentences:
    """Sentences between empty lines. A line is a word, perhaps other columns, and a BIO tag.

    Where each line starts with its number in the sentence, as in Universal NER, the word and the
    tag are the two columns after that.
    """
    with fileinput.input(path, openhook=fileinput.hook_compressed, encoding="utf-8-sig") as file:
        lines = [(file.lineno(), columns(line)) for line in file if not is_comment(line)]
    blocks = [list(x) for filled, x in itertools.groupby(lines, lambda x: bool(x[1])) if filled]
    if not blocks:
        raise SystemExit(f"{path}: found no words")
    # Most lines decide whether the first column numbers the words, so a damaged line cannot.
    rows = [fields for block in blocks for _, fields in block]
    numbered = 2 * sum(len(fields) > 2 and fields[0].isdigit() for fields in rows) > len(rows)

    sentences = []
    for block in blocks:
        words: list[str] = []
        tags = ["O"]
        for number, fields in block:
            if numbered and fields[0] != str(len(words) + 1):
                raise SystemExit(
                    f"{path}:{number}: expected word {len(words) + 1} of a sentence, found "
                    f"{fields}; an empty line goes after each sentence, and nowhere within one"
                )
            pair = fields[1:3] if numbered else fields[:1] + fields[1:][-1:]
            if len(pair) < 2 or not pair[0] or not TAG.fullmatch(pair[1]):
                raise SystemExit(f"{path}:{number}: expected a word and a BIO tag, found {fields}")
            word, tag = pair[0], "O" if numbered and pair[1] in LEFT_OUT else pair[1]
            words.append(word)
            # Older data sets begin an entity with I- wherever that is unambiguous.
            tags.append("B" + tag[1:] if tag[0] == "I" and tag[1:] != tags[-1][1:] else tag)
        sentences.append((words, tags[1:]))
    return sentences


def columns(line: str) -> list[str]:
    line = line.rstrip()
    return [field.strip() for field in line.split("\t" if "\t" in line else None)]


def is_comment(line: str) -> bool:
    """The word "#" is no comment, if a tag follows it."""
    if line.startswith("#"):
        return " = " in line or not TAG.fullmatch(line.split()[-1])
    return line.startswith("-DOCSTART-")


class WordFeatures(keras.layers.Layer):
    """Words `[B, T]` to ids `[B, T, 4]`: the word, its two ends, and its pattern of capitals."""

    def call(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mask = words != ""
        real = words[mask]
        lower, pattern = tf.strings.lower(real, "utf-8"), real
        for run, sign in ((r"\p{Lu}+", "A"), (r"\p{Ll}+", "a"), (r"\d+", "0")):
            pattern = tf.strings.regex_replace(pattern, run, sign)
        ends = [tf.strings.regex_replace(lower, end, r"\1") for end in ("^(...).*", ".*(...)$")]
        ids = [
            tf_ops.cross_hashed([feature], BINS, hash_key=key).values
            for key, feature in enumerate([lower, *ends, pattern])
        ]
        shape = tf.concat([tf.shape(words, tf.int64), [len(ids)]], 0)
        return tf.scatter_nd(tf.where(mask), tf.stack(ids, axis=1), shape), mask


def build_encoder(states: int, kind: str) -> keras.Model:
    """From words to scores and their mask."""
    words = keras.Input((None,), dtype="string", name="words")
    ids, mask = WordFeatures()(words)
    bag = tf_ops.layers.EmbeddingBag(BINS, 32)
    if kind == "bilstm":
        # Whole features drop out, so that the model learns to do without a word it has not seen.
        x = keras.layers.Dropout(0.3, noise_shape=(None, None, 4, 1))(bag(ids[..., None]))
        x = keras.layers.Dropout(0.3)(keras.layers.Reshape((-1, 4 * 32))(x))
        x = keras.layers.Bidirectional(keras.layers.LSTM(64, return_sequences=True))(x, mask=mask)
        x = keras.layers.Dropout(0.3)(x)
    else:
        # Padding is zeroed ahead of each convolution, so that no result depends on the batch.
        x, keep = bag(ids), keras.ops.expand_dims(keras.ops.cast(mask, "float32"), -1)
        for _ in range(2):
            x = keras.layers.Dropout(0.4)(x) * keep
            x = keras.layers.Conv1D(64, 3, padding="same", activation="relu")(x)
    return keras.Model(words, (keras.layers.Dense(states)(x), mask))


def batches(sentences: Sentences, labels: list[str]) -> tf.data.Dataset:
    """Padded words and tags. Sentences of like length go together, to spare padding."""
    rows = sorted(sentences, key=lambda sentence: len(sentence[0]))
    lengths = [len(words) for words, _ in rows]
    words = [word for row, _ in rows for word in row]
    tags = [labels.index(tag) for _, row in rows for tag in row]
    ragged = tuple(tf.RaggedTensor.from_row_lengths(flat, lengths) for flat in (words, tags))
    return (
        tf.data.Dataset.from_tensor_slices(ragged)
        .ragged_batch(64)
        .map(lambda words, tags: (words.to_tensor(""), tags.to_tensor(-1)))
        .cache()
    )


def with_softmax(
    encoder: keras.Model, labels: list[str], optimizer: keras.Optimizer
) -> keras.Model:
    model = keras.Model(encoder.input, encoder.outputs[0])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
    model.compile(optimizer, loss, metrics=[tf_ops.metrics.SpanF1(labels)])
    return model


def with_crf(
    encoder: keras.Model, labels: list[str], optimizer: keras.Optimizer
) -> tf_ops.models.CRFTagger:
    allowed = tf_ops.tagging.allowed_transitions(labels)
    model = tf_ops.models.CRFTagger(encoder, allowed_transitions=allowed)
    model.compile(optimizer, metrics=[tf_ops.metrics.SpanF1(labels)])
    return model


def print_scores(name: str, model: keras.Model, test: tf.data.Dataset, labels: list[str]) -> None:
    """Prints the report, and the number of sentences that were tagged in an illegal order."""
    gold, predicted = [], []
    for words, tags in test:
        found = model.predict_on_batch(words)
        found = found.argmax(-1) if found.ndim == 3 else found
        for wanted, given in zip(tags.numpy(), found, strict=True):
            gold.append(wanted[wanted >= 0])
            predicted.append(given[wanted >= 0])
    allowed = tf_ops.tagging.allowed_transitions(labels).numpy()
    illegal = sum(not allowed[[-1, *row], [*row, -1]].all() for row in predicted)

    report = tf_ops.tagging.report(gold, predicted, labels)
    f1 = 100 * report["micro avg"]["f1-score"]
    print(f"With a {name}: test span F1 {f1:.2f}, illegal tag sequences {illegal}")
    print(f"{'':>12}", *(f"{key:>9}" for key in report["micro avg"]))
    for kind, row in report.items():
        *ratios, support = row.values()
        print(f"{kind:>12}", *(f"{100 * x:9.2f}" for x in ratios), f"{support:9}")
    print()


def entity_finder(tagger: tf_ops.models.CRFTagger, labels: list[str]) -> keras.Model:
    """From words to their entities, each with the probability that exactly those words are one."""
    words, crf = keras.Input((None,), dtype="string", name="words"), tagger.crf
    scores, mask = tagger.encode(words)
    tags = crf(scores, mask=mask)
    chances = tf_ops.crf.span_probabilities(
        scores,
        tags,
        crf.transitions,
        labels,
        mask=mask,
        allowed_transitions=crf.allowed_transitions,
    )
    return keras.Model(words, Entities(*tf_ops.tagging.spans(tags, labels), chances))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="a Universal NER file, or a word and a BIO tag on each line")
    parser.add_argument("test", nargs="?", help="another; by default the last tenth of the first")
    parser.add_argument(
        "--sentence", default="The United Nations sent a letter from New York to Iraq ."
    )
    parser.add_argument("--encoder", choices=["bilstm", "cnn"], default="bilstm")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--export", metavar="FOLDER", help="where to write a SavedModel")
    parser.add_argument("--portable", action="store_true", help="export stock ops only")
    args = parser.parse_args()

    train = read(args.train)
    cut = len(train) * 9 // 10
    train, test = (train, read(args.test)) if args.test else (train[:cut], train[cut:])
    if not train:
        raise SystemExit(f"{args.train}: found one sentence; an empty line must end each")
    labels = sorted({tag for _, tags in train + test for tag in tags})
    train_batches, test_batches = batches(train, labels), batches(test, labels)
    rate = keras.optimizers.schedules.CosineDecay(
        0.01, max(1, args.epochs * len(list(train_batches)))
    )

    for name, build in (("softmax", with_softmax), ("CRF", with_crf)):
        keras.utils.set_random_seed(args.seed)
        model = build(build_encoder(len(labels), args.encoder), labels, keras.optimizers.Adam(rate))
        model.fit(train_batches.shuffle(len(train)), epochs=args.epochs, shuffle=False, verbose=2)
        print_scores(name, model, test_batches, labels)
    logs = model.evaluate(test_batches, verbose=0, return_dict=True)
    print(f"By evaluate: loss {logs['loss']:.3f}, F1 {100 * logs['span_f1']:.2f}\n")

    print(args.sentence)
    finder, words = entity_finder(model, labels), args.sentence.split()
    found = finder(tf.constant([words], tf.string))
    for start, end, kind, chance in zip(*(x.to_list()[0] for x in found), strict=True):
        print(f"  {' '.join(words[start:end])}: {kind.decode()}, {chance:.0%}")
    if args.export:
        tf_ops.export(finder, args.export, portable=args.portable)
        print(f"Exported to {args.export}")


if __name__ == "__main__":
    main()
