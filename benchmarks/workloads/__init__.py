"""The suites, gathered from the families."""

from benchmarks.workloads import (
    bags,
    clicks,
    crosses,
    keyed,
    models,
    sequences,
    tagger,
    tokenizing,
    unique,
)

_FAMILIES = (bags, keyed, unique, crosses, tokenizing, sequences)

SUITES = {
    "main": {name: work for family in _FAMILIES for name, work in family.WORKLOADS.items()},
    # The sweep tries odd sizes and shapes, to find where the speed drops suddenly.
    "sweep": {name: work for family in _FAMILIES for name, work in family.SWEEP.items()},
    # The small suite calls each op on a batch of one.
    "small": {name: work for family in _FAMILIES for name, work in family.SMALL.items()},
    "models": clicks.WORKLOADS | models.WORKLOADS | tagger.WORKLOADS,
}
