"""Times a model of many small tables up to the end of its first step, and gives its peak memory."""

import argparse
import multiprocessing
import resource
import time

import keras
import numpy as np

import tf_ops

_COUNTS = (250, 1000)
_WAYS = ("One matrix in and out", "A grouped layer on a dict", "A layer for each table")


def _model(way: str, names: list[str]) -> keras.Model:
    table = {"input_dim": 100, "output_dim": 4}
    group = dict.fromkeys(names, table), {name: name for name in names}
    if way == _WAYS[0]:
        inputs = keras.Input((len(names),), dtype="int64")
        x = tf_ops.layers.GroupedEmbeddingBag(*group, concatenate=True)(inputs)
        return keras.Model(inputs, keras.layers.Dense(1)(x))
    inputs = {name: keras.Input((1,), dtype="int64", name=name) for name in names}
    if way == _WAYS[1]:
        pooled = list(tf_ops.layers.GroupedEmbeddingBag(*group)(inputs).values())
    else:
        pooled = [tf_ops.layers.EmbeddingBag(100, 4)(ids) for ids in inputs.values()]
    return keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Concatenate()(pooled)))


def _figures(way: str, count: int) -> str:
    names, ids = (
        [f"f{i}" for i in range(count)],
        np.random.default_rng(0).integers(100, size=(64, count)),
    )
    start = time.perf_counter()
    model = _model(way, names)
    model.compile(tf_ops.optimizers.Adagrad(), "mse")
    built = time.perf_counter()
    x = ids if way == _WAYS[0] else dict(zip(names, np.hsplit(ids, count), strict=True))
    model.fit(x, np.zeros(len(ids)), batch_size=len(ids), verbose=0)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"{built - start:.1f} | {time.perf_counter() - built:.1f} | {gigabytes:.2f}"


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks.many_tables", description=__doc__).parse_args()
    print("| Model | Tables | Building, s | First step, s | Peak, GB |\n|---|---|---|---|---|")
    for way, count in ((way, count) for way in _WAYS for count in _COUNTS):
        with multiprocessing.get_context("spawn").Pool(1) as new_process:
            print(
                f"| {way} | {count:,} | {new_process.apply(_figures, (way, count))} |", flush=True
            )


if __name__ == "__main__":
    main()
