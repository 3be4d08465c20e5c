import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_ops
from tests.reference import sequence as reference
from tests.sequence import strategies as sequences
from tests.support import strategies as some
from tests.support.calls import as_lists, call

ORACLES = {
    tf_ops.viterbi_constrained_sequence: reference.viterbi,
    tf_ops.greedy_constrained_sequence: reference.greedy,
}
# Their products are exact, however they are rescaled.
factors = st.sampled_from([1, 0.5, 2, 0.25, 0])


@pytest.mark.parametrize("function", ORACLES)
@pytest.mark.parametrize("log_space", [True, False])
@given(
    data=st.data(), start_and_end=st.booleans(), with_nan=some.now_and_then(*map(st.just, (1, 0)))
)
def test_paths(function, log_space, data, start_and_end, with_nan):
    scores = weights = sequences.log_scores if log_space else factors
    if function is tf_ops.greedy_constrained_sequence and not log_space:
        scores |= st.sampled_from([-1, -2])
    batch = data.draw(sequences.batches(scores, some.widths, longest=7, masks=False))
    if with_nan and batch.scores.size:
        batch.scores.flat[data.draw(st.integers(0, batch.scores.size - 1))] = np.nan
    size, dtype = batch.states + start_and_end, batch.scores.dtype
    allowed = data.draw(some.optional(sequences.matrices(bool, size, sequences.mostly_true)))
    weights = data.draw(some.optional(sequences.matrices(dtype, size, weights)))
    found = call(
        data,
        function,
        data.draw(batch.forms(batch.scores)),
        data.draw(batch.lengths_forms()),
        *(data.draw(sequences.matrix_forms(x)) for x in (allowed, weights)),
        use_log_space=log_space,
        use_start_and_end_states=start_and_end,
    )

    join, neutral = (np.add, 0.0) if log_space else (reference.times, 1.0)
    matrix = reference.fold(batch.states, allowed, weights, neutral)
    rows = [batch.scores[steps].astype(float) for steps in batch.counted()]
    assert found.dtype == tf.int32
    assert as_lists(found) == [ORACLES[function](row, matrix, join) for row in rows]
