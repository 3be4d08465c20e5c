"""The ops called past the Python layer, as a SavedModel from elsewhere may call them."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import ops as framework

from tests.helpers import refuses
from tf_ops._library import _kernels as ops

TABLE, GRADIENT = np.ones((5, 3), np.float32), np.ones((2, 3), np.float32)
SPLITS, IDS = np.int64([0, 1, 3]), np.int64([1, 4, 1])
BAGS = {"ids": IDS, "row_splits": [SPLITS], "padding_id": [0]}
WEIGHTS = {"weights": [np.ones(3, np.float32)], "combiner": "mean"}
HANDLE = {"params": (VARIABLE := tf.Variable(TABLE)).handle, "dtype": tf.float32}
DOTS = {**BAGS, "gradient": GRADIENT, "out_type": tf.float32}
GRAD = {**BAGS, "gradient": GRADIENT, "params_shape": np.int64([5, 3])}
GROUP = {
    "ids": [IDS, IDS.reshape(1, 3)],
    "row_splits": [SPLITS],
    "weights": WEIGHTS["weights"],
    "is_ragged": [True, False],
    "is_weighted": [True, False],
    "is_padded": [False, True],
    "padding_ids": [0, 4],
    "combiners": ["mean", "max"],
    "names": ["a", "b"],
    "values_names": ["", ""],
}
GROUP_TABLES = {"params": [np.zeros((5, 10), np.uint8), VARIABLE.handle], "bits": [4, 0]}
GROUP_TABLES |= {"dims": [3, 0], "dtypes": [tf.float32] * 2}
GROUP_GRAD = {"gradient": [GRADIENT, GRADIENT[:1]], "winners": [np.int64([[0, 2, -1]])]}
GROUP_GRAD["params_shape"] = [GRAD["params_shape"]] * 2
TRAINED = [tf.Variable(x) for x in (TABLE, TABLE, TABLE, TABLE[:, 0])]
UPDATE = {"params": TRAINED[0].handle, "ids": np.int64([1, 4]), "gradient": GRADIENT, "seed": 1}
UPDATE |= {"learning_rate": np.array(0.1), "weight_decay": np.array(0.1)}
UPDATE |= {"steps_before": np.array(3)}
ADAM = {"rule": "adam", "slots": [x.handle for x in TRAINED[1:3]], "settings": np.full(3, 0.5)}
ROWWISE = {"rule": "rowwise", "slots": [TRAINED[3].handle], "settings": np.ones(1)}
COLUMNS = {"values": [IDS, np.array([b"a", b"b"], object)], "row_splits": [SPLITS]}
COLUMNS["is_ragged"] = [True, False]
TEXT = {"strings": np.array([b"a", b"bc"], object), "row_splits": [SPLITS]}
TEXT["force_split_at_break_character"] = np.array(True)
DECODE = {
    "scores": np.ones((3, 2), np.float32),
    "row_splits": [SPLITS],
    "lengths": [np.int64([1, 1])],
    "mask": [np.ones(3, bool)],
    "allowed_transitions": [np.ones((3, 3), bool)],
    "transition_weights": [np.ones((2, 2), np.float32)],
}
CRF = {
    **DECODE,
    "transitions": np.ones((3, 3), np.float32),
    "allowed_tags": [np.ones((3, 2), bool)],
}
del CRF["transition_weights"]
TARGET = {"tags": [np.int64([0, 1, 0])], "normalize": True}

# A valid call of each op.
CALLS = [
    (
        "sparse_to_row_splits",
        {"indices": np.int64([[0, 1], [1, 0]]), "dense_shape": np.int64([2, 2])},
    ),
    ("row_splits_to_sparse", {"row_splits": SPLITS}),
    ("match_layout", {"actual": SPLITS, "expected": SPLITS, "then": IDS, "message": "x"}),
    ("embedding_bag", {"params": TABLE, **BAGS, **WEIGHTS}),
    ("resource_embedding_bag", {**HANDLE, **BAGS, **WEIGHTS}),
    ("embedding_bag_dots", {"params": TABLE, **DOTS}),
    ("resource_embedding_bag_dots", {"params": VARIABLE.handle, **DOTS}),
    ("embedding_bag_winners", {"params": TABLE, **BAGS}),
    ("resource_embedding_bag_winners", {**HANDLE, **BAGS}),
    ("embedding_bag_grad", {**GRAD, **WEIGHTS, "winners": []}),
    (
        "embedding_bag_grad",
        {**GRAD, "weights": [], "combiner": "max", "winners": [np.int64(GRADIENT)]},
    ),
    ("grouped_embedding_bag", {**GROUP, **GROUP_TABLES}),
    ("grouped_embedding_bag_grad", {**GROUP, **GROUP_GRAD}),
    ("quantize_table", {"params": TABLE, "dtype": tf.float32, "bits": 4}),
    ("quantize_table", {**HANDLE, "bits": 8}),
    ("sum_rows", {"ids": IDS, "gradient": TABLE[:3], "num_rows": np.array(5)}),
    ("update_rows", {**UPDATE, **ADAM}),
    ("update_rows", {**UPDATE, **ROWWISE}),
    ("cross", {**COLUMNS, "separator": np.array(b"_", object)}),
    ("cross_hashed", {**COLUMNS, "num_buckets": 7, "hash_key": 1}),
    ("unique", {"x": TABLE, "amounts": [np.ones(5, int)], "axis": [0], "with_counts": True}),
    ("unique", {"x": TEXT["strings"], "amounts": [SPLITS[1:]], "with_counts": True}),
    ("unique_per_row", {"x": IDS, "row_splits": [SPLITS]}),
    ("tokenize_from_logits", {**TEXT, "logits": np.ones((3, 2), np.float32)}),
    ("tokenize_from_labels", {**TEXT, "labels": IDS}),
    ("constrained_decode", DECODE),
    ("constrained_decode", {**DECODE, "method": "greedy", "use_log_space": False, "packed": False}),
    ("crf_score", {**CRF, **TARGET}),
    ("crf_score_grad", {**CRF, **TARGET, "gradient": np.ones(2, np.float32)}),
    ("crf_marginals", CRF),
    ("crf_marginals_grad", {**CRF, "gradient": CRF["scores"]}),
    ("crf_decode", {**CRF, "k": [np.array(3)]}),
    (
        "tag_spans",
        {"tags": IDS, "row_splits": [SPLITS], "roles": np.full(5, 15), "types": np.zeros(5, int)},
    ),
]

SHAPES = [(), (0,), (1,), (7,), (0, 0), (2, 0), (0, 2), (2, 2), (2, 3, 2), (1, 1, 1, 1)]
SHAPES += [(2**50, 0), (0, 2**50), (1, 2**50, 0), (2**25, 0, 2**25)]
NUMBERS = [-1, 0, 2, 9, 2**50, 2**63 - 1, -(2**63)]


def op_names():
    return {name.removeprefix("tf_ops_") for name in dir(ops) if name.startswith("tf_ops_")} - {
        name.removeprefix("tf_ops_") for name in dir(ops) if name.endswith("_eager_fallback")
    }


def corruptions(value):
    if isinstance(value, list):
        yield from ([], value * 2)
        for i, item in enumerate(value):
            yield from ([*value[:i], bad, *value[i + 1 :]] for bad in corruptions(item))
    elif isinstance(value, np.ndarray):
        for shape in SHAPES:
            yield (
                tf.zeros(shape, tf.constant(value).dtype) if 0 in shape else np.resize(value, shape)
            )
        extremes = {"i": NUMBERS, "f": [np.nan, np.inf, -np.inf, -1]}.get(value.dtype.kind, [])
        for index in np.ndindex(value.shape):
            for number in extremes:
                changed = value.copy()
                changed[index] = number
                yield changed
        if value.dtype == np.float32:
            yield value.astype(np.float64)
    elif isinstance(value, tf.DType):
        yield from (tf.float16, tf.float64)
    elif isinstance(value, tf.Tensor):
        yield from (tf.stack([value] * 2), *(other.handle for other in OTHER_VARIABLES))
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield from NUMBERS
    else:
        yield from ("", "max", "nonsense")


OTHER_VARIABLES = [tf.Variable(x) for x in (["not a table"], 1.0, TABLE[:2], np.float64(TABLE))]


def test_every_op_has_a_call_here():
    assert op_names() == {name for name, _ in CALLS}


@pytest.mark.parametrize("name", sorted(op_names()))
def test_every_op_has_a_gradient_or_declares_none(name):
    framework._gradient_registry.lookup("TfOps" + name.title().replace("_", ""))


@pytest.mark.parametrize("traced", [False, True], ids=["kernel", "shape function"])
@pytest.mark.parametrize(("name", "valid"), CALLS, ids=[name for name, _ in CALLS])
def test_corrupt_arguments_give_a_result_or_an_error(name, valid, traced):
    op = getattr(ops, f"tf_ops_{name}")
    op(**valid)
    calls = []
    for key, value in valid.items():
        for base in (valid, {**valid, "row_splits": []})[
            : 1 + isinstance(valid.get("row_splits"), list)
        ]:
            calls += [{**base, key: bad} for bad in corruptions(value)]

    def count_errors():
        errors = 0
        for arguments in calls:
            try:
                op(**arguments)
            except (tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError):
                errors += 1
            except (TypeError, ValueError):  # From the op's definition or its shape function.
                errors += 1
        assert errors > 0 or traced

    if traced:
        tf.function(count_errors, autograph=False).get_concrete_function()
    else:
        count_errors()


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        (
            "embedding_bag",
            {"params": IDS.astype(np.float32)},
            "params must have rank 2, but has shape [3]",
        ),
        (
            "embedding_bag",
            {"weights": [np.ones(2, np.float32)]},
            "weights must have shape [3], but has shape [2]",
        ),
        (
            "embedding_bag",
            {"weights": [np.ones(3)]},
            "weights must be float for a table of float, but are double",
        ),
        ("embedding_bag", {"row_splits": [np.int64([])]}, "ids.row_splits is empty"),
        ("embedding_bag", {"combiner": "max"}, 'combiner "max" takes no weights'),
        (
            "resource_embedding_bag",
            {"dtype": tf.float16},
            "params is a variable of float, not half",
        ),
        (
            "embedding_bag_dots",
            {"gradient": TABLE},
            "gradient must have shape [2, 3], but has shape [5, 3]",
        ),
        ("cross", {"is_ragged": [True, True]}, "is_ragged describes 2 columns, 2 of them ragged"),
        ("unique", {"axis": [2]}, "axis = [2] must be one axis in [-2, 2)"),
        (
            "tokenize_from_labels",
            {"strings": ["a"]},
            "labels must have a row for each string, but has [2] rows",
        ),
        ("constrained_decode", {"mask": [[True]]}, "mask must have shape [3], but has shape [1]"),
        (
            "constrained_decode",
            {"start_and_end": "no"},
            "allowed_transitions has shape [3, 3], but 2 states need",
        ),
    ],
)
def test_kernels_name_the_argument_and_the_value(name, changes, message):
    valid = next(arguments for op, arguments in CALLS if op == name)
    with refuses(message):
        getattr(ops, f"tf_ops_{name}")(**{**valid, **changes})
