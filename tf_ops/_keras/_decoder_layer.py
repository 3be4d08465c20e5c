"""What the layers that decode scores to tags share, as parts of a Keras model."""

from typing import Any, ClassVar

import keras

from tf_ops._keras import _folding, _stock_layers
from tf_ops._keras._call_arguments import Converters
from tf_ops._keras._symbolic import OpLayer
from tf_ops._keras._warnings import named, warn_once
from tf_ops._runtime import _internals
from tf_ops._sequence import _sequences
from tf_ops._tensors import _arguments


class DecoderLayer(OpLayer):
    """A layer from scores `[B, T, S]` to tags `[B, T]`, which keep the scores' mask."""

    _converters: ClassVar[Converters] = {
        "scores": lambda _, scores: _sequences.checked_scores(scores),
        "lengths": _arguments.integers,
        "mask": _arguments.booleans,
    }

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        _folding.mend_time_distributed(DecoderLayer)
        self.supports_jit = True
        # A model that adds the likelihood as a loss may give Keras a dummy loss for the tags.
        self._has_likelihood_loss = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, keras.KerasTensor)]
        if len(tensors) == 1:  # A second one is the caller's own mask or lengths.
            _reconnect_mask(self, tensors[0])
        return super().__call__(*args, **kwargs)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return previous_mask

    def compute_output_shape(self, scores_shape: Any) -> tuple[int | None, ...]:
        return tuple(scores_shape[:-1])

    def _check_place(self, training: bool | None, *limits: Any) -> None:
        """Checks the model around a call. `limits` are what could tell the call of padding."""
        model: Any = _internals.outermost_running_layer()
        if model is None or model is self:
            return
        # A subclassed model has no graph in which `_reconnect_mask` could mend this.
        is_unmasked = all(x is None for x in limits) and not _stock_layers.is_stock(model)
        maker = _stock_layers.mask_maker_in(model) if is_unmasked else None
        if maker is not None:
            warn_once(
                self,
                f"the mask of {named(maker)} does not reach {named(self)}, so any padding gets "
                "tags too; pass it mask=, or use tf_ops.models.CRFTagger",
            )
        # A loss would fail on the shape of the tags, or else find no gradient.
        if training and not self._has_likelihood_loss and _has_stock_loss(model, self):
            message = (
                f"{named(self)} gives tags, through which the loss cannot train; leave it out, "
                "wrap the rest in tf_ops.models.CRFTagger and compile that without a loss for tags"
            )
            if len(model.outputs) == 1:
                raise ValueError(message)
            warn_once(self, message)


def _has_stock_loss(model: Any, layer: keras.Layer) -> bool:
    """Whether plain `fit` gives the results of `layer` to one of Keras' own losses."""
    is_graph = isinstance(model, keras.Model) and getattr(model, "outputs", None)
    if not (is_graph and _stock_layers.is_stock(model)):
        return False
    structure = model.output if isinstance(model, keras.Function) else model.outputs
    for number, (path, x) in enumerate(keras.tree.flatten_with_path(structure)):
        if _internals.producer(x)[0] is layer and x.dtype == "int32":
            loss = model.loss
            if isinstance(loss, dict):
                loss = loss.get(path[0] if path else None, loss.get(layer.name))
            elif isinstance(loss, list | tuple):
                loss = loss[number] if number < len(loss) else None
            return isinstance(loss, str) or _stock_layers.is_stock(loss)
    return False


def _reconnect_mask(decoder: keras.Layer, scores: keras.KerasTensor) -> None:
    """Lets a mask reach the scores again, through the layers before them that keep the steps.

    Keras 3.16 has turned `supports_masking` off on recurrent layers. Masks pass between layers as
    the model runs, so turning it on needs no change to the graph.
    """
    on_the_way: dict[int, list[keras.Operation] | None] = {}

    def way_to_a_mask(x: keras.KerasTensor) -> list[keras.Operation] | None:
        """The layers between a mask and `x`, or None if `x` descends from no mask."""
        if id(x) not in on_the_way:
            op, inputs = _internals.producer(x)
            if isinstance(op, keras.Function | keras.Sequential):
                op, inputs = None, [*getattr(op, "outputs", []), *inputs]
            ways = [way_to_a_mask(y) for y in inputs if y.ndim == 3]
            found = [way for way in ways if way is not None]
            layers = {id(y): y for way in (*found, [op] if op else []) for y in way}
            on_the_way[id(x)] = list(layers.values()) if found else None
            if not found and getattr(_internals.keras_mask(x), "ndim", None) == 2:
                on_the_way[id(x)] = []
        return on_the_way[id(x)]

    fix = "tf_ops.models.CRFTagger follows the mask through its encoder"
    for layer in way_to_a_mask(scores) or []:
        if _stock_layers.keeps_steps(layer):
            layer.supports_masking = True
        if _stock_layers.mixes_steps_without_a_mask(layer):
            warn_once(decoder, f"{named(layer)} mixes padding into the scores of real steps; {fix}")
        elif not getattr(layer, "supports_masking", False):
            warn_once(
                decoder,
                f"{named(layer)} drops the mask, so {named(decoder)} may tag the padding; pass it "
                f"mask=. {fix}",
            )
