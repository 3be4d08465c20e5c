"""The index that the kernels keep beside a keyed table's variables, and their checks of those."""

import gc

import numpy as np
import pytest
import tensorflow as tf

from tests.kernels.raw_calls import Form, call, contents, valid_calls
from tests.support import process_memory
from tests.support.helpers import refuses
from tf_ops import layers

NAMES = ("params", "table_keys", "last_used", "is_new", "counters")
STEPS, ROW_OF_ZERO = 4, 6  # Their places among the counters.
KEYS = np.arange(10)


class Table:
    """It starts full, and each of its keys was last used by a step of its own."""

    def __init__(self, *keys):
        size = len(keys)
        arrays = (
            np.zeros((size, 1), "f"),
            np.zeros(size, "q"),
            np.full(size, -1),
            np.zeros(size, "b"),
        )
        self.variables = list(map(tf.Variable, (*arrays, np.int64([0, 0, 0, 0, 0, 0, -1, 0]))))
        self.state = dict(zip(NAMES, self.variables, strict=True))
        for key in keys:
            self.admit(key)

    def admit(self, *keys):
        lists = {name: [x] for name, x in self.state.items()} | batch_of(keys)
        lists |= {"min_counts": [1], "num_shards": [1], "distributions": ["constant"]}
        lists |= {"keeps_step": [False], "counts": [], "occurrences": []}
        return call("AdmitKeys", {**lists, "offsets_and_scales": [[1, 0]]})[0].numpy().tolist()

    def remove(self, *keys):
        edit = {"keeps_step": True, "keys": np.int64(keys), "max_age": -1}
        return int(call("RemoveKeys", {**self.state, **edit})[0])

    def rows(self):
        """The row of each key that the kernel finds."""
        state = {name: [self.state[name]] for name in ("table_keys", "counters")}
        (rows,) = call("FindKeys", state | batch_of(KEYS))
        return {key: row for key, row in enumerate(rows.numpy().tolist()) if row >= 0}


def batch_of(keys):
    return {"keys": [np.int64(keys)], "is_padded": [False], "padding_keys": [0]}


def from_arrays(table, other, _):
    for variable, source in zip(table.variables, other.variables, strict=True):
        variable.assign(source.numpy())


def by_sharing_memory(table, other, _):
    for variable, source in zip(table.variables, other.variables, strict=True):
        variable.assign(source.read_value())


def twice(table, other, folder):
    """The second values may come to lie where the table's own did."""
    from_arrays(table, Table(1, 1, 1), folder)
    from_arrays(table, other, folder)


def in_a_function(table, other, folder):
    tf.function(lambda: by_sharing_memory(table, other, folder), autograph=False)()


def by_adding(table, other, _):
    for variable, source in zip(table.variables[:3], other.variables, strict=False):
        variable.assign_add(source - variable)
    table.state["counters"].assign_add(other.state["counters"] - table.state["counters"])


def by_scattering(table, other, _):
    """After its first scatter, a variable is written in place whoever else holds its memory."""
    for variable, source in zip(table.variables, other.variables, strict=True):
        variable[:].assign(source)


def from_a_checkpoint(table, other, folder):
    path = tf.train.Checkpoint(state=other.variables).write(str(folder / "state"))
    tf.train.Checkpoint(state=table.variables).read(path).assert_consumed()


@pytest.mark.parametrize(
    "load",
    [
        from_arrays,
        by_sharing_memory,
        twice,
        in_a_function,
        by_adding,
        by_scattering,
        from_a_checkpoint,
    ],
)
def test_the_index_and_the_order_of_eviction_follow_new_values(load, tmp_path):
    table = Table(1, 2, 3)
    for first in (4, 0):
        other = Table(first, 5, 6)
        other.admit(first)
        load(table, other, tmp_path)
        assert table.rows() == {first: 0, 5: 1, 6: 2}
        assert table.admit(7, 8) == [1, 2]
        assert table.rows() == {first: 0, 7: 1, 8: 2}
        assert other.rows() == {first: 0, 5: 1, 6: 2}


def test_an_edit_leaves_a_snapshot_as_it_was_and_the_table_can_go_back_to_it():
    table = Table(1, 2, 3)
    snapshot = [x.read_value() for x in table.variables]
    before = list(map(contents, snapshot))
    for _ in range(2):
        assert table.admit(4) == [0] and table.remove(2) == 1
        assert table.rows() == {4: 0, 3: 2}
        assert list(map(contents, snapshot)) == before
        for variable, value in zip(table.variables, snapshot, strict=True):
            variable.assign(value)
        assert table.rows() == {1: 0, 2: 1, 3: 2}


def test_keys_or_ages_may_be_assigned_alone():
    table = Table(1, 2, 3)
    table.state["table_keys"].assign([4, 5, 6])
    assert table.rows() == {4: 0, 5: 1, 6: 2}
    assert table.admit(7) == [0]
    table.state["last_used"].assign([1, 1, 0])
    assert table.admit(8) == [2]


def test_set_weights_takes_a_layer_back():
    layer = layers.KeyedEmbeddingBag(2, 1)
    layer.assign([1, 2], [[1], [2]])
    weights = layer.get_weights()
    layer.assign([3, 4], [[3], [4]])
    layer.set_weights(weights)
    assert layer.lookup([1, 2, 3, 4])[0].numpy().tolist() == [[1], [2], [0], [0]]


