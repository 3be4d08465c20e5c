import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks import limits
from benchmarks.timing import OURS, Contender
from benchmarks.workloads.common import BATCHES, Workload, graph


def draw(rng: np.random.Generator, rows: int, steps: int, states: int, uneven: bool) -> Any:
    """Batches of scores and of lengths. Most uneven rows are short, and a few are whole."""
    scores = rng.standard_normal((BATCHES, rows, steps, states), np.float32)
    lengths = np.minimum(rng.zipf(1.5, (BATCHES, rows)), steps)
    return scores, lengths if uneven else np.full_like(lengths, steps)


def decode(
    rng: np.random.Generator,
    outside: bool,
    method: str,
    rows: int = 256,
    steps: int = 128,
    states: int = 17,
    uneven: bool = False,
    scale: int = 1,
) -> Iterator[Contender]:
    rows *= scale
    matrix = (states + 1, states + 1)
    # With few states, chance alone could leave no legal path.
    allowed = (rng.random(matrix) < 0.8) | (states < 8)
    options = {
        "allowed_transitions": tf.constant(allowed),
        "transition_weights": tf.constant(rng.standard_normal(matrix, np.float32)),
        "use_log_space": True,
        "use_start_and_end_states": True,
    }
    arguments = draw(rng, rows, steps, states, uneven)[: 1 + uneven]
    batches = [tuple(map(tf.constant, batch)) for batch in zip(*arguments, strict=True)]
    name = f"{method}_constrained_sequence"
    yield graph(OURS, name, partial(getattr(tf_ops, name), **options), batches)
    if outside:
        import tensorflow_text

        yield graph("TF Text", name, partial(getattr(tensorflow_text, name), **options), batches)
        cells = rows * steps * states
        yield limits.streaming(4 * cells, 4 * rows * steps)
        yield limits.arithmetic(maximum=cells * (states if method == "viterbi" else 1))


def torch_crf(transitions: np.ndarray, dtype: Any = None) -> Any:
    import torch
    import torchcrf

    module = torchcrf.CRF(len(transitions) - 1)
    parts = (transitions[-1, :-1], transitions[:-1, -1], transitions[:-1, :-1])
    module.start_transitions.data, module.end_transitions.data, module.transitions.data = (
        torch.tensor(part, dtype=dtype) for part in parts
    )
    return module


def steps_first(*arrays: np.ndarray) -> tuple[Any, ...]:
    """Puts the steps first, which is the order of axes that pytorch-crf computes in."""
    import torch

    return tuple(torch.from_numpy(array.swapaxes(0, 1).copy()) for array in arrays)


