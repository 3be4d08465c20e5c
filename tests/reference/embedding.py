import numpy as np


def pool(table, bags, weights=None, combiner="sum", padding_id=None):
    """`bags` and `weights` are lists of lists. Computes in float64."""
    table = np.asarray(table, np.float64)
    out = np.zeros((len(bags), table.shape[1]))
    for b, bag in enumerate(bags):
        kept = [i for i, id_ in enumerate(bag) if id_ != padding_id]
        if not kept:
            continue
        rows = table[[bag[i] for i in kept]]
        if combiner == "max":
            out[b] = rows.max(axis=0)
            continue
        w = np.array([1.0 if weights is None else weights[b][i] for i in kept], np.float64)
        divisor = {"sum": 1, "mean": w.sum(), "sqrtn": np.sqrt((w * w).sum())}[combiner]
        out[b] = w @ rows / divisor if divisor != 0 else w @ rows * 0  # A NaN stays.
    return out


def finite_differences(function, x, step=1e-6):
    """The gradient of a scalar function at the float64 array `x`."""
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        delta = np.zeros_like(x)
        delta[index] = step
        gradient[index] = (function(x + delta) - function(x - delta)) / (2 * step)
    return gradient


def unpack(data, dim, bits):
    """The codes, scales and offsets of quantized rows, by the documented format."""
    data = np.asarray(data)
    codes, ends = data[:, :-8], data[:, -8:].copy().view("<f4").astype(np.float64)
    if bits == 4:
        codes = np.hstack([codes & 15, codes >> 4])[:, :dim]
    return codes, ends[:, :1], ends[:, 1:]


def dequantize(table):
    codes, scales, offsets = unpack(table.data.numpy(), table.dim, table.bits)
    return codes * scales + offsets


def pool_gradients(table, bags, weights, combiner, padding_id, cotangent):
    """The gradients of `sum(pool(...) * cotangent)`: for the table, and for the flat weights."""
    table = np.asarray(table, np.float64)
    pooled = pool(table, bags, weights, combiner, padding_id)
    for_table, for_weights = np.zeros_like(table), []
    for b, bag in enumerate(bags):
        kept = np.array([id_ != padding_id for id_ in bag], bool)
        ids, for_bag = np.array(bag, np.int64)[kept], np.zeros(len(bag))
        w = np.ones(len(ids)) if weights is None else np.array(weights[b], np.float64)[kept]
        divisor = {"mean": w.sum(), "sqrtn": np.sqrt(w @ w)}.get(combiner, 1)
        if combiner == "max" and len(ids):
            for_table[ids[table[ids].argmax(axis=0)], range(table.shape[1])] += cotangent[b]
        elif combiner != "max" and divisor != 0:
            np.add.at(for_table, ids, np.outer(w, cotangent[b]) / divisor)
            slope = {"sum": 0 * w, "mean": 1 + 0 * w, "sqrtn": w / divisor}[combiner]
            for_bag[kept] = (table[ids] - np.outer(slope, pooled[b])) @ cotangent[b] / divisor
        for_weights.extend(for_bag)
    return for_table, np.array(for_weights)
