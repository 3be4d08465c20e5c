"""Each rule on the rows of a gradient, in float64. `state` holds the slots, made on first use."""

import numpy as np


def summed(ids, values):
    rows, inverse = np.unique(ids, return_inverse=True)
    sums = np.zeros((len(rows), *np.shape(values)[1:]))
    np.add.at(sums, inverse, values)
    return rows, sums


def step(name, table, state, ids, values, learning_rate, weight_decay=0.0, **options):
    rows, g = summed(ids, values)
    state["t"] = state.get("t", 0) + 1

    def slot(key, start=0.0):
        return state.setdefault(key, np.full(table.shape, start))

    w = table[rows] * (1 - weight_decay * learning_rate)
    table[rows] = RULES[name](w, g, learning_rate, slot, rows, state["t"], **options)


def sgd(w, g, rate, slot, rows, t, momentum=0.0, nesterov=False):
    slot("m")[rows] = m = momentum * slot("m")[rows] - rate * g
    return w + (momentum * m - rate * g if nesterov else m)


def adagrad(w, g, rate, slot, rows, t, initial_accumulator_value=0.1, epsilon=1e-7, rowwise=False):
    h = slot("h", initial_accumulator_value)
    h[rows] += np.mean(g**2, axis=tuple(range(1, g.ndim)), keepdims=True) if rowwise else g**2
    return w - rate * g / np.sqrt(h[rows] + epsilon)


def adam(w, g, rate, slot, rows, t, beta_1=0.9, beta_2=0.999, epsilon=1e-7, amsgrad=False):
    slot("m")[rows] = m = beta_1 * slot("m")[rows] + (1 - beta_1) * g
    slot("v")[rows] = v = beta_2 * slot("v")[rows] + (1 - beta_2) * g**2
    if amsgrad:
        slot("most")[rows] = v = np.maximum(slot("most")[rows], v)
    return w - rate * np.sqrt(1 - beta_2**t) / (1 - beta_1**t) * m / (np.sqrt(v) + epsilon)


def ftrl(w, g, rate, slot, rows, t, learning_rate_power=-0.5, beta=0.0, **strengths):
    l1, l2, shrink = (
        strengths.get(f"{key}_regularization_strength", 0.0) for key in ("l1", "l2", "l2_shrinkage")
    )
    h, z = slot("h", 0.1), slot("z")
    before = h[rows] ** -learning_rate_power
    h[rows] += g**2
    after = h[rows] ** -learning_rate_power
    z[rows] += g + 2 * shrink * w - (after - before) / rate * w
    return -np.sign(z[rows]) * np.maximum(abs(z[rows]) - l1, 0) / ((after + beta) / rate + 2 * l2)


RULES = {
    "SGD": sgd,
    "Adagrad": adagrad,
    "RowwiseAdagrad": lambda *args, **options: adagrad(*args, rowwise=True, **options),
    "LazyAdam": adam,
    "Ftrl": ftrl,
}
