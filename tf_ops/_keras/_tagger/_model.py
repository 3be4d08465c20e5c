"""The class of the tagger."""

import inspect
import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_ops._keras import _input_record
from tf_ops._keras._crf_layer import CRF
from tf_ops._keras._symbolic import OpLayer
from tf_ops._keras._tagger import _compiling, _encoding, _storing
from tf_ops._keras._tagger._encoder_call import EncoderCall
from tf_ops._keras._tagger._encoding import ONLY, Labelled, Name
from tf_ops._keras._tagger._hidden_steps import HiddenStepWatch
from tf_ops._tensors import TensorLike


@keras.saving.register_keras_serializable("tf_ops")
class CRFTagger(OpLayer, keras.Model):
    """An encoder and a `layers.CRF`, or several, which `fit` trains together.

    A CRF's loss is the mean over the rows of the negative log-likelihood, so `compile` takes none
    for it. In `fit` and `evaluate`, a negative tag hides its step, and sample weights are one for
    each row. The CRF layer is the attribute `crf`; with `heads`, they are `crfs[name]`.

    >>> import keras
    >>> tagger = tf_ops.models.CRFTagger(keras.layers.Embedding(9, 2, "zeros"))
    >>> tagger.compile(keras.optimizers.SGD(1.0))
    >>> _ = tagger.fit(tf.constant([[3, 4, 5]]), tf.constant([[1, 0, 1]]), verbose=0)
    >>> tagger.predict(tf.constant([[3, 4, 5]]), verbose=0).tolist()
    [[1, 0, 1]]

    Args:
        encoder: Keras model or layer. It gives scores `[B, T, S]`, or the pair `(scores, mask)`. A
            Keras mask within it marks the padding, also behind layers that drop it. No projection
            is added.
        allowed_transitions: Boolean matrix `[S, S]`, indexed `[from, to]`, or `[S + 1, S + 1]` with
            the start in the last row and the end in the last column; or else a `layers.CRF` to use.
            Defaults to None, which allows all.
        heads: Dict. With it, the encoder gives a dict too. It maps each output that gets a CRF to
            what `allowed_transitions` would take. Other outputs pass through. Defaults to None.
        **kwargs: Keyword arguments of `keras.Model`, such as `name` and `dtype`.

    Call arguments:
        inputs: Tensor or structure of tensors. Whatever the encoder takes.
        training: Boolean. Whether the encoder runs as in training. Defaults to None, which leaves
            that to Keras.

    Returns:
        A dense int32 tensor `[B, T]` of the best legal tags, with -1 at hidden steps. With `heads`,
        a dict that has such tags for each head, and the encoder's other outputs.

    Raises:
        TypeError: If `encoder` is no Keras model or layer, or `heads` is no dict by name.
        ValueError: If the encoder gives anything else, allowed transitions do not fit their scores,
            or `allowed_transitions` is given beside `heads`.
    """

    def __init__(
        self,
        encoder: keras.layers.Layer,
        *,
        allowed_transitions: TensorLike = None,
        heads: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_jit = True
        if not isinstance(encoder, keras.layers.Layer):
            raise TypeError(f"encoder must be a Keras model or layer, but is {encoder!r}")
        self.encoder = encoder
        self._hidden_steps = HiddenStepWatch()
        # These are the outputs that `compile` has named for metrics. It is None without metrics.
        self._measured: frozenset[str] | None = None
        self._was_given_crf = isinstance(allowed_transitions, CRF)
        self._has_heads = heads is not None
        if heads is None:
            self.crf = self._crf_for(allowed_transitions, "crf")
        elif allowed_transitions is not None:
            raise ValueError("with heads, leave out allowed_transitions; give them for each head")
        elif not (isinstance(heads, Mapping) and heads and all(isinstance(x, str) for x in heads)):
            raise TypeError(f"heads must be a dict by the names of outputs, but is {heads!r}")
        else:  # Files store the layers by their order, which must not depend on that of the dict.
            self.crfs = {x: self._crf_for(heads[x], f"{x}_crf") for x in sorted(heads)}
        if getattr(encoder, "outputs", None):
            is_graph = isinstance(encoder, keras.Function)
            outputs = encoder.output if is_graph else encoder.layers[-1].output
            self._build_crfs(_encoding.by_name(outputs, self._heads))
            self.built = True

    def _crf_for(self, given: Any, name: str) -> CRF:
        if isinstance(given, CRF):
            return given
        return CRF(allowed_transitions=given, dtype=self.dtype_policy, name=name.replace("/", "_"))

    @property
    def _heads(self) -> dict[Name, CRF]:
        heads: Any = self.crfs if self._has_heads else {ONLY: self.crf}
        return dict(heads)

    def _unnamed(self, outputs: dict[Name, Any]) -> Any:
        """The outputs as users see them: without `heads`, the one output itself."""
        return outputs.get(ONLY, outputs)

    def _build_crfs(self, outputs: dict[Name, Any]) -> None:
        for name, crf in self._heads.items():
            scores, _ = _encoding.checked_pair(name, outputs[name])
            if not crf.built:
                crf.build(tuple(scores.shape))

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        self._remember(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def _remember(self, inputs: Any) -> None:
        if "_first_inputs" not in self.__dict__:  # __dict__ avoids Keras' tracking wrappers.
            self.__dict__["_first_inputs"] = _input_record.record(inputs)

    def build(self, input_shape: Any) -> None:
        """Builds on float inputs, as Keras does, unless a call has shown their true types."""
        if not (self.built or "_first_inputs" in self.__dict__):
            self._build_on(keras.tree.map_shape_structure(tf.TensorSpec, input_shape))

    def _build_on(self, specs: Any) -> None:
        """Traces a call, since nothing else builds an encoder that has no `build` of its own."""
        tf.function(lambda inputs: self.call(inputs)).get_concrete_function(specs)

    def encode(self, inputs: Any, training: bool | None = None) -> Any:
        """Runs the encoder alone, for `crf.marginals` and its like.

        Args:
            inputs: Tensor or structure of tensors, which may be symbolic. Whatever the encoder
                takes.
            training: Boolean. Whether the encoder runs as in training. Defaults to None, which
                leaves that to Keras.

        Returns:
            The pair of scores `[B, T, S]` and a boolean mask `[B, T]`. Both are dense. With
            `heads`, a dict that has such a pair for each head, and the encoder's other outputs.

        Raises:
            ValueError: If the encoder gives neither scores `[B, T, S]` nor the pair
                `(scores, mask)`.
        """
        if any(isinstance(x, keras.KerasTensor) for x in keras.tree.flatten(inputs)):
            options = {} if training is None else {"training": training}
            return EncoderCall(self, dtype=self.dtype_policy)(inputs, **options)
        self._remember(inputs)
        outputs = _encoding.encode(self.encoder, self._heads, inputs, training)
        self._build_crfs(outputs)
        return self._unnamed(outputs)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        outputs = _encoding.by_name(self.encode(inputs, training), self._heads)
        for name, crf in self._heads.items():
            scores, mask = outputs[name]
            outputs[name] = tags = crf(scores, mask=mask)
            # Keras gives the loss only what the model returns, and the encoder must not run twice.
            tags._tf_ops_encoding = scores, mask
        return self._unnamed(outputs)

    def _labelled(self, x: Any, y: Any, y_pred: Any, training: bool) -> dict[Name, Labelled]:
        if y is None:
            raise ValueError("a CRFTagger needs tags to fit or evaluate, but y is None")
        heads = self._heads
        if ONLY in heads:
            y, y_pred = {ONLY: y}, {ONLY: y_pred}
        elif missing := [name for name in self.loss if not (isinstance(y, dict) and name in y)]:
            raise ValueError(
                f"y must be a dict with each output that has a loss; it lacks {missing}"
            )
        pairs: dict[Name, Any] = {
            name: getattr((y_pred or {}).get(name), "_tf_ops_encoding", None) for name in heads
        }
        if any(pair is None for pair in pairs.values()):
            pairs = _encoding.by_name(self.encode(x, training), heads)
        return {name: _encoding.labelled(name, pairs[name], y[name]) for name in heads}

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        # A subclass with a loss of its own may take labels that the watch cannot read.
        self._hidden_steps.knows_the_labels = type(self).compute_loss is CRFTagger.compute_loss
        losses = {
            name: -self._heads[name].log_likelihood(head.scores, head.tags, head.tags >= 0)
            for name, head in self._labelled(x, y, y_pred, training).items()
        }
        if ONLY not in losses:
            given = _compiling.for_losses(self.loss, losses, y, y_pred, sample_weight)
            return super().compute_loss(x, *given, training=training)
        rows = losses[ONLY]
        if sample_weight is not None:
            rows *= _compiling.row_weights(sample_weight, rows.dtype)
        loss = tf.nn.compute_average_loss(rows)
        if self.losses:  # These come from regularizers and from `add_loss`.
            loss += tf.cast(super().compute_loss(x, y, y_pred, training=training), loss.dtype)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        watch = self._hidden_steps
        if self._measured is None and not watch.is_on:
            return super().compute_metrics(x, y, y_pred, sample_weight)
        heads = self._labelled(x, y, y_pred, training=False)
        given = _compiling.for_metrics(self._measured or (), heads, y, y_pred, sample_weight)
        logs = super().compute_metrics(x, *map(self._unnamed, given))
        return logs | watch.logs(heads.values())

    def make_train_function(self, force: bool = False) -> None:
        before = self.train_function
        super().make_train_function(force)
        if self.train_function is not before:
            self.train_function: Any = self._hidden_steps.around(self.train_function, True)

    def make_test_function(self, force: bool = False) -> None:
        before = self.test_function
        super().make_test_function(force)
        if self.test_function is not before:
            self.test_function: Any = self._hidden_steps.around(self.test_function, False)

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: dict[str, Any] | None = None,
        loss_weights: dict[str, float] | None = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """Configures training, as `keras.Model.compile` does, but with no loss for a CRF.

        Args:
            optimizer: Keras optimizer or its name. Defaults to "rmsprop".
            loss: Dict. With `heads`, the loss of each other output that trains. Defaults to None.
            loss_weights: Dict. With `heads`, the weight of any output's loss. Defaults to None, for
                weights of 1.
            metrics: List of Keras metrics, such as `SpanF1` or "accuracy". They get the gold tags,
                with -1 at hidden steps, and the tags of `predict`. With `heads`, a dict of such
                lists by output; a plain list serves a sole head. Defaults to None.
            weighted_metrics: In the form of `metrics`. They also get the sample weights.
                Defaults to None.
            *args: Further arguments of `keras.Model.compile`.
            **kwargs: Keyword arguments of `keras.Model.compile`, such as `jit_compile`.

        Raises:
            TypeError: If an argument that must be a dict is not.
            ValueError: If a CRF is given a loss, or a metric that is made for scores.
        """
        losses = _compiling.losses(self._heads, loss, loss_weights)
        both = [self._for_keras(x) for x in (metrics, weighted_metrics)]
        named = (name for x in both if self._has_heads and x for name in x)
        self._measured = None if both == [None, None] else frozenset(named)
        super().compile(optimizer, *losses, *both, *args, **kwargs)

    def _for_keras(self, metrics: Any, refuse: Callable[[str], None] = _compiling.refuse) -> Any:
        if self._has_heads or type(self).compute_metrics is CRFTagger.compute_metrics:
            return _compiling.metrics(self._heads, metrics, refuse)
        # A subclass decides for itself what its metrics get, and that may be scores.
        return keras.tree.map_structure(_compiling.with_plain_accuracy, metrics)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Restores the optimizer, which Keras does not do for a model with its own `compile`."""
        arguments = keras.saving.deserialize_keras_object(config)
        for key in arguments.keys() & {"metrics", "weighted_metrics"}:
            # A file must open even if it holds a metric that `compile` refuses.
            arguments[key] = self._for_keras(arguments[key], warnings.warn)
        self.compile(**arguments)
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
        return _with_checked_weights(super().fit, args, kwargs)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        return _with_checked_weights(super().evaluate, args, kwargs)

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
        return _with_checked_weights(super().train_on_batch, args, kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Finds the best legal tags, batch by batch, as `keras.Model.predict` does.

        Args:
            x: Array, tensor or dataset. The encoder's inputs.
            *args: Further arguments of `keras.Model.predict`.
            **kwargs: Keyword arguments of `keras.Model.predict`, such as `batch_size`.

        Returns:
            An int32 array `[rows, T]`. Hidden steps are -1, and so is the padding of narrower
            batches. With `heads`, a dict that has such an array for each head, and the other
            outputs.
        """
        outputs = _encoding.by_name(super().predict(x, *args, **kwargs), self._heads)
        for name in self._heads:
            if isinstance(outputs[name], tf.RaggedTensor):
                outputs[name] = outputs[name].to_tensor(-1).numpy()
        return self._unnamed(outputs)

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> Any:
        if input_signature is None:
            recorded = self.__dict__.get("_first_inputs")
            input_signature = _storing.export_signature(self.encoder, recorded)
        return super().export(filepath, format, verbose, input_signature, **kwargs)

    def save(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        super().save(filepath, *args, **kwargs)
        if str(filepath).endswith((".h5", ".hdf5")):
            _storing.complete_h5(filepath, self)

    def get_config(self) -> dict[str, Any]:
        encoder = keras.saving.serialize_keras_object(self.encoder)
        config = {**keras.layers.Layer.get_config(self), "encoder": encoder}
        if ONLY not in self._heads:
            return {**config, "heads": {k: _storing.shared(x) for k, x in self.crfs.items()}}
        # Keras keeps a layer shared with the model around the tagger only if it is stored whole.
        if self._was_given_crf or hasattr(self.crf, "output"):
            allowed = _storing.shared(self.crf)
        else:
            allowed = self.crf.get_config()["allowed_transitions"]
        return {**config, "allowed_transitions": allowed, "crf_trainable": self.crf.trainable}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "CRFTagger":
        def deserialize(x: Any) -> Any:
            return keras.saving.deserialize_keras_object(x, custom_objects)

        built = None
        if _storing.H5_KEY in config:
            config, built = json.loads(config[_storing.H5_KEY])
        config = dict(config)
        crf_trainable = config.pop("crf_trainable", None)
        for key in config.keys() & {"encoder", "allowed_transitions"}:
            config[key] = deserialize(config[key])
        if "heads" in config:
            config["heads"] = {name: deserialize(x) for name, x in config["heads"].items()}
        tagger = cls(**config)
        if crf_trainable is not None:
            tagger.crf.trainable = crf_trainable
        if built:
            tagger.build_from_config(built)
        return tagger

    def get_build_config(self) -> dict[str, Any] | None:
        if not all(crf.built for crf in self._heads.values()):
            return None
        shapes = {
            name: [None, None, crf.transitions.shape[0] - 1] for name, crf in self._heads.items()
        }
        return {"scores_shape": self._unnamed(shapes), "inputs": self.__dict__.get("_first_inputs")}

    def build_from_config(self, config: dict[str, Any]) -> None:
        if inputs := config.get("inputs"):
            self._build_on(_input_record.specs(keras.saving.deserialize_keras_object(inputs)))
        for name, shape in _encoding.by_name(config["scores_shape"], self._heads).items():
            if not self._heads[name].built:
                self._heads[name].build(shape)
        self.built = True


def _with_checked_weights(method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    bound = inspect.signature(method).bind(*args, **kwargs)
    _compiling.check_weights(bound.arguments)
    return method(*bound.args, **bound.kwargs)
