import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.converted.runtimes import (
    FORMATS,
    OUT_OF_BOUNDS,
    assert_same,
    converted,
    inputs,
    load,
    skip_if_empty_in_litert,
)
from tests.support.processes import python
from tf_ops.layers import EmbeddingBag, GroupedEmbeddingBag

ROWS = 50


def bag(combiner, width=5, rows=ROWS, **options):
    values = keras.initializers.RandomNormal(stddev=1, seed=0)
    return EmbeddingBag(rows, width, values, combiner=combiner, **options)


def every_bag():
    x = inputs(ids=((None,), "int64"), padded=((None,), "int32"), weights=((None,), "float32"))
    outputs = {}
    for combiner in ("sum", "mean", "sqrtn", "max", None):
        outputs[f"{combiner}_plain"] = bag(combiner)(x["ids"])
        outputs[f"{combiner}_padded"] = bag(combiner, padding_id=-1)(x["padded"])
        if combiner != "max":
            outputs[f"{combiner}_weighted"] = bag(combiner, padding_id=-1)(
                x["padded"], x["weights"]
            )
    for mode, width in (("int8", 16), ("int4", 16), ("int4", 13)):
        layer = bag("mean", width, mask_zero=True)
        outputs[f"{mode}_{width}"] = layer(x["ids"], x["weights"])
        layer.quantize(mode)
    whole, packed = (bag("mean", 16, num_shards=3, padding_id=-1) for _ in range(2))
    outputs |= {"shards": whole(x["padded"]), "packed_shards": packed(x["padded"])}
    packed.quantize("int8")
    return keras.Model(x, outputs)


def request_of(rng, rows, length):
    ids = rng.integers(0, ROWS, (rows, length))
    padded = np.where(rng.random(ids.shape) < 0.4, -1, ids).astype(np.int32)
    padded[:1] = -1
    return {"ids": ids, "padded": padded, "weights": rng.uniform(0.1, 2, ids.shape).astype("f")}


@pytest.fixture(scope="module", params=FORMATS)
def bags(request, tmp_path_factory):
    model = every_bag()
    return converted(model, tmp_path_factory.mktemp("bags"), request.param), model


@pytest.mark.parametrize("shape", [(1, 1), (7, 4), (2, 33), (3, 0), (0, 3)])
def test_bags_of_any_batch_and_length(bags, rng, shape):
    skip_if_empty_in_litert(bags[0], shape)
    assert_same(*bags, request_of(rng, *shape))


def test_weights_that_cancel_vanish_or_hide_behind_padding(bags, rng):
    request = request_of(rng, 4, 2)
    request["padded"] = np.array([[3, 4], [3, 4], [3, -1], [3, 4]], np.int32)
    request["ids"] = np.array([[3, 4], [3, 4], [3, 0], [3, 4]])
    request["weights"] = np.array([[2, -2], [0, 0], [1, np.nan], [1e-30, 2e-30]], np.float32)
    assert_same(*bags, request)


@pytest.mark.parametrize(
    ("name", "id"), [("ids", ROWS), ("ids", -1), ("ids", 2**32), ("padded", -2)]
)
def test_an_id_out_of_range_raises(bags, rng, name, id):
    request = request_of(rng, 3, 4)
    request[name][1, 2] = id
    with pytest.raises(Exception, match=OUT_OF_BOUNDS):
        bags[0](**request)
    assert_same(*bags, request_of(rng, 3, 4))


def test_weights_that_would_broadcast_raise(bags, rng):
    request = request_of(rng, 3, 4)
    with pytest.raises(Exception, match=OUT_OF_BOUNDS):
        bags[0](**request | {"weights": request["weights"].reshape(4, 3)})


