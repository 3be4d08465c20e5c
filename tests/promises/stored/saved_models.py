"""SavedModels: one with every op, and what `tf_ops.export` writes."""

import keras
import tensorflow as tf

import tf_ops
from tests.promises.stored import keras_files
from tests.promises.stored.fixture import Fixture
from tests.promises.stored.inputs import BATCH, IDS, LABELS, keras_inputs, numbers
from tests.promises.stored.training import fill, loss_of, step
from tf_ops import crf

SPECS = {
    "ids": tf.RaggedTensorSpec([None, None], tf.int64),
    "sparse": tf.SparseTensorSpec([None, None], tf.int64),
    "words": tf.TensorSpec([None], tf.string),
    "scores": tf.TensorSpec([None, None, 3]),
    "tags": tf.TensorSpec([None, None], tf.int32),
}


class EveryOp(tf.Module):
    def __init__(self):
        self.table = tf.Variable(numbers(10, 3))
        self.computed_table = tf.Variable(numbers(10, 2))
        self.weights = tf.Variable(numbers(7) + 2)
        self.transitions = tf.Variable(numbers(4, 4))
        self.optimizer = tf_ops.optimizers.LazyAdam(0.1)
        self.optimizer.build(self._trained())

    def _trained(self):
        return [self.table, self.transitions, self.computed_table, self.weights]

    def _differentiable(self, x):
        ids, scores = x["ids"], x["scores"]
        weights = tf.RaggedTensor.from_row_splits(self.weights, IDS.row_splits, validate=False)
        # A variable and a tensor go to different ops.
        tables = {"variable": self.table, "tensor": self.computed_table * 2}
        return {
            **{
                f"{combiner} of a {kind}": tf_ops.embedding_bag(table, ids, w, combiner=combiner)
                for kind, table in tables.items()
                for combiner, w in [("sum", weights), ("max", None)]
            },
            "grouped": tf_ops.grouped_embedding_bag(
                [self.table] * 2, [ids, x["sparse"]], combiner=["mean", "sqrtn"], padding_id=0
            ),
            "likelihood": crf.log_likelihood(scores, x["tags"], self.transitions),
            "marginals": crf.marginals(scores, self.transitions),
        }

    @tf.function(input_signature=[SPECS], autograph=False)
    def serve(self, x):
        ids, words, scores = x["ids"], x["words"], x["scores"]
        return {
            "bag": tf_ops.embedding_bag(self.table, ids, combiner="mean"),
            "quantized": tf_ops.quantize_table(self.table, 4),
            "cross": tf_ops.cross([ids, words]),
            "hashed": tf_ops.sparse_cross_hashed([words, x["sparse"]], 1000),
            "unique": tuple(tf_ops.unique_all(x["tags"])),
            "per row": tuple(tf_ops.unique_per_row(ids)),
            "logits": tuple(tf_ops.tokenize_from_logits(words, scores[..., :2])),
            "labels": tuple(tf_ops.tokenize_from_labels(words, x["tags"], offset_unit="char")),
            "viterbi": tf_ops.viterbi_constrained_sequence(
                scores, transition_weights=self.transitions, use_log_space=True
            ),
            "decode": tuple(crf.decode(scores, self.transitions)),
            "spans": tuple(tf_ops.tagging.spans(x["tags"], LABELS)),
        }

    @tf.function(input_signature=[SPECS], autograph=False)
    def train(self, x):
        with tf.GradientTape() as tape:
            outputs = self._differentiable(x)
            loss = loss_of(outputs)
        gradients = tape.gradient(loss, self._trained())
        self.optimizer.apply(gradients, self._trained())
        return outputs | {"gradients": [tf.convert_to_tensor(x) for x in gradients]}


def _save_every_op(folder):
    module = EveryOp()
    module.train(BATCH)
    # Only these, so that the file holds nothing of how Keras arranges an optimizer.
    saved = tf.Module()
    saved.serve, saved.train = module.serve, module.train
    saved.state = [*module._trained(), *(x.value for x in module.optimizer.variables)]
    tf.saved_model.save(saved, folder / "model", signatures={})
    saved.owner = module  # Its functions do not keep it alive.
    return saved


def _load(folder):
    return tf.saved_model.load(folder / "model")


def _observe_every_op(model):
    # A loaded graph is differentiated by the gradient functions of the release that loads it.
    with tf.GradientTape() as tape:
        served = model.serve(BATCH)
        loss = loss_of(served["bag"]) + loss_of(served["decode"])
    gradients = tape.gradient(loss, list(model.state)[:2])
    results = served | {
        "pooled from quantized": tf_ops.embedding_bag(served["quantized"], IDS),
        "gradients of serve": [tf.convert_to_tensor(x) for x in gradients],
    }
    return results | model.train(BATCH) | {"next state": [x.numpy() for x in model.state]}


def _export(folder):
    x = keras_inputs("ids", "words")
    crossed = tf_ops.layers.FeatureCross(10)([x["ids"], x["words"]])
    pooled = tf_ops.layers.EmbeddingBag(10, 3, combiner="mean")(crossed)
    model = fill(keras.Model(x, {"ids": crossed, "pooled": pooled}))
    tf_ops.export(model, folder / "model")
    return _load(folder)


def _observe_export(model):
    words = BATCH["words"]
    named = model.signatures["serving_default"](
        ids_values=IDS.values, ids_row_splits=IDS.row_splits, words=words
    )
    return {"serve": model.serve({"ids": IDS, "words": words}), **dict(sorted(named.items()))}


def _export_for_examples(folder):
    words = keras.Input((None,), dtype="string", ragged=True, name="words")
    lookup = keras.layers.StringLookup(vocabulary=["red", "shoe"])
    bag = tf_ops.layers.EmbeddingBag(3, 2, combiner="mean")
    model = fill(keras.Model(words, {"pooled": bag(lookup(words))}))

    @tf.function(input_signature=[tf.TensorSpec([None, 1], tf.int64)], autograph=False)
    def rows(ids):
        return bag(ids)

    tf_ops.export(model, folder / "model", examples=True, endpoints={"rows": rows})
    return _load(folder)


def _observe_examples(model):
    example = tf.train.Example()
    example.features.feature["words"].bytes_list.value.extend([b"shoe", b"hat"])
    examples, ids = tf.constant([example.SerializeToString(), b""]), tf.constant([[2]], tf.int64)
    return {
        "serve_examples": model.serve_examples(examples)["pooled"],
        "its signature": model.signatures["serve_examples"](examples=examples)["pooled"],
        "rows": model.rows(ids),
        "the signature of rows": model.signatures["rows"](ids=ids)["output_0"],
    }


def _export_spans(folder):
    tf_ops.export(keras_files.span_finder(), folder / "model")
    return _load(folder)


def _save_joint_step(folder):
    model, saved = keras_files.packed(), tf.Module()
    saved.train = tf.function(lambda: step(model), input_signature=[], autograph=False)
    saved.state = [x.value for x in (*model.weights, *model.optimizer.variables)]
    tf.saved_model.save(saved, folder / "model", signatures={})
    return saved


def _observe_joint_step(model):
    model.train()
    return {"next state": [x.numpy() for x in model.state]}


FIXTURES = {
    "examples_export": Fixture(_export_for_examples, _load, _observe_examples),
    "joint_step": Fixture(_save_joint_step, _load, _observe_joint_step),
    "spans_export": Fixture(_export_spans, _load, lambda x: x.serve({"tags": BATCH["tags"]})),
    "every_op": Fixture(_save_every_op, _load, _observe_every_op),
    "export": Fixture(_export, _load, _observe_export),
}
