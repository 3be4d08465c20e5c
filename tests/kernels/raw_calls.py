"""Valid calls of every registered op, past the Python layer, in any sizes, layout and types.

An argument is an attribute's value, a tensor, a variable in place of its handle, or a list.
"""

import dataclasses
import math
import re

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client import pywrap_tf_session as c_api

from tf_ops._runtime._library import _kernels

OPS = {
    op.name.removeprefix("TfOps"): op
    for op in OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList())).op
    if op.name.startswith("TfOps")
}

# These ops write the variables that they are given.
WRITERS = {"AdmitKeys", "AssignKeys", "RemoveKeys"} | {x for x in OPS if not OPS[x].output_arg}

# An axis of this size exists only in a tensor that another axis leaves empty.
HUGE = 2**50

# The numbers of slots and of settings.
RULES = {"sgd": (0, 0), "momentum": (1, 1), "nesterov": (1, 1), "adagrad": (1, 1)}
RULES |= {"rowwise": (1, 1), "adam": (2, 3), "amsgrad": (3, 3), "ftrl": (2, 5)}


def call(op, arguments):
    """Gives the outputs as a flat list."""
    function = getattr(_kernels, "tf_ops" + re.sub("(?=[A-Z])", "_", op).lower())
    outputs = function(**replace_tensors(arguments, handle_or_tensor))
    return [x for x in tf.nest.flatten(outputs) if isinstance(x, tf.Tensor)]


def tensors_in(arguments):
    lists = (x if isinstance(x, list) else [x] for x in arguments.values())
    return [x for items in lists for x in items if isinstance(x, tf.Tensor | tf.Variable)]


def replace_tensors(arguments, replace):
    def convert(value):
        if isinstance(value, list):
            return list(map(convert, value))
        return replace(value) if isinstance(value, tf.Tensor | tf.Variable) else value

    return {key: convert(value) for key, value in arguments.items()}


def handle_or_tensor(value):
    return value.handle if isinstance(value, tf.Variable) else value


def contents(tensor):
    """Compares equal only for the same type, shape and bits."""
    shape = tuple(tensor.shape)
    if 0 in shape:  # NumPy refuses some empty shapes.
        return tensor.dtype, shape, b""
    array = np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
    return tensor.dtype, shape, array.tolist() if array.dtype == object else array.tobytes()


def empty(shape, dtype):
    return tf.reshape(tf.constant([], dtype), tf.constant(list(shape), tf.int64))


@dataclasses.dataclass(frozen=True)
class Form:
    """What the arguments of a call agree on."""

    ragged: bool = True
    integer: tf.DType = tf.int64
    real: tf.DType = tf.float32
    rows: int = 2
    steps: int = 3  # In a row; the mean, if ragged.
    width: int = 4  # Of a table, and the number of states.
    table_rows: int = 5


class _Arrays:
    """Seeded contents for a form. What would hold a HUGE number of values is left empty."""

    def __init__(self, form):
        self.form, self.rng = form, np.random.default_rng(0)
        self.wide = tf.float64 if form.real == tf.float64 else tf.float32
        self.items = (form.rows * form.steps,) if form.ragged else (form.rows, form.steps)
        self.lengths = np.full(form.rows % HUGE, form.steps % HUGE)
        if form.ragged and self.lengths.sum() and form.rows > 1:
            self.lengths[:2] += [-1, 1]
        self.splits = [self.exactly(np.cumsum([0, *self.lengths]))] if form.ragged else []

    def draw(self, shape, dtype, values):
        if math.prod(shape) >= HUGE:
            shape = [size % HUGE for size in shape]
        return empty(shape, dtype) if 0 in shape else tf.cast(values(shape), dtype)

    def exactly(self, numbers):
        return tf.constant(numbers, self.form.integer)

    def integers(self, shape, below, dtype=None):
        dtype = dtype or self.form.integer
        return self.draw(shape, dtype, lambda x: self.rng.integers(max(below, 1), size=x))

    def floats(self, *shape, dtype=None):
        return self.draw(shape, dtype or self.wide, self.rng.random)

    def mostly_true(self, *shape):
        return self.draw(shape, tf.bool, lambda x: self.rng.random(x) < 0.95)

    def allowed(self, *shape):
        """Forbids only the last state, here and there, which no tag names."""
        last = self.form.width - 1
        return self.draw(
            shape, tf.bool, lambda x: (self.rng.random(x) < 0.5) | (np.arange(x[-1]) != last)
        )

    def words(self, *shape):
        """Some are too long to lie within a tstring."""
        numbers = self.integers(shape, self.form.table_rows % HUGE)
        short = tf.as_string(numbers)
        if 0 in numbers.shape:
            return short
        return tf.where(numbers % 2 == 0, short, tf.as_string(numbers, width=30))

    def keys(self, *shape):
        """Of the tables of `keyed_state`, which hold some and lack others."""
        return self.integers(shape, self.form.table_rows % HUGE + 2, tf.int64)

    def keyed_state(self):
        """The variables of a table after three steps. Its last row is vacant."""
        rows = self.form.table_rows % HUGE
        is_held = np.arange(rows) < rows - 1
        size = int(is_held.sum())
        state = {
            "table_keys": np.arange(rows) * is_held,
            "last_used": np.where(is_held, np.arange(rows) % 4, -1),
            "is_new": np.int8(np.arange(rows) % 2),
            "counters": np.int64([size, size, 0, 0, 3, 0, 0 if size else -1, 7]),
        }
        return {name: tf.Variable(x) for name, x in state.items()}

    def keyed_states(self, count):
        states = [self.keyed_state() for _ in range(count)]
        return {name: [x[name] for x in states] for name in states[0]}


