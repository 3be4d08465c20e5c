"""`.keras` files with every layer, function, model, metric and optimizer."""

import functools

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tests.promises.stored import training
from tests.promises.stored.fixture import Fixture
from tests.promises.stored.inputs import BATCH, IDS, LABELS, keras_inputs, numbers
from tf_ops import crf, layers, optimizers

ALLOWED = tf_ops.tagging.allowed_transitions(LABELS)


def _trained(model, optimizer):
    training.fill(model).compile(optimizer)
    training.step(model)
    return model


def _every_layer():
    x = keras_inputs("ids", "sparse", "words", "scores")
    crossed = layers.FeatureCross(11, hash_key=2**63 + 1)([x["ids"], x["words"]])
    grouped = layers.GroupedEmbeddingBag(
        {
            "wide": {"input_dim": 10, "output_dim": 1, "padding_id": 9},
            "deep": {"input_dim": 10, "output_dim": 3, "combiner": "max", "num_shards": 3},
        },
        {"ids": "deep", "sparse": "wide"},
    )
    chain = layers.CRF(allowed_transitions=ALLOWED)
    weights = np.where(ALLOWED, numbers(4, 4), -np.inf)
    bag = layers.EmbeddingBag(11, 2, mask_zero=True, combiner="sqrtn", dtype="mixed_bfloat16")
    outputs = {
        "bag": bag(*layers.Unique()(crossed)),
        **grouped({"ids": x["ids"], "sparse": x["sparse"]}),
        "tokens": layers.LogitsTokenizer(False)(x["words"], x["scores"][..., :2]).tokens,
        "greedy": layers.ConstrainedDecoder(ALLOWED, weights, method="greedy")(x["scores"]),
        "tags": chain(x["scores"]),
        "marginals": chain.marginals(x["scores"]),
    }
    return _trained(keras.Model(x, outputs), optimizers.RowwiseAdagrad(0.1))


def _every_function():
    x = keras_inputs()
    ids, sparse, words, scores, tags = x.values()
    table, transitions = keras.Variable(numbers(10, 3)), keras.Variable(numbers(4, 4))
    packed = tf_ops.quantize_table(table, 4)
    outputs = {
        "bag": tf_ops.embedding_bag(table, ids, combiner="mean", padding_id=0),
        "grouped": tf_ops.grouped_embedding_bag([table, packed, numbers(10, 2)], [ids] * 3),
        "cross": tf_ops.cross([ids, words], separator="+"),
        "cross_hashed": tf_ops.cross_hashed([ids, words], 100, 7),
        "sparse_cross": tf_ops.sparse_cross([words, sparse]),
        "sparse_cross_hashed": tf_ops.sparse_cross_hashed([words, sparse], 100),
        "unique": tf_ops.unique(tags, tf.int64).idx,
        "unique_with_counts": tf_ops.unique_with_counts(tags, counts=tags).count,
        "unique_all": tf_ops.unique_all(tags, axis=1).values,
        "unique_per_row": tf_ops.unique_per_row(ids).counts,
        "logits": tf_ops.tokenize_from_logits(words, scores[..., :2], offset_unit="char").ends,
        "labels": tf_ops.tokenize_from_labels(words, tags).tokens,
        "tokenizer": tf_ops.SplitMergeTokenizer().tokenize(words, tags, False),
        "viterbi": tf_ops.viterbi_constrained_sequence(scores, None, ALLOWED, use_log_space=True),
        "greedy": tf_ops.greedy_constrained_sequence(scores, use_log_space=True),
        "likelihood": crf.log_likelihood(scores, tags, transitions, allowed_transitions=ALLOWED),
        "partial": crf.partial_log_likelihood(scores, scores > -1.5, transitions),
        "partition": crf.log_partition(scores, transitions, mask=tags < 2),
        "marginals": crf.marginals(scores, transitions),
        "decode": crf.decode(scores, transitions).tags,
        "top_k": crf.decode_top_k(scores, transitions, 2).score,
        "spans": tf_ops.tagging.spans(tags, LABELS).ends,
    }
    # It stores a second kind of slot for `transitions`, which belongs to no layer.
    return _trained(keras.Model(x, outputs), optimizers.RowwiseAdagrad(0.1))


