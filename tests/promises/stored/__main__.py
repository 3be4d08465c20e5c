"""Writes a new generation of fixtures. Run it with the oldest TensorFlow and Keras."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import tensorflow as tf

from tests.promises.stored.catalog import FIXTURES, GENERATIONS, checksum
from tests.promises.stored.fixture import assert_stored_results, write_results


def write_generation(generation, names):
    if generation.exists():
        sys.exit(f"{generation} exists. Fixtures are never written again; name a new generation.")
    with tempfile.TemporaryDirectory() as draft:  # A failure leaves no half of a generation.
        for name in names:
            fixture, folder = FIXTURES[name], Path(draft, name)
            folder.mkdir()
            write_results(folder, fixture.observe(fixture.save(folder)))
            assert_stored_results(folder, fixture.observe(fixture.load(folder)))
        versions = f"tensorflow {tf.__version__}\nkeras {keras.__version__}\n"
        Path(draft, "written_with.txt").write_text(versions)
        generation.mkdir()
        shutil.copytree(draft, generation, dirs_exist_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.promises.stored", description=__doc__)
    parser.add_argument("generation", help="the new folder's name: the next number")
    parser.add_argument("--only", nargs="+", choices=FIXTURES, default=list(FIXTURES))
    args = parser.parse_args()
    write_generation(GENERATIONS / args.generation, args.only)
    print(f'Add to CHECKSUMS: "{args.generation}": "{checksum(GENERATIONS / args.generation)}"')
