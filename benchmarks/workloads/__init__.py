"""Three suites, gathered from the families."""

from benchmarks.workloads import bags, crosses, sequences, tokenizing, unique

_FAMILIES = (bags, unique, crosses, tokenizing, sequences)

# The headline workloads.
WORKLOADS = {name: work for family in _FAMILIES for name, work in family.WORKLOADS.items()}
# Odd sizes and shapes around those, in search of cliffs.
SWEEP = {name: work for family in _FAMILIES for name, work in family.SWEEP.items()}
# A batch of one for each op.
SMALL = {name: work for family in _FAMILIES for name, work in family.SMALL.items()}
