"""Tag schemes, as patterns over the prefixes of a span."""

import collections
import itertools
import re

import numpy as np

from tests.reference.crf import every_path, logsumexp

PATTERNS = {
    "BIO": "BI*",
    "BIOES": "S|BI*E",
    "BILOU": "U|BI*L",
    "BMES": "S|BM*E",
    "IO": "I+",
    "IOB1": "I+|(?<=[BI])BI*",
}


def prefixes(scheme):
    return sorted(set(filter(str.isalpha, PATTERNS[scheme])))


def spans(tags, labels, scheme):
    """(start, end, type) for each longest stretch of one type that fits the pattern."""
    steps = [(t, *labels[tag].partition("-")[::2]) for t, tag in enumerate(tags) if tag >= 0]
    found = []
    for kind, run in itertools.groupby(steps, lambda step: step[2]):
        places, letters, _ = zip(*run, strict=True)
        for match in re.finditer(PATTERNS[scheme], "".join(letters)):
            last = places[match.end() - 1]
            following = next((step[1:] for step in steps if step[0] > last), ("O", ""))
            # In IOB1, a lone B is no span before a B of another type.
            if scheme != "IOB1" or match[0] != "B" or following[0] != "B" or following[1] == kind:
                found.append((places[match.start()], last + 1, kind))
    return found


def allowed_transitions(labels, scheme):
    """The neighbours in all rows of two well-formed pieces, each an O or a short span.

    In IOB1 a piece is a run of spans of one type, since only the first of them may begin with I.
    """
    pattern = "I[BI]*" if scheme == "IOB1" else PATTERNS[scheme]
    letters = (x for n in range(1, 5) for x in itertools.product(prefixes(scheme), repeat=n))
    shapes = [x for x in letters if re.fullmatch(pattern, "".join(x))]
    suffixes = {label[1:] for label in labels}
    pieces = [["O"], *([letter + suffix for letter in x] for x in shapes for suffix in suffixes)]
    rows = ([None, *a, *b, None] for a, b in itertools.product(pieces, repeat=2))
    neighbours = {pair for row in rows for pair in itertools.pairwise(row)}
    return np.array([[(a, b) in neighbours for b in [*labels, None]] for a in [*labels, None]])


def shares_of_spans(scores, matrix, labels, scheme):
    """For each span, the probability of the legal paths that have it."""
    paths, shares = every_path(scores, matrix), collections.defaultdict(float)
    log_sum = logsumexp([score for _, score in paths])
    for path, score in paths:
        for span in spans(path, labels, scheme):
            shares[span] += np.exp(score - log_sum)
    return shares


def span_probabilities(scores, matrix, tags, labels, scheme):
    """Those of the spans in `tags`. Every step counts."""
    found = spans(tags, labels, scheme)
    shares = shares_of_spans(scores, matrix, labels, scheme) if found else {}
    return [shares[span] for span in found]
