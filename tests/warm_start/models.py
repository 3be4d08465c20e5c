"""Small models at two sizes, and the check that a warm start leaves no trace in training."""

import keras
import numpy as np

import tf_ops
from tf_ops import layers

OLD_ROWS, NEW_ROWS, WIDTH = 7, 12, 4


def start(rows, width=WIDTH, seed=0):
    """An initializer under which a row's values do not depend on the size of its table."""
    return keras.initializers.Constant(np.random.default_rng(seed).normal(size=(rows, width)))


def bag(rows, seed=0, **options):
    return layers.EmbeddingBag(rows, WIDTH, start(rows, seed=seed), **options)


def dense(units=1, **options):
    return keras.layers.Dense(units, kernel_initializer=start_of_kernel, **options)


@keras.saving.register_keras_serializable("warm_start_tests")
def start_of_kernel(shape, dtype=None):
    return keras.ops.cast(np.random.default_rng(1).normal(size=shape) / 2, dtype)


def ids_input(**options):
    return keras.Input((3,), dtype="int64", **options)


def chain(*steps):
    return keras.Sequential([ids_input(), *steps])


def compiled(model, optimizer, eagerly=True):
    model.compile(optimizer, "mse", run_eagerly=eagerly)
    return model


def train(model, rows, steps=3):
    """Uses all ids below `rows` in turn, with repeats. Any model gets the same batches."""
    rng = np.random.default_rng(rows)
    for _ in range(steps):
        ids = rng.integers(rows, size=(4, 3))
        is_tagger = isinstance(model, tf_ops.models.CRFTagger)
        model.train_on_batch(ids, ids % 2 if is_tagger else rng.normal(size=(4, 1)))
    return model


def state_of(model):
    optimizer = getattr(model, "optimizer", None)
    return [x.numpy() for x in (*model.variables, *(optimizer.variables if optimizer else ()))]


def assert_same_state(actual, expected, tolerance=0):
    for a, b in zip(actual, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a.astype(float), b.astype(float), tolerance, tolerance)


def check_goes_on(build, build_source=None, through=lambda x: x, tolerance=0):
    """`build(rows)` gives a compiled model. One is grown halfway, and one is large throughout."""
    always_large = train(train(build(NEW_ROWS), OLD_ROWS), NEW_ROWS)
    source, grown = train((build_source or build)(OLD_ROWS), OLD_ROWS), build(NEW_ROWS)
    before = state_of(source)
    tf_ops.warm_start(grown, through(source))
    assert_same_state(state_of(train(grown, NEW_ROWS)), state_of(always_large), tolerance)
    assert_same_state(state_of(source), before)


def saved_in(folder):
    def save(model):
        model.save(folder / "old.keras")
        return folder / "old.keras"

    return save