def _table_trained_by(make_optimizer):
    x = keras_inputs("ids")
    return _trained(keras.Model(x, {"bag": layers.EmbeddingBag(10, 2)(x["ids"])}), make_optimizer())


def _quantized_layers():
    x = keras_inputs("ids")
    whole, sharded = layers.EmbeddingBag(10, 5), layers.EmbeddingBag(10, 5, num_shards=2)
    grouped = layers.GroupedEmbeddingBag({"t": {"input_dim": 10, "output_dim": 6}}, {"ids": "t"})
    outputs = {"whole": whole(x["ids"]), "sharded": sharded(x["ids"]), **grouped(x)}
    model = training.fill(keras.Model(x, outputs))
    for layer, mode in [(whole, "int8"), (sharded, "int4"), (grouped, "int4")]:
        layer.quantize(mode)
    return model


def _recommender():
    """It is stored between the two steps of an accumulation, with a touched row of zeros."""
    x = keras_inputs("ids", "tags")
    table = {"input_dim": 10, "output_dim": 2, "mask_zero": True, "on_host": True}
    features = {"one": "t", "steps": {"table": "t", "combiner": None}}
    features["top"] = {"table": "t", "combiner": "max"}
    bags, first = layers.GroupedEmbeddingBag({"t": table}, features), x["tags"][:, 0]
    outputs = {
        **bags({"one": first, "steps": x["tags"], "top": x["tags"]}),
        "alone": bags.tables["t"](x["tags"]),
        "rows": layers.EmbeddingBag(10, 3, combiner=None)(x["ids"]),
        "function": tf_ops.embedding_bag(numbers(10, 2), first, combiner=None),
    }
    model = training.fill(keras.Model(x, outputs))
    model.compile(optimizers.Ftrl(0.1, gradient_accumulation_steps=2))
    rows = [tf.constant([[0.0], [1.0]]) * tf.ones(w.shape[1]) for w in model.weights]
    model.optimizer.apply([tf.IndexedSlices(x, tf.constant([7, 8])) for x in rows], model.weights)
    return model


def _outputs_and_weights(model):
    return training.outputs_of(model) | {"weights": training.whole_arrays(model.weights)}


WORD_IDS = IDS.to_tensor()


def tagger():
    encoder = keras.Sequential(
        [keras.Input((None,), dtype="int64"), keras.layers.Embedding(10, 3, mask_zero=True)]
    )
    model = tf_ops.models.CRFTagger(encoder, allowed_transitions=ALLOWED)
    metrics = [tf_ops.metrics.SpanF1(LABELS)]
    model.compile(optimizers.LazyAdam(0.1), metrics=metrics, jit_compile=False)
    return model


def trained_tagger():
    model = training.fill(tagger())
    model.train_on_batch(WORD_IDS, BATCH["tags"])
    return model


def observe_tagger(model):
    tags = model(WORD_IDS)
    model.reset_metrics()
    logs = model.train_on_batch(WORD_IDS, BATCH["tags"], return_dict=True)
    logs = {name: np.float32(value) for name, value in logs.items()}
    return {"tags": tags, **logs, **training.state_after_a_step(model)}


def _tags_and_weights(model):
    return {"tags": model(WORD_IDS), "weights": training.whole_arrays(model.weights)}


