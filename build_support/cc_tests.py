"""Builds and runs the programs of tests/cc. CXX, CXXFLAGS and LDFLAGS apply."""

import argparse
import subprocess
import sys
from pathlib import Path

from build_support.builder import LIB_FOLDERS, Builder, sources

FUZZ = Path("tests/cc/fuzz")
FAMILIES = sorted(folder.name for folder in Path("cc/lib").iterdir())


def family_programs(folder: str, driver: str, link_flags: list[str]) -> dict[str, Path]:
    """Links each family of cc/lib with its reference and one of the drivers."""
    shared = [f"{FUZZ}/drivers/{driver}.cc", *sources("cc/base", "cc/simd")]
    own = {
        family: sources(f"cc/lib/{family}")
        + (sources(f"{FUZZ}/{family}") or [f"{FUZZ}/{family}.cc"])
        for family in FAMILIES
    }
    builder = Builder(folder)
    objects = builder.compile([*(path for paths in own.values() for path in paths), *shared])
    programs = {family: Path(folder, f"{driver}_{family}") for family in FAMILIES}
    for family, program in programs.items():
        builder.link(program, [objects[path] for path in own[family] + shared], link_flags)
    return programs


def test_programs(folder: str) -> list[Path]:
    tests, lib = sorted(map(str, Path("tests/cc").glob("*.cc"))), sources(*LIB_FOLDERS)
    builder = Builder(folder)
    objects = builder.compile([*lib, *tests])
    programs = [Path(folder, test).with_suffix("") for test in tests]
    for test, program in zip(tests, programs, strict=True):
        builder.link(program, [objects[source] for source in [test, *lib]], [])
    return programs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where to build")
    parser.add_argument("emulator", nargs=argparse.REMAINDER, help="what runs the programs")
    parser.add_argument("--inputs", default="50000", help="how many random ones for each family")
    options = parser.parse_args()

    commands = [[str(program)] for program in test_programs(options.folder)]
    replays = family_programs(options.folder, "replay", ["-Wl,--wrap=_Znwm,--wrap=posix_memalign"])
    for family, program in replays.items():
        faults = sorted(FUZZ.glob(f"faults/{family}/*"))
        commands.append([str(program), options.inputs, *map(str, faults)])
    failed = [x[0] for x in commands if subprocess.run([*options.emulator, *x]).returncode != 0]
    if failed:
        sys.exit(f"these failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
