"""The Keras model that trains an encoder and a CRF together."""

import inspect
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops._keras import _input_record
from tf_ops._keras._crf_layer import CRF
from tf_ops._keras._masks import given_or_keras_mask
from tf_ops._keras._symbolic import OpLayer
from tf_ops._keras._targets import checked_tags, padded_tags, step_weights
from tf_ops._tensors import TensorLike, _arguments


@keras.saving.register_keras_serializable("tf_ops")
class CRFTagger(OpLayer, keras.Model):
    """An encoder and a `layers.CRF`, which `fit` trains together.

    The loss is the mean over the rows of the negative log-likelihood, so `compile` takes none. In
    `fit` and `evaluate`, a negative tag hides its step, and sample weights are one for each row.
    The CRF layer is the attribute `crf`.

    >>> import keras
    >>> tagger = tf_ops.models.CRFTagger(keras.layers.Embedding(9, 2, "zeros"))
    >>> tagger.compile(keras.optimizers.SGD(1.0))
    >>> _ = tagger.fit(tf.constant([[3, 4, 5]]), tf.constant([[1, 0, 1]]), verbose=0)
    >>> tagger.predict(tf.constant([[3, 4, 5]]), verbose=0).tolist()
    [[1, 0, 1]]

    Args:
        encoder: Keras model or layer. It gives scores `[B, T, S]` with their Keras mask, or the
            pair `(scores, mask)`. No projection is added.
        allowed_transitions: Boolean matrix `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with
            the start in the last row and the end in the last column. Defaults to None, which allows
            all.
        **kwargs: Keyword arguments of `keras.Model`, such as `name` and `dtype`.

    Call arguments:
        inputs: Tensor or structure of tensors. Whatever the encoder takes.
        training: Boolean. Whether the encoder runs as in training. Defaults to None, which leaves
            that to Keras.

    Returns:
        A dense int32 tensor `[B, T]` of the best legal tags, with -1 at hidden steps.

    Raises:
        TypeError: If `encoder` is no Keras model or layer.
        ValueError: If the encoder gives anything else, or `allowed_transitions` does not fit its
            scores.
    """

    def __init__(
        self, encoder: keras.layers.Layer, *, allowed_transitions: TensorLike = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.supports_jit = True
        if not isinstance(encoder, keras.layers.Layer):
            raise TypeError(f"encoder must be a Keras model or layer, but is {encoder!r}")
        self.encoder = encoder
        self.crf = CRF(allowed_transitions=allowed_transitions, dtype=self.dtype_policy, name="crf")
        if outputs := getattr(encoder, "outputs", None):
            self.build_from_config({"scores_shape": outputs[0].shape})

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        self._remember(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def _remember(self, inputs: Any) -> None:
        if "_first_inputs" not in self.__dict__:  # __dict__ avoids Keras' tracking wrappers.
            self.__dict__["_first_inputs"] = _input_record.record(inputs)

    def build(self, input_shape: Any) -> None:
        """Builds on float inputs, as Keras does, unless a call has shown their true types."""
        if not (self.crf.built or "_first_inputs" in self.__dict__):
            self._build_on(keras.tree.map_shape_structure(tf.TensorSpec, input_shape))

    def _build_on(self, specs: Any) -> None:
        """Traces a call, since nothing else builds an encoder that has no `build` of its own."""
        tf.function(lambda inputs: self.call(inputs)).get_concrete_function(specs)

    def encode(self, inputs: Any, training: bool | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Runs the encoder alone, for `crf.marginals` and its like.

        Args:
            inputs: Tensor or structure of tensors. Whatever the encoder takes.
            training: Boolean. Whether the encoder runs as in training. Defaults to None, which
                leaves that to Keras.

        Returns:
            The pair of scores `[B, T, S]` and a boolean mask `[B, T]`. Both are dense.

        Raises:
            ValueError: If the encoder gives neither scores `[B, T, S]` nor the pair
                `(scores, mask)`.
        """
        self._remember(inputs)
        scores, mask = self.encoder(inputs, training=training), None
        if isinstance(scores, list | tuple) and len(scores) == 2:
            scores, mask = scores
        if not tf.is_tensor(scores) or scores.shape.rank != 3:
            found = keras.tree.map_structure(lambda x: x.shape, scores)
            raise ValueError(
                "encoder must give scores [batch, steps, states] or the pair (scores, mask), but "
                f"gave {found}"
            )
        mask = given_or_keras_mask(mask, scores)
        if mask is None:
            steps = tf.shape(_arguments.flat_values(scores))[:-1]
            mask = _arguments.with_flat_values(scores, tf.ones(steps, tf.bool))
        if isinstance(scores, tf.RaggedTensor):
            padded = scores.to_tensor()
            padded._tf_ops_lengths = scores.row_lengths()  # Ragged tags must have these lengths.
            return padded, mask.to_tensor()
        return scores, mask

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        scores, mask = self.encode(inputs, training)
        tags = self.crf(scores, mask=mask)
        # Keras gives the loss only what the model returns, and the encoder should not run twice.
        tags._tf_ops_encoding = scores, mask
        return tags

    def _labelled(self, x: Any, y: Any, y_pred: Any, training: bool) -> tuple[tf.Tensor, ...]:
        """The scores, the gold tags, and the mask of the steps that have both."""
        if y is None:
            raise ValueError("a CRFTagger needs tags to fit or evaluate, but y is None")
        scores, mask = getattr(y_pred, "_tf_ops_encoding", None) or self.encode(x, training)
        tags = padded_tags("y", y, scores, getattr(scores, "_tf_ops_lengths", None))
        mask = _arguments.plain_booleans(mask)
        tags = checked_tags("y", tags, read=mask)
        return scores, tags, mask & (tags >= 0)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        losses = -self.crf.log_likelihood(*self._labelled(x, y, y_pred, training))
        if sample_weight is not None:
            losses *= _row_weights(sample_weight, losses.dtype)
        loss = tf.nn.compute_average_loss(losses)
        if self.losses:  # These come from regularizers and from `add_loss`.
            loss += tf.cast(super().compute_loss(x, y, y_pred, training=training), loss.dtype)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if self._has_metrics:
            scores, tags, mask = self._labelled(x, y, y_pred, training=False)
            y, y_pred = tf.where(mask, tags, -1), self.crf(scores, mask=mask)
            if sample_weight is not None:
                sample_weight = step_weights(sample_weight, tags, tf.float32)
        return super().compute_metrics(x, y, y_pred, sample_weight)

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: None = None,
        loss_weights: None = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """Configures training, as `keras.Model.compile` does, but without a loss.

        Args:
            optimizer: Keras optimizer or its name. Defaults to "rmsprop".
            loss: None. The tagger has its own loss. Defaults to None.
            loss_weights: None. The tagger has only one loss. Defaults to None.
            metrics: List of Keras metrics, such as `SpanF1` or "accuracy". They get gold and
                predicted tags, with -1 at hidden steps. Defaults to None.
            weighted_metrics: List of Keras metrics. They also get the sample weights.
                Defaults to None.
            *args: Further arguments of `keras.Model.compile`.
            **kwargs: Keyword arguments of `keras.Model.compile`, such as `jit_compile`.

        Raises:
            ValueError: If `loss` or `loss_weights` is given.
        """
        if loss is not None or loss_weights is not None:
            raise ValueError(f"a CRFTagger has its own loss; compile it without loss={loss!r}")
        self._has_metrics = metrics is not None or weighted_metrics is not None
        both = (keras.tree.map_structure(_for_tags, x) for x in (metrics, weighted_metrics))
        super().compile(optimizer, None, None, *both, *args, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Restores the optimizer, which Keras does not do for a model with its own `compile`."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built:
            self.optimizer.build(self.trainable_variables)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Trains on gold tags `[B, T]`, as `keras.Model.fit` does.

        Args:
            *args: Arguments of `keras.Model.fit`.
            **kwargs: Keyword arguments of `keras.Model.fit`, except `class_weight`.

        Returns:
            A `keras.callbacks.History`.

        Raises:
            ValueError: If `class_weight` is given, the tags are missing, or the sample weights are
                not one for each row.
            tf.errors.InvalidArgumentError: If a tag that counts is `S` or more, is no whole number,
                or breaks a constraint.
        """
        return _without_class_weight(super().fit, args, kwargs)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        """Takes one step on gold tags `[B, T]`, as `keras.Model.train_on_batch` does.

        Args:
            *args: Arguments of `keras.Model.train_on_batch`.
            **kwargs: Keyword arguments of `keras.Model.train_on_batch`, except `class_weight`.

        Returns:
            The loss, or a list or dict of the loss and the metrics.

        Raises:
            ValueError: If `class_weight` is given, the tags are missing, or the sample weights are
                not one for each row.
            tf.errors.InvalidArgumentError: If a tag that counts is `S` or more, is no whole number,
                or breaks a constraint.
        """
        return _without_class_weight(super().train_on_batch, args, kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        """Finds the best legal tags, batch by batch, as `keras.Model.predict` does.

        Args:
            x: Array, tensor or dataset. The encoder's inputs.
            *args: Further arguments of `keras.Model.predict`.
            **kwargs: Keyword arguments of `keras.Model.predict`, such as `batch_size`.

        Returns:
            An int32 array `[rows, T]`. Hidden steps are -1, and so is the padding of narrower
            batches.
        """
        tags = super().predict(x, *args, **kwargs)
        return tags.to_tensor(-1).numpy() if isinstance(tags, tf.RaggedTensor) else tags

    def get_config(self) -> dict[str, Any]:
        return {
            **keras.layers.Layer.get_config(self),
            "encoder": keras.saving.serialize_keras_object(self.encoder),
            "allowed_transitions": self.crf.get_config()["allowed_transitions"],
            "crf_trainable": self.crf.trainable,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "CRFTagger":
        config = dict(config)
        encoder = keras.saving.deserialize_keras_object(config.pop("encoder"), custom_objects)
        crf_trainable = config.pop("crf_trainable")
        tagger = cls(encoder=encoder, **config)
        tagger.crf.trainable = crf_trainable
        return tagger

    def get_build_config(self) -> dict[str, Any] | None:
        if not self.crf.built:
            return None
        shape = [None, None, self.crf.transitions.shape[0] - 1]
        return {"scores_shape": shape, "inputs": self.__dict__.get("_first_inputs")}

    def build_from_config(self, config: dict[str, Any]) -> None:
        if inputs := config.get("inputs"):
            self._build_on(_input_record.specs(keras.saving.deserialize_keras_object(inputs)))
        if not self.crf.built:
            self.crf.build(config["scores_shape"])
        self.built = True


def _without_class_weight(train: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Refuses `class_weight`, for which Keras would take each row of tags for a one-hot label."""
    weights = inspect.signature(train).bind(*args, **kwargs).arguments.get("class_weight")
    if weights is not None:
        raise ValueError(
            f"class_weight = {weights!r} has no meaning for the likelihood of a whole row; give "
            "sample_weight, with one weight for each row"
        )
    return train(*args, **kwargs)


def _row_weights(given: TensorLike, dtype: tf.DType) -> tf.Tensor:
    weights = _arguments.floats("sample_weight", given, dtype)
    if weights.shape.rank is not None and weights.shape[1:].num_elements() != 1:
        raise ValueError(
            f"sample_weight must have one weight for each row, but has shape {weights.shape}; to "
            "leave a step out, give it a negative tag"
        )
    return tf.reshape(weights, [-1])


def _for_tags(metric: Any) -> Any:
    """Makes "accuracy" compare tags. Keras would take the two matrices for one-hot labels."""
    return keras.metrics.Accuracy(name=metric) if metric in ("accuracy", "acc") else metric
