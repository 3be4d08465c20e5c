"""Links all of cc/lib and refuses a type with two definitions. Needs the flags of `make test-odr`.

A linker keeps one copy of each inline function, such as those of std::vector<Span>. If two types
share a name, one of them runs the other's code, but only where that was not inlined. So ordinary
tests miss the fault, while g++ compares the types themselves when it links with -flto.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from build_support.builder import LIB_FOLDERS, Builder, sources

PLANTED = "tests/cc/odr/second_span.cc"
# With -r, g++ merges and compares the types but generates no code.
LINK_FLAGS = ["-r", "-flto", "-Werror=odr", "-Werror=lto-type-mismatch"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where to build")
    folder = parser.parse_args().folder

    builder, lib = Builder(folder), sources(*LIB_FOLDERS)
    objects = builder.compile([*lib, PLANTED])

    def link(paths: list[str]) -> subprocess.CompletedProcess[str]:
        command = builder.link_command([objects[path] for path in paths], LINK_FLAGS)
        command += ["-o", str(Path(folder, "all.o"))]
        return subprocess.run(command, capture_output=True, text=True)

    if (real := link(lib)).returncode != 0:
        sys.exit(f"{real.stderr}cc/lib does not link under the one-definition rule")
    if (planted := link([*lib, PLANTED])).returncode == 0 or "-Werror=odr" not in planted.stderr:
        sys.exit(f"{planted.stderr}the check is blind: it did not report the fault in {PLANTED}")
    print(f"{len(lib)} files keep the one-definition rule, and the planted fault is reported")


if __name__ == "__main__":
    main()
