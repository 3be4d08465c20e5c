"""Warns where the gold tags and the encoder's mask disagree on which steps are words."""

import warnings
from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from tf_ops._keras._tagger._encoding import Labelled

_UNTAGGED, _UNSEEN = "_tf_ops_untagged", "_tf_ops_unseen"
_WARNINGS = {
    _UNTAGGED: (
        "negative or missing tags hide steps that the encoder's mask keeps. The loss skips those "
        "steps, but predict tags them, so its paths differ from those trained. If they are word "
        "pieces, end the encoder in tf_ops.tagging.to_words. If they are padding, give the encoder "
        "a mask, and pad the tags on the same side as the words."
    ),
    _UNSEEN: (
        "the encoder's mask hides steps that have a tag above 0, and loss and metrics skip "
        "them. If they are padding, give them the tag -1. If they are words, predict will miss "
        "them: see whether they were cut off, or have the id 0."
    ),
}


class HiddenStepWatch:
    """A finding leaves a step in its logs, since XLA cannot call back to Python."""

    def __init__(self) -> None:
        self._sought: tuple[str, ...] = ()  # These are the findings of the step that is running.
        self.knows_the_labels = False
        self._given: set[str] = set()

    @property
    def is_on(self) -> bool:
        return self.knows_the_labels and bool(self._sought)

    def logs(self, heads: Collection[Labelled]) -> dict[str, tf.Tensor]:
        found = {
            _UNTAGGED: [head.hides_kept_steps for head in heads],
            _UNSEEN: [head.has_tags_at_padding for head in heads],
        }
        return {key: tf.cast(tf.reduce_any(found[key]), tf.float32) for key in self._sought}

    def around(self, step: Callable[[Any], Any], training: bool) -> Callable[[Any], Any]:
        """`step`, with the findings taken out of its logs again."""

        def watched(iterator: Any) -> Any:
            self._sought = (_UNTAGGED, _UNSEEN) if training else (_UNSEEN,)
            try:
                logs = step(iterator)
            finally:
                self._sought = ()
            for key, message in _WARNINGS.items():
                found = logs.pop(key, False) if isinstance(logs, dict) else False
                if key not in self._given and tf.executing_eagerly() and found:
                    self._given.add(key)
                    warnings.warn(message, stacklevel=2)
            return logs

        return watched