def crf(
    rng: np.random.Generator,
    outside: bool,
    rows: int = 256,
    steps: int = 128,
    states: int = 17,
    uneven: bool = False,
    spread: float = 1,
    scale: int = 1,
) -> Iterator[Contender]:
    """The mean log-likelihood of a step, and both of its gradients."""
    rows *= scale
    scores, lengths = draw(rng, rows, steps, states, uneven)
    tags = rng.integers(states, size=scores.shape[:-1])
    masks = np.arange(steps) < lengths[..., None]
    weights = rng.standard_normal((states + 1, states + 1), np.float32) * spread
    transitions, share = tf.Variable(weights), 1 / (rows * steps)

    def ours(scores: tf.Tensor, tags: tf.Tensor, mask: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(scores)
            likelihoods = tf_ops.crf.log_likelihood(scores, tags, transitions, mask=mask)
        return likelihoods, *tape.gradient(likelihoods, [scores, transitions])

    def comparable(result: Any) -> list[np.ndarray]:
        # In float32, pytorch-crf's sums of many steps lose digits: compare their means.
        likelihoods, by_scores, by_transitions = map(np.asarray, result)
        return [likelihoods / steps, by_scores / 10 / spread, by_transitions * share]

    batches = list(zip(scores * spread, tags, masks, strict=True))
    tensors = [tuple(map(tf.constant, batch)) for batch in batches]
    tolerance = 1e-4 * max(1, steps / 128, spread)  # The peer's rounding grows with its sums.
    yield graph(OURS, "log_likelihood", ours, tensors, comparable=comparable, tolerance=tolerance)
    if outside:
        import torch

        module = torch_crf(weights)

        def theirs(scores: Any, tags: Any, mask: Any) -> Any:
            likelihoods = module(scores.requires_grad_(), tags, mask, reduction="none")
            return likelihoods, torch.autograd.grad(
                likelihoods.sum(), [scores, *module.parameters()]
            )

        def as_ours(result: Any) -> list[np.ndarray]:
            likelihoods, (by_scores, start, end, inner) = result
            matrix = np.block([[inner.numpy(), end.numpy()[:, None]], [start.numpy(), 0]])
            return comparable([likelihoods.detach(), by_scores.swapaxes(0, 1), matrix])

        inputs = [steps_first(*batch) for batch in batches]
        yield Contender("pytorch-crf", "forward, backward", theirs, inputs, as_ours)
        yield limits.forward_backward(rows * steps * states, states)


def crfsuite(states: int, rng: np.random.Generator) -> tuple[Any, np.ndarray, np.ndarray]:
    """A tagger in which feature i scores state i alone, those features' weights, and transitions.

    CRFsuite takes no weights from outside, so they come from a short training run.
    """
    import pycrfsuite

    trainer = pycrfsuite.Trainer(params={"feature.possible_transitions": True}, verbose=False)
    names = [str(state) for state in range(states)]
    for labels in [names, *rng.choice(names, (20, 20)).tolist()]:
        trainer.append([{label: 1.0} for label in labels], labels)
    tagger = pycrfsuite.Tagger()
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        tagger.open(file.name)
    model = tagger.info()
    transitions = [[model.transitions.get((a, b), 0) for b in names] for a in names]
    weights = [model.state_features[a, a] for a in names]
    return tagger, np.array(weights), np.array(transitions, np.float32)


def crf_inference(
    rng: np.random.Generator, outside: bool, function: str, rows: int = 256, states: int = 17
) -> Iterator[Contender]:
    scores, _ = draw(rng, rows, 128, states, uneven=False)
    transitions = rng.standard_normal((states, states), np.float32)
    if outside:
        tagger, feature_weights, transitions = crfsuite(states, rng)
    ours = partial(getattr(tf_ops.crf, function), transitions=tf.constant(transitions))
    run = (lambda x: ours(x).tags) if function == "decode" else ours
    yield graph(OURS, function, run, [(tf.constant(batch),) for batch in scores])
    if not outside:
        return
    import pycrfsuite

    names = [str(state) for state in range(states)]

    def items(row: np.ndarray) -> Any:
        return pycrfsuite.ItemSequence(
            [dict(zip(names, x, strict=True)) for x in row / feature_weights]
        )

    # Each call to `marginal` goes through Python. The first runs all of forward-backward, so only
    # that one is timed.
    def first_marginal(row: Any) -> Any:
        tagger.set(row)
        tagger.marginal("0", 0)
        return row

    def all_marginals(row: Any) -> Any:
        tagger.set(row)
        return [[tagger.marginal(name, t) for name in names] for t in range(len(row))]

    timed, read = (
        (tagger.tag, np.int32) if function == "decode" else (first_marginal, all_marginals)
    )
    yield Contender(
        "CRFsuite",
        "tag" if function == "decode" else "marginal",
        lambda rows: list(map(timed, rows)),
        [(list(map(items, batch)),) for batch in scores],
        lambda results: [np.array(list(map(read, results)))],
    )


def alone(rng: np.random.Generator, outside: bool, call: Callable[..., Any]) -> Iterator[Contender]:
    """One sentence, for a function that has no peer."""
    scores, _ = draw(rng, 1, 32, 17, uneven=False)
    transitions = tf.constant(rng.standard_normal((18, 18), np.float32))
    batches = [
        (tf.constant(x), transitions, tf.constant(x.argmax(-1)), tf.constant(x > -1))
        for x in scores
    ]
    yield graph(OURS, "", call, batches)


viterbi, greedy = (partial(decode, method=method) for method in ("viterbi", "greedy"))

WORKLOADS: dict[str, Workload] = {
    "viterbi-17": viterbi,
    "viterbi-64": partial(viterbi, rows=64, states=64),
    "greedy": partial(greedy, states=64),
    "crf": crf,
}

_SHAPES: dict[str, dict[str, Any]] = {
    "2-states": {"states": 2},
    "5-states": {"states": 5},
    "129-states": {"states": 129, "rows": 16},
    "1000-states": {"states": 1000, "rows": 2, "steps": 16},
    "one-row": {"rows": 1, "steps": 2000},
    "short-rows": {"rows": 8192, "steps": 4},
    "uneven": {"steps": 256, "uneven": True},
    "tenfold": {"rows": 2560},
}
SWEEP: dict[str, Workload] = {
    **{
        f"{name}-{shape}": partial(work, **options)
        for name, work in (("viterbi", viterbi), ("greedy", greedy), ("crf", crf))
        for shape, options in _SHAPES.items()
    },
    "greedy-1000-states-long": partial(greedy, states=1000, rows=2),
    "greedy-1000-states-batch": partial(greedy, states=1000, rows=16),
    # Scores and transitions this far apart underflow, so every row takes the way through log space.
    "crf-log-space": partial(crf, rows=64, spread=100),
    "crf-decode": partial(crf_inference, function="decode"),
    "crf-marginals": partial(crf_inference, function="marginals", rows=64),
}

_LABELS = ["O", *(f"{prefix}-{kind}" for kind in "ABCDEFGH" for prefix in "BI")]
_ALONE: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "partial": lambda x, w, tags, within: tf_ops.crf.partial_log_likelihood(x, within, w),
    "partition": lambda x, w, *_: tf_ops.crf.log_partition(x, w),
    "top-k": lambda x, w, *_: tf_ops.crf.decode_top_k(x, w, 5),
    "spans": lambda x, w, tags, within: tf_ops.tagging.spans(tags, _LABELS),
}
SMALL: dict[str, Workload] = {
    "viterbi-small": partial(viterbi, rows=1, steps=32),
    "greedy-small": partial(greedy, rows=1, steps=32),
    "crf-small": partial(crf, rows=1, steps=32),
    "crf-decode-small": partial(crf_inference, function="decode", rows=1),
    "crf-marginals-small": partial(crf_inference, function="marginals", rows=1),
    **{f"crf-{name}-small": partial(alone, call=call) for name, call in _ALONE.items()},
}
