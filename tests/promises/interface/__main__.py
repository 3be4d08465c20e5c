"""Records the additions to the interface in the snapshot, unless something in it is broken."""

import argparse
import sys

from tests.promises.interface.compare import additions, breaks
from tests.promises.interface.current import current
from tests.promises.interface.snapshot import SNAPSHOT, recorded, to_text


def record(interface, path, check=False):
    old = recorded(path)
    if broken := breaks(old, interface):
        sys.exit("\n  ".join(["Nothing was recorded, because these break a promise:", *broken]))
    added = additions(old, interface)
    if added and check:
        sys.exit("\n  ".join(["Run `python -m tests.promises.interface` to record:", *added]))
    if added:
        path.write_text(to_text(interface), encoding="utf-8")
        print("\n  ".join(["Recorded:", *added]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.promises.interface", description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail where there is any to record")
    check = parser.parse_args().check
    record(current(), SNAPSHOT, check)
