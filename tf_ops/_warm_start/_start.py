"""The function `warm_start`."""

import os
import warnings

import keras

from tf_ops._runtime import _internals
from tf_ops._warm_start import _optimizers
from tf_ops._warm_start._arrays import Copy
from tf_ops._warm_start._keys import KeysCopy
from tf_ops._warm_start._layers import Pairing


def warm_start(model: keras.Model, source: keras.Model | str | os.PathLike[str]) -> None:
    """Copies weights and optimizer state into a model whose tables are larger or sharded otherwise.

    Old ids and keys keep their vectors and slots, and new rows keep their initial values. So
    training goes on as if the tables had always been that large. Layers pair by order, not by name.
    The step count is copied, while the learning rate and the optimizer's other arguments stay those
    of `model`.

    >>> def build(rows):
    ...     bag = tf_ops.layers.EmbeddingBag(rows, 8)
    ...     return keras.Sequential([keras.Input((3,), dtype="int64"), bag])
    >>> small, large = build(100), build(150)
    >>> tf_ops.warm_start(large, small)
    >>> bool((large.get_weights()[0][:100] == small.get_weights()[0]).all())
    True

    Args:
        model: Keras model. It is built, and compiled if it is to get the optimizer's state. An
            unbuilt optimizer is built.
        source: Keras model, or the path of a `.keras` file or unzipped folder. It has the structure
            of `model`, and stays as it is.

    Raises:
        TypeError: If `model` is no Keras model, or `source` is neither a model nor a path.
        ValueError: If the two differ in a way that would change what a weight means: in their
            layers, shapes, types or optimizers, in `num_bins` or a padding id, or in a lookup layer
            whose old vocabulary is not the start of its new one. Also if a keyed table has a
            smaller capacity, or a shard without room for its keys. Nothing has been copied then.
    """
    if not isinstance(model, keras.Model):
        raise TypeError(f"model must be a Keras model, but is {model!r}")
    layers = _internals.layers_within(model)
    if isinstance(source, str | os.PathLike):
        source = _load(os.fspath(source), layers)
    if not isinstance(source, keras.Model):
        raise TypeError(
            f"source must be a Keras model or the path of a .keras file, but is {source!r}"
        )
    pairing = Pairing(model, source)
    state = _optimizers.plan(model, source, pairing.weights)
    copies: list[Copy | KeysCopy] = [*pairing.weights, *pairing.keys, *pairing.seeds, *state]
    for copy in copies:
        copy.run()
    if getattr(model, "optimizer", None) is not None:
        _optimizers.finish(model.optimizer, pairing.weights, state)
    for layer in layers:
        # This layer computes with constants that it takes from its weights, and traces keep those.
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()
        if isinstance(layer, keras.Model):
            layer.train_function = layer.test_function = layer.predict_function = None


def _load(path: str, layers: list[keras.Layer]) -> keras.Model:
    if not (path.endswith(".keras") or os.path.isfile(os.path.join(path, "config.json"))):
        raise ValueError(
            f"source = {path!r} is no .keras file. Other files do not describe their model; build "
            "the old model, load the file into it, and pass that"
        )
    # The file has the classes of the new model, so the user need not have registered them.
    classes = {type(x) for x in layers if type(x).__module__.split(".")[0] != "keras"}
    by_name = {keras.saving.get_registered_name(x): x for x in classes}
    # Keras wraps a loaded optimizer for loss scaling by today's policy. Where that differs from the
    # file's, it drops the optimizer's state, and only warns.
    today = keras.config.dtype_policy()
    try:
        for policy in (today, "float32" if today.name == "mixed_float16" else "mixed_float16"):
            keras.config.set_dtype_policy(policy)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                source = keras.saving.load_model(path, by_name)
            if not (skips := [x for x in caught if "Skipping variable load" in str(x.message)]):
                for x in caught:
                    warnings.warn(x.message, stacklevel=3)
                return source
            del source
    finally:
        keras.config.set_dtype_policy(today)
    raise ValueError(
        f"Keras cannot load the optimizer's state from source = {path!r}: {skips[0].message}"
        f"{_optimizers.AFRESH}"
    )
