import numpy as np
import pytest
from seqeval.metrics import classification_report

from tests.sequence.seqeval_schemes import SCHEMES, labels_of, seqeval_prefixes
from tf_ops import metrics, tagging

KINDS = ("X", "Y-Z", "RARE", "ABSENT")


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_report_and_the_metric_equal_seqeval(rng, scheme, strict):
    prefixes, their_scheme, _ = SCHEMES[scheme]
    labels, width = labels_of(prefixes, KINDS), len(prefixes)
    names = labels_of(seqeval_prefixes(scheme, strict), KINDS)
    gold = rng.integers(1 + 2 * width, size=(150, 10))
    guesses = rng.integers(1 + 3 * width, size=gold.shape)  # Only a prediction has a rare span.
    predicted = np.where(rng.random(gold.shape) < 0.8, gold, guesses)
    kept = rng.random(gold.shape) < 0.8
    rows = [
        [[names[i] for i in row] for row in map(np.compress, kept, x)] for x in (gold, predicted)
    ]
    mode = {"mode": "strict", "scheme": their_scheme} if strict else {}
    expected = classification_report(*rows, output_dict=True, zero_division=0, **mode)
    del expected["weighted avg"]

    gold = np.where(kept, gold, -100)
    found = tagging.report(gold, predicted, labels, scheme, strict=strict)
    assert list(found) == list(expected) == ["RARE", "X", "Y-Z", "micro avg", "macro avg"]
    assert found == {name: pytest.approx(row) for name, row in expected.items()}
    config = metrics.SpanF1(labels, scheme, strict=strict).get_config()
    f1 = metrics.SpanF1.from_config(config)(gold, predicted)
    assert float(f1) == pytest.approx(expected["micro avg"]["f1-score"])
