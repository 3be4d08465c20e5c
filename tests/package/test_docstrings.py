"""`help` on a public name is enough to use it: its arguments, their defaults, and its result."""

import inspect
import re

import pytest

import tf_ops

SECTIONS = ["Args", "Call arguments", "Attributes", "Returns", "Yields", "Raises"]
STARS = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def is_ours(x):
    return x.__module__.split(".")[0] == "tf_ops"


def public_names(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from public_names(value)
            continue
        yield path, value
        if inspect.isclass(value):
            yield from ((f"{path}.{name}", method) for name, method in methods(value))


def methods(cls):
    """An override has the documentation of its base, unless it lists arguments of its own."""
    foreign = [base for base in cls.__mro__ if not is_ours(base)]
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        is_override = any(hasattr(base, name) for base in foreign)
        if name[0] != "_" and is_ours(method) and (not is_override or "Args:" in own_doc(method)):
            yield name, method


def own_doc(x):
    return inspect.cleandoc(x.__doc__ or "")


def sections_of(doc):
    parts = re.split(rf"^({'|'.join(SECTIONS)}):\n", doc, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def entries_of(section):
    entries = re.findall(r"^    (\*{0,2}[\w.]+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def unquoted(text):
    return re.sub("[`'\"]", "", text)


def parameter_faults(function, section):
    entries = entries_of(section)
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self" or name[0] == "_":
            continue
        text = entries.pop(STARS.get(parameter.kind, "") + name, None)
        default = re.escape(unquoted(repr(parameter.default)))
        if text is None:
            yield f"{name} is not listed"
        elif parameter.default is parameter.empty:
            if "Defaults to" in text:
                yield f"{name} has no default"
        elif not states_default(unquoted(text), default, parameter.default):
            yield f"{name} does not say that it defaults to {parameter.default!r}"
    if not any(x.kind in STARS for x in inspect.signature(function).parameters.values()):
        yield from (f"{name} is no parameter" for name in entries)


def states_default(text, pattern, default):
    if isinstance(default, float):  # 1e-7 and 1e-07 are the same default.
        found = re.search(r"Defaults to (-?\d+(\.\d+)?(e-?\d+)?)", text)
        return found is not None and float(found[1]) == default
    return re.search(rf"Defaults to {pattern}(?!\w|\.\d)", text) is not None


def faults(x):
    doc = own_doc(x)
    if not doc:
        return ["there is no docstring"]
    sections, found = sections_of(doc), []
    if inspect.isclass(x):
        if is_ours(x.__init__):
            found += parameter_faults(x.__init__, sections.get("Args", ""))
        if call := getattr(x, "call", None) or getattr(x, "update_state", None):
            found += parameter_faults(call, sections.get("Call arguments", ""))
    elif not inspect.isbuiltin(x):  # pybind11 gives Python no signature.
        found += parameter_faults(x, sections.get("Args", ""))
        gives_nothing = inspect.signature(x).return_annotation is None
        is_context = inspect.isgeneratorfunction(inspect.unwrap(x))
        if not (gives_nothing or is_context or "Returns" in sections):
            found.append("there is no Returns")
    if re.search(r"\blikewise\b", doc, re.IGNORECASE):
        found.append("it says 'likewise'")
    return found


def test_every_public_name_is_documented():
    found = {path: faults(x) for path, x in public_names(tf_ops)}
    assert {"tf_ops.cross", "tf_ops.layers.CRF", "tf_ops.layers.CRF.marginals"} <= found.keys()
    assert {path: x for path, x in found.items() if x} == {}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", []),
        ("    x: Tensor. The input.\n", "", ["x is not listed"]),
        ("Returns:", "    y: Tensor. Gone.\nReturns:", ["y is no parameter"]),
        ("The input.", "Defaults to 1.", ["x has no default"]),
        ("Defaults to 1.", "Defaults to 10.", ["size does not say that it defaults to 1"]),
        ("Returns:", "Raises:", ["there is no Returns"]),
        ("The input.", "Likewise.", ["it says 'likewise'"]),
    ],
)
def test_each_kind_of_gap_is_found(old, new, expected):
    def function(x, size=1) -> int:
        return size

    arguments = "    x: Tensor. The input.\n    size: Integer. Its size. Defaults to 1.\n"
    function.__doc__ = f"Does it.\n\nArgs:\n{arguments}\nReturns:\n    It.".replace(old, new)
    assert faults(function) == expected
