"""Puts a tagger's losses, metrics and weights into the forms that Keras takes."""

from collections.abc import Callable, Collection
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._keras._stock_layers import is_stock
from tf_ops._keras._tagger._encoding import ONLY, Labelled, Name
from tf_ops._runtime import _internals
from tf_ops._tensors import TensorLike, _arguments

# Each of these asks for the share of right steps, which tags give without any scores.
_ACCURACIES = ("accuracy", "acc", "categorical_accuracy", "sparse_categorical_accuracy")


@keras.saving.register_keras_serializable("tf_ops")
class HeadLoss(keras.losses.Loss):
    """Takes a head's loss for each row, so that Keras weighs and logs it like any other."""

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return y_pred


def losses(heads: Collection[Name], loss: Any, weights: Any) -> tuple[Any, Any]:
    """Keras' `loss` and `loss_weights`, with an entry for each output that trains."""
    if ONLY in heads:
        if loss is not None or weights is not None:
            raise ValueError(f"a CRFTagger has its own loss; compile it without loss={loss!r}")
        return None, None
    loss = {name: x for name, x in _dict("loss", loss).items() if x is not None}
    for name in heads:
        if not isinstance(loss.setdefault(name, HeadLoss()), HeadLoss):
            raise ValueError(f"head {name!r} has its own loss; leave out loss={loss[name]!r}")
    weights = _dict("loss_weights", weights)
    if unknown := sorted(weights.keys() - loss.keys()):
        raise ValueError(f"loss_weights names {unknown}, but only {sorted(loss)} have a loss")
    return loss, {name: weights.get(name, 1.0) for name in loss}


def _dict(argument: str, given: Any) -> dict[Any, Any]:
    if not isinstance(given, dict | None):
        raise TypeError(f"with heads, {argument} must be a dict by output, but is {given!r}")
    return dict(given or {})


def refuse(message: str) -> None:
    raise ValueError(message)


def metrics(heads: Collection[Name], given: Any, refuse: Callable[[str], None]) -> Any:
    """Keras' `metrics`. Each that cannot read tags is left out, after a call of `refuse`."""

    def for_tags(listed: Any) -> list[Any]:
        found = (_for_tags(x, refuse) for x in keras.tree.flatten(listed))
        return [x for x in found if x is not None]

    if given is None:
        return None
    if ONLY in heads:
        return for_tags(given)
    if len(heads) == 1 and not isinstance(given, dict):
        given = dict.fromkeys(heads, given)
    named = _dict("metrics", given).items()
    return {name: for_tags(x) if name in heads else keras.tree.flatten(x) for name, x in named}


def with_plain_accuracy(metric: Any) -> Any:
    return keras.metrics.Accuracy(name=metric) if metric in ("accuracy", "acc") else metric


def _for_tags(metric: Any, refuse: Callable[[str], None]) -> Any:
    """Keras would take two matrices of tags for one-hot labels and their scores."""
    name = metric if isinstance(metric, str) else getattr(metric, "__name__", "")
    if name.lower() in _ACCURACIES and (metric is name or is_stock(metric)):
        return keras.metrics.Accuracy(name=name)
    found = keras.metrics.get(metric) if isinstance(metric, str) else metric
    if not is_stock(found) or _reads_tags(found):
        return metric
    refuse(
        f"the metric {name or type(metric).__name__!r} is made for scores, but a CRF gives tags; "
        'use "accuracy", tf_ops.metrics.SpanF1, or MeanIoU with ignore_class=-1'
    )
    return None


def _reads_tags(metric: Any) -> bool:
    if isinstance(metric, keras.metrics.IoU):
        return metric.ignore_class == -1 and metric.sparse_y_true and metric.sparse_y_pred
    # The plain wrapper holds a function of the user's.
    return type(metric) in (keras.metrics.Accuracy, keras.metrics.MeanMetricWrapper)


