"""Decoders for one sequence, in log space. Matrices are [S + 1, S + 1], with -inf for forbidden."""

import functools
import itertools

import numpy as np


def fold(states, allowed=None, weights=None):
    matrix = np.zeros((states + 1, states + 1))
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


def viterbi(scores, matrix):
    if len(scores) == 0:
        return []
    best, pointers = matrix[-1, :-1] + scores[0], []
    for step in scores[1:]:
        candidates = best[:, None] + matrix[:-1, :-1]
        pointers.append(_last_argmax(candidates))
        best = candidates.max(axis=0) + step
    best = best + matrix[:-1, -1]
    if best.max() == -np.inf:
        return [-1] * len(scores)
    path = [_last_argmax(best)]
    for pointer in reversed(pointers):
        path.append(pointer[path[-1]])
    return [int(state) for state in reversed(path)]


def greedy(scores, matrix):
    path = []
    for t, step in enumerate(scores):
        values = step + matrix[path[-1] if path else -1, :-1]
        if t == len(scores) - 1:
            values = values + matrix[:-1, -1]
        if values.max() == -np.inf:
            break
        path.append(int(_last_argmax(values)))
    return path + [-1] * (len(scores) - len(path))
