"""Describes the command lines of the examples and benchmarks."""

import argparse
import contextlib
import importlib
import sys
from unittest import mock

from tests.promises.interface.snapshot import Part
from tests.support.processes import ROOT


class _Parsing(Exception):
    """Stops a program once its parser is complete."""


def _stop(parser):
    raise _Parsing(parser)


def parsers():
    """By the path of each program."""
    found = {}
    for path in [*ROOT.glob("examples/*.py"), *ROOT.glob("benchmarks/*.py")]:
        if "ArgumentParser(" not in path.read_text(encoding="utf-8"):
            continue
        with (
            mock.patch.object(sys, "path", [*sys.path, str(ROOT / "examples")]),
            mock.patch.object(argparse.ArgumentParser, "parse_args", _stop),
            contextlib.redirect_stdout(None),
        ):
            try:
                importlib.import_module(f"{path.parent.name}.{path.stem}").main()
            except _Parsing as stopped:
                found[path.relative_to(ROOT).as_posix()] = stopped.args[0]
    return found


def describe_parser(command, parser):
    parts = []
    interface = {f"command {command}": parts}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                interface |= describe_parser(f"{command} {name}", inner)
        elif not isinstance(action, argparse._HelpAction):
            parts += _parts(action)
    return interface


def _parts(action):
    count = 1 if action.nargs in (None, "?") else action.nargs
    value = f"{count} {getattr(action.type, '__name__', 'str')}" if count else None
    allowed = action.choices and tuple(sorted(map(repr, action.choices)))
    # Whether argparse calls an operand with "*" required depends on Python's version.
    default = None if action.required and action.nargs != "*" else repr(action.default)
    kind = "flag" if action.option_strings else "operand"
    names = action.option_strings or [action.dest]
    return [Part(kind, name, value, allowed, default=default) for name in names]
