"""`python -m build_support.cc_tests FOLDER [EMULATOR...]` builds and runs tests/cc."""

import subprocess
import sys
from pathlib import Path

from build_support.builder import LIB_FOLDERS, Builder, sources


def main(folder: str, *emulator: str) -> None:
    builder, tests, lib = Builder(folder), sources("tests/cc"), sources(*LIB_FOLDERS)
    objects = builder.compile([*lib, *tests])
    for test in tests:
        program = Path(folder, test).with_suffix("")
        builder.link(program, [objects[source] for source in [test, *lib]], [])
        if subprocess.run([*emulator, program]).returncode != 0:
            sys.exit(f"{test} failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
