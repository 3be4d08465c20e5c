"""Many threads in the kernels at once, and tables that are read, updated and saved together."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.kernels.raw_calls import OPS, WRITERS, Form, call, contents, valid_calls
from tests.support.deadline import deadline
from tests.support.processes import python
from tf_ops import layers, optimizers

# Each is large enough for its ops to divide their work among the intra-op threads.
MANY_VALUES = Form(rows=4000, steps=25, width=8, table_rows=20_000)
MANY_STATES = Form(rows=200, steps=20, width=16)
SHAPE = (4096, 32)
STEPS = 10


@pytest.fixture(autouse=True)
def no_deadlock():
    with deadline(900):
        yield


def eagerly(job):
    return lambda times: (job() for _ in range(times))


def in_a_function(job):
    return eagerly(tf.function(job, autograph=False).get_concrete_function())


def in_a_parallel_map(job):
    traced = tf.function(job, autograph=False).get_concrete_function()
    dataset = tf.data.Dataset.range(1).repeat()

    def repeat(times):
        # `take` comes first, or the map would run ahead and do the job too often.
        return dataset.take(times).map(lambda _: tuple(traced()), num_parallel_calls=4)

    return repeat


# Each turns a job, which gives a list of tensors, into a function that does it a number of times.
every_mode = pytest.mark.parametrize("mode", [eagerly, in_a_function, in_a_parallel_map])


def run_together(tasks):
    start = threading.Barrier(len(tasks))

    def run(task):
        start.wait()
        return task()

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks))


large_calls = functools.cache(valid_calls)


@every_mode
@pytest.mark.parametrize("op", sorted(OPS.keys() - WRITERS))
def test_many_threads_get_the_result_of_one(op, mode):
    form = MANY_STATES if OPS[op].input_arg[0].name == "scores" else MANY_VALUES
    job = functools.partial(call, op, next(x for name, x in large_calls(form) if name == op))
    expected, repeat = list(map(contents, job())), mode(job)

    def agreements():
        return [list(map(contents, outputs)) == expected for outputs in repeat(2)]

    assert run_together([agreements] * 6) == [[True, True]] * 6


class Training:
    """Every write treats all values of a table alike, so unequal values are a torn read."""

    def __init__(self, optimizer):
        self.tables = [tf.Variable(tf.zeros(SHAPE)) for _ in range(2)]
        self.replaced = tf.Variable(tf.zeros(SHAPE))
        self.optimizer = optimizer
        optimizer.build(self.tables)
        self.slots = [x.value for x in optimizer.variables if len(x.shape)]
        self.state = [*self.tables, *self.slots]
        self.ids, self.ones = tf.range(SHAPE[0]), tf.ones(SHAPE)

    def step(self):
        self.optimizer.apply([tf.IndexedSlices(-self.ones, self.ids)] * 2, self.tables)

    def assign(self):
        self.replaced.assign(self.ones * tf.round(tf.random.uniform([], maxval=100)))

    def assign_add(self):
        self.tables[0].assign_add(self.ones)

    def scatter_nd_add(self):
        self.tables[1].scatter_nd_add(self.ids[:, None], self.ones)

    def scatter_add(self):
        self.tables[0].scatter_add(tf.IndexedSlices(self.ones, self.ids))

    def readers(self):
        """Each gives arrays whose rows are all the same, unless it saw half of a write."""
        ids = self.ids[:, None]
        # A table that comes twice must be locked once, and the order must not matter.
        group = [x for x in (*self.state, self.replaced, self.tables[0]) if x.shape == SHAPE]
        return [
            lambda: [tf_ops.embedding_bag(self.tables[0], ids)],
            lambda: tf_ops.grouped_embedding_bag(group, [ids] * len(group)),
            lambda: tf_ops.grouped_embedding_bag(group[::-1], [ids] * len(group)),
            lambda: [tf_ops.quantize_table(x).data for x in (self.tables[1], self.replaced)],
        ]

    def save_and_load(self, folder):
        path = tf.train.Checkpoint(state=self.state).write(str(folder / "state"))
        saved = tf.train.load_checkpoint(path)
        return [saved.get_tensor(x) for x in saved.get_variable_to_shape_map() if "state" in x]


def is_torn(array):
    array = np.asarray(array)
    return bool((array != array[0]).any())


def count_torn_reads(readers, writers):
    """All are functions that do a job a number of times. Readers go on until the writers end."""
    ended = []

    def write(repeat):
        try:
            list(repeat(STEPS))
        finally:
            ended.append(repeat)
        return 0

    def read(repeat):
        torn, is_last = 0, False
        while not is_last:
            is_last = len(ended) == len(writers)
            torn += sum(is_torn(x) for arrays in repeat(2) for x in arrays)
        return torn

    tasks = [functools.partial(write, x) for x in writers]
    return sum(run_together(tasks + [functools.partial(read, x) for x in readers]))


def as_job(write):
    def job():
        write()
        return [tf.constant(0)]  # A map needs a result.

    return job


@every_mode
@pytest.mark.parametrize(
    ("optimizer", "stock_writes"),
    [
        # These steps give the same in any order, so a difference in the end is a lost update.
        pytest.param(lambda: optimizers.SGD(1.0), ["assign_add", "scatter_nd_add"], id="sgd"),
        pytest.param(lambda: optimizers.RowwiseAdagrad(1.0), [], id="rowwise"),
        pytest.param(lambda: optimizers.Ftrl(1.0), [], id="ftrl"),
    ],
)
def test_no_read_is_torn_and_no_update_is_lost(optimizer, stock_writes, mode, tmp_path):
    shared, serial = Training(optimizer()), Training(optimizer())
    writes = ["step", "step", "assign", *stock_writes]
    readers = [*map(mode, shared.readers()), eagerly(lambda: shared.save_and_load(tmp_path))]
    assert count_torn_reads(readers, [mode(as_job(getattr(shared, x))) for x in writes]) == 0
    for write in writes * STEPS:
        getattr(serial, write)()
    assert list(map(contents, shared.state)) == list(map(contents, serial.state))
    assert int(shared.optimizer.iterations.numpy()) == 2 * STEPS


@every_mode
def test_no_update_is_lost_beside_a_stock_scatter(mode, tmp_path):
    """That op writes under the readers' lock, so reads may tear, and two of it must not meet."""
    shared = Training(optimizers.SGD(1.0))
    readers = [*map(mode, shared.readers()), eagerly(lambda: shared.save_and_load(tmp_path))]
    step = mode(as_job(shared.step))
    count_torn_reads(readers, [step, step, eagerly(shared.scatter_add)])
    assert np.unique(shared.tables[0]).tolist() == [3 * STEPS]