PIECES = {
    "pieces": WORD_IDS,
    "word_ids": tf.where(WORD_IDS > 0, tf.range(WORD_IDS.shape[1]) // 2, -1),
}
HEAD_TAGS = dict.fromkeys(
    ["names", "parts"], tf.where(WORD_IDS[:, ::2] > 0, BATCH["tags"][:, :2] % 2, -1)
)


def _tagger_with_heads():
    x = {name: keras.Input((None,), dtype=x.dtype.name, name=name) for name, x in PIECES.items()}
    vectors = keras.layers.Embedding(10, 3)(x["pieces"])
    scores, mask = tf_ops.tagging.to_words(vectors, x["word_ids"], num_words=3)
    encoder = keras.Model(x, {"names": (scores, mask), "parts": keras.layers.Dense(2)(scores)})
    heads = {"parts": layers.CRF(transitions_regularizer="l2"), "names": ALLOWED}
    model = training.fill(tf_ops.models.CRFTagger(encoder, heads=heads))
    metrics = {"names": tf_ops.metrics.SpanF1(LABELS, "IOB1", strict=False)}
    model.compile(
        optimizers.SGD(0.1, momentum=0.9), None, {"parts": 2.0}, metrics, jit_compile=False
    )
    model.run_eagerly = True  # One step is faster than its trace.
    model.train_on_batch(PIECES, HEAD_TAGS)
    return model


def _observe_heads(model):
    tags, model.run_eagerly = model(PIECES), True
    model.reset_metrics()
    logs = model.train_on_batch(PIECES, HEAD_TAGS, return_dict=True)
    logs = {name: np.float32(value) for name, value in logs.items()}
    return {**tags, **logs, **training.state_after_a_step(model)}


def packed():
    """One matrix in and one out. The order of the features is not that of their names."""
    x = keras_inputs("tags")
    tables = {name: {"input_dim": 10, "output_dim": dim} for name, dim in [("a", 2), ("b", 3)]}
    features = {"z": "b", "x": "a", "y": "b", "w": "a"}
    pooled = layers.GroupedEmbeddingBag(tables, features, concatenate=True)(x["tags"])
    model = training.fill(keras.Model(x, {"pooled": pooled}))
    model.compile(optimizers.Adagrad(0.1))
    training.step(model)
    return model


def span_finder():
    """A model around a tagger, whose encoder and CRF it shares."""
    x = keras_inputs("tags")
    inner = tf_ops.models.CRFTagger(tagger().encoder, allowed_transitions=ALLOWED)
    scores, mask = inner.encode(x["tags"])
    tags, transitions = inner.crf(scores, mask=mask), numbers(4, 4)
    chances = crf.span_probabilities(scores, tags, transitions, LABELS, "IOB1", mask=mask)
    return training.fill(keras.Model(x, {"tags": inner(x["tags"]), "chances": chances}))


def _keras_file(make, observe, name="model.keras"):
    def save(folder):
        model = make()
        model.save(folder / name)
        return model

    return Fixture(save, lambda folder: keras.saving.load_model(folder / name), observe)


# LazyAdam and RowwiseAdagrad train the models above.
_OPTIMIZERS = {
    "sgd": lambda: optimizers.SGD(0.1, momentum=0.9, nesterov=True, weight_decay=0.1),
    "adagrad": lambda: optimizers.Adagrad(0.1, clipnorm=1.0),
    "scaled_ftrl": lambda: keras.optimizers.LossScaleOptimizer(
        optimizers.Ftrl(0.1, l1_regularization_strength=0.01), 8.0
    ),
}

FIXTURES = {
    "every_layer": _keras_file(_every_layer, training.outputs_and_next_step),
    "every_function": _keras_file(_every_function, training.outputs_and_next_step),
    "quantized_layers": _keras_file(_quantized_layers, _outputs_and_weights),
    "recommender": _keras_file(_recommender, training.outputs_and_next_step),
    "tagger": _keras_file(trained_tagger, observe_tagger),
    "heads": _keras_file(_tagger_with_heads, _observe_heads),
    "tagger_h5": _keras_file(lambda: training.fill(tagger()), _tags_and_weights, "model.h5"),
    "packed": _keras_file(packed, training.outputs_and_next_step),
    "span_finder": _keras_file(span_finder, _outputs_and_weights),
    **{
        name: _keras_file(functools.partial(_table_trained_by, x), training.outputs_and_next_step)
        for name, x in _OPTIMIZERS.items()
    },
}