def _layout_calls(form, make):
    rows = np.repeat(np.arange(len(make.lengths)), make.lengths)
    indices = tf.constant(np.stack([rows, np.arange(len(rows)) - np.searchsorted(rows, rows)], 1))
    dense_shape = tf.constant([form.rows, form.steps + 1], tf.int64)
    yield "SparseToRowSplits", {"indices": indices, "dense_shape": dense_shape}
    yield "RowSplitsToSparse", {"row_splits": make.exactly(np.cumsum([0, *make.lengths]))}
    layout = make.integers(make.items, 9)
    same = {"actual": layout, "expected": layout + 0}
    yield "MatchLayout", {**same, "then": make.words(2), "message": "ids"}


def _table_calls(form, make):
    table = make.floats(form.table_rows, form.width, dtype=form.real)
    variable = tf.Variable(table)
    gradient = make.floats(form.rows, form.width, dtype=form.real)
    ids, weights = make.integers(make.items, form.table_rows), [make.floats(*make.items)]
    winners = [make.integers((form.rows, form.width), form.steps, tf.int64)]
    table_shape = make.exactly([form.table_rows, form.width])

    bags = {"ids": ids, "row_splits": make.splits, "padding_id": [0]}
    mean = {**bags, "weights": weights, "combiner": "mean"}
    greatest = {**bags, "weights": [], "combiner": "max"}
    dots = {**bags, "gradient": gradient, "out_type": make.wide}
    handle = {"params": variable, "dtype": form.real}
    yield "EmbeddingBag", {"params": table, **mean}
    yield "EmbeddingBagDots", {"params": table, **dots}
    yield "EmbeddingBagWinners", {"params": table, **bags}
    yield "ResourceEmbeddingBag", {**handle, **mean, "combiner": "sum"}
    yield "ResourceEmbeddingBagDots", {"params": variable, **dots}
    yield "ResourceEmbeddingBagWinners", {**handle, **bags}
    backward = {"gradient": gradient, "params_shape": table_shape}
    yield "EmbeddingBagGrad", {**backward, **mean, "winners": []}
    yield "EmbeddingBagGrad", {**backward, **greatest, "winners": winners}
    yield "QuantizeTable", {"params": table, "dtype": form.real, "bits": 4}
    yield "QuantizeTable", handle

    dense_ids = make.integers((form.rows, form.steps), form.table_rows)
    group = {
        "ids": [ids, dense_ids, dense_ids],
        "row_splits": make.splits,
        "weights": weights,
        "is_ragged": [form.ragged, False, False],
        "is_weighted": [True, False, False],
        "is_padded": [False, True, False],
        "padding_ids": [0, 1, 0],
        "combiners": ["sqrtn", "max", "sum"],
        "names": ["a", "b", "c"],
        "values_names": ["", "", ""],
    }
    # Small bytes make the scale and the offset of each row finite.
    packed = make.integers((form.table_rows, form.width + 8), 64, tf.uint8)
    tables = {"params": [table, variable, packed], "dtypes": [form.real, form.real, tf.float32]}
    yield "GroupedEmbeddingBag", {**group, **tables, "bits": [0, 0, 8], "dims": [0, 0, form.width]}
    rows = [
        tf.cast(x, tf.int64) if 0 not in x.shape else empty(x.shape, tf.int64) for x in group["ids"]
    ]
    keyed = {"ids": rows, "keys": [rows[0], make.keys(*rows[1].shape), rows[2]]}
    keyed |= {"is_padded": [True] * 3, "padding_ids": [-1] * 3}
    keyed |= {"bits": [0, 0, 8], "dims": [0, 0, form.width]}
    keyed["table_keys"] = [make.keyed_state()["table_keys"]] * 3
    yield "GroupedKeyedBag", {**group, **tables, **keyed}
    floats = {"params": [table, variable, table], "dtypes": [form.real] * 3, "dtype": form.real}
    floats |= {"bits": [0] * 3, "dims": [0] * 3, "widths": [form.width] * 3}
    if form.real == tf.float32:
        floats |= {**tables, "bits": [0, 0, 8], "dims": [0, 0, form.width]}
    yield "GroupedEmbeddingBagConcat", {**group, **floats}
    backward = {key: [value] * 3 for key, value in backward.items()}
    yield "GroupedEmbeddingBagGrad", {**group, **backward, "winners": winners}


