"""Under `jit_compile=True`, results and gradients are those of the kernels."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import tf_ops
from tests.optimizers.test_training import every_optimizer
from tests.optimizers.test_updates import every_setting, ours, random_gradient
from tests.sequence.crf_helpers import draw
from tests.support.cases import IDS, TABLE
from tests.support.helpers import assert_close, refuses, with_gradients
from tf_ops import crf, layers, optimizers
from tf_ops._runtime import _internals

BAGS = np.array([[1, 4, 1], [-1, -1, -1], [0, -1, 2]])
WEIGHTS = np.float32([[1, 2, 0.5], [1, 1, 1], [3, np.nan, -1]])
LABELS = ["O", "B-X", "I-X"]


def compiled(function):
    return tf.function(function, jit_compile=True, autograph=False)


def check(function, *floats):
    function, floats = with_gradients(function), list(map(tf.constant, floats))
    assert_close(compiled(function)(*floats), function(*floats))


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn", "max"])
def test_bags(combiner, rng):
    def pool(table, weights=None):
        return tf_ops.embedding_bag(table, BAGS, weights, combiner=combiner, padding_id=-1)

    check(pool, rng.standard_normal((5, 3), np.float32), *[WEIGHTS] * (combiner != "max"))


def test_grouped_quantized_half_and_uneven_bags():
    packed = [tf_ops.quantize_table(TABLE, bits) for bits in (8, 4)]
    sparse = IDS.to_sparse()

    def pool(table, half, weights):
        tables, ids = [table, table, half, *packed], [IDS, sparse, *[BAGS] * 3]
        each = [None] * 4 + [weights]
        return tf_ops.grouped_embedding_bag(tables, ids, each, padding_id=-1)

    check(pool, TABLE, np.float16(TABLE), WEIGHTS)


@pytest.mark.parametrize("bad", [5, -2, 2**40])
@pytest.mark.parametrize("combiner", ["mean", "max"])
def test_a_bad_id_gives_nan_in_its_bag_and_in_the_gradient(bad, combiner):
    @with_gradients
    def pool(table):
        return tf_ops.embedding_bag(table, [[0, 1], [bad, -1]], combiner=combiner, padding_id=-1)

    pooled, (gradient,) = compiled(pool)(tf.constant(TABLE))
    assert np.isnan(pooled).tolist() == [[False] * 3, [True] * 3]
    assert np.isnan(gradient).any()


def test_an_id_that_is_not_whole_gives_nan():
    pooled = compiled(layers.EmbeddingBag(5, 1))(tf.constant([[1.0], [1.5]]))
    assert np.isnan(pooled).tolist() == [[False], [True]]


@pytest.mark.parametrize("method", ["viterbi", "greedy"])
def test_the_decoder(method, rng):
    scores, weights, limits = draw(rng, 20, 6, 4, dtype=np.float32)
    scores[3, 2, 1] = np.nan
    decoder = layers.ConstrainedDecoder(limits["allowed_transitions"], weights, method=method)
    arguments = list(map(tf.constant, (scores, limits["lengths"], limits["mask"])))
    assert_array_equal(compiled(decoder)(*arguments), decoder(*arguments))


@pytest.mark.parametrize("name", ["likelihood", "partial", "marginals", "decode", "top_k"])
def test_the_crf(name, rng):
    scores, transitions, limits = draw(rng, 9, 5, 3, dtype=np.float32)
    limits["allowed_transitions"][0] = limits["allowed_transitions"][:, 0] = True
    within = limits.pop("allowed_tags")
    tags = crf.decode(rng.random(scores.shape), transitions * 0, **limits).tags
    scores[5, :, 0], scores[6] = np.nan, -np.inf
    function = {
        "likelihood": lambda x, w: crf.log_likelihood(x, tags, w, **limits),
        "partial": lambda x, w: crf.partial_log_likelihood(x, within, w, **limits),
        "marginals": lambda x, w: crf.marginals(x, w, **limits),
        "decode": lambda x, w: crf.decode(x, w, **limits),
        "top_k": lambda x, w: crf.decode_top_k(x, w, 4, **limits),
    }[name]
    check(function, scores, transitions)


def test_bad_tags_lengths_and_transitions_give_nan():
    allowed = [[True, False], [True, True]]

    @compiled
    def run(tags, lengths, transitions):
        scores, limits = tf.zeros([5, 2, 2]), {"lengths": lengths, "allowed_transitions": allowed}
        likelihood = with_gradients(lambda x: crf.log_likelihood(x, tags, transitions, **limits))
        return *likelihood(scores), crf.decode(scores, transitions, **limits).tags

    tags, lengths = tf.constant([[1, 0], [2, 0], [0, 1], [0, 0], [0, 0]]), [2, 2, 2, 3, -1]
    likelihood, (gradient,), decoded = run(tags, tf.constant(lengths), tf.zeros([2, 2]))
    assert np.isnan(likelihood).tolist() == [False] + [True] * 4
    assert np.isnan(gradient).any((1, 2)).tolist() == [False] + [True] * 4
    assert decoded.numpy().tolist() == [[1, 1]] * 3 + [[-1, -1]] * 2
    likelihood, _, decoded = run(tags * 0, tf.fill([5], 2), tf.constant([[0, 0], [0, np.nan]]))
    assert np.isnan(likelihood).all() and np.all(decoded == -1)


@pytest.mark.parametrize("compiled_first", [False, True])
def test_a_nested_function_serves_compiled_and_plain_callers(compiled_first):
    inner, bad = tf.function(lambda ids: tf_ops.embedding_bag(TABLE, ids)), tf.constant([[5]])

    def with_xla():
        assert np.isnan(compiled(lambda ids: inner(ids))(bad)).all()

    def without():
        for call in (inner, tf.function(lambda ids: inner(ids))):
            with refuses("ids[0, 0] = 5 is not in [0, 5)"):
                call(bad)

    for run in (with_xla, without) if compiled_first else (without, with_xla):
        run()


def test_a_tape_outside_the_compiled_function():
    table = tf.Variable(TABLE)

    def loss(ids):
        scores = tf_ops.embedding_bag(table, ids[..., None], padding_id=-1)
        likelihood = crf.log_likelihood(scores, ids % 3, tf.eye(3))
        first = crf.marginals(scores, tf.eye(3))[:, 0, 0]
        return likelihood + first + crf.decode(scores, tf.eye(3)).score

    def gradient(function):
        with tf.GradientTape() as tape:
            result = function(tf.constant(BAGS))
        return tf.convert_to_tensor(tape.gradient(result, table))

    assert_close(gradient(compiled(loss)), gradient(loss))


@every_setting
def test_each_rule(name, options, rng):
    start = rng.standard_normal((10, 5), np.float32)
    tables, pair = [tf.Variable(start) for _ in range(2)], []
    for table in tables:
        pair.append(ours(name, 0.1, global_clipnorm=2.0, **options))
        pair[-1].build([table])
    step = compiled(lambda gradient: pair[0].apply([gradient]))
    for _ in range(3):
        gradient = random_gradient(rng, tables[0])
        step(gradient)
        pair[1].apply([gradient])
    assert_close(*([t, *(v.value for v in o.variables)] for t, o in zip(tables, pair, strict=True)))


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_half_tables_are_rounded_with_the_same_draws(dtype, rng):
    tables = [tf.Variable(tf.ones([10, 50], dtype)) for _ in range(2)]
    gradient, (first, second) = random_gradient(rng, tables[0]), map(optimizers.SGD, [2**-9] * 2)
    first.build(tables[:1])
    compiled(lambda: first.apply([gradient]))()
    second.apply([gradient], tables[1:])
    assert_array_equal(*tables)


def test_a_gradient_for_a_row_that_does_not_exist_gives_nan():
    table, optimizer = tf.Variable(TABLE), optimizers.SGD()
    optimizer.build([table])
    compiled(lambda i: optimizer.apply([tf.IndexedSlices(tf.ones([1, 3]), i)]))(tf.constant([5]))
    assert np.isnan(table).any()


def test_a_table_that_the_kernel_cannot_reach_is_updated_by_stock_ops(monkeypatch):
    table, optimizer = tf.Variable(tf.ones([3, 1])), optimizers.SGD(0.25)
    optimizer.build([table])
    monkeypatch.setattr(_internals, "is_on_host", lambda variable: False)
    step = tf.function(lambda i: optimizer.apply([tf.IndexedSlices(tf.ones([2, 1]), i)]))
    step = step.get_concrete_function(tf.TensorSpec([2], tf.int32))
    step(tf.constant([1, 1]))
    assert table.numpy().tolist() == [[1], [0.5], [1]]
    assert not [op for op in step.graph.get_operations() if op.type.startswith("TfOpsUpdate")]


def histories(make_model, x, y, **options):
    """The weights and the logs, with and without XLA. The last batch is a short one."""
    for jit_compile in (True, False):
        keras.utils.set_random_seed(0)
        model, arguments = make_model()
        model.compile(**arguments, jit_compile=jit_compile)
        assert model.jit_compile is jit_compile
        logs = model.fit(x, y, batch_size=8, epochs=2, shuffle=False, verbose=0, **options).history
        yield model.get_weights(), logs, model.predict(x[:8], verbose=0)


def bag_model(optimizer, dtype=None):
    bag = layers.EmbeddingBag(40, 4, combiner="mean", padding_id=-1, dtype=dtype)
    ids, head = keras.Input((3,), dtype="int64"), keras.layers.Dense(1)
    return keras.Sequential([ids, bag, head]), {"optimizer": optimizer, "loss": "mse"}


@every_optimizer
@pytest.mark.ci
def test_fit_with_each_optimizer(name, rng):
    x, y = rng.integers(-1, 30, (20, 3)), rng.random(20)
    assert_close(*histories(lambda: bag_model(ours(name, 0.05, weight_decay=0.1)), x, y))


def test_fit_with_an_optimizer_that_squares_the_parts_of_a_repeated_row(rng):
    x, y = rng.integers(-1, 4, (16, 3)), rng.random(16)
    assert_close(*histories(lambda: bag_model(keras.optimizers.Adagrad(0.5)), x, y))


def test_fit_with_loss_scaling(rng):
    def make_model():
        return bag_model(keras.optimizers.LossScaleOptimizer(optimizers.Adagrad(0.1), 256.0))

    assert_close(*histories(make_model, rng.integers(-1, 30, (16, 3)), rng.random(16)))


@pytest.mark.ci
def test_fit_a_tagger_with_a_metric(rng):
    def make_model():
        encoder = keras.layers.Embedding(9, 3, mask_zero=True)
        allowed = tf_ops.tagging.allowed_transitions(LABELS)
        model = tf_ops.models.CRFTagger(encoder, allowed_transitions=allowed)
        return model, {"optimizer": optimizers.SGD(1.0), "metrics": [tf_ops.metrics.SpanF1(LABELS)]}

    x = rng.integers(9, size=(20, 6))
    with_xla, without = histories(make_model, x, x % 2)
    assert_close(with_xla, without)
    assert with_xla[1]["span_f1"][-1] > 0


def test_a_bad_tag_makes_the_metric_nan():
    metric = tf_ops.metrics.SpanF1(LABELS)
    assert np.isnan(compiled(metric)(tf.constant([[1, 3]]), tf.constant([[1, 0]])))


@pytest.fixture
def gpu(monkeypatch):
    """Keras sees a GPU when it decides. The ops still run on the CPU."""
    devices = [*tf.config.list_physical_devices(), tf.config.PhysicalDevice("/gpu:0", "GPU")]
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: devices)


def is_compiled(build, **kind):
    x = keras.Input(**{"shape": (None,), "dtype": "int64", **kind})
    model = keras.Model(x, build(x))
    model.compile()
    return model.jit_compile


def grouped(ids):
    return layers.GroupedEmbeddingBag({"t": {"input_dim": 5, "output_dim": 2}}, {"x": "t"})(
        {"x": ids}
    )


@pytest.mark.usefixtures("gpu")
def test_keras_compiles_what_is_dense_and_nothing_else():
    scores, table = {"shape": (None, 2), "dtype": "float32"}, keras.Variable(TABLE)
    for build, kind in [
        (lambda x: layers.EmbeddingBag(5, 2)(x), {}),
        (grouped, {}),
        (lambda x: tf_ops.embedding_bag(table, x), {}),
        (lambda x: layers.ConstrainedDecoder()(x), scores),
        (lambda x: layers.CRF()(x), scores),
        (lambda x: crf.marginals(x, np.eye(2)), scores),
    ]:
        assert is_compiled(build, **kind)
        assert not is_compiled(build, ragged=True, **kind)
    assert not is_compiled(layers.EmbeddingBag(5, 2), sparse=True)
    for build in (
        layers.Unique(),
        lambda x: layers.FeatureCross(9)([x, x]),
        lambda x: tf_ops.unique(x).y,
        lambda x: tf_ops.cross([x, x]),
        lambda x: tf_ops.tagging.spans(x, LABELS).starts,
        lambda x: tf_ops.tokenize_from_labels(["a"], x).ends,
    ):
        assert not is_compiled(build)
    assert not is_compiled(tf_ops.viterbi_constrained_sequence, **scores)
    assert not layers.LogitsTokenizer().supports_jit


@pytest.mark.usefixtures("gpu")
def test_keras_does_not_compile_for_a_gpu_a_table_that_is_on_the_host(monkeypatch):
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: ["/gpu:0"])
    assert not is_compiled(layers.EmbeddingBag(5, 2))
    assert not is_compiled(grouped)


@pytest.mark.usefixtures("gpu")
def test_fit_works_on_strings_where_there_is_a_gpu():
    words = keras.Input((2,), dtype="string")
    model = keras.Model(words, layers.EmbeddingBag(9, 1)(layers.FeatureCross(9)([words, words])))
    model.compile(optimizers.Adagrad(0.1), "mse")
    first, second = model.fit(tf.constant([["a", "b"]]), np.ones(1), 1, 2, 0).history["loss"]
    assert second < first and not model.jit_compile


@pytest.mark.usefixtures("gpu")
def test_fit_works_on_ragged_ids_that_keras_could_not_foresee():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.bag = layers.EmbeddingBag(5, 1, "zeros")

        def call(self, ids):
            return self.bag(ids)

    model = Model()
    model.compile(optimizers.SGD(0.75), "mse")
    with pytest.warns(UserWarning, match="compile the model with jit_compile=False"):
        model.fit(tf.data.Dataset.from_tensors((IDS, tf.ones([3, 1]))), shuffle=False, verbose=0)
    assert_allclose(model.bag.embeddings.numpy()[:, 0], [0, 1, 0.5, 0, 0.5], 1e-6)
