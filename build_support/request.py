"""What the installer's command line and requirements files say about TensorFlow.

An installer builds each package before it installs any, and tells a build nothing of the others.
So a TensorFlow that the same command brings can be found only by reading that command.
"""

import argparse
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from build_support.installers import Command

# These distributions share their files, so one must never be installed over the other.
DISTRIBUTIONS = ("tensorflow", "tensorflow-cpu")


@dataclass
class Request:
    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    installs: bool = False
    upgrades: bool = False
    has_unread_parts: bool = False


def read(command: Command | None) -> Request:
    if command is None:
        return Request()
    words = command.words
    verbs = [x for x in words if x in ("install", "sync", "compile", "wheel", "download", "lock")]
    start = words.index(verbs[0]) if verbs else 0
    if not verbs or (command.installer == "uv" and "pip" not in words[:start]):
        return Request(has_unread_parts=True)  # Such as `uv sync`, which reads a whole project.
    request = Request(installs=verbs[0] in ("install", "sync"))
    for operand in _read_options(request, words[start + 1 :], command.folder):
        if verbs[0] not in ("sync", "compile"):
            _add(request.requirements, operand, command.folder)
        elif operand == "-" or (command.folder / operand).is_file():
            _read_file(request, command.folder / operand, request.requirements)
    return request


def _read_options(request: Request, words: list[str], folder: Path) -> list[str]:
    """Returns the words that are left."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--requirement", "--requirements", "-r", action="append", default=[])
    parser.add_argument("--constraint", "--constraints", "-c", action="append", default=[])
    parser.add_argument("--group")
    upgrades = ["--upgrade", "-U", "--force-reinstall", "--reinstall", "--ignore-installed", "-I"]
    parser.add_argument(*upgrades, action="store_true")
    # These are declared so that they may be joined to others, as in -qr.
    parser.add_argument("-q", "-v", "-n", action="store_true")
    # The values of these could pass for a requirement or for a file of them.
    parser.add_argument("--only-binary", "--python", "-p", "--target", "-t", "--output-file", "-o")
    try:
        options, rest = parser.parse_known_args(words)
    except argparse.ArgumentError:
        request.has_unread_parts = True
        return []
    request.upgrades |= options.upgrade
    request.has_unread_parts |= options.group is not None
    for name in options.requirement:
        _read_file(request, folder / name, request.requirements)
    for name in options.constraint:
        _read_file(request, folder / name, request.constraints)
    return rest


def _read_file(request: Request, path: Path, found: list[Requirement]) -> None:
    # Reading a pipe would take its lines from the installer. A URL is no file either.
    if not path.is_file() or path.suffix in (".toml", ".py", ".cfg"):
        request.has_unread_parts = True
        return
    text = path.read_text("utf-8-sig", errors="replace")
    for line in re.sub(r"(^|\s)#.*", "", text).replace("\\\n", "").splitlines():
        if line.lstrip().startswith("-"):
            _read_options(request, shlex.split(line), path.parent)
        else:
            _add(found, re.split(r"\s--", line)[0].strip(), path.parent)  # Drops --hash.


def _add(found: list[Requirement], text: str, folder: Path) -> None:
    if wheel := re.fullmatch(r"(?:[^@]*/)?(tensorflow(?:_cpu)?)-[^/]*\.whl", text):
        text = f"{wheel[1]} @ {text if '://' in text else (folder / text).as_uri()}"
    try:
        requirement = Requirement(text)
    except InvalidRequirement:  # It is a path, a URL or an option.
        return
    requirement.name = canonicalize_name(requirement.name)
    applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
    if requirement.name in DISTRIBUTIONS and applies:
        found.append(requirement)
