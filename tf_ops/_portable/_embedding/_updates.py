"""The optimizers' step on the rows of a sparse gradient: see cc/lib/embedding/update.h.

Under XLA the number of rows cannot shrink as repeats are summed. The last id is then repeated to
fill the spare places, with gradients of zero.
"""

from typing import Any

import tensorflow as tf

from tf_ops._portable._tensors._rows import previous
from tf_ops._runtime import _internals, _library
from tf_ops._tensors._checks import checked, flat, shape_of, with_shape

LEAST_FTRL_RATE = 2.0**-63


def runs_of(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The order that sorts `ids`, and the run of each sorted id. No id may be negative."""
    negated, order = tf.math.top_k(-ids, tf.size(ids))
    ascending = -negated
    return order, tf.cumsum(tf.cast(ascending != previous(ascending), tf.int32)) - 1


def sum_rows(
    ids: tf.Tensor, gradient: tf.Tensor, num_rows: Any, ids_name: str
) -> tuple[tf.Tensor, tf.Tensor]:
    given = flat(tf.cast(with_shape(ids_name, ids, "the rows", shape_of(gradient)[:1]), tf.int64))
    num_rows = tf.convert_to_tensor(num_rows, tf.int64)
    inside = tf.clip_by_value(given, 0, tf.maximum(num_rows - 1, 0))
    gradient = checked(
        gradient,
        (given < 0) | (given >= num_rows),
        lambda i: (f"{ids_name}[", i, "] = ", given[i], " is not in [0, ", num_rows, ")"),
    )
    with tf.control_dependencies([gradient]):  # The optimizer waits for the ids before it writes.
        order, run = runs_of(inside)
    ascending, count = tf.gather(inside, order), tf.size(given)
    sums = tf.math.unsorted_segment_sum(tf.gather(gradient, order), run, count)
    if _library.is_compiling():
        rows = tf.math.unsorted_segment_max(ascending, run, count)
        rows = tf.gather(rows, tf.minimum(tf.range(count), tf.reduce_max(run)))
    else:  # A GPU has no segment maximum of int64.
        firsts = tf.where(ascending != previous(ascending))[:, 0]
        rows, sums = tf.gather(ascending, firsts), tf.gather(sums, tf.gather(run, firsts))
    return tf.cast(rows, ids.dtype), sums


def without_spares(ids: tf.Tensor) -> tf.Tensor:
    """Under XLA, gives each spare place an id that is no row, because a scatter skips those."""
    if not _library.is_compiling():
        return ids
    return tf.where(ids == previous(ids), tf.constant(ids.dtype.max, ids.dtype), ids)


def update_rows(
    params: tf.Tensor,
    slots: list[tf.Tensor],
    ids: tf.Tensor,
    gradient: tf.Tensor,
    settings: tf.Tensor,
    learning_rate: tf.Tensor,
    weight_decay: tf.Tensor,
    steps_before: tf.Tensor,
    *,
    rule: str,
    seed: int,
) -> None:
    ids = without_spares(ids)
    stored, *state = (
        tf.raw_ops.ResourceGather(resource=x, indices=ids, dtype=_internals.variable_dtype(x))
        for x in (params, *slots)
    )
    rate, w = tf.cast(learning_rate, tf.float64), tf.cast(stored, gradient.dtype)
    decay = tf.cast(weight_decay * rate, w.dtype)
    w = tf.where(decay == 0, w, w - w * decay)
    step = tf.cast(steps_before, tf.float64) + 1
    w, *state = _apply(rule, w, gradient, state, settings, rate, step)
    if stored.dtype.size == 2:
        w = _rounded_at_random(w, stored.dtype, _noise(ids, shape_of(w), seed, steps_before))
    for handle, rows in zip((params, *slots), (w, *state), strict=True):
        tf.raw_ops.ResourceScatterUpdate(resource=handle, indices=ids, updates=rows)


def _apply(
    rule: str,
    w: tf.Tensor,
    g: tf.Tensor,
    state: list[tf.Tensor],
    settings: tf.Tensor,
    rate: tf.Tensor,
    step: tf.Tensor,
) -> list[tf.Tensor]:
    """The new weights, and then the new slots."""

    def narrow(x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x, w.dtype)

    r = narrow(rate)
    if rule == "sgd":
        return [w - r * g]
    if rule in ("momentum", "nesterov"):
        mu = narrow(settings[0])
        m = mu * state[0] - r * g
        return [w + (m if rule == "momentum" else mu * m - r * g), m]
    if rule in ("adagrad", "rowwise"):
        squares, h = g * g, state[0]
        if rule == "rowwise":  # The slot has the shape of the table, or one value for each row.
            squares = tf.reduce_mean(squares, list(range(1, w.shape.rank)), keepdims=True)
            h = tf.reshape(h, tf.shape(squares)) if h.shape.rank == 1 else h
        h += squares
        return [w - r * g / tf.sqrt(h + narrow(settings[0])), tf.reshape(h, tf.shape(state[0]))]
    if rule in ("adam", "amsgrad"):
        b1, b2, epsilon = tf.unstack(settings, 3)
        m = state[0] + (g - state[0]) * narrow(1 - b1)
        v = state[1] + (g * g - state[1]) * narrow(1 - b2)
        moments = [m, v, *(tf.where(u > v, u, v) for u in state[2:])]
        r = narrow(rate * tf.sqrt(1 - b2**step) / (1 - b1**step))
        return [w - m * r / (tf.sqrt(moments[-1]) + narrow(epsilon)), *moments]
    power, l1, l2, shrink, beta = tf.unstack(narrow(settings), 5)
    h = state[0] + g * g
    before, after = (tf.where(power == -0.5, tf.sqrt(x), x**-power) for x in (state[0], h))
    z = state[1] + (g + 2 * shrink * w - (after - before) / r * w)
    moved = (tf.sign(z) * l1 - z) / ((after + beta) / r + 2 * l2)
    after_step = [tf.where(tf.abs(z) <= l1, tf.zeros_like(w), moved), h, z]
    rests = tf.abs(rate) < LEAST_FTRL_RATE
    return [tf.where(rests, old, new) for old, new in zip((w, *state), after_step, strict=True)]


def _top_half(x: tf.Tensor) -> tf.Tensor:
    """The upper half of the bits. The mask is needed because few ops take unsigned types."""
    bits = 4 * x.dtype.size
    return tf.bitwise.right_shift(x, bits) & (2**bits - 1)


def _noise(ids: tf.Tensor, shape: tf.Tensor, seed: int, steps_before: tf.Tensor) -> tf.Tensor:
    """The kernel's 16 random bits for each value of the rows."""

    def mixed(x: tf.Tensor, multiplier: int) -> tf.Tensor:
        for _ in range(2):
            x = (x ^ _top_half(x)) * multiplier
        return x

    def scrambled(x: tf.Tensor) -> tf.Tensor:
        x = mixed(x, 0x9E3779B97F4A7C15 - 2**64)
        return x ^ _top_half(x)

    key = scrambled(scrambled(tf.constant(seed, tf.int64)) + tf.cast(steps_before, tf.int64))
    keys = scrambled(key + tf.cast(ids, tf.int64))[:, None] + tf.range(tf.reduce_prod(shape[1:]))
    return tf.reshape(_top_half(mixed(tf.cast(keys, tf.int32), 0x9E3779B1 - 2**32)), shape)


def _rounded_at_random(x: tf.Tensor, dtype: tf.DType, noise: tf.Tensor) -> tf.Tensor:
    """Adds noise to the bits that `dtype` lacks, and drops them."""
    # Subnormal float16 numbers are spaced like those just above the least normal one.
    dropped, least_normal = (13, 2.0**-14) if dtype == tf.float16 else (16, 0.0)
    lift = tf.where(tf.abs(x) < least_normal, least_normal, 0.0)
    bits = tf.bitcast(tf.abs(x) + lift, tf.int32) + tf.bitwise.right_shift(noise, 16 - dropped)
    size = tf.bitcast(bits & -(2**dropped), tf.float32) - lift
    rounded = tf.where(tf.bitcast(x, tf.int32) < 0, -size, size)
    return tf.cast(tf.where(tf.math.is_nan(x), x, rounded), dtype)
