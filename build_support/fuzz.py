"""Runs libFuzzer on the families of cc/lib. Needs the compiler and flags that `make fuzz` sets."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from build_support.cc_tests import FAMILIES, FUZZ, build, family_programs
from build_support.jobs import in_parallel

WORK = Path("build/fuzz")


def corpus(family: str) -> Path:
    folder = WORK / "corpus" / family
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def fuzz(family: str, program: Path, runs: int) -> bool:
    """Returns whether no fault was found. A failing input is saved where the tests replay it."""
    faults, log = FUZZ / "faults" / family, WORK / f"{family}.log"
    faults.mkdir(parents=True, exist_ok=True)
    flags = [f"-runs={runs}", "-max_len=256", "-timeout=60", f"-artifact_prefix={faults}/"]
    flags += ["-print_funcs=0", "-report_slow_units=60"]
    # The entropic schedule avoids slow inputs, but among many template instances it is slow itself.
    is_large = family in ("embedding", "sequence")
    flags += ["-entropic=0" if is_large else "-entropic_scale_per_exec_time=1"]
    # Recording where each block was allocated would take most of the time. A replay shows it.
    env = {"ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=4", **os.environ}
    print(f"fuzzing {family}, with its log in {log}", flush=True)
    with log.open("w") as output:
        done = subprocess.run(
            [program, corpus(family), *flags], stdout=output, stderr=output, env=env
        )
    last_lines = log.read_text().splitlines()[-1 if done.returncode == 0 else -40 :]
    print(f"{family}:", "\n".join(last_lines), flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where to build")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--runs", type=int, default=100_000, help="inputs for each family")
    options = parser.parse_args()

    programs = family_programs(options.folder, "libfuzzer", ["-fsanitize=fuzzer"])
    build(options.folder, [programs[family] for family in options.families])
    WORK.mkdir(parents=True, exist_ok=True)
    passed = in_parallel(lambda x: fuzz(x, programs[x].path, options.runs), options.families)
    if not all(passed):
        sys.exit(f"found a fault; its input is in {FUZZ}/faults")


if __name__ == "__main__":
    main()
