"""Every SIMD target of this machine, and other numbers of threads."""

import functools

import pytest

import tf_ops
from tests.support.processes import python

TARGETS = tf_ops.build_info()["simd_targets"]
NUMERICAL = ["embedding/test_bags", "embedding/test_gradients", "embedding/test_quantized"]
NUMERICAL += ["cross/test_cross", "unique/test_unique", "tokenize/test_tokenize"]
NUMERICAL += ["sequence/test_decode", "sequence/test_crf", "sequence/test_crf_precision"]
NUMERICAL += ["sequence/test_crf_inputs", "optimizers/test_updates"]


@pytest.mark.ci
@pytest.mark.parametrize(
    ("target", "threads"),
    [*((t, 1) for t in TARGETS[1:]), pytest.param(TARGETS[0], 8, marks=pytest.mark.long)],
)
def test_the_kernel_tests_pass(target, threads):
    files = [f"tests/{name}.py" for name in NUMERICAL]
    env = {"TF_OPS_SIMD": target, "TEST_THREADS": str(threads)}
    assert f"simd: {target}, threads: {threads}" in python("-m", "pytest", *files, env=env).stdout


# With any cap on memory, large results come from another allocator.
CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**40, 2**40))"


@functools.cache
def digest(threads, prelude=""):
    script = f"{prelude}\nimport runpy; runpy.run_module('tests.modes.digest', run_name='__main__')"
    return python("-c", script, threads).stdout.split()


@pytest.mark.parametrize(
    ("threads", "prelude"),
    [
        pytest.param(8, "", id="eight"),
        pytest.param(2, "", id="two", marks=pytest.mark.ci),
        pytest.param(2, CAP, id="capped", marks=pytest.mark.ci),
    ],
)
def test_results_have_the_same_bits_on_any_number_of_threads_and_under_a_cap(threads, prelude):
    assert digest(1) and digest(threads, prelude) == digest(1)


@pytest.mark.skipif(
    "AVX2" not in TARGETS, reason="needs targets with and without fused multiply-add"
)
def test_forcing_a_target_reaches_the_kernels():
    # (1 + 2^-12)^2 - 1 keeps its 2^-24 only if the product is not rounded first.
    script = """
import tf_ops
x = 1 + 2**-12
print(tf_ops.embedding_bag([[-1.0], [x]], [0, 1], [1.0, x]).numpy()[0] - 2**-11 == 2**-24)
"""
    for target, fused in (("avx2", "True"), ("SSE2", "False")):
        assert python("-c", script, env={"TF_OPS_SIMD": target}).stdout.strip() == fused


def test_an_unknown_target_is_refused():
    done = python("-c", "import tf_ops", env={"TF_OPS_SIMD": "MMX"}, check=False)
    assert f"TF_OPS_SIMD = 'MMX' is not one of this machine's targets: {TARGETS[0]}" in done.stderr
