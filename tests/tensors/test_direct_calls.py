"""Small eager calls take a shortcut, which must give what the ordinary path gives."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import ragged, to_lists
from tf_ops._runtime import _direct

TABLE = tf.reshape(tf.range(12.0), [4, 3])
IDS, WEIGHTS = tf.constant([[1, 3], [0, 0]]), tf.constant([[2.0, 3.0], [4.0, 5.0]])
COLUMNS = [ragged([[1, 2], [3]]), tf.constant([["a"], ["b"]]), ragged([[4], [5, 6]]).to_sparse()]
CALLS = {
    "tensor": lambda: tf_ops.embedding_bag(TABLE, IDS, WEIGHTS, combiner="mean"),
    "variable": lambda: tf_ops.embedding_bag(tf.Variable(TABLE), IDS, combiner="max", padding_id=3),
    "unique": lambda: tuple(tf_ops.unique(IDS)),
    "unique_all": lambda: tuple(tf_ops.unique_all(IDS, tf.int64)),
    "cross": lambda: tf_ops.cross_hashed(COLUMNS, 1000, hash_key=2**63 + 1),
    "sparse": lambda: tf_ops.sparse_cross_hashed(COLUMNS, 1000),
}


@pytest.fixture
def shortcuts(monkeypatch):
    """Whether each attempt at the shortcut ran its op."""
    ran, run = [], _direct.run

    def watched(*arguments):
        outputs = run(*arguments)
        ran.append(outputs is not None)
        return outputs

    monkeypatch.setattr(_direct, "run", watched)
    return ran


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("recorder", [tf.GradientTape, tf_ops.portable])
def test_the_shortcut_is_taken_only_where_nothing_records_and_changes_nothing(
    name, recorder, shortcuts
):
    direct = CALLS[name]()
    assert set(shortcuts) == {True}
    shortcuts.clear()
    with recorder():
        ordinary = CALLS[name]()
    assert not any(shortcuts)
    assert to_lists(direct) == to_lists(ordinary)
    for a, b in zip(tf.nest.flatten(direct), tf.nest.flatten(ordinary), strict=True):
        assert tf.type_spec_from_value(a) == tf.type_spec_from_value(b)
        assert not isinstance(a, tf.SparseTensor) or vars(a).keys() == vars(b).keys()


def test_recomputed_gradients_find_the_table():
    table = tf.Variable(TABLE)
    with tf.GradientTape() as tape:
        pooled = tf.recompute_grad(lambda w: tf_ops.embedding_bag(table, IDS, w))(WEIGHTS)
    gradient = tf.convert_to_tensor(tape.gradient(pooled, table))
    np.testing.assert_array_equal(gradient[:, 0], [9, 2, 0, 3])


def test_a_check_of_numerics_sees_the_op():
    table = TABLE * np.nan
    tf.debugging.enable_check_numerics()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="TfOpsEmbeddingBag"):
            tf_ops.embedding_bag(table, IDS)
    finally:
        tf.debugging.disable_check_numerics()