def check_weights(arguments: dict[str, Any]) -> None:
    """Checks and completes the weights among the arguments of `fit` and its like."""
    weights, data = arguments.get("class_weight"), arguments.get("validation_data")
    if weights is not None:
        # Keras would take each row of tags for a one-hot label.
        raise ValueError(
            f"class_weight = {weights!r} has no meaning for the likelihood of a whole row; give "
            "sample_weight, with one weight for each row"
        )
    if "sample_weight" in arguments:
        arguments["sample_weight"] = _for_every_output(
            arguments.get("y"), arguments["sample_weight"]
        )
    if isinstance(data, tuple | list) and len(data) == 3:
        arguments["validation_data"] = (*data[:2], _for_every_output(*data[1:]))


def _for_every_output(y: Any, sample_weight: Any) -> Any:
    """Gives weights of 1 to the outputs that have none. Keras wants them for all arrays or none."""
    if not (isinstance(y, dict) and isinstance(sample_weight, dict) and sample_weight):
        return sample_weight
    weights = _weights_by_name(y, sample_weight)
    ones = np.ones(np.shape(next(iter(sample_weight.values())))[0], np.float32)
    return {name: ones if x is None else x for name, x in weights.items()}


def _weights_by_name(y: dict[Name, Any], sample_weight: Any) -> dict[Name, Any]:
    if not isinstance(sample_weight, dict):
        return dict.fromkeys(y, sample_weight)
    if unknown := sorted(sample_weight.keys() - y.keys()):
        raise ValueError(f"sample_weight names {unknown}, but y has only {list(y)}")
    return {name: sample_weight.get(name) for name in y}


def row_weights(given: TensorLike, dtype: tf.DType) -> tf.Tensor:
    weights = _arguments.floats("sample_weight", given, dtype)
    if weights.shape.rank is not None and weights.shape[1:].num_elements() != 1:
        raise ValueError(
            f"sample_weight must have one weight for each row, but has shape {weights.shape}; to "
            "leave a step out, give it a negative tag"
        )
    return tf.reshape(weights, [-1])


def for_losses(
    trained: Collection[str], row_losses: dict[Name, tf.Tensor], y: Any, y_pred: Any, weights: Any
) -> list[dict[str, Any]]:
    """The labels, outputs and weights for Keras' losses, in which a head is its rows' losses."""
    _check_names("loss", trained, y_pred)
    weights = _weights_by_name(y, weights)
    for name in row_losses:
        if weights[name] is not None:
            weights[name] = row_weights(weights[name], tf.float32)
    everything = {**y, **row_losses}, {**y_pred, **row_losses}, weights
    return [{name: x[name] for name in trained} for x in everything]


def for_metrics(
    measured: Collection[str], heads: dict[Name, Labelled], y: Any, y_pred: Any, weights: Any
) -> list[dict[Name, Any]]:
    """The labels, outputs and weights for Keras' metrics, which want each for every output."""
    y, y_pred = ({ONLY: x} if ONLY in heads else dict(x) for x in (y, y_pred))
    _check_names("metrics", measured, y_pred)
    if missing := sorted(set(measured) - y.keys()):
        raise ValueError(f"y must have each output that has metrics; it lacks {missing}")
    weights = _weights_by_name(y, weights)
    for name, head in heads.items():
        # Stock metrics skip hidden steps only if the prediction's Keras mask does.
        y[name], y_pred[name] = head.tags, tf.identity(y_pred[name])
        _internals.set_keras_mask(y_pred[name], head.tags >= 0)
        if weights[name] is not None:
            weights[name] = head.gold.weights(weights[name], tf.float32)
    labels = {name: y.get(name, x) for name, x in y_pred.items()}
    return [labels, y_pred, {name: weights.get(name) for name in y_pred}]


def _check_names(argument: str, names: Collection[str], outputs: dict[Name, Any]) -> None:
    if unknown := sorted(set(names) - outputs.keys()):
        raise ValueError(f"{argument} names {unknown}, but the outputs are {list(outputs)}")