def _update_calls(form, make, rules):
    count = form.rows * form.steps
    repeated = {"ids": make.integers([count], form.table_rows)}
    repeated["gradient"] = make.floats(count, form.width)
    yield "SumRows", {**repeated, "num_rows": tf.constant(form.table_rows, tf.int64)}

    shape, count = (form.table_rows, form.width), min(form.rows, form.table_rows)
    step = {
        "params": tf.Variable(make.floats(*shape, dtype=form.real)),
        "ids": make.exactly(np.arange(count % HUGE)),
        "gradient": make.floats(count, form.width),
        "learning_rate": make.floats(),
        "weight_decay": make.floats(dtype=tf.float64),
        "steps_before": make.exactly(3),
    }
    pooled = [make.floats(form.rows, n * form.width, dtype=form.real) for n in (1, 2)]
    bags = [make.integers(x, form.table_rows) for x in (make.items, (form.rows, form.steps))]
    lookups = {
        "gradient": [*pooled, repeated["gradient"]],
        "ids": [*bags, repeated["ids"]],
        "row_splits": make.splits,
        "weights": [make.floats(*make.items)],
        "weight_decays": make.floats(2, dtype=tf.float64),
        "seeds": [0, 1],
        "tables": [0, 0, 1],
        "columns": [0, form.width, -1],
        "is_ragged": [form.ragged, False, False],
        "is_weighted": [True, False, False],
        "is_padded": [False, True, False],
        "padding_ids": [0, 1, 0],
        "combiners": ["sqrtn", "mean", "sum"],
        "names": ["a", "b", "c"],
        "values_names": ["", "", ""],
    }
    for rule in rules:
        slots, settings = RULES[rule]
        slot_shape = shape[:1] if rule == "rowwise" else shape
        state = {"slots": [tf.Variable(make.floats(*slot_shape)) for _ in range(slots)]}
        state["settings"] = make.floats(settings, dtype=tf.float64)
        yield "UpdateRows", {**step, **state, "rule": rule}
        joint = {key: step[key] for key in ("learning_rate", "steps_before")} | lookups
        joint["params"] = [tf.Variable(step["params"]) for _ in range(2)]
        joint["slots"] = [tf.Variable(make.floats(*slot_shape)) for _ in range(2 * slots)]
        joint |= {"settings": state["settings"], "rule": rule}
        yield "UpdateTables", joint
        if rule in ("rowwise", "amsgrad", "sgd"):  # The keys add the same to every rule.
            yield "UpdateKeyedTables", {**joint, **_keyed_update(form, make, slots)}


def _keyed_update(form, make, slots):
    shape, claims = (form.table_rows, form.width), [make.items, (form.rows,)]
    averages = [tf.Variable(make.floats(*shape, dtype=form.real)) for _ in range(2 * form.ragged)]
    return {
        **make.keyed_states(2),
        "averages": averages,
        "slot_starts": make.floats(slots, dtype=tf.float64),
        "claimed_rows": [make.keys(*x) for x in claims],
        "claimed_keys": [make.keys(*x) for x in claims],
        "claimed_tables": [1, 0],
    }


def _key_calls(form, make):
    yield "FingerprintKeys", {"strings": make.words(*make.items)}
    states, keys = make.keyed_states(2), [make.keys(*make.items), make.keys(form.rows)]
    batches = {"keys": keys, "is_padded": [False, True], "padding_keys": [0, 1]}
    yield "FindKeys", {**batches, **{x: states[x] for x in ("table_keys", "counters")}}

    def floats(rows):
        return make.floats(rows, form.width, dtype=form.real)

    def packed(rows):
        return make.integers((rows, form.width), 64, tf.uint8)

    admission = {
        "params": [tf.Variable(floats(form.table_rows)) for _ in keys],
        "counts": [tf.Variable(tf.zeros([3, 2], tf.int64))],
        "keeps_step": [tf.constant(True), tf.constant(False)],
        "occurrences": [make.keys(*x.shape) for x in keys if form.ragged],
        "offsets_and_scales": make.floats(2, 2, dtype=tf.float64),
        "min_counts": [1, 3],
        "num_shards": [1, 2],
        "distributions": ["truncated_normal", "uniform"],
    }
    yield "AdmitKeys", {**batches, **states, **admission}

    # One form has a quantized table in place of its floats.
    draw = packed if form.real == tf.half and form.ragged else floats
    edit = {"params": tf.Variable(draw(form.table_rows)), **make.keyed_state(), "keys": keys[1]}
    edit["keeps_step"] = tf.constant(form.ragged)
    yield "AssignKeys", {**edit, "vectors": draw(form.rows)}
    yield "RemoveKeys", {**edit, "max_age": tf.constant(3, tf.int64)}


