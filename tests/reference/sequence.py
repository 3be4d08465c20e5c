"""Decoders for one sequence. Matrices are [S + 1, S + 1], with -inf for forbidden.

They work in log space, or in product space with `join=times` and a matrix whose `neutral` is 1.
"""

import functools
import itertools

import numpy as np


def times(a, b):
    """Zero is a legal product, so what is forbidden stays apart from it."""
    with np.errstate(invalid="ignore"):
        return np.where((a == -np.inf) | (b == -np.inf), -np.inf, a * b)


def fold(states, allowed=None, weights=None, neutral=0.0):
    matrix = np.full((states + 1, states + 1), neutral)
    if weights is not None:
        matrix[: len(weights), : len(weights)] = weights
    if allowed is not None:
        matrix[: len(allowed), : len(allowed)][~np.asarray(allowed, bool)] = -np.inf
    return matrix


def _last_argmax(values):
    return len(values) - 1 - np.argmax(values[::-1], axis=0)


def path_score(scores, matrix, path):
    steps, states = scores.shape
    whole = [states, *path, states]
    return scores[range(steps), list(path)].sum(dtype=float) + matrix[whole[:-1], whole[1:]].sum()


def by_enumeration(scores, matrix):
    steps, states = scores.shape
    total = functools.partial(path_score, scores, matrix)
    best = max(itertools.product(range(states), repeat=steps), key=lambda p: (total(p), p[::-1]))
    return list(best) if total(best) > -np.inf else [-1] * steps


def viterbi(scores, matrix, join=np.add):
    if len(scores) == 0:
        return []
    best, pointers = join(matrix[-1, :-1], scores[0]), []
    for step in scores[1:]:
        # With the step's score, because a zero there makes all the ways into its state tie.
        candidates = join(join(best[:, None], matrix[:-1, :-1]), step)
        pointers.append(_last_argmax(candidates))
        best = candidates.max(axis=0)
    best = join(best, matrix[:-1, -1])
    if best.max() == -np.inf or np.isnan(scores).any():
        return [-1] * len(scores)
    path = [_last_argmax(best)]
    for pointer in reversed(pointers):
        path.append(pointer[path[-1]])
    return [int(state) for state in reversed(path)]


def greedy(scores, matrix, join=np.add):
    path = []
    for t, step in enumerate(scores):
        values = join(step, matrix[path[-1] if path else -1, :-1])
        if t == len(scores) - 1:
            values = join(values, matrix[:-1, -1])
        if values.max() == -np.inf or np.isnan(step).any():
            break
        path.append(int(_last_argmax(values)))
    return path + [-1] * (len(scores) - len(path))
