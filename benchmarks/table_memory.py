"""The memory for building, storing and loading a table: `python -m benchmarks.table_memory`.

Linux only. Each action runs in a new process. Figures are its resident memory before, during and
after the action, less what it held without a model, in multiples of the float32 table.
"""

import argparse
import gc
import multiprocessing
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_ops

WIDTH = 64
_SMALL = 64  # The rows of a first run, which loads the code that the action needs.


class Job:
    """A model around one table, and a folder for its files."""

    def __init__(self, rows: int, shards: int, optimizer: str, folder: Path) -> None:
        self.rows, self.shards, self.optimizer, self.folder = rows, shards, optimizer, folder
        self.weights_file, self.keras_file = folder / "m.weights.h5", folder / "m.keras"
        self.ids = np.arange(_SMALL).reshape(-1, 2) * (rows // _SMALL)

    def build(self, **options: Any) -> None:
        bag = tf_ops.layers.EmbeddingBag(self.rows, WIDTH, num_shards=self.shards, **options)
        self.model = keras.Sequential([keras.Input((2,), dtype="int64"), bag])

    def train(self) -> None:
        self.model.compile(getattr(tf_ops.optimizers, self.optimizer)(), "mse")
        self.fit()

    def fit(self, **options: Any) -> None:
        self.model.fit(self.ids, np.ones((len(self.ids), WIDTH)), verbose=0, **options)

    def make_matrix(self) -> None:
        self.matrix = np.ones((self.rows, WIDTH), np.float32)

    def build_from_matrix(self) -> None:
        self.build(weights=[self.matrix])

    def save_weights(self) -> None:
        self.model.save_weights(self.weights_file)

    def load_weights(self) -> None:
        self.model.load_weights(self.weights_file)

    def save(self) -> None:
        self.model.save(self.keras_file)

    def load_model(self) -> None:
        self.model = keras.saving.load_model(self.keras_file)

    def save_folder(self) -> None:
        self.model.save(self.folder / "unzipped", zipped=False)

    def load_folder(self) -> None:
        self.model = keras.saving.load_model(self.folder / "unzipped")

    def write_checkpoint(self) -> None:
        tf.train.Checkpoint(model=self.model).write(self.folder / "checkpoint")

    def write_async_checkpoint(self) -> None:
        checkpoint = tf.train.Checkpoint(model=self.model)
        checkpoint.write(self.folder / "async", tf.train.CheckpointOptions(enable_async=True))
        self.fit()  # The copy shares the table's memory until a step changes it.
        checkpoint.sync()

    def read_checkpoint(self) -> None:
        tf.train.Checkpoint(model=self.model).read(self.folder / "checkpoint").assert_consumed()

    def export(self) -> None:
        tf_ops.export(self.model, self.folder / "exported")

    def quantize(self) -> None:
        self.model.layers[0].quantize("int8")

    def get_weights(self) -> None:
        self.model.get_weights()

    def restore_best_weights(self) -> None:
        stopping = keras.callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
        self.fit(epochs=3, callbacks=[stopping])


Step = Callable[[Job], None]
_TRAINED: list[Step] = [Job.build, Job.train]
# Each action, and what its process does before. One that loads comes after the one that saves.
ACTIONS: dict[Step, list[Step]] = {
    Job.build: [],
    Job.build_from_matrix: [Job.make_matrix],
    Job.train: [Job.build],
    Job.save_weights: _TRAINED,
    Job.load_weights: _TRAINED,
    Job.save: _TRAINED,
    Job.load_model: [],
    Job.save_folder: _TRAINED,
    Job.load_folder: [],
    Job.write_checkpoint: _TRAINED,
    Job.write_async_checkpoint: _TRAINED,
    Job.read_checkpoint: _TRAINED,
    Job.export: _TRAINED,
    Job.quantize: _TRAINED,
    Job.get_weights: _TRAINED,
    Job.restore_best_weights: _TRAINED,
}


def status_bytes(field: str) -> int:
    gc.collect()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(action: Step, args: argparse.Namespace, folder: Path) -> None:
    for rows in (_SMALL, args.rows):
        (files := folder / str(rows)).mkdir(exist_ok=True)
        job, empty = Job(rows, args.shards, args.optimizer, files), status_bytes("VmRSS")
        for step in ACTIONS[action]:
            step(job)
        before = status_bytes("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
        action(job)
        sizes = before, status_bytes("VmHWM"), status_bytes("VmRSS")
    tables = [(size - empty) / (4 * WIDTH * rows) for size in sizes]
    print(f"{action.__name__:24}", *(f"{x:6.2f}" for x in tables), flush=True)


def main() -> None:
    names = [action.__name__ for action in ACTIONS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--optimizer", choices=tf_ops.optimizers.__all__, default="Adagrad")
    parser.add_argument(
        "--only", choices=names, nargs="+", default=names, help="a load needs its save"
    )
    args = parser.parse_args()

    # Forking saves each process the imports, and is safe because this one runs no op.
    processes = multiprocessing.get_context("fork")
    print(
        f"A table of {4 * WIDTH * args.rows / 1e6:,.0f} MB".ljust(24),
        "before   peak  after",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        for action in (x for x in ACTIONS if x.__name__ in args.only):
            process = processes.Process(target=measure, args=(action, args, Path(folder)))
            process.start()
            process.join()
            if process.exitcode:
                raise SystemExit(f"{action.__name__} ended with exit code {process.exitcode}")


if __name__ == "__main__":
    main()
