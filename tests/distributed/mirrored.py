"""MirroredStrategy on two devices, which take a new process: test_distributed.py runs this."""

import contextlib
import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.embedding.test_shards import assert_same_state, copies_in_export
from tests.keyed import helpers as keyed
from tests.optimizers.test_training import IDS, LABELS, model_with
from tests.support.helpers import assert_close, our_warnings, raises, to_lists
from tf_ops import layers, optimizers

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
STRATEGY = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
RNG = np.random.default_rng(0)
long = functools.partial(pytest.param, marks=pytest.mark.long)


def assert_trains_as_one_device(make, x=IDS, y=LABELS, tolerance=2e-5):
    models, logs = [], []
    for scope in (STRATEGY.scope, contextlib.nullcontext):
        keras.utils.set_random_seed(0)
        with scope():
            models.append(make())
        start = models[-1].get_weights()
        logs.append(models[-1].fit(x, y, 16, 2, verbose=0, shuffle=False).history)
    assert_same(*models, start, tolerance)
    for key, expected in logs[1].items():
        np.testing.assert_allclose(logs[0][key], expected, 10 * tolerance)
    return models


def assert_same(mirrored, single, start, tolerance=2e-5):
    assert not any(map(np.array_equal, single.get_weights(), start))
    assert_same_state(mirrored, single, tolerance)
    for variable in (*mirrored.weights, *mirrored.optimizer.variables):
        first, second = STRATEGY.experimental_local_results(variable.value)
        assert first.numpy().tobytes() == second.numpy().tobytes()


@pytest.mark.filterwarnings("ignore:Each step walks")
@pytest.mark.parametrize(
    ("name", "options", "layer_options"),
    [
        ("SGD", {"momentum": 0.9, "clipnorm": 0.05}, {"combiner": "max"}),
        long(
            "SGD", {"weight_decay": 0.5}, {"dtype": "float64", "embeddings_constraint": "non_neg"}
        ),
        long("SGD", {"use_ema": True}, {"embeddings_regularizer": "l2"}),
        ("Adagrad", {"global_clipnorm": 0.05}, {"num_shards": 3}),
        ("RowwiseAdagrad", {"weight_decay": 0.1, "clipvalue": 0.01}, {"mask_zero": True}),
        ("LazyAdam", {"amsgrad": True, "loss_scale_factor": 4.0}, {"combiner": "sqrtn"}),
        long("Ftrl", {}, {"num_shards": 2}),
    ],
)
def test_every_optimizer(name, options, layer_options):
    make = getattr(optimizers, name)
    assert_trains_as_one_device(lambda: model_with(make(0.05, **options), **layer_options))


def test_half_variables_decay_once_and_round_alike_on_each_replica():
    def make():
        bag = layers.EmbeddingBag(30, 8, dtype="float16")
        dense = keras.layers.Dense(1, dtype="float16")
        model = keras.Sequential([keras.Input((3,), dtype="int64"), bag, dense])
        model.compile(optimizers.SGD(0.05, weight_decay=1.0), "mse")
        return model

    assert_trains_as_one_device(make, tolerance=2e-3)


def test_loss_scaling():
    wrapper = keras.optimizers.LossScaleOptimizer
    assert_trains_as_one_device(lambda: model_with(wrapper(optimizers.Adagrad(0.1), 256.0)))


def test_an_overflow_on_the_second_replica_skips_the_step():
    with STRATEGY.scope():
        table = tf.Variable([[1.0]])
        optimizer = keras.optimizers.LossScaleOptimizer(optimizers.SGD())
        optimizer.build([table])

    def step():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        values = tf.gather([[[1.0]], [[np.inf]]], replica)
        optimizer.apply([tf.IndexedSlices(values, tf.constant([0]), tf.constant([1, 1]))], [table])

    tf.function(lambda: STRATEGY.run(step))()
    assert (table.numpy().item(), optimizer.dynamic_scale.numpy()) == (1, 2**14)


def test_no_step_reads_the_whole_table():
    with STRATEGY.scope():
        model = model_with(optimizers.Adagrad(global_clipnorm=1.0, weight_decay=0.1), rows=977)
        model.optimizer.build(model.trainable_variables)
    step = tf.function(lambda: STRATEGY.run(model.train_step, ((IDS, LABELS),)))
    ops = step.get_concrete_function().graph.get_operations()
    assert sum(op.type == "TfOpsUpdateRows" for op in ops) == 2
    assert not [x for op in ops for x in op.outputs if x.shape.rank and x.shape[0] == 977]