@pytest.mark.parametrize("format", FORMATS)
def test_the_grouped_layer(format, tmp_path, rng):
    tables = {
        "items": {"input_dim": ROWS, "output_dim": 16, "combiner": "mean", "mask_zero": True},
        "users": {"input_dim": ROWS, "output_dim": 12},
    }
    features = {"seen": "items", "best": {"table": "items", "combiner": "max"}, "user": "users"}
    x = inputs(seen=((None,), "int64"), user=((), "int32"), matrix=((3,), "int64"))
    named = {"seen": x["seen"], "best": x["seen"], "user": x["user"]}
    apart = GroupedEmbeddingBag(tables, features)
    joined = GroupedEmbeddingBag(tables, features, concatenate=True)
    small = GroupedEmbeddingBag(tables, features, concatenate=True)
    outputs = {f"{name}_apart": y for name, y in apart(named).items()}
    outputs |= {"joined": joined(named), "columns": joined(x["matrix"]), "small": small(named)}
    small.quantize("int8")
    model = keras.Model(x, outputs)
    run = converted(model, tmp_path, format)
    for rows, length in ((1, 6), (5, 3)):
        seen, matrix = (rng.integers(0, ROWS, (rows, n)) for n in (length, 3))
        assert_same(run, model, {"seen": seen, "user": seen[:, 0].astype("i"), "matrix": matrix})
    for bad in (-1, ROWS):
        with pytest.raises(Exception, match=OUT_OF_BOUNDS):
            run(seen=seen, user=np.full(rows, bad, np.int32), matrix=matrix)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("mode", ["int4", pytest.param("int8", marks=pytest.mark.ci)])
def test_a_quantized_file_stays_small_and_exact(format, mode, tmp_path, rng):
    scales = 10.0 ** rng.uniform(-25, 25, (20_000, 1))
    table = (rng.normal(size=(20_000, 64)) * scales).astype("f")
    table[0] = 0
    ids, layer = keras.Input((1,), dtype="int64", name="ids"), bag("sum", 64, 20_000, weights=table)
    model = keras.Model(ids, layer(ids))
    layer.quantize(mode)
    run = converted(model, tmp_path, format)
    stored = layer.embeddings.data.shape.num_elements()
    assert stored < (tmp_path / f"model.{format}").stat().st_size < stored + 30_000
    every = np.arange(20_000)[:, None]
    np.testing.assert_allclose(
        run(ids=every)["output_0"] / scales, model(every) / scales, atol=1e-6
    )


LARGE_EXPORT = """
import resource, sys
import keras, tf_ops
ids = keras.Input((None,), dtype="int64")
bag, embedding = tf_ops.layers.EmbeddingBag(2**18, 64), keras.layers.Embedding(2**18, 64)
model = keras.Model(ids, [bag(ids), embedding(ids)])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
tf_ops.export(model, sys.argv[1], format=sys.argv[2])
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 2**17)
"""


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.ci
def test_converting_holds_few_copies_of_the_tables(format, tmp_path):
    copies = float(python("-c", LARGE_EXPORT, tmp_path / "model", format).stdout.split()[-1])
    assert 1 < copies < 10


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.ci
def test_a_bad_id_raises_after_conversion_by_others(format, tmp_path):
    """These converters drop assertions, and a ReLU would hide a NaN."""
    ids = keras.Input((2,), dtype="int64", name="ids")
    model = keras.Model(ids, keras.layers.Dense(3, "relu")(bag("mean", mask_zero=True)(ids)))
    request, path = np.array([[1, 0], [7, 9]]), tmp_path / "model"
    model(request)
    if format == "onnx":
        with tf_ops.portable():
            model.export(str(path), format="onnx", verbose=False)
    else:
        tf_ops.export(model, tmp_path / "saved", portable=True)
        path.write_bytes(
            tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert()
        )
    run = load(path, format)
    np.testing.assert_allclose(*run(ids=request).values(), model(request), atol=1e-6)
    for bad in (ROWS, -1):
        with pytest.raises(Exception, match=OUT_OF_BOUNDS):
            run(ids=np.array([[1, bad]]))
