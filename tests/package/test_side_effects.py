"""The package changes TensorFlow and Keras only once a feature needs it, and only for itself."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import refuses
from tests.support.processes import ROOT, python

# Prints the functions and classes of TensorFlow and Keras that each step replaced or added.
WATCH = """
import json, sys, types
import keras, tensorflow as tf

def members():
    found = {}
    for path, module in list(sys.modules.items()):
        if path.split(".")[0] in ("tensorflow", "keras"):
            classes = [x for x in vars(module).values() if issubclass(type(x), type)]
            for owner in (module, *classes):
                found[id(owner)] = owner, {
                    name: x for name, x in vars(owner).items()
                    if issubclass(type(x), (types.FunctionType, type, property))
                }
    return found

before, changes = members(), []
for step in json.loads(sys.argv[1]):
    exec(step)
    after = members()
    changes.append(sorted(
        f"{owner.__name__}.{name}"
        for key, (owner, now) in after.items() if key in before
        for name, x in now.items()
        if before[key][1].get(name) is not x
    ))
    before = after
print(json.dumps(changes))
"""
STEPS = {
    "import tf_ops": [],
    "tf_ops.layers.EmbeddingBag(4, 2)(tf.constant([[1]])); tf_ops.unique([1])": [],
    "tf.function(tf_ops.unique)([1])": [
        "FunctionCache.add",
        "FunctionCache.generalize",
        "FunctionCache.lookup",
    ],
    "tf_ops.layers.CRF()(tf.ones([1, 1, 1]))": ["TimeDistributed.call"],
    "tf_ops.models.CRFTagger(keras.layers.Identity())(tf.ones([1, 1, 1]))": [
        "Operation.__call__",
        "tensorflow.python.eager.execute.execute",
    ],
    "tf_ops.optimizers.SGD().build([tf.Variable(1.0)])": ["LossScaleOptimizer.check_finite"],
    "tf_ops.layers.EmbeddingBag(4, 2, num_shards=2).build()": [
        "LossScaleOptimizer._trackable_children",
        *["MultiOptimizer._lookup_dependency", "MultiOptimizer._trackable_children"]
        * hasattr(keras.optimizers, "MultiOptimizer"),
    ],
    "tf_ops.layers.KeyedEmbeddingBag(4, 2).build()": [
        "CheckpointPosition._restore_descendants",
        "Optimizer.apply",
        "tensorflow.python.eager.backprop_util.AggregateIndexedSlicesGradients",
    ],
    "tf_ops.layers.GroupedEmbeddingBag({}, {})": ["Model.quantize"],
    "tf_ops.layers.EmbeddingBag(4, 2, dtype='int8_from_float32').build()": [
        "Model.quantization_summary"
    ]
    * hasattr(keras.Model, "quantization_summary"),
    "tf_ops.layers.EmbeddingBag(4, 2, dtype='float16').build()": [
        "CheckpointPosition.gather_ops_or_named_saveables"
    ],
}


def test_the_import_patches_nothing_and_each_feature_only_what_it_needs():
    changes = json.loads(python("-c", WATCH, json.dumps(list(STEPS))).stdout)
    assert dict(zip(STEPS, changes, strict=True)) == STEPS


def test_the_docs_list_every_patch():
    page = (ROOT / "docs/keras.md").read_text()
    for patches in STEPS.values():
        assert [x for x in patches if f"`{x}`" not in page] == []


def counted(function, **options):
    """A `tf.function`, and a list that grows by one with each of its traces."""
    traces = []
    traced = tf.function(lambda x: traces.append(1) or function(x), autograph=False, **options)
    return traced, traces


def pool(ids):
    return tf_ops.embedding_bag([[1.0], [2.0]], ids)


def has_kernels(function, *arguments):
    graph = function.get_concrete_function(*arguments).graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return any(node.op.startswith("TfOps") for node in nodes)


def test_an_unrelated_function_is_traced_once_for_all_modes():
    double, traces = counted(lambda x: 2 * x)
    ids = tf.constant([[0]])
    tf.function(lambda x: pool(double(x)))(ids)
    tf.function(lambda x: pool(double(x)), jit_compile=True)(ids)
    with tf_ops.portable():
        tf.function(lambda x: pool(double(x)))(ids)
    assert len(traces) == 1


@pytest.mark.parametrize("portable_first", [False, True])
def test_a_caller_of_a_finished_trace_of_ours_is_kept_apart_too(portable_first):
    inner, traces = counted(pool)
    ids = tf.constant([[0]])
    # The second caller of each mode finds the trace of `inner` ready, and runs none of our code.
    first = tf.function(lambda x: inner(x))
    second = tf.function(lambda x: tf.cond(x[0, 0] >= 0, lambda: first(x), lambda: inner(x)))
    third = tf.function(lambda x: first(x))
    for is_portable in [portable_first, not portable_first] * 2:
        for caller in (first, second, third):
            check = tf_ops.portable()(has_kernels) if is_portable else has_kernels
            assert check(caller, ids) != is_portable
    assert len(traces) == 2


def test_a_plain_caller_does_not_get_the_compiled_trace_of_a_function_between():
    inner, bad = tf.function(pool), tf.constant([[2]])
    between = tf.function(lambda x: inner(x))
    for callee in (inner, between):
        assert np.isnan(tf.function(lambda x, f=callee: f(x), jit_compile=True)(bad)).all()
    with refuses("ids[0, 0] = 2 is not in [0, 2)"):
        between(bad)


def test_a_function_whose_gradient_alone_is_ours_is_kept_apart():
    @tf.function
    @tf.custom_gradient
    def double(x, ids):
        return 2 * x, lambda upstream: (upstream * pool(ids)[0], None)

    def gradient(x, ids):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = double(x, ids)
        return tape.gradient(y, x)

    x, bad = tf.ones([1]), tf.constant([[2]])
    assert np.isnan(tf.function(gradient, jit_compile=True)(x, bad)).all()
    with refuses("ids[0, 0] = 2 is not in [0, 2)"):
        tf.function(gradient)(x, bad)


def test_a_function_that_calls_a_compiled_one_of_ours_is_traced_once():
    outer, traces = counted(tf.function(pool, jit_compile=True))
    assert [outer(tf.constant([[i]])).numpy().item() for i in (0, 1)] == [1, 2]
    assert len(traces) == 1


@pytest.mark.parametrize("function", [pool, lambda x: 2 * x], ids=["ours", "unrelated"])
def test_traces_are_still_generalized_in_another_mode(function):
    traced, traces = counted(function, reduce_retracing=True)
    with tf_ops.portable():
        for length in range(1, 5):
            traced(tf.zeros([1, length], tf.int32))
    assert len(traces) == 2


def test_other_variables_restore_as_they_would_without_the_package(tmp_path):
    tf_ops.layers.EmbeddingBag(4, 2, dtype="float16").build()
    stored, other = (keras.Variable([[x]], dtype=y) for x, y in [(1, "int16"), (2.0, "float16")])
    path = tf.train.Checkpoint(x=stored).write(tmp_path / "checkpoint")
    with refuses("expected dtype half does not equal original dtype int16"):
        tf.train.Checkpoint(x=other).read(path)


def test_a_loss_scale_optimizer_around_a_stock_one_stays_stock():
    tf_ops.layers.EmbeddingBag(4, 2, num_shards=2).build()
    tf_ops.optimizers.SGD().build([tf.Variable(1.0)])
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD())
    optimizer.build([tf.Variable([[1.0]])])
    saved = tf.train.TrackableView(optimizer).descendants()
    assert [x for x in saved if type(x).__module__.startswith("tf_ops")] == []
    rows = tf.IndexedSlices(tf.ones([1, 1]), tf.constant([0]), tf.constant([9, 1]))

    def ops_of(check):
        graph = tf.function(lambda: check(optimizer, [rows])).get_concrete_function().graph
        return [op.type for op in graph.get_operations()]

    patched = keras.optimizers.LossScaleOptimizer.check_finite
    assert ops_of(patched) == ops_of(patched.__wrapped__)
