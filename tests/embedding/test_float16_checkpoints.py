"""Float16 is stored in one type with shards and in another without. Each restores as the other."""

import pytest
import tensorflow as tf

from tests.embedding.test_shards import assert_same_state, built, restore
from tests.optimizers.test_training import fit, model_with
from tests.support.helpers import raises
from tf_ops import optimizers

both_ways = pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 1)])


@both_ways
@pytest.mark.filterwarnings("ignore:Each step walks")
def test_a_table_and_its_average_restore(before, after, tmp_path):
    def model(num_shards):  # The average has the table's type, unlike the other slots.
        optimizer = optimizers.Adagrad(0.1, use_ema=True)
        return model_with(optimizer, num_shards=num_shards, dtype="float16")

    trained = model(before)
    fit(trained)
    path = tf.train.Checkpoint(model=trained).write(tmp_path / "checkpoint")
    for built_first in (False, True):
        resumed = model(after)
        restore(resumed, path, built_first)
        assert_same_state(resumed, trained)


@both_ways
def test_a_table_of_another_size_is_refused(before, after, tmp_path):
    stored = built(11, 2, num_shards=before, dtype="float16")
    path = tf.train.Checkpoint(layer=stored).write(tmp_path / "checkpoint")
    with raises(ValueError, "is (10, 2) in all, but (11, 2) was stored"):
        tf.train.Checkpoint(layer=built(10, 2, num_shards=after, dtype="float16")).read(path)
