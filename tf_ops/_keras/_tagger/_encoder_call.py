"""`CRFTagger.encode` as a part of a functional model."""

from typing import Any

import keras

from tf_ops._keras._symbolic import OpLayer
from tf_ops._keras._tagger import _storing


@keras.saving.register_keras_serializable("tf_ops")
class EncoderCall(OpLayer):
    """The tagger cannot stand there itself, since Keras wants the same outputs from every call."""

    def __init__(self, tagger: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = True
        self.tagger = tagger

    def build(self, input_shape: Any) -> None:
        """Leaves the tagger to be built by its first call, which knows the types of the inputs."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        return self.tagger.encode(inputs, training)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tagger": _storing.shared(self.tagger)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "EncoderCall":
        return cls(**{**config, "tagger": keras.saving.deserialize_keras_object(config["tagger"])})