def _value_calls(form, make):
    numbers, words = make.integers(make.items, form.table_rows), make.words(*make.items)
    columns = {"values": [make.words(form.rows), numbers], "is_ragged": [False, form.ragged]}
    columns["row_splits"] = make.splits
    yield "Cross", {**columns, "separator": tf.constant("_")}
    yield "CrossHashed", {**columns, "num_buckets": 7, "hash_key": 1}

    counted = {"with_counts": True, "with_indices": True, "out_idx": form.integer}
    yield "Unique", {"x": words, "amounts": [make.integers(make.items, 9)], **counted}
    slices = make.floats(form.rows, form.steps, form.width, dtype=form.real)
    yield "Unique", {"x": slices, "amounts": [], "axis": [0 if form.ragged else -2], **counted}
    yield "UniquePerRow", {"x": numbers if form.ragged else words, "row_splits": make.splits}

    strings = tf.constant([("aé中" * n)[:n] for n in make.lengths], tf.string)
    text = {"strings": strings, "row_splits": make.splits}
    text["force_split_at_break_character"] = tf.constant(True)
    yield "TokenizeFromLogits", {**text, "logits": make.floats(*make.items, 2)}
    labels = tf.cast(make.mostly_true(*make.items), form.integer)
    yield "TokenizeFromLabels", {**text, "labels": labels}


def _sequence_calls(form, make):
    states, bounded = form.width, form.width + 1
    scores, tags = make.floats(*make.items, states), make.integers(make.items, states - 1)
    free = {"scores": scores, "row_splits": make.splits}
    free |= {"lengths": [], "mask": [], "allowed_transitions": []}
    limited = {
        **free,
        "lengths": [make.exactly(np.maximum(make.lengths - 1, 0))],
        "mask": [make.mostly_true(*make.items)],
        "allowed_transitions": [make.allowed(*[bounded if states < HUGE else 0] * 2)],
    }
    transitions = make.floats(states, states)
    yield "ConstrainedDecode", {**limited, "transition_weights": [transitions]}
    greedy = {"method": "greedy", "use_log_space": False, "packed": False}
    yield "ConstrainedDecode", {**free, "transition_weights": [], **greedy}

    # Each op takes the limits in one layout, and goes without them in the other.
    free |= {"transitions": transitions, "allowed_tags": []}
    limited |= {"transitions": transitions, "allowed_tags": [make.allowed(*make.items, states)]}
    forward, backward = (limited, free) if form.ragged else (free, limited)
    target = {"tags": [tags], "normalize": True}
    yield "CrfScore", {**forward, **target}
    yield "CrfScoreGrad", {**backward, **target, "gradient": make.floats(form.rows)}
    yield "CrfMarginals", forward
    yield "CrfMarginalsGrad", {**backward, "gradient": scores}
    yield "CrfDecode", {**forward, "k": [make.exactly(3)]}
    yield "CrfDecode", {**backward, "k": []}

    scheme = {"roles": make.integers([states], 32, tf.int64)}
    scheme["types"] = make.integers([states], 2, tf.int64)
    yield "TagSpans", {"tags": tags, "row_splits": make.splits, **scheme}

    # These are the roles of I and B in IOB1. Exactly the steps that count have a tag.
    labels = np.arange(states if states < HUGE else 0)
    scheme = {"roles": np.where(labels % 2, 29, 15), "types": labels // 2}
    scheme = {key: tf.constant(x, tf.int64) for key, x in scheme.items()}
    tagged = tf.where(limited["mask"][0], tags, -1) if tags.shape.num_elements() else tags
    whole = {"lengths": [make.exactly(make.lengths)], "tags": tagged}
    yield "CrfSpanProbabilities", {**limited, **whole, **scheme}


def valid_calls(form, rules=("adam", "rowwise")):
    """Pairs of an op's name and its arguments. A size of 0 or HUGE makes some of them invalid."""
    make = _Arrays(form)
    return [
        *_layout_calls(form, make),
        *_table_calls(form, make),
        *_update_calls(form, make, rules),
        *_value_calls(form, make),
        *_sequence_calls(form, make),
        *_key_calls(form, make),
    ]
