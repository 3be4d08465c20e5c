"""Stock ops beside the kernels, and SavedModels of them in a process without the package."""

import os
import pickle
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.layers.test_saving import BATCH, model_of_every_layer
from tests.sequence.crf_helpers import draw
from tests.support.cases import CASES, IDS, TABLE, loose_spec
from tests.support.helpers import assert_close, raises, with_gradients
from tests.support.processes import python
from tf_ops import crf, layers

# Calls each (folder, function, arguments) in a file, and stores each result or error there.
SERVER = """
import pickle, sys
sys.modules["tf_ops"] = None
import tensorflow as tf
models, results = {}, []
for folder, name, arguments in pickle.load(open(sys.argv[1], "rb")):
    if folder not in models:
        models[folder] = tf.saved_model.load(folder)
    try:
        results.append(tf.nest.flatten(getattr(models[folder], name)(arguments)))
    except tf.errors.InvalidArgumentError as error:
        results.append(error.message)
pickle.dump(results, open(sys.argv[1], "wb"))
"""


def served_without_the_package(folder, calls):
    file = folder / "calls.pickle"
    file.write_bytes(pickle.dumps(calls))
    python("-c", SERVER, file, cwd=folder)
    return pickle.loads(file.read_bytes())


def check_against_the_kernels(function, *arguments):
    with tf_ops.portable():
        found = function(*arguments)
    assert_close(found, function(*arguments))


@pytest.mark.ci
def test_every_function_is_served_without_the_package(tmp_path):
    def traced(function, arguments):
        signature = [list(map(loose_spec, arguments))]
        return tf.function(lambda x: function(*x), input_signature=signature, autograph=False)

    module, calls = tf.Module(), []
    for i, (function, arguments, _) in enumerate(CASES.values()):
        setattr(module, f"case_{i}", traced(function, arguments))
        calls.append((str(tmp_path), f"case_{i}", arguments))
    expected = [getattr(module, name)(arguments) for _, name, arguments in calls]
    with tf_ops.portable():
        tf.saved_model.save(module, tmp_path)
    assert_close(served_without_the_package(tmp_path, calls), expected)


class Ranker(keras.Model):
    """Its `tf.function` has been traced with the kernels by the time that it is exported."""

    def __init__(self):
        super().__init__()
        tables = {name: {"input_dim": 5, "output_dim": 16} for name in "ab"}
        self.bags = layers.GroupedEmbeddingBag(tables, {"a": "a", "b": "b"})
        self.bags.build()
        self.pool = tf.function(lambda ids: self.bags({"a": ids, "b": ids}))

    def call(self, ids):
        return tf.reduce_sum(tf.add_n(list(self.pool(ids).values())), 1)


@pytest.mark.ci
def test_models_that_were_trained_and_exported_are_served_without_the_package(tmp_path):
    ranker, quantized = Ranker(), Ranker()
    ranker.compile(tf_ops.optimizers.Adagrad(0.1), "mse")
    ranker.fit(IDS, np.ones(3), verbose=0)
    quantized.bags.tables["a"].quantize("int4")
    quantized.bags.tables["b"].quantize("int8")
    words = tf.constant([[1, 2, 0], [3, 0, 4]])
    encoder = [keras.Input((None,), dtype="int32"), keras.layers.Embedding(5, 3, mask_zero=True)]
    tagger = tf_ops.models.CRFTagger(keras.Sequential(encoder))
    tagger.compile(tf_ops.optimizers.SGD(1.0))
    tagger.fit(words, words % 3, verbose=0)

    calls, expected = [], []
    for model, batch, signature in [
        (ranker, IDS, loose_spec(IDS)),
        (quantized, IDS, loose_spec(IDS)),
        (tagger, words, None),
        (model_of_every_layer(), BATCH, None),
    ]:
        expected.append(model(batch))
        if model is ranker:
            tf_ops.export(model, tmp_path / "kernels", input_signature=signature)
        tf_ops.export(model, tmp_path / model.name, input_signature=signature, portable=True)
        calls.append((str(tmp_path / model.name), "serve", batch))
    calls += [(calls[0][0], "serve", IDS + 1), (str(tmp_path / "kernels"), "serve", IDS)]
    with raises(AssertionError, "Op type not registered"):
        served_without_the_package(tmp_path, calls[-1:])
    *results, error = served_without_the_package(tmp_path, calls[:-1])
    assert_close(results, expected)
    assert "has an id that is not in [0, 5)" in error


