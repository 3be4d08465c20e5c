"""Under XLA, no loop of the CRF does work for all steps at each step."""

import re

import pytest
import tensorflow as tf

from tests.support.helpers import assert_close, raises, with_gradients
from tf_ops import crf

pytestmark = pytest.mark.ci

ARGUMENTS = tf.reshape(tf.sin(tf.range(600.0)), [2, 100, 3]), tf.eye(3)


def compiled(function):
    return tf.function(function, jit_compile=True, autograph=False)


@pytest.mark.parametrize("function", [crf.log_partition, crf.marginals])
def test_no_loop_copies_all_steps(function):
    program = compiled(with_gradients(function)).experimental_get_compiler_ir(*ARGUMENTS)
    parts = re.finditer(r"^%?(\S+) \(.*?^}", text := program("optimized_hlo"), re.S | re.M)
    parts = {part[1]: part[0] for part in parts}
    bodies = "".join(parts[name] for name in re.findall(r"body=%?([^\s,]+)", text))
    # The loops have one step more than the scores.
    all_steps = r"= f\d+\[101,\S* "
    assert re.search(all_steps, bodies)
    assert not re.findall(all_steps + r"(?:copy|add|broadcast)\(", bodies)


def test_a_gradient_that_is_traced_outside_of_xla_has_the_same_loops():
    outside = tf.function(with_gradients(compiled(crf.log_partition)), autograph=False)
    library = outside.get_concrete_function(*ARGUMENTS).graph.as_graph_def().library
    ops = {node.op for function in library.function for node in function.node_def}
    assert "TensorListPushBack" in ops and "TensorListSetItem" not in ops
    assert_close(outside(*ARGUMENTS), with_gradients(crf.log_partition)(*ARGUMENTS))


def test_second_derivatives_are_refused_under_xla():
    first = with_gradients(crf.log_partition)
    with raises(NotImplementedError, "recompute_grad"):
        compiled(with_gradients(lambda *x: first(*x)[1]))(*ARGUMENTS)
