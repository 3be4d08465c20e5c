"""Lookups in tables that the kernels cannot reach."""

import pytest
import tensorflow as tf

import tf_ops
from tests.embedding.off_host import COMBINERS, TABLE
from tests.support.devices import STAND_IN_ENV, nodes_of, ops_without_gpu_kernel
from tests.support.processes import python
from tf_ops._runtime import _internals


@pytest.mark.ci
@pytest.mark.parametrize(
    "check",
    [
        "lookups_give_the_results_and_rows_of_the_kernels",
        "a_model_with_tables_on_two_devices_trains_and_exports",
        "xla_stays_off_for_a_table_that_it_could_not_reach",
        "a_keyed_table_stays_on_the_host",
        "a_quantized_table_is_pooled_there",
    ],
)
def test_on_a_stand_in_for_a_gpu(check):
    python("-m", "tests.embedding.off_host", check, env=STAND_IN_ENV)


@pytest.mark.parametrize("spec", [tf.TensorSpec, tf.RaggedTensorSpec])
@pytest.mark.parametrize(
    "kind",
    [
        *(pytest.param(x, marks=pytest.mark.ci) for x in ("bfloat16", 4)),
        *(pytest.param(x, marks=pytest.mark.long) for x in ("float16", "float32", "float64", 8)),
    ],
)
def test_lookups_read_only_their_rows_by_ops_that_a_gpu_has(kind, spec, monkeypatch):
    is_packed = isinstance(kind, int)
    table = tf_ops.quantize_table(TABLE, kind) if is_packed else tf.Variable(tf.cast(TABLE, kind))
    monkeypatch.setattr(_internals, "is_host", lambda device: False)  # The stand-in lacks bfloat16.

    def step(ids, values):
        weights = ids.with_values(values) if spec is tf.RaggedTensorSpec else values
        given = [None if x == "max" else weights for x in COMBINERS]
        with tf.GradientTape() as tape:
            tape.watch(values)
            arguments = [table] * len(given), [ids] * len(given), given
            pooled = tf_ops.grouped_embedding_bag(*arguments, combiner=COMBINERS, padding_id=0)
        pooled = [getattr(x, "values", x) for x in pooled]
        return pooled, tape.gradient(pooled, [values] if is_packed else [values, table])

    values = tf.TensorSpec([None] * (2 if spec is tf.TensorSpec else 1))
    traced = tf.function(step, autograph=False)
    graph = traced.get_concrete_function(spec([None, None], tf.int64), values).graph
    used = {x.op for x in nodes_of(graph)}
    assert "ResourceGather" in used
    assert [x for x in used if x.startswith(("TfOps", "ReadVariable"))] == []
    if tf.test.is_built_with_cuda():
        assert ops_without_gpu_kernel(graph) == []
