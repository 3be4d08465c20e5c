"""Private TensorFlow and Keras interfaces stand in one module, and losing one costs one feature."""

import ast
import re
import sys
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import raises
from tests.support.processes import python
from tf_ops._runtime import _internals

PACKAGE = Path(tf_ops.__file__).parent
HOME = "_runtime/_internals.py"
OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}


def own_names(trees):
    """What the package defines itself. That includes the hooks which its subclasses override."""
    names = set(OF_NAMED_TUPLES) | {path.stem for path in PACKAGE.rglob("*")}
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
                names.add(node.attr)
    return names


def names_in(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Attribute):
        return [node.attr, ast.unparse(node)]
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
        return [x.value for x in node.args[1:2] if isinstance(x, ast.Constant)]
    return []


def private_uses(sources):
    trees = {path: ast.parse(source) for path, source in sources.items() if path != HOME}
    own = own_names(trees.values())

    def is_private(name):
        if name.startswith(("tensorflow.python", "tensorflow.core", "tf.python", "keras.src")):
            return True
        is_foreign = name.isidentifier() and name[0] == "_" and name not in own
        is_plain = name.endswith("__") or name.startswith("_tf_ops_")
        return name == "__internal__" or (is_foreign and not is_plain)

    return {
        f"{path}: {name}"
        for path, tree in trees.items()
        for node in ast.walk(tree)
        for name in filter(is_private, names_in(node))
    }


def test_they_are_all_in_one_module():
    sources = {x.relative_to(PACKAGE).as_posix(): x.read_text() for x in PACKAGE.rglob("*.py")}
    assert HOME in sources
    assert private_uses(sources) == set()


@pytest.mark.parametrize(
    "line",
    [
        "import tensorflow.python.ops",
        "from tensorflow import python",
        "from keras.src.utils import tracking",
        "keras.src.backend",
        "tf.__internal__.CompositeTensor",
        "self._trainable_variables",
        "tensor._keras_mask = None",
        "getattr(variable, '_primary', None)",
    ],
)
def test_a_use_elsewhere_is_found(line):
    assert private_uses({"x.py": line})


def test_every_private_step_that_the_optimizers_override_is_listed():
    ours = vars(tf_ops.optimizers.SGD.__bases__[0])
    overridden = {x for x in ours if x[0] == "_" != x[1] and hasattr(keras.optimizers.Optimizer, x)}
    of_checkpoints = set(dir(tf.Module))
    assert overridden - of_checkpoints == set(_internals.OPTIMIZER_STEPS)


def test_every_private_method_that_a_class_overrides_is_named_there():
    modules = [x for name, x in sys.modules.items() if name.startswith("tf_ops.")]
    classes = {x for module in modules for x in vars(module).values() if isinstance(x, type)}
    overridden = {
        name
        for cls in classes
        for base in cls.__mro__
        if cls.__module__.startswith("tf_ops") and base.__module__.startswith(("tensorf", "keras"))
        for name in vars(cls).keys() & vars(base).keys()
        if re.match("_(?!_|abc_|api_export|keras_api_|tf_api_)", name)
    }
    assert overridden >= {*_internals.HOOKS, *_internals.OPTIMIZER_STEPS}
    assert overridden - set(re.findall(r"\w+", (PACKAGE / HOME).read_text())) == set()


def test_shards_refuse_a_tensorflow_that_would_leave_them_out_of_checkpoints(monkeypatch):
    monkeypatch.delattr(_internals.Trackable, "_gather_saveables_for_checkpoint")
    tf_ops.layers.EmbeddingBag(4, 2).build()
    with raises(RuntimeError, "relies on Trackable._gather_saveables_for_checkpoint"):
        tf_ops.layers.EmbeddingBag(4, 2, num_shards=2).build()


def test_an_optimizer_refuses_a_keras_that_would_skip_its_steps(monkeypatch):
    for base in keras.optimizers.Optimizer.__mro__:
        if "_backend_update_step" in vars(base):
            monkeypatch.delattr(base, "_backend_update_step")
    with raises(RuntimeError, "relies on Optimizer._backend_update_step"):
        tf_ops.optimizers.SGD().build([tf.Variable(1.0)])


RENAMED = """
import sys, warnings
import keras, tensorflow as tf
from tensorflow.python.framework import auto_control_deps_utils

sys.modules["tensorflow.python.ops.parallel_for.pfor"] = None
sys.modules["tensorflow.python.training.saving.saveable_object"] = None
sys.modules["tensorflow.core.function.polymorphism.function_cache"] = None
sys.modules["tensorflow.python.checkpoint.restore"] = None
del auto_control_deps_utils.register_read_only_resource_op
del keras.optimizers.LossScaleOptimizer.check_finite
import tf_ops

table = tf.Variable([[1.0], [2.0]])
with warnings.catch_warnings(record=True) as caught:
    tf_ops.optimizers.SGD(1.0).apply([tf.IndexedSlices(tf.ones([1, 1]), tf.constant([0]))], [table])
print(tf.function(tf_ops.embedding_bag)(table, [[0, 1]]).numpy().item())
print(*(x.message for x in caught))
sharded = tf_ops.layers.EmbeddingBag(4, 2, num_shards=2)
sharded.build()
for feature in (
    tf_ops.portable().__enter__,
    lambda: tf.function(tf_ops.embedding_bag, jit_compile=True)(table, [[0]]),
    tf_ops.layers.EmbeddingBag(4, 2, dtype="float16").build,
    lambda: tf.train.Checkpoint(layer=sharded).write(sys.argv[1]),
):
    try:
        feature()
    except RuntimeError as error:
        print(error)
"""


def test_a_name_that_is_gone_disables_its_feature_and_nothing_else(tmp_path):
    pooled, *messages = python("-c", RENAMED, tmp_path / "checkpoint").stdout.splitlines()
    assert pooled == "2.0"
    names = [
        "check_finite",
        "FunctionCache",
        "FunctionCache",
        "CheckpointPosition",
        "saveable_object",
    ]
    for name, message in zip(names, messages, strict=True):
        assert "this feature of tf_ops relies on" in message and name in message
