"""What a small input may ask for, what happens without memory, and sizes past int32."""

import json
import os

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.kernels.raw_calls import empty
from tests.support.helpers import raises, refuses
from tests.support.processes import ROOT, python
from tf_ops._build_facts import limits

CROSSES = ("inputs have 1000000000 crosses", "TF_OPS_MAX_CROSSES")
EMPTY = ("claims 1000000000 rows without values", "TF_OPS_MAX_EMPTY_ROWS")
REFUSALS = {
    **dict.fromkeys(["cross_hashed", "sparse_cross_hashed", "cross", "FeatureCross"], CROSSES),
    "crosses past int64": ("inputs have 1e+24 crosses", "TF_OPS_MAX_CROSSES"),
    "long values": ("would take up to 1000070000000 bytes", "TF_OPS_MAX_CROSS_BYTES"),
    "long separator": ("would take up to 1000064000000 bytes", "TF_OPS_MAX_CROSS_BYTES"),
    "sparse rows past int64": ("ids claims 1e+24 rows without values", "TF_OPS_MAX_EMPTY_ROWS"),
    **{f"sparse {x}": EMPTY for x in ["bags", "grouped bags", "sharded bags", "column"]},
    **{f"empty {x}": EMPTY for x in ["bags", "sharded bags", "column", "slices", "rows", "tags"]},
    **dict.fromkeys(["empty sequences", "steps without states"], EMPTY),
    "k": ("k = 10000000 asks for 1000000000 tags and scores", "TF_OPS_MAX_TOP_K_TAGS"),
}


def capped(*part, **env):
    return json.loads(python("-m", "tests.kernels.capped", *part, env=env).stdout.splitlines()[-1])


def test_an_explosion_is_refused_at_once_and_before_allocating():
    ends = capped("explosions")
    for name in ["many states", "many steps"]:  # In a batch without rows.
        assert ends.pop(name)[0] == "ok"
        message, seconds, _ = ends.pop(f"portable {name}")
        assert "empty scores would take 1000000000 places, more than the limit" in message
        assert seconds < 1
    assert len(ends) == 2 * len(REFUSALS)
    for name, (size, variable) in REFUSALS.items():
        for prefix, error in [
            ("", "ResourceExhaustedError"),
            ("portable ", "InvalidArgumentError"),
        ]:
            message, seconds, _ = ends[prefix + name]
            advice = f"more than the limit of {limits[variable]}; to raise it, set {variable}"
            assert message.startswith(error) and f"{size}, {advice}" in message, prefix + name
            assert seconds < 1, prefix + name


@pytest.mark.parametrize("part", ["shortages", "near_misses data", "near_misses address"])
def test_a_failed_allocation_is_a_prompt_error(part):
    for name, outcomes in capped(*part.split()).items():
        ends = [end.partition(":")[0] for end, _, _ in outcomes]
        assert set(ends) == {"ResourceExhaustedError", "ok"} and ends[-1] == "ok", name
        # TensorFlow's pool would sleep for ten seconds before it fails.
        assert max(clock for end, _, clock in outcomes if end != "ok") < 9, name


def test_raised_limits_leave_those_of_int32_and_of_memory():
    ends = capped("indices", **dict.fromkeys(limits, "1e15"))
    assert "the result has 2197000000 values, more than int32 row_splits can" in ends["cross"]
    assert "x has 2147483648 items, more than int32 can index; pass out_idx" in ends["unique"]
    assert "2147483648" in ends["top k"] and "int32 row_splits" in ends["top k"]
    assert "an output of shape [2856100000000] would take 22848.8 GB" in ends["memory"]


def test_a_limit_admits_its_own_size_and_no_more():
    script = """
import contextlib, tensorflow as tf, tf_ops
calls = [
    lambda n: tf_ops.cross_hashed([tf.zeros((n, 1), tf.int32)]),
    lambda n: tf_ops.cross([["x" * (n - 24)]]),
    lambda n: tf_ops.embedding_bag([[1.0]], tf.SparseTensor([[0, 0]], [0], [n + 1, 1])),
    lambda n: tf_ops.crf.decode_top_k(tf.zeros((1, 0, 1)), [[0.0]], n),
]
for mode in (contextlib.nullcontext, tf_ops.portable):
    for call, most in zip(calls, (30, 31, 32, 33)):
        for size in (most, most + 1):
            with mode(), contextlib.suppress(tf.errors.OpError):
                call(size)
                print(size)
"""
    env = dict(zip(limits, ["30", "31", "32", "33"], strict=True))
    assert python("-c", script, env=env).stdout.split() == [*env.values()] * 2


@pytest.mark.parametrize("value", ["0", "2.5", "1GB", "nan", "1e30"])
def test_a_limit_that_is_no_size_is_refused(value):
    done = python("-c", "import tf_ops", env={"TF_OPS_MAX_CROSSES": value}, check=False)
    assert f"TF_OPS_MAX_CROSSES = '{value}' is not a whole number in [1, 2^52]" in done.stderr


def test_the_docs_state_the_limits():
    page = (ROOT / "docs/promises.md").read_text()
    assert all(f"| `{variable}` | {value:,} |" in page for variable, value in limits.items())


def test_a_static_shape_past_int64_is_refused_before_it_can_abort_the_graph_optimizer():
    table, ids, scores = empty([0, 2**60], tf.float32), empty([2**20, 0], tf.int64), [2**40, 0, 2]
    for call in [
        lambda: tf_ops.embedding_bag(table, ids),
        lambda: tf_ops.grouped_embedding_bag([table], [ids]),
        lambda: tf_ops.crf.decode_top_k(empty(scores, tf.float32), tf.zeros((2, 2)), 2**30),
    ]:
        with raises(ValueError, "has more elements than int64 can count"):
            tf.function(call, autograph=False).get_concrete_function()


@pytest.mark.ci
def test_a_table_of_more_than_2_to_the_31_elements():
    rows, dim = 2**25 + 8, 64
    last, ids = rows - 1, [[rows - 1, 1], [2**25, 2**25]]
    if os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") < 12e9:
        pytest.skip("needs 12 GB of memory")
    table = tf.Variable(tf.zeros((rows, dim), tf.bfloat16))
    ramp = tf.cast(tf.range(dim), tf.bfloat16)
    fall = tf.IndexedSlices(-tf.stack([ramp, 2 * ramp]), tf.constant([last, 2**25]), [rows, dim])
    tf_ops.optimizers.SGD(1.0).apply([fall], [table])
    expected = np.outer([1, 4], np.arange(dim))

    weights = tf.ones((2, 2))
    with tf.GradientTape() as tape:
        tape.watch(weights)
        pooled = tf_ops.embedding_bag(table, ids, weights)
        greatest = tf_ops.embedding_bag(table, ids, combiner="max")
    np.testing.assert_array_equal(np.float32(pooled), expected)
    np.testing.assert_array_equal(np.float32(greatest), expected / [[1], [2]])
    for_table, for_weights = tape.gradient([pooled, greatest], [table, weights])
    assert set(for_table.indices.numpy()) == {1, 2**25, last}
    assert for_weights.numpy().tolist() == [[2016, 0], [4032, 4032]]

    packed = tf_ops.quantize_table(table)
    assert packed.data.shape.num_elements() > 2**31
    np.testing.assert_allclose(tf_ops.embedding_bag(packed, ids), expected, atol=0.5)
    with refuses(f"ids[0] = {rows} is not in [0, {rows})"):
        tf_ops.embedding_bag(table, [rows])
