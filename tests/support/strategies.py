"""Values, the rows that they stand in, and the forms in which a caller may hand them over."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

BFLOAT16 = tf.bfloat16.as_numpy_dtype
FLOAT_TYPES = [np.float32, np.float64, np.float16, BFLOAT16]
INTEGER_TYPES = [np.int32, np.int64, np.int8, np.int16, np.uint8, np.uint16, np.uint32, np.uint64]

float_types = st.sampled_from(FLOAT_TYPES)
index_types = st.sampled_from([np.int32, np.int64])
integer_types = st.sampled_from(INTEGER_TYPES)

# Sums and products of a few of these are exact in float32, and they often tie.
whole_numbers = st.integers(-4, 4)
quarters = st.sampled_from([1, 0, -1, 0.25, 0.5, 2, -0.75, 3])
# On either side of the vector widths.
widths = st.integers(1, 4) | st.sampled_from([7, 8, 9, 15, 16, 17, 33, 70])
# Short ones repeat. TensorFlow stores those of more than 22 bytes in another way.
byte_strings = st.sampled_from([b"", b"a", b"\0", b"a\0"]) | st.builds(
    bytes.__add__, st.sampled_from([b"", b"x" * 7, b"x" * 21, b"x" * 70]), st.binary(max_size=3)
)


def wide(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def optional(strategy):
    return st.none() | strategy


def now_and_then(rare, usual):
    return st.integers(0, 7).flatmap(lambda n: rare if n == 7 else usual)


def anything_of(dtype):
    """Any value that `dtype` holds, the extremes above all. `object` stands for strings."""
    if dtype is object:
        return byte_strings
    if dtype is np.bool_:
        return st.booleans()
    if dtype in INTEGER_TYPES:
        least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        return st.sampled_from([0, 1, least, most, most - 1]) | st.integers(least, most)
    size = np.dtype(dtype).itemsize
    any_bits = st.binary(min_size=size, max_size=size).map(lambda x: np.frombuffer(x, dtype)[0])
    return st.sampled_from([0.0, -0.0, 1.0, np.nan, np.inf, -np.inf]) | any_bits


@st.composite
def arrays(draw, dtype, shape, elements):
    """Drawing is slow, so a large array is a shuffle of a few drawn values."""
    size = int(np.prod(shape))
    count = min(size, 12)
    values = np.array(draw(st.lists(elements, min_size=count, max_size=count)), dtype)
    if size > count:
        values = np.random.default_rng(draw(st.integers(0, 2**16))).choice(values, size)
    return values.reshape(shape)


class Layout(NamedTuple):
    """For each axis, the length of each row along it. The first axis has one row."""

    lengths: tuple[tuple[int, ...], ...]

    @classmethod
    def dense(cls, shape):
        return cls(tuple((size,) * math.prod(shape[:axis]) for axis, size in enumerate(shape)))

    @property
    def rank(self):
        return len(self.lengths)

    @property
    def size(self):
        return sum(self.lengths[-1]) if self.lengths else 1

    @property
    def shape(self):
        """None where rows are uneven."""
        return tuple(max(x, default=0) if len(set(x)) < 2 else None for x in self.lengths)

    @property
    def outer(self):
        return Layout(self.lengths[:-1])

    def with_rows(self, lengths):
        return Layout((*self.lengths, tuple(lengths)))

    def rows(self, flat):
        """Cuts `flat` into the rows along the last axis."""
        splits = itertools.accumulate(self.lengths[-1], initial=0)
        return [flat[start:end] for start, end in itertools.pairwise(splits)]

    def nest(self, flat):
        flat = flat.tolist() if isinstance(flat, np.ndarray) else list(flat)
        return self.outer.nest(self.rows(flat)) if self.lengths else flat[0]


@st.composite
def layouts(draw, ranks, longest=5, rows=None):
    """Any axis may be empty, and any after the first uneven. `rows` fixes the first."""
    layout, rank = Layout(()), draw(st.sampled_from(ranks))
    for axis in range(rank):
        sizes = st.sampled_from([*range(1, (longest if axis == rank - 1 else 3) + 1), 0])
        if axis == 0 and rows is not None:
            sizes = st.just(rows)
        count = layout.size
        even = sizes.map(lambda size, count=count: [size] * count)
        layout = layout.with_rows(draw(even | st.lists(sizes, min_size=count, max_size=count)))
    return layout


def _strided(array):
    return np.stack([array, array], -1)[..., 0]


def _backwards(array):
    return np.flip(np.flip(array).copy()) if array.ndim else array


def _tensor(array):
    return tf.constant(array, tf.string if array.dtype == object else None)


_DENSE_FORMS = {
    "tensor": _tensor,
    "array": np.array,
    "strided array": _strided,
    "backwards array": _backwards,
    "column-major array": lambda array: np.array(array, order="F"),
    "variable": lambda array: tf.Variable(_tensor(array)),
}
# What TensorFlow makes of Python's own values.
_TYPES_OF_LISTS = (np.float32, np.int32, np.int64, np.bool_, object)


@st.composite
def dense_forms(draw, array, lists=True):
    forms = dict(_DENSE_FORMS)
    if lists and array.dtype in _TYPES_OF_LISTS and all(array.shape[:-1]):
        forms["lists"] = np.ndarray.tolist
    if lists and array.ndim > 1 and array.size and array.dtype in _TYPES_OF_LISTS:
        forms["list of arrays"] = list
    return forms[draw(st.sampled_from(list(forms)))](array)


@st.composite
def _ragged_forms(draw, layout, flat):
    """An even axis may be ragged, of uniform length, or part of the flat values."""
    splits_type = draw(index_types)
    x, shape = _tensor(flat), layout.shape
    for axis in reversed(range(1, layout.rank)):
        lengths = np.array(layout.lengths[axis], splits_type)
        ways = ["ragged"]
        if shape[axis] is not None:
            ways += ["uniform"] + ["dense"] * (axis > 1 and isinstance(x, tf.Tensor))
        way = draw(st.sampled_from(ways))
        if way == "dense":
            x = tf.reshape(x, [len(lengths), shape[axis], *x.shape[1:]])
        elif way == "uniform":
            length, count = (tf.constant(n, splits_type) for n in (shape[axis], len(lengths)))
            x = tf.RaggedTensor.from_uniform_row_length(x, length, count, validate=False)
        else:
            splits = tf.constant(np.cumsum([0, *lengths]), splits_type)
            x = tf.RaggedTensor.from_row_splits(x, splits, validate=False)
    return x


def _sparse(layout, flat):
    """With a gap before each entry."""
    outer = layout.shape[:-1]
    rows = zip(np.ndindex(outer), layout.lengths[-1], strict=True)
    indices = [(*row, 2 * i + 1) for row, length in rows for i in range(length)]
    shape = [*outer, 2 * max(layout.lengths[-1], default=0) + 1]
    return tf.SparseTensor(np.int64(indices).reshape(-1, layout.rank), _tensor(flat), shape)


def kinds(layout, sparse=False):
    """Which of dense, ragged and sparse can hold `layout`."""
    fits = {
        "dense": None not in layout.shape,
        "ragged": layout.rank > 1,
        "sparse": sparse and layout.rank > 0 and None not in layout.shape[:-1],
    }
    return st.sampled_from([kind for kind, does in fits.items() if does])


def forms(layout, flat, kind, lists=True):
    """The items `flat` in the rows of `layout`. Lists stand for dense and ragged tensors alike."""
    if kind == "sparse":
        return st.just(_sparse(layout, flat))
    if kind == "dense":
        return dense_forms(flat.reshape(layout.shape + flat.shape[1:]), lists)
    choices = [_ragged_forms(layout, flat)]
    # Lists with no row along the last axis do not show their rank.
    if lists and flat.dtype in _TYPES_OF_LISTS and layout.outer.size:
        choices.append(st.just(layout.nest(flat)))
    if lists and flat.dtype in _TYPES_OF_LISTS and flat.size:
        choices.append(st.just(layout.outer.nest(layout.rows(flat))))
    return st.one_of(choices)
