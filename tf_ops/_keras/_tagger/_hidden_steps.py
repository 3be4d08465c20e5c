"""Warns when training hides steps that `predict` will tag."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

_KEY = "_tf_ops_hidden_steps"


class HiddenStepWatch:
    """The finding leaves a training step in its logs, since XLA cannot call back to Python."""

    def __init__(self) -> None:
        self.is_training = False
        self._has_warned = False

    def logs(self, findings: Iterable[tf.Tensor]) -> dict[str, tf.Tensor]:
        return {_KEY: tf.cast(tf.reduce_any(list(findings)), tf.float32)}

    def around(self, train: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`train`, with the finding taken out of its logs again."""

        def watched(iterator: Any) -> Any:
            self.is_training = True
            try:
                logs = train(iterator)
            finally:
                self.is_training = False
            if not isinstance(logs, dict) or _KEY not in logs:
                return logs
            found = logs.pop(_KEY)
            if not self._has_warned and tf.executing_eagerly() and found:
                self._has_warned = True
                warnings.warn(
                    "negative or missing tags hide steps that the encoder's mask keeps. The loss "
                    "skips those steps, but predict tags them, so its paths differ from those "
                    "trained. If they are word pieces, end the encoder in tf_ops.tagging.to_words. "
                    "If they are padding, give the encoder a mask, and pad the tags on the same "
                    "side as the words.",
                    stacklevel=2,
                )
            return logs

        return watched