@pytest.mark.parametrize(
    ("mode", "num_shards"),
    [(eagerly, 1), (in_a_function, 1), pytest.param(in_a_parallel_map, 2, marks=pytest.mark.ci)],
)
def test_a_key_gives_its_own_vector_or_none_while_rows_change_hands(mode, num_shards):
    keys = tf.range(64, dtype=tf.int64)
    # A long search lets the trainer queue for the lock, and so edit before the rows are pooled.
    asked = tf.tile(keys, [300])
    own = layers.KeyedEmbeddingBag(64, 2, seed=1)(asked[:, None], training=True).numpy()
    layer = layers.KeyedEmbeddingBag(16, 2, seed=1, num_shards=num_shards)
    layer.build()
    optimizer = optimizers.SGD(0.0)  # So a key keeps its first vector.
    optimizer.build(layer.trainable_variables)

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            pooled = layer(tf.random.shuffle(keys)[:12, None], training=True)
        optimizer.apply(tape.gradient(pooled, layer.trainable_variables))
        layer.remove(tf.random.shuffle(keys)[:4])

    def read():
        vectors, found = layer.lookup(asked)
        return [vectors, found, layer(asked[:, None])]

    step()
    repeat, ended, seen = mode(read), threading.Event(), set()

    def train():
        try:
            for _ in range(1000):
                step()
        finally:
            ended.set()

    def check():
        while not ended.is_set():
            for vectors, found, pooled in (map(np.asarray, x) for x in repeat(4)):
                np.testing.assert_array_equal(vectors, own * found[:, None])
                np.testing.assert_array_equal(pooled, own * pooled.any(1, keepdims=True))
                seen.add(found.tobytes())

    run_together([train, check, check])
    assert len(seen) > 2 and layer.stats()["evicted"] > 1000


@pytest.mark.ci
def test_all_of_it_with_pools_of_one_thread():
    env = {"TEST_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
    done = python("-m", "pytest", __file__, "-k", "not pools_of_one", env=env)
    assert "threads: 1" in done.stdout
