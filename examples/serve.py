"""Loads the models that ranking.py and segmentation.py export on their defaults, and calls them."""

import argparse

import tensorflow as tf

import tf_ops  # noqa: F401  (registers the ops that the models use)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranking", help="the folder of the ranking model")
    parser.add_argument("segmentation", help="the folder of the segmentation model")
    args = parser.parse_args()

    history, topics = ["chess", "chess", "music"], ["chess", "music", "cars"]
    request = {
        "history": tf.ragged.constant([history] * len(topics)),
        "topic": tf.ragged.constant([[topic] for topic in topics]),
        "device": tf.ragged.constant([["phone"]] * len(topics)),
        "format": tf.ragged.constant([["video"]] * len(topics)),
    }
    ranker = tf.saved_model.load(args.ranking)
    chances = ranker.serve(request)[:, 0]
    print(f"Reloaded {args.ranking}. After reading {', '.join(history)}, the chance of a click on")
    for topic, chance in zip(topics, chances.numpy(), strict=True):
        print(f"  {topic}: {chance:.0%}")

    text = "thefunctionreturnsalistofnames"
    segmenter = tf.saved_model.load(args.segmentation)
    tokens = segmenter.serve(tf.constant([text]))
    print(f"Reloaded {args.segmentation}. {text}\n  -> {b' '.join(tokens[0].numpy()).decode()}")


if __name__ == "__main__":
    main()
