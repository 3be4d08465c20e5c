"""Wrong values for each input and attribute that an op's definition names."""

import collections
import functools

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from tests.kernels.raw_calls import HUGE, OPS, empty, replace_tensors, tensors_in
from tests.support.helpers import with_true_as

SHAPES = [(), (0,), (1,), (7,), (0, 0), (2, 0), (0, 2), (2, 2), (2, 3, 2), (1, 1, 1, 1)]
SHAPES += [(HUGE, 0), (0, HUGE), (1, HUGE, 0), (HUGE, 0, HUGE), (0, HUGE, HUGE)]
# 2**32 + 1 is a valid 1 to code that narrows it.
INTEGERS = [-1, 0, 1, 9, 2**31 - 1, -(2**31), 2**32 + 1, HUGE, 2**63 - 1, -(2**63)]
FLOATS = [np.nan, np.inf, -np.inf, -1, 3e38]
STRINGS = [b"", b"\xff\xc3", b"a\0 b", b"\xf0\x9f", "é".encode() * 40]
TEXTS = ["", "max", "[", "%s%n"]
ANY_TYPE = [tf.bool, tf.uint8, tf.int32, tf.bfloat16, tf.float64, tf.complex64, tf.string]


def _inferred_attributes(op):
    """Those that follow from the types and the number of the inputs."""
    inputs = OPS[op].input_arg
    return {name for x in inputs for name in (x.type_attr, x.type_list_attr, x.number_attr) if name}


def allowed_types(attribute):
    return list(map(tf.as_dtype, attribute.allowed_values.list.type)) or ANY_TYPE


def corruptions(op, arguments):
    """For each argument that the op takes, the values to try in its place."""
    attributes = {attribute.name: attribute for attribute in OPS[op].attr}
    wrong = {}
    for argument in OPS[op].input_arg:
        type_name = argument.type_attr or argument.type_list_attr
        dtypes = allowed_types(attributes[type_name]) if type_name else [tf.as_dtype(argument.type)]
        value, for_one = arguments[argument.name], functools.partial(_inputs, dtypes=dtypes)
        if isinstance(value, list):
            # An optional input that the call goes without gets a first element.
            extra = _handles() if tf.resource in dtypes else [_cast(tf.range(2), dtypes[0])]
            wrong[argument.name] = list(_lists(value, for_one, extra[:1]))
        else:
            wrong[argument.name] = for_one(value)
    for name in sorted(attributes.keys() - _inferred_attributes(op)):
        wrong[name] = _attributes(attributes[name], arguments.get(name))
    return wrong


def reshaped_together(arguments):
    """Tensors that must agree in shape still do, so that the checks after that one are reached."""
    shapes = collections.Counter(tuple(x.shape) for x in tensors_in(arguments))

    def reshape(old, new):
        def replace(x):
            if tuple(x.shape) != old:
                return x
            return tf.Variable(_resized(x, new)) if isinstance(x, tf.Variable) else _resized(x, new)

        return replace_tensors(arguments, replace)

    return [reshape(old, new) for old, count in shapes.items() if count > 1 for new in SHAPES]


def _lists(items, for_one, extra):
    yield from ([*items, x] for x in items[:1] or extra)
    yield from (items[:count] for count in {0, len(items) - 1} if items)
    for i, item in enumerate(items):
        yield from ([*items[:i], wrong, *items[i + 1 :]] for wrong in for_one(item))
    if len(items) > 1:
        yield from (items[::-1], items[:1] * len(items))


def _attributes(attribute, value):
    """`value` is None where the call leaves the default."""
    kind = attribute.type.removeprefix("list(").removesuffix(")")
    choices = {
        "bool": [False, True],
        "int": INTEGERS,
        "string": [x.decode() for x in attribute.allowed_values.list.s] + TEXTS,
        "type": [*allowed_types(attribute), tf.complex128],
    }[kind]

    def others(item):
        return [choice for choice in choices if choice != item]

    return others(value) if kind == attribute.type else list(_lists(value or [], others, choices))


def _inputs(value, dtypes):
    handles = _handles() if tf.resource in dtypes else []
    if isinstance(value, tf.Variable):
        not_scalars = [tf.stack([value.handle] * count) for count in (1, 2)]
        return [*handles, *not_scalars, *_variables_like(value)]
    retyped = [_cast(value, dtype) for dtype in dtypes if dtype not in (value.dtype, tf.resource)]
    return [*_reshaped(value), *_with_extremes(value), *retyped, *handles]


def _cast(tensor, dtype):
    if 0 in tensor.shape:
        return empty(tensor.shape, dtype)
    if tensor.dtype == tf.string:
        tensor = tf.strings.length(tensor)
    return (
        tf.as_string(tf.cast(tensor, tf.float32)) if dtype == tf.string else tf.cast(tensor, dtype)
    )


def _array(tensor):
    dtype = tensor.dtype.as_numpy_dtype
    return np.array(tensor.numpy() if 0 not in tensor.shape else [], dtype)


def _resized(tensor, shape):
    if 0 in shape:
        return empty(shape, tensor.dtype)
    values = _cast(tf.range(2), tensor.dtype) if 0 in tensor.shape else tensor
    return tf.constant(np.resize(_array(values), shape), tensor.dtype)


def _reshaped(tensor):
    shape = tuple(tensor.shape)
    off_by_one = [
        (*shape[:axis], size + change, *shape[axis + 1 :])
        for axis, size in enumerate(shape)
        for change in (-1, 1)
        if size > 0
    ]
    return [_resized(tensor, x) for x in dict.fromkeys([*SHAPES, *off_by_one, (*shape, 1)])]


def _with_extremes(tensor):
    """At the first, a middle and the last place, and everywhere."""
    array, dtype = _array(tensor), tensor.dtype
    if dtype.is_bool and array.size:
        yield from (with_true_as(byte, array) for byte in (2, 255))
    if dtype.is_integer:
        extremes = [x for x in [*INTEGERS, 255] if dtype.min <= x <= dtype.max]
    else:
        extremes = FLOATS if dtype.is_floating else STRINGS if dtype == tf.string else [False]
    places = sorted({0, array.size // 2, array.size - 1}) if dtype.is_integer else [0]
    for place in [*places, slice(None)][: array.size]:
        for extreme in extremes:
            changed = array.copy()
            with np.errstate(over="ignore"):
                changed.flat[place] = extreme
            yield tf.constant(changed, dtype)


def _variables_like(variable):
    value = variable.read_value()
    others = [_cast(value, x) for x in (tf.half, tf.float64, tf.int32, tf.uint8, tf.string)]
    # Such variables are the state of a keyed table, whose contents can be corrupt too.
    corrupt = _with_extremes(value) if value.dtype in (tf.int8, tf.int64) else []
    return [tf.Variable(x) for x in (*others, *_reshaped(value), *corrupt)]


@functools.cache
def _handles():
    """Of no variable that can be read: never created, never assigned, destroyed, another kind."""

    def variable(name):
        return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[5, 4], shared_name=name)

    destroyed = variable("destroyed")
    tf.raw_ops.AssignVariableOp(resource=destroyed, value=tf.ones([5, 4]))
    tf.raw_ops.DestroyResourceOp(resource=destroyed)
    lookup = {"key_dtype": tf.int64, "value_dtype": tf.int64}
    return [
        variable("absent"),
        variable(context.anonymous_name()),
        destroyed,
        tf.raw_ops.HashTableV2(**lookup, shared_name="named table"),
        tf.raw_ops.AnonymousHashTable(**lookup),
    ]
