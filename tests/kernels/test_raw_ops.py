"""The ops called past the Python layer, as a SavedModel from elsewhere may call them.

TEST_ROUNDS=20 makes the random search twenty times as long, and TEST_SEED makes it another.
"""

import functools
import itertools
import os
import random

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import ops as framework

from tests.kernels.raw_calls import HUGE, OPS, RULES, Form, call, handle_or_tensor, valid_calls
from tests.kernels.raw_corruptions import allowed_types, corruptions, reshaped_together
from tests.kernels.raw_outcomes import check_calls, run_eagerly
from tests.support.deadline import deadline
from tests.support.helpers import refuses
from tests.support.process_memory import at_most_more

ROUNDS, SEED = int(os.environ.get("TEST_ROUNDS", 1)), os.environ.get("TEST_SEED", "0")

LAYOUTS = [Form(), Form(ragged=False, integer=tf.int32)]
NARROW_SPLITS = Form(integer=tf.int32)
TYPES = [
    Form(ragged, integer, real)
    for ragged, integer in ((True, tf.int32), (False, tf.int64))
    for real in (tf.half, tf.bfloat16, tf.float32, tf.float64)
]
SIZES = [
    Form(ragged, tf.int64, tf.float32, *sizes)
    for ragged in (True, False)
    for sizes in [(1, 1, 1, 1), *itertools.product([0, 3, HUGE], repeat=4)]
    if sizes.count(HUGE) <= (0 in sizes)
]

# These have so many inputs that their searches would take a minute of `make test`.
SLOW = {"AdmitKeys", "AssignKeys", "GroupedKeyedBag", "RemoveKeys", "UpdateKeyedTables"}
# Any tensor of strings is valid for this op.
REFUSES_NOTHING = {"FingerprintKeys"}

every_op = pytest.mark.parametrize("op", sorted(OPS))
every_op_in_its_tier = pytest.mark.parametrize(
    "op", [pytest.param(op, marks=[pytest.mark.ci] * (op in SLOW)) for op in sorted(OPS)]
)


@pytest.fixture(autouse=True)
def bounded():
    """A call that takes all the time or memory there is fails the run, and spares the machine."""
    with deadline(600 * ROUNDS), at_most_more(2**33):
        yield


@functools.cache
def calls_in(form):
    return valid_calls(form, RULES) if form.real == tf.float64 else valid_calls(form)


def calls_of(op, *forms):
    return [arguments for form in forms for name, arguments in calls_in(form) if name == op]


@every_op
def test_every_op_has_valid_calls_in_every_layout_and_type(op):
    assert calls_of(op, Form()), "tests/kernels/raw_calls.py needs a call of this op"
    outcomes = check_calls(op, calls_of(op, *LAYOUTS, *TYPES), most_graphs=2)
    assert [x.error for x in outcomes if x.error] == []


@every_op
def test_every_op_has_a_gradient_or_declares_none(op):
    framework._gradient_registry.lookup(OPS[op].name)


def types_in(op, arguments):
    """Pairs of a type attribute's name and a type that the call gives it."""
    for argument in OPS[op].input_arg:
        for x in tf.nest.flatten(arguments[argument.name]):
            yield argument.type_attr or argument.type_list_attr, handle_or_tensor(x).dtype
    for name, value in arguments.items():
        yield from ((name, x) for x in tf.nest.flatten(value) if isinstance(x, tf.DType))


def differs_by_form(name, value, form):
    """Attributes and variables do not, so they are corrupted in the first form only."""
    if form == NARROW_SPLITS:
        return name == "row_splits"
    return all(isinstance(x, tf.Tensor) for x in tf.nest.flatten(value))


@every_op_in_its_tier
def test_each_wrong_argument_gives_a_result_or_a_clear_error(op):
    calls = []
    for form in (*LAYOUTS, NARROW_SPLITS):
        for valid in calls_of(op, form):
            for name, values in corruptions(op, valid).items():
                assert values, name
                if form == Form() or differs_by_form(name, valid.get(name), form):
                    calls += [{**valid, name: value} for value in values]
    outcomes = check_calls(op, calls, most_graphs=4 * ROUNDS)
    refusals = [x for x in outcomes if isinstance(x.error, tf.errors.InvalidArgumentError)]
    assert bool(refusals) != (op in REFUSES_NOTHING)

    succeeded = [x for x, outcome in zip(calls, outcomes, strict=True) if not outcome.error]
    working = {pair for x in succeeded + calls_of(op, *TYPES) for pair in types_in(op, x)}
    typed = [x for x in OPS[op].attr if x.type in ("type", "list(type)")]
    assert {(x.name, dtype) for x in typed for dtype in allowed_types(x)} <= working


