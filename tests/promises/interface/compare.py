"""Which differences between two interfaces would break a program or a stored model."""

# Callers and stored graphs find these by position.
_ORDERED = ("argument", "field", "input", "output", "operand")
# Nobody has to supply or unpack these.
_HARMLESS = ("attribute", "base")


def breaks(old, new):
    """One sentence for each."""
    found = []
    for name, parts in old.items():
        reasons = _breaks_within(parts, new[name]) if name in new else ["is gone"]
        found += [f"{name}: {reason}" for reason in reasons]
    return found


def additions(old, new):
    """The names that are new or differ, where nothing breaks."""
    return sorted(name for name in new if old.get(name) != new[name])


def _key(part):
    # A keyword that may now be given by position too is the same parameter.
    return "argument" if part.kind == "keyword" else part.kind, part.name


def _breaks_within(old, new):
    before, after = ({_key(part): part for part in parts} for parts in (old, new))
    for key, part in before.items():
        if key not in after:
            yield f"`{part}` is gone"
        elif not _accepts_as_much(after[key], part):
            yield f"`{part}` became `{after[key]}`"
    for key, part in after.items():
        if key not in before and not _is_optional(part, after):
            yield f"`{part}` is new and not optional"
    for kind in _ORDERED:
        was, now = ([part.name for part in parts if part.kind == kind] for parts in (old, new))
        if now[: len(was)] != was:
            yield f"the {kind}s were ({', '.join(was)}) and are ({', '.join(now)})"


def _accepts_as_much(new, old):
    return (
        new.type == old.type
        and old.default in (None, new.default)
        and (new.allowed is None or set(old.allowed or [None]) <= set(new.allowed))
        and (new.minimum is None or (old.minimum is not None and new.minimum <= old.minimum))
    )


def _is_optional(part, siblings):
    if part.kind == "input":  # A list, which is empty in the graphs that do not know of it.
        length = siblings.get(("attr", part.type.split(" * ")[0]))
        return length is not None and length.default in ("[]", "0")
    return part.kind in _HARMLESS or part.default is not None or part.name.startswith("*")
