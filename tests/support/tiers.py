"""Decides which cases a run of pytest keeps. docs/testing.md says what each tier is for.

Every case has a twin that runs on the portable ops, and "stock" is in the twin's id. Without
`--tier` or `--portable`, pytest runs every case that it is given, and no twin.
"""

import itertools
import random

from tests.support import stock_run

# A name in this file is that of a test, of its file, or of its folder.
# These depend on how TensorFlow and Keras save, train and trace, so an old release runs every case.
VERSION_DEPENDENT = {
    "layers",
    "optimizers",
    "promises",
    "test_building.py",
    "test_direct_calls.py",
    "test_float16_checkpoints.py",
    "test_model_quantizing.py",
    "test_package.py",
    "test_padding.py",
    "test_portable_exports.py",
    "test_private_interfaces.py",
    "test_quantized_subclass.py",
    "test_shards.py",
    "test_side_effects.py",
    "test_storing.py",
    "test_training.py",
    "test_unpooled.py",
    "warm_start",
}
# These read the source or search our own code, which an old release cannot change.
VERSION_INDEPENDENT = {
    "test_addons_properties.py",
    "test_build.py",
    "test_concurrency.py",
    "test_crf_properties.py",
    "test_decode_properties.py",
    "test_docstrings.py",
    "test_imports.py",
    "test_machines.py",
    "test_properties.py",
    "test_tagger_properties.py",
    "test_tagging_properties.py",
}


def add_options(parser):
    parser.addoption("--tier", choices=["short", "ci", "long", "oldest"], help="run one tier")
    parser.addoption("--portable", action="store_true", help="test the stock ops, not the kernels")
    parser.addoption("--sample", type=int, help="run at most this many cases of each test")


def select(items, options):
    kept = set()
    for _, group in itertools.groupby(items, lambda x: (x.path, x.originalname)):
        group = list(group)
        cases = [x for x in group if _is_twin(x) == options.portable and _can_run(x)]
        if options.tier:
            cases = _tiers(group)[options.tier]
        kept.update(_sample(cases, options.sample))
    return kept


def _tiers(group):
    """Deals out the cases of one test. Each is in exactly one of "short", "ci" and "long"."""
    tiers = {"short": [], "ci": [], "long": []}
    for case in (x for x in group if not _is_twin(x)):
        tiers[next((x for x in ("long", "ci") if case.get_closest_marker(x)), "short")].append(case)

    names = _names(group[0])
    tiers["oldest"] = _sample(tiers["short"], None if names & VERSION_DEPENDENT else 1)
    if names & VERSION_INDEPENDENT:
        tiers["oldest"] = []

    twins = [x for x in group if _is_twin(x) and _can_run(x)]
    first = [] if names & stock_run.SLOW else _sample(twins, 1)
    tiers["short" if names & stock_run.FAST else "ci"] += first
    tiers["long"] += [x for x in twins if x not in first]
    return tiers


def _is_twin(case):
    return case.callspec.params["implementation"] == "stock"


def _can_run(case):
    return not _is_twin(case) or _names(case).isdisjoint(stock_run.ALL_LEFT_OUT)


def _names(case):
    return {case.path.parent.name, case.path.name, case.originalname}


def _sample(cases, most):
    """Picks the same cases in every run, because all of xdist's workers must agree."""
    if not most or len(cases) <= most:
        return cases
    return random.Random(cases[0].originalname).sample(cases, most)
