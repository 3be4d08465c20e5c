"""Describes a package's public functions and classes."""

import ast
import inspect
import textwrap

import keras

from tests.promises.interface.snapshot import Part


def describe_module(module):
    interface = {}
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            interface |= describe_module(value)
        elif inspect.isclass(value):
            interface |= _describe_class(path, value, module.__name__.split(".")[0])
        elif callable(value):
            interface[f"python {path}()"] = _signature(value)
        else:
            interface[f"python {path}"] = []
    return interface


def _signature(function, skipped=0):
    if inspect.isbuiltin(function):  # pybind11 gives Python no signature.
        return []
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[skipped:]
    fields = getattr(signature.return_annotation, "_fields", ())
    return [
        *(_parameter(x) for x in parameters if not x.name.startswith("_")),
        *(Part("field", name) for name in fields),
    ]


def _parameter(x):
    stars = {x.VAR_POSITIONAL: "*", x.VAR_KEYWORD: "**"}.get(x.kind, "")
    return Part(
        "keyword" if x.kind in (x.KEYWORD_ONLY, x.VAR_KEYWORD) else "argument",
        stars + x.name,
        "by position only" if x.kind == x.POSITIONAL_ONLY else None,
        default=None if x.default is x.empty else repr(x.default),
    )


def _describe_class(path, cls, package):
    """What Keras defines changes with its releases, so the name of the base stands for it."""
    ours = [x for x in cls.__mro__ if x.__module__.split(".")[0] == package]
    bases = {x.__name__ for own in ours for x in own.__bases__ if x.__module__.startswith("keras.")}
    attributes = {name for own in ours for name in _assigned_to_self(own)}
    attributes -= set(dir(keras.Model(name="plain")))
    # Until the class has a constructor of its own, every argument goes to its base.
    interface = {f"python {path}.__init__()": _signature(lambda *args, **kwargs: None)}
    for name in {name for own in ours for name in vars(own)}:
        if name.startswith("_") and name != "__init__":
            continue
        member = getattr(cls, name)
        if inspect.isroutine(member):
            takes_self = inspect.isfunction(inspect.getattr_static(cls, name))
            interface[f"python {path}.{name}()"] = _signature(member, skipped=int(takes_self))
        else:
            attributes.add(name)
    interface[f"python {path}"] = [
        *(Part("base", name) for name in sorted(bases)),
        *(Part("attribute", name) for name in sorted(attributes) if not name.startswith("_")),
    ]
    return interface


def _assigned_to_self(cls):
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_assigned and ast.unparse(node.value) == "self":
            yield node.attr
