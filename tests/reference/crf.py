"""The CRF for one sequence, in float64. Matrices are [S + 1, S + 1], with -inf for forbidden."""

import itertools

import numpy as np

from tests.reference.sequence import path_score

logsumexp = np.logaddexp.reduce


def every_path(scores, matrix):
    """The legal paths and their scores, the best first."""
    steps, states = scores.shape
    paths = itertools.product(range(states), repeat=steps)
    scored = [(path, path_score(scores, matrix, path) if steps else 0.0) for path in paths]
    return sorted((x for x in scored if x[1] > -np.inf), key=lambda x: -x[1])


def by_enumeration(scores, matrix):
    """The log-partition and the marginals."""
    paths = every_path(scores, matrix)
    log_sum = logsumexp([score for _, score in paths])
    marginals = np.zeros(scores.shape)
    for path, score in paths:
        marginals[range(len(path)), list(path)] += np.exp(score - log_sum)
    return log_sum, marginals


def forward_backward(scores, matrix):
    """The log-partition, the marginals, and how often each transition is expected."""
    scores, inner = np.asarray(scores, float), matrix[:-1, :-1]
    alpha, beta = [matrix[-1, :-1] + scores[0]], [matrix[:-1, -1]]
    for forward, backward in zip(scores[1:], scores[:0:-1], strict=True):
        alpha.append(logsumexp(alpha[-1][:, None] + inner) + forward)
        beta.append(logsumexp(inner + backward + beta[-1], axis=1))
    alpha, beta = np.array(alpha), np.array(beta[::-1])
    log_sum = logsumexp(alpha[-1] + beta[-1])
    marginals, links = np.exp(alpha + beta - log_sum), np.zeros(matrix.shape)
    for before, after in zip(alpha[:-1], (scores + beta)[1:], strict=True):
        links[:-1, :-1] += np.exp(before[:, None] + inner + after - log_sum)
    links[-1, :-1], links[:-1, -1] = marginals[0], marginals[-1]
    return log_sum, marginals, links


def uses(path, states):
    """How often a path takes each state at each step, and each transition."""
    whole, links = [states, *path, states], np.zeros((states + 1, states + 1))
    if len(path):
        np.add.at(links, (whole[:-1], whole[1:]), 1)
    return np.eye(states)[list(path)], links


def expectations(scores, matrix):
    """`forward_backward`, for a row with no steps or no legal path too."""
    nothing = np.zeros(scores.shape), np.zeros(matrix.shape)
    if len(scores) == 0:
        return 0.0, *nothing
    with np.errstate(invalid="ignore"):
        log_sum, *expected = forward_backward(scores, matrix)
    return log_sum, *(nothing if log_sum == -np.inf else expected)


def marginals_gradients(scores, matrix, cotangent):
    """Those of `sum(marginals * cotangent)`: how a path's share of it varies with each use."""
    log_sum, marginals = by_enumeration(scores, matrix)
    mean, gradients = np.sum(marginals * cotangent), [np.zeros(x.shape) for x in (scores, matrix)]
    for path, score in every_path(scores, matrix):
        taken = uses(path, scores.shape[1])
        share = np.exp(score - log_sum) * (np.sum(taken[0] * cotangent) - mean)
        gradients = [total + share * x for total, x in zip(gradients, taken, strict=True)]
    return gradients
