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
        if divisor != 0:
            out[b] = w @ rows / divisor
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
