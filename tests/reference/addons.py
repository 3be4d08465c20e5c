"""What the functions of `tfa.text` give for one sequence. Transitions are [S, S]."""

import itertools

import numpy as np

from tests.reference.crf import every_path, logsumexp
from tests.reference.sequence import fold


def unary_score(inputs, tags):
    return sum(float(step[tag]) for step, tag in zip(inputs, tags, strict=True))


def binary_score(transitions, tags):
    return sum(float(transitions[pair]) for pair in itertools.pairwise(tags))


def _paths(inputs, transitions):
    return every_path(np.asarray(inputs, float), fold(len(transitions), None, transitions))


def log_norm(inputs, transitions):
    return logsumexp([score for _, score in _paths(inputs, transitions)])


def decode(inputs, transitions):
    """The best tags and their score. Ties go to the lowest state, from the last step back."""
    no_path = [-1] * len(inputs), -np.inf
    tags, score = min(
        _paths(inputs, transitions), key=lambda x: (-x[1], x[0][::-1]), default=no_path
    )
    return list(tags), score
