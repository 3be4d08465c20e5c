"""The suites, gathered from the families."""

from benchmarks.workloads import bags, crosses, models, sequences, tokenizing, unique

_FAMILIES = (bags, unique, crosses, tokenizing, sequences)

SUITES = {
    "main": {name: work for family in _FAMILIES for name, work in family.WORKLOADS.items()},
    # Odd sizes and shapes around those, in search of cliffs.
    "sweep": {name: work for family in _FAMILIES for name, work in family.SWEEP.items()},
    # A batch of one for each op.
    "small": {name: work for family in _FAMILIES for name, work in family.SMALL.items()},
    "models": models.WORKLOADS,
}