@every_op_in_its_tier
def test_arguments_that_are_wrong_together_give_a_result_or_a_clear_error(op):
    calls = calls_of(op, *SIZES)
    calls += [x for valid in calls_of(op, *LAYOUTS) for x in reshaped_together(valid)]
    assert not all(x.error for x in check_calls(op, calls, most_graphs=2 * ROUNDS))


@every_op_in_its_tier
def test_random_combinations_give_a_result_or_a_clear_error(op):
    rng, calls = random.Random(op + SEED), []
    for forms in [TYPES, SIZES] * 2 * ROUNDS:
        base = rng.choice(calls_of(op, rng.choice(forms)))
        wrong = corruptions(op, base)
        # Most corruptions are refused at once, and would hide what the others do.
        mild = {
            name: [x for x in sample(rng, values, 12) if not run_eagerly(op, {**base, name: x})[0]]
            for name, values in wrong.items()
        }
        for _ in range(50):
            first, *others = sample(rng, list(wrong), rng.randint(2, 3))
            changes = {name: rng.choice(mild[name] or wrong[name]) for name in others}
            calls.append({**base, **changes, first: rng.choice(wrong[first])})
    outcomes = check_calls(op, calls, most_graphs=2 * ROUNDS)
    assert any(x.error for x in outcomes) != (op in REFUSES_NOTHING)


def sample(rng, items, most):
    return rng.sample(items, min(most, len(items)))


@pytest.mark.parametrize(
    ("op", "changes", "message"),
    [
        ("EmbeddingBag", {"params": np.ones(3, "f")}, "params must have rank 2, but has shape [3]"),
        (
            "EmbeddingBag",
            {"weights": [np.ones(2, "f")]},
            "weights must have shape [6], but has shape [2]",
        ),
        (
            "EmbeddingBag",
            {"weights": [np.ones(6)]},
            "weights must be float for a table of float, but are double",
        ),
        ("EmbeddingBag", {"row_splits": [np.int64([])]}, "ids.row_splits is empty"),
        ("EmbeddingBag", {"combiner": "max"}, 'combiner "max" takes no weights'),
        ("ResourceEmbeddingBag", {"dtype": tf.half}, "params is a table of float, not half"),
        (
            "EmbeddingBagDots",
            {"gradient": np.ones((5, 4), "f")},
            "gradient must have shape [2, 4], but has shape [5, 4]",
        ),
        ("FindKeys", {"padding_keys": [0]}, "padding_keys must be a list of 2, but has 1"),
        ("AdmitKeys", {"counts": []}, "counts must be a list of 1, but has 0"),
        (
            "AdmitKeys",
            {"min_counts": [1, 5]},
            "counts must have shape [3, 3], but has shape [3, 2]",
        ),
        ("AdmitKeys", {"num_shards": [1, 0]}, "num_shards[1] = 0 is not in [1, 2^31)"),
        ("AdmitKeys", {"distributions": ["normal", "x"]}, 'there is no distribution "x"'),
        ("AssignKeys", {"keys": [1]}, "vectors must have shape [1, 4], but has shape [2, 4]"),
        ("RemoveKeys", {"max_age": [1]}, "max_age must have rank 0, but has shape [1]"),
        ("GroupedKeyedBag", {"padding_ids": [-1, 0, -1]}, "padding_ids must all be -1"),
        ("UpdateKeyedTables", {"claimed_tables": [0, 2]}, "claimed_tables[1] = 2 is no table's"),
        ("Cross", {"is_ragged": [True, True]}, "is_ragged describes 2 columns, 2 of them ragged"),
        ("Unique", {"axis": [1]}, "axis = [1] must be one axis in [-1, 1)"),
        (
            "TokenizeFromLabels",
            {"strings": ["a"]},
            "labels must have a row for each string, but has [2] rows",
        ),
        ("ConstrainedDecode", {"mask": [[True]]}, "mask must have shape [6], but has shape [1]"),
        (
            "ConstrainedDecode",
            {"start_and_end": "no"},
            "allowed_transitions has shape [5, 5], but 4 states need",
        ),
    ],
)
def test_kernels_name_the_argument_and_the_value(op, changes, message):
    with refuses(message):
        call(op, {**calls_of(op, Form())[0], **changes})
