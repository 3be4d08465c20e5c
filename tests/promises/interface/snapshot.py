"""An interface is a dict from each name to its list of parts. This is its text form."""

import re
from pathlib import Path
from typing import NamedTuple

SNAPSHOT = Path(__file__).with_name("snapshot.txt")

_HEADER = "# Written by `python -m tests.promises.interface`. Lines are added, never taken back.\n"
_PART = re.compile(r"(\S+) ([^\s:]+)(?:: (.+?))?(?: in \{(.*?)\})?(?: >= (-?\d+))?(?: = (.+))?")


class Part(NamedTuple):
    """An argument, a result's field, an op's input and so on. None means that it has no such."""

    kind: str
    name: str
    type: str | None = None
    allowed: tuple[str, ...] | None = None
    minimum: int | None = None
    default: str | None = None

    def __str__(self):
        allowed = None if self.allowed is None else "{" + ", ".join(self.allowed) + "}"
        details = {": ": self.type, " in ": allowed, " >= ": self.minimum, " = ": self.default}
        given = (f"{sign}{value}" for sign, value in details.items() if value is not None)
        return f"{self.kind} {self.name}{''.join(given)}"


def to_text(interface):
    entries = ("\n    ".join([name, *map(str, interface[name])]) for name in sorted(interface))
    return _HEADER + "\n".join(entries) + "\n"


def from_text(text):
    interface = {}
    for line in text.splitlines()[1:]:
        if not line.startswith(" "):
            parts = interface[line] = []
            continue
        kind, name, type, allowed, minimum, default = _PART.fullmatch(line.strip()).groups()
        allowed = allowed and tuple(allowed.split(", "))
        parts.append(Part(kind, name, type, allowed, minimum and int(minimum), default))
    return interface


def recorded(path=SNAPSHOT):
    return from_text(path.read_text(encoding="utf-8"))