@pytest.mark.parametrize("traced", [False, True])
def test_the_function_and_plain_variables_in_a_loop(traced):
    def train(strategy):
        with strategy.scope():
            table, matrix = tf.Variable(tf.ones([30, 2])), tf.Variable([[1.0], [2.0]])
            optimizer = optimizers.RowwiseAdagrad(0.1)
            optimizer.build([table, matrix])

        def step(ids):
            with tf.GradientTape() as tape:
                loss = tf.nn.l2_loss(tf_ops.embedding_bag(table, ids) @ matrix)
            optimizer.apply(tape.gradient(loss, [table, matrix]))

        run = tf.function(strategy.run) if traced else strategy.run
        data = tf.data.Dataset.from_tensor_slices(IDS).batch(32)
        for ids in strategy.experimental_distribute_dataset(data):
            run(step, (ids,))
        return [x.numpy() for x in (table, matrix, *optimizer.variables)]

    for actual, expected in zip(train(STRATEGY), train(tf.distribute.get_strategy()), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5)


def test_a_replica_with_no_examples():
    with STRATEGY.scope():
        model = model_with(optimizers.Adagrad(0.1), num_shards=2)
    model.fit(IDS[:17], LABELS[:17], 16, verbose=0)
    assert all(np.isfinite(x).all() for x in model.get_weights())


def test_the_grouped_layer_with_weights_and_a_shared_table():
    def make():
        ids, weights = keras.Input((3,), dtype="int64"), keras.Input((3,))
        tables = {
            "a": {"input_dim": 30, "output_dim": 4, "combiner": "mean", "num_shards": 2},
            "b": {"input_dim": 30, "output_dim": 2},
        }
        bags = layers.GroupedEmbeddingBag(tables, {"x": "a", "y": "a", "z": "b"})
        learned = keras.layers.Dense(3, "softplus")(weights)
        pooled = bags({"x": ids, "y": ids[:, :1], "z": ids}, {"x": learned, "z": learned})
        joined = keras.layers.Concatenate()(list(pooled.values()))
        model = keras.Model([ids, weights], keras.layers.Dense(1)(joined))
        model.compile(optimizers.RowwiseAdagrad(0.1), "mse")
        return model

    assert_trains_as_one_device(make, [IDS, RNG.random(IDS.shape, np.float32)])


def test_the_tagger_and_its_metric():
    labels = ["O", "B-X", "I-X"]

    def make():
        ids = keras.Input((None,), dtype="int64")
        scores = keras.layers.Embedding(30, 3, mask_zero=True)(ids)
        scores = keras.layers.Dense(3, kernel_regularizer="l2")(scores)
        tagger = tf_ops.models.CRFTagger(keras.Model(ids, scores))
        tagger.compile(optimizers.Adagrad(0.5), metrics=[tf_ops.metrics.SpanF1(labels)])
        return tagger

    mirrored, single = assert_trains_as_one_device(make, y=IDS % 3)
    np.testing.assert_array_equal(mirrored.predict(IDS, verbose=0), single.predict(IDS, verbose=0))


def outputs_of_all_layers(words, ids, text):
    crossed, counts = layers.Unique()(layers.FeatureCross(50)([words, ids]))
    pooled = layers.EmbeddingBag(50, 6, combiner="mean", num_shards=2)(crossed, counts)
    scores = keras.layers.Reshape((3, 2))(pooled)
    tags = layers.ConstrainedDecoder([[True, True], [True, False]])(scores)
    tokens = layers.LogitsTokenizer()(text, scores)[0]
    parts = [
        pooled,
        layers.EmbeddingBag(30, 2)(ids),
        layers.EmbeddingBag(2, 2)(tags),
        layers.EmbeddingBag(9, 2)(layers.FeatureCross(9)([tokens])),
    ]
    return keras.layers.Dense(1)(keras.layers.Concatenate()(parts))


def test_string_ragged_and_sparse_inputs_in_the_documented_way():
    rows = tf.ragged.constant([row[: i % 4] for i, row in enumerate(IDS.tolist())], tf.int64)
    x = (tf.strings.as_string(rows), rows.to_sparse(), tf.strings.as_string(IDS[:, 0] + 100))
    data = tf.data.Dataset.from_tensor_slices((x, LABELS)).batch(16)

    def train(scope):
        keras.utils.set_random_seed(0)
        inputs = (
            keras.Input((None,), dtype="string", ragged=True),
            keras.Input((None,), dtype="int64", sparse=True),
            keras.Input((), dtype="string"),
        )
        with scope():
            outputs = outputs_of_all_layers(*inputs)
        model = keras.Model(inputs, outputs)
        start = model.get_weights()
        with scope():
            model.compile(
                optimizers.Adagrad(0.1), "mse", metrics=[keras.metrics.MeanAbsoluteError()]
            )
            model.optimizer.build(model.trainable_variables)
            history = model.fit(data, epochs=2, validation_data=data, shuffle=False, verbose=0)
            return model, start, history.history, model.predict(data, verbose=0)

    mirrored, start, logs, predicted = train(STRATEGY.scope)
    single, _, expected_logs, expected = train(contextlib.nullcontext)
    assert_same(mirrored, single, start)
    np.testing.assert_allclose(predicted, expected, 1e-4, 1e-5)
    for key, values in expected_logs.items():
        np.testing.assert_allclose(logs[key], values, 1e-4)


