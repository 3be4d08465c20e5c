"""Builds and runs the programs of tests/cc. CXX, CXXFLAGS and LDFLAGS apply."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from build_support.builder import LIB_FOLDERS, Builder, sources
from build_support.jobs import in_parallel

FUZZ = Path("tests/cc/fuzz")
FAMILIES = sorted(folder.name for folder in Path("cc/lib").iterdir())
USES = {"keyed": ["unique"]}


class Program(NamedTuple):
    path: Path
    sources: list[str]
    link_flags: list[str]


def family_programs(folder: str, driver: str, link_flags: list[str]) -> dict[str, Program]:
    """Describes a program for each family of cc/lib, with its reference and one of the drivers."""
    shared = [f"{FUZZ}/drivers/{driver}.cc", *sources("cc/base", "cc/simd")]
    programs = {}
    for family in FAMILIES:
        reference = sources(f"{FUZZ}/{family}") or [f"{FUZZ}/{family}.cc"]
        own = sources(*(f"cc/lib/{x}" for x in (family, *USES.get(family, ()))))
        paths = [*own, *reference, *shared]
        programs[family] = Program(Path(folder, f"{driver}_{family}"), paths, link_flags)
    return programs


def test_programs(folder: str) -> list[Program]:
    """Describes a program for each file directly in tests/cc, linked with all of cc/lib."""
    return [
        Program(Path(folder, test).with_suffix(""), [str(test), *sources(*LIB_FOLDERS)], [])
        for test in sorted(Path("tests/cc").glob("*.cc"))
    ]


def build(folder: str, programs: list[Program]) -> None:
    builder = Builder(folder)
    objects = builder.compile(path for program in programs for path in program.sources)

    def link(program: Program) -> None:
        builder.link(program.path, [objects[x] for x in program.sources], program.link_flags)

    in_parallel(link, programs)


def run(emulator: list[str], command: list[str]) -> bool:
    """Returns whether a program passes. Its output is held back, so that no other mixes with it."""
    start = time.monotonic()
    done = subprocess.run([*emulator, *command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    title = f"{command[0]} took {time.monotonic() - start:.1f} s, with status {done.returncode}"
    print(f"{title}\n{done.stdout.decode(errors='replace')}", end="", flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where to build")
    parser.add_argument("emulator", nargs=argparse.REMAINDER, help="what runs the programs")
    parser.add_argument("--inputs", default="50000", help="how many random ones for each family")
    options = parser.parse_args()

    tests = test_programs(options.folder)
    replays = family_programs(options.folder, "replay", ["-Wl,--wrap=_Znwm,--wrap=posix_memalign"])
    build(options.folder, [*tests, *replays.values()])

    commands = [
        [str(program.path), options.inputs, *map(str, sorted(FUZZ.glob(f"faults/{family}/*")))]
        for family, program in replays.items()
    ]
    commands += [[str(program.path)] for program in tests]
    passed = in_parallel(lambda command: run(options.emulator, command), commands)
    if failed := [command[0] for command, ok in zip(commands, passed, strict=True) if not ok]:
        sys.exit(f"these failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
