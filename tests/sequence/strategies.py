"""Batches of scores, and the steps in them that count."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from tests.support import strategies as some

log_scores = some.now_and_then(st.just(-np.inf), some.whole_numbers)
mostly_true = st.sampled_from([True, True, True, False])
few_states = st.integers(1, 3)


class Batch(NamedTuple):
    layout: some.Layout  # Of the steps.
    kind: str
    scores: np.ndarray  # [steps, states]
    lengths: np.ndarray | None
    mask: np.ndarray | None

    @property
    def states(self):
        return self.scores.shape[1]

    def counted(self):
        """For each row, the flat positions of the steps that count."""
        rows = self.layout.rows(np.arange(self.layout.size))
        if self.lengths is not None:
            rows = [row[:length] for row, length in zip(rows, self.lengths.ravel(), strict=True)]
        return rows if self.mask is None else [row[self.mask[row]] for row in rows]

    def forms(self, values):
        """Of something with an item for each step."""
        if values is None:
            return st.none()
        # Empty lists stand for an empty batch, and not for one empty row.
        return some.forms(self.layout, values, self.kind, self.layout.rank > 1 or values.size > 0)

    def lengths_forms(self):
        return st.none() if self.lengths is None else some.dense_forms(self.lengths)


@st.composite
def batches(draw, elements, states, longest, ranks=(2, 2, 2, 1), masks=True):
    """The steps that do not count hold NaN at times."""
    layout = draw(some.layouts(ranks, longest))
    scores = draw(some.arrays(draw(some.float_types), (layout.size, draw(states)), elements))
    kind, lengths, mask = draw(some.kinds(layout)), None, None
    if (masks or kind == "dense") and draw(st.booleans()):
        lengths = [n - draw(st.integers(0, n)) for n in layout.lengths[-1]]
        lengths = np.array(lengths, draw(some.index_types)).reshape(layout.outer.shape)
    if masks and draw(st.booleans()):
        mask = draw(some.arrays(bool, layout.size, mostly_true))
    batch = Batch(layout, kind, scores, lengths, mask)
    if draw(st.booleans()):
        counted = [step for row in batch.counted() for step in row]
        scores[np.setdiff1d(np.arange(layout.size), counted)] = np.nan
    return batch


def matrices(dtype, size, elements):
    return some.arrays(dtype, (size, size), elements)


def matrix_forms(matrix):
    return st.none() if matrix is None else some.dense_forms(matrix)
