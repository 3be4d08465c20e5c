"""Runs an encoder, and reads the scores and the mask of each CRF from what it gives."""

from collections.abc import Collection
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops._keras import _stock_layers
from tf_ops._keras._masks import given_or_keras_mask
from tf_ops._keras._tagger._descent import Padding
from tf_ops._keras._tagger._padding import Tracker
from tf_ops._keras._targets import Gold, Steps, checked_tags
from tf_ops._keras._warnings import named, warn_once
from tf_ops._runtime import _internals
from tf_ops._tensors import _arguments

# This is the name of the one head of a tagger without `heads`.
ONLY = None
Name = str | None


class Labelled(NamedTuple):
    scores: tf.Tensor
    gold: Gold
    tags: tf.Tensor  # These are int64, and -1 at each step that does not count.
    hides_kept_steps: tf.Tensor
    has_tags_at_padding: tf.Tensor  # Zeros are not counted, since many pad with them.


@tf.autograph.experimental.do_not_convert
def encode(
    encoder: keras.Layer, heads: Collection[Name], inputs: Any, training: bool | None
) -> dict[Name, Any]:
    """The encoder's outputs by name, with a dense `(scores, mask)` for each head."""
    tracker = Tracker()
    outputs = by_name(tracker.run(encoder, inputs, training), heads)
    for name, output in outputs.items():
        if name in heads:
            outputs[name] = _scores_and_mask(encoder, name, output, tracker)
        elif padding := tracker.padding_of(output, _internals.keras_mask(output)):
            _internals.set_keras_mask(output, padding.mask)  # Keras' losses then skip the padding.
    return outputs


def by_name(outputs: Any, heads: Collection[Name]) -> dict[Name, Any]:
    if ONLY in heads:
        return {ONLY: outputs}
    if not (isinstance(outputs, dict) and set(heads) <= outputs.keys()):
        raise ValueError(
            f"with heads, encoder must give a dict that has {list(heads)}, but gave "
            f"{_shapes(outputs)}"
        )
    return dict(outputs)


def checked_pair(name: Name, output: Any) -> tuple[Any, Any]:
    """The scores in an output, which may be symbolic, and their mask if it stands beside them."""
    is_pair = isinstance(output, list | tuple) and len(output) == 2
    scores, mask = output if is_pair else (output, None)
    if (
        not (tf.is_tensor(scores) or isinstance(scores, keras.KerasTensor))
        or len(scores.shape) != 3
    ):
        place = "" if name is ONLY else f" as {name!r}"
        advice = "; for a dict, pass heads" if name is ONLY and isinstance(output, dict) else ""
        raise ValueError(
            f"encoder must give scores [batch, steps, states] or the pair (scores, mask){place}, "
            f"but gave {_shapes(output)}{advice}"
        )
    return scores, mask


def _shapes(outputs: Any) -> Any:
    return keras.tree.map_structure(lambda x: getattr(x, "shape", x), outputs)


def _scores_and_mask(
    encoder: keras.Layer, name: Name, output: Any, tracker: Tracker
) -> tuple[tf.Tensor, tf.Tensor]:
    scores, given = checked_pair(name, output)
    mask = given_or_keras_mask(given, scores)
    padding = tracker.padding_of(scores, mask) if given is None else None
    if padding is None and mask is not None:
        padding = Padding(mask, True)
    if padding:
        tracker.warn_of_unmasked_layers()
    else:
        steps = tf.shape(_arguments.flat_values(scores))[:-1]
        padding = Padding(_arguments.with_flat_values(scores, tf.ones(steps, tf.bool)), False)

    if isinstance(scores, tf.RaggedTensor):
        steps = Steps(padding.mask.to_tensor(), True, scores.row_lengths())
        scores = scores.to_tensor()
    else:
        steps = Steps(*padding)
        maker = _stock_layers.mask_maker_in(encoder) if padding.is_known is False else None
        if maker is not None:
            warn_once(
                encoder,
                f"the mask of {named(maker)} does not reach the encoder's scores, so any padding "
                "gets tags too; let the encoder give the pair (scores, mask)",
            )
    # `encode` is public and gives a plain pair, so the rest travels on a copy of the mask.
    mask = tf.identity(steps.kept)
    mask._tf_ops_steps = steps
    return scores, mask


@tf.autograph.experimental.do_not_convert
def labelled(name: Name, pair: tuple[tf.Tensor, tf.Tensor], y: Any) -> Labelled:
    """Joins the pair that `encode` gave for a head with its gold tags."""
    scores, mask = pair
    argument = "y" if name is ONLY else f"y[{name!r}]"
    kept = _arguments.plain_booleans(_arguments.booleans("mask", mask))
    steps = getattr(mask, "_tf_ops_steps", Steps(kept))._replace(kept=kept)
    gold = Gold(argument, y, steps)
    tags = checked_tags(argument, gold.tags, read=kept)
    counts = kept & (tags >= 0)
    findings = map(tf.reduce_any, (kept & ~counts, ~kept & (gold.tags > 0)))
    return Labelled(scores, gold, tf.where(counts, tags, -1), *findings)