@pytest.mark.parametrize("is_in_place", [False, True])
@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("table_keys", 0, 2, "it has the key 2 twice"),
        ("table_keys", 0, 0, "it has 2 keys, but a size of 3"),
        ("last_used", 1, 9, "row 1 was last used by step 9 of 3"),
        ("last_used", 1, -1, "row 1 was last used by step -1 of 3"),
        ("counters", ROW_OF_ZERO, 3, "its counters put the key 0 in row 3"),
        ("counters", STEPS, 2**63 - 1, f"one of its counters is {2**63 - 1}"),
    ],
)
def test_corrupt_state_is_refused_until_it_is_mended(name, place, value, message, is_in_place):
    table = Table(1, 2, 3)
    variable, counters = table.state[name], table.state["counters"]
    if is_in_place:
        variable[:].assign(variable)
        table.remove()
    good = variable.numpy()
    (variable[:] if is_in_place else variable).assign(
        np.where(KEYS[: len(good)] == place, value, good)
    )
    if name != "counters":
        counters.assign(counters.numpy())
    for _ in range(2):
        with refuses(f"the state of a keyed table is corrupt: {message}"):
            table.admit(4)
    variable.assign(good)
    assert table.admit(3, 4) == [2, 0]


def test_a_variable_that_is_given_twice_is_named():
    table = Table(1)
    table.state["last_used"] = table.state["table_keys"]
    with refuses("one variable is given twice, as table_keys and as last_used"):
        table.admit(2)


def pooled_rows(table, rows, keys):
    rows, keys = (np.int64([x]) if isinstance(x, list) else x for x in (rows, keys))
    lookup = {"params": [table.state["params"]], "table_keys": [table.state["table_keys"]]}
    lookup |= {"ids": [rows], "keys": [keys], "dtypes": [tf.float32]}
    lookup |= {"row_splits": [], "weights": [], "is_ragged": [False], "is_weighted": [False]}
    lookup |= {"is_padded": [True], "padding_ids": [-1], "combiners": ["mean"]}
    lookup |= {"names": [""], "values_names": [""], "bits": [0], "dims": [0]}
    pooled, rows = call("GroupedKeyedBag", lookup)
    return pooled.numpy().item(), rows.numpy()[0].tolist()


@pytest.mark.parametrize("key", [0, 1])
def test_a_key_that_goes_between_finding_and_pooling_is_padding(key):
    """A vacant row has the key 0 too."""
    table = Table(key, 2, 3)
    assert pooled_rows(table, [0, 1, 2], [key, 2, 3]) == (1, [0, 1, 2])
    table.remove(key)
    assert pooled_rows(table, [0, 1, 2], [key, 2, 3]) == (1, [-1, 1, 2])
    table.admit(4, 5)
    assert pooled_rows(table, [0, 1, 2], [key, 2, 3]) == (1, [-1, -1, 2])


@pytest.mark.parametrize("edit", ["remove", "evict", "load", "ask for other keys"])
def test_rows_that_the_kernels_remember_finding_are_confirmed_after_any_change(edit):
    table, keys = Table(1, 2), tf.constant([[1, 2] * 1000], tf.int64)
    state = {name: [table.state[name]] for name in ("table_keys", "counters")}
    (rows,) = call("FindKeys", state | batch_of([]) | {"keys": [keys]})
    assert pooled_rows(table, rows, keys)[1] == [0, 1] * 1000
    if edit == "remove":
        table.remove(1)
    elif edit == "evict":
        table.admit(3)
    elif edit == "load":
        from_arrays(table, Table(3, 2), None)
    else:
        keys = tf.constant([[3, 2] * 1000], tf.int64)
    for _ in range(2):
        assert pooled_rows(table, rows, keys)[1] == [-1, 1] * 1000
        table.rows()


@pytest.mark.parametrize("key", [0, 1])
def test_a_late_gradient_leaves_a_vacant_row_clear(key):
    update = dict(valid_calls(Form(), ["sgd"]))["UpdateKeyedTables"]
    update |= {"claimed_rows": [[key]], "claimed_keys": [[key]], "claimed_tables": [1]}
    update["ids"][2] = tf.ones_like(update["ids"][2]) * key
    table = Table()
    table.state = {name: update[name][1] for name in NAMES}
    before = table.state["params"].numpy()[key]
    call("UpdateKeyedTables", update)
    assert (table.state["params"].numpy()[key] != before).all()
    table.remove(key)
    call("UpdateKeyedTables", update)
    assert not table.state["params"].numpy()[key].any()


@pytest.mark.skipif(not hasattr(process_memory.libc, "mallinfo2"), reason="needs glibc 2.33")
def test_the_index_is_freed_with_its_layer():
    def used():
        gc.collect()
        return process_memory.malloc_bytes()

    def grown_by_index(capacity):
        layer = layers.KeyedEmbeddingBag(capacity, 1)
        layer.build()
        before = used()
        layer([[1]], training=True)
        return used() - before

    capacity = 500_000
    grown_by_index(capacity)  # TensorFlow's allocator keeps the room that the variables have had.
    before = used()
    assert grown_by_index(capacity) > 8 * capacity
    assert used() - before < capacity