def test_a_model_that_holds_kernels_already_is_refused(tmp_path):
    pool = tf.function(lambda ids: tf_ops.embedding_bag(TABLE, ids))
    pool = pool.get_concrete_function(tf.TensorSpec([None, 1], tf.int64))
    stage = keras.layers.Lambda(lambda ids: pool(ids), output_shape=(3,))
    model = keras.Sequential([keras.Input((1,), dtype="int64"), stage])
    with raises(ValueError, "loaded SavedModel that holds TfOpsEmbeddingBag"):
        tf_ops.export(model, tmp_path, portable=True)
    with raises(TypeError, "portable must be True or False"):
        tf_ops.export(model, tmp_path, portable="no")
    assert not os.listdir(tmp_path)


def test_the_choice_ends_with_the_context_and_holds_for_one_thread():
    pool, seen = tf.function(lambda: tf_ops.embedding_bag(TABLE, [[1]])), []

    def look():
        graph = pool.get_concrete_function().graph
        seen.append(any(op.type.startswith("TfOps") for op in graph.get_operations()))

    with pytest.raises(KeyError), tf_ops.portable():
        look()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        look()
        raise KeyError
    look()
    assert seen == [False, True, False, True]


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_quantized_rows_have_the_same_bytes(bits, dtype, rng):
    values = rng.standard_normal((2000, 37)) * 10.0 ** rng.integers(-2, 3, (2000, 1))
    values[:2] = [[-0.0], [0.3]]
    table = tf.Variable(tf.constant(values, dtype))
    check_against_the_kernels(lambda: tf_ops.quantize_table(table, bits))


@pytest.mark.parametrize("states", [2, 5, 20])
def test_near_ties_and_exact_ties_fall_alike(states, rng):
    """Tenths have no exact sums, so the order of the additions decides among these paths."""
    scores = np.float32(rng.integers(1, 4, (40, 20, states)) / 10)
    weights = np.float32(rng.integers(1, 4, (states + 1,) * 2) / 10)
    mask = rng.random((40, 20)) < 0.9

    def decode():
        decoders = (tf_ops.viterbi_constrained_sequence, tf_ops.greedy_constrained_sequence)
        paths = [f(scores, None, None, weights, log, True) for f in decoders for log in (0, 1)]
        return paths, [crf.decode_top_k(scores, weights, k, mask=mask) for k in (2, 6)]

    check_against_the_kernels(decode)


@pytest.mark.parametrize("bounded", [False, True])
def test_the_gradients_of_the_crf(bounded, rng):
    scores, transitions, limits = draw(rng, 20, 5, 4, bounded=bounded)
    within = limits.pop("allowed_tags")
    tags, best = crf.decode(scores, transitions, **limits)
    labelled = {**limits, "lengths": np.where(np.isinf(best), 0, limits["lengths"])}
    for function in (
        lambda x, w: crf.log_likelihood(x, tags, w, **labelled),
        lambda x, w: crf.partial_log_likelihood(x, within, w, **limits),
        lambda x, w: crf.log_partition(x, w, allowed_tags=within, **limits),
        lambda x, w: crf.marginals(x, w, allowed_tags=within, **limits),
        lambda x, w: crf.decode(x, w, allowed_tags=within, **limits),
    ):
        check_against_the_kernels(
            with_gradients(function), *map(tf.constant, (scores, transitions))
        )


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn", "max"])
def test_the_gradients_of_bags(combiner, rng):
    """Also where the way there used the kernels, and only the way back has stock ops."""
    ids = rng.integers(-1, 9, (30, 4))
    floats = [
        tf.constant(x, tf.float32) for x in (rng.integers(4, size=(9, 3)), rng.random((30, 4)))
    ]
    floats = floats[: 1 + (combiner != "max")]

    def pool(table, weights=None):
        options = {"combiner": combiner, "padding_id": -1}
        both = tf_ops.grouped_embedding_bag([table] * 2, [ids, ids[::-1]], [weights] * 2, **options)
        return tf.add_n([*both, tf_ops.embedding_bag(table, ids, weights, **options)])

    check_against_the_kernels(with_gradients(pool), *floats)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(floats)
        pooled = pool(*floats)
    check_against_the_kernels(lambda: tape.gradient(pooled, floats))


def test_the_graph_optimizer_does_not_lose_a_nan():
    def results(scores, transitions):
        tags = tf.zeros((2, 3), tf.int64)
        return [
            with_gradients(function)(scores, transitions)
            for function in (
                crf.log_partition,
                crf.marginals,
                lambda x, y: crf.log_likelihood(x, tags, y),
                lambda x, y: tf_ops.addons.crf_sequence_score(x, tags, [3, 3], y),
            )
        ]

    traced, scores = tf.function(results, autograph=False), np.ones((2, 3, 2), np.float32)
    for odd in (np.nan, np.inf):
        scores[0, 1, 1] = odd
        arguments = tf.constant(scores), tf.zeros((2, 2))
        with tf_ops.portable():
            assert_close(traced(*arguments), results(*arguments))