def test_checkpoints_files_quantizing_and_export(tmp_path):
    single = model_with(optimizers.LazyAdam(0.1), num_shards=2)
    single.fit(IDS, LABELS, verbose=0)
    with STRATEGY.scope():
        model = model_with(optimizers.LazyAdam(0.1), num_shards=3)
        start = model.get_weights()
        model.optimizer.build(model.trainable_variables)
    tf.train.Checkpoint(model).read(tf.train.Checkpoint(single).write(tmp_path / "a"))
    assert_same(model, single, start, 0)

    model.fit(IDS, LABELS, verbose=0)
    tf.train.Checkpoint(single).read(tf.train.Checkpoint(model).write(tmp_path / "b"))
    assert_same(model, single, start, 0)
    model.save(tmp_path / "model.keras")
    assert_same_state(keras.saving.load_model(tmp_path / "model.keras"), single)

    tf_ops.export(model, tmp_path / "float")
    shard, kernel = (copies_in_export(tmp_path / "float", x) for x in ([14, 8], [8, 1]))
    assert 1 <= shard <= kernel  # Keras exports its own mirrored variables twice.

    with STRATEGY.scope():
        model.layers[0].quantize("int8")
    single.layers[0].quantize("int8")
    tf_ops.export(model, tmp_path / "exported")
    served = tf.saved_model.load(tmp_path / "exported")
    for actual in (model.predict(IDS, verbose=0), served.serve(IDS)):
        np.testing.assert_allclose(actual, single(IDS), 1e-5, 1e-6)


@pytest.mark.parametrize("options", [{}, {"num_shards": 2, "min_count": 3}])
def test_replicas_admit_and_evict_the_keys_that_one_device_does(options):
    def make():
        # A batch can fill the table, so that keys are refused too.
        bag = layers.KeyedEmbeddingBag(24, 4, seed=1, name="bag", **options)
        model = keras.Sequential([keras.Input((3,), dtype="int64"), bag, keras.layers.Dense(1)])
        model.compile(optimizers.LazyAdam(0.1), "mse")
        return model

    with STRATEGY.scope():
        mirrored = make()
    single = make()
    single.set_weights(mirrored.get_weights())
    for model in (mirrored, single):
        bag = model.get_layer("bag")
        bag.assign([5, 6], np.ones((2, 4)))
        bag.remove([5])
        bag([[7, 7, 7]], training=True)
        assert (
            our_warnings(
                lambda x=model: x.fit(keyed.KEYS, keyed.LABELS, 16, 2, verbose=0, shuffle=False)
            )
            == []
        )
    stats = single.get_layer("bag").stats()
    assert mirrored.get_layer("bag").stats() == stats
    assert min(stats["evicted"], stats["refused"]) > 0
    for first, second in zip(
        mirrored.variables + mirrored.optimizer.variables,
        single.variables + single.optimizer.variables,
        strict=True,
    ):
        copies = [x.numpy() for x in STRATEGY.experimental_local_results(first.value)]
        assert copies[0].tobytes() == copies[1].tobytes()
        assert_close(copies[0], second.numpy())


@pytest.mark.filterwarnings("ignore:Each step walks")
@pytest.mark.parametrize(
    "make_optimizer",
    [keras.optimizers.SGD, lambda: optimizers.SGD(use_ema=True, gradient_accumulation_steps=2)],
)
def test_replicas_end_their_steps_together(make_optimizer):
    with STRATEGY.scope():
        bag, optimizer = layers.KeyedEmbeddingBag(2, 2), make_optimizer()
        bag.build()
        optimizer.build(bag.trainable_variables)

    def step(keys):
        with tf.GradientTape() as tape:
            tape.watch(bag.embeddings.value)
            pooled = bag(keys, training=True)
        optimizer.apply(tape.gradient(pooled, bag.trainable_variables), bag.trainable_variables)

    run = tf.function(lambda keys: STRATEGY.run(step, (keys,)))
    for key in range(1, 5):
        run(tf.constant([[key]], tf.int64))
    optimizer.finalize_variable_values(bag.trainable_variables)
    assert keyed.held(bag) == [3, 4]
    for first, second in (STRATEGY.experimental_local_results(x.value) for x in bag.weights):
        assert first.numpy().tobytes() == second.numpy().tobytes()


def test_a_replica_without_keys_admits_those_of_the_other_and_may_not_edit():
    with STRATEGY.scope():
        bag = layers.KeyedEmbeddingBag(4, 2)
    keys = STRATEGY.experimental_distribute_values_from_function(
        lambda x: tf.ragged.constant([["a", "b"][: 2 * x.replica_id_in_sync_group]], tf.string)
    )
    STRATEGY.run(lambda x: bag(x, training=True), (keys,))
    first, second = STRATEGY.experimental_local_results(
        STRATEGY.run(lambda: bag.lookup(["a", "b"]))
    )
    assert to_lists(first) == to_lists(second) and first[1].numpy().all()
    with raises(ValueError, "cannot assign or remove keys within strategy.run"):
        STRATEGY.run(lambda: bag.remove(["a"]))
