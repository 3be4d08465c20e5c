"""The limits that Linux's control groups, of version 1 or 2, put on this process."""

import re
from collections.abc import Iterator
from pathlib import Path

PROCESS = Path("/proc/self")


def memory_limits() -> Iterator[int]:
    """Yields each limit in bytes."""
    for group in _groups("memory"):
        texts = [_read(group / x) for x in ("memory.max", "memory.high", "memory.limit_in_bytes")]
        # Version 1 also gives the limit of the groups above those that a container can see.
        texts += re.findall(r"hierarchical_memory_limit (\d+)", _read(group / "memory.stat"))
        yield from (int(text) for text in texts if text.isdigit())


def core_limits() -> Iterator[float]:
    """Yields each quota of processor time, in cores."""
    for group in _groups("cpu"):
        version_1 = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        # Where there is no quota, it reads "max" or "-1".
        if times := re.fullmatch(r"(\d+) (\d+)", _read(group / "cpu.max") or version_1):
            yield int(times[1]) / int(times[2])


def _groups(controller: str) -> Iterator[Path]:
    """Yields the folder of this process's group, and those of the groups around it."""
    paths: dict[str, Path] = {}
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), Path(path))

    mounts = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    for root, top, kind, options in re.findall(mounts, _read(PROCESS / "mountinfo"), re.M):
        if kind == "cgroup" and controller not in options.split(","):
            continue
        # Version 2 has one tree for all controllers, and lists it without a name.
        own = paths.get(controller if kind == "cgroup" else "", Path(root))
        # A container may mount only its own part of the tree.
        names = own.relative_to(root).parts if own.is_relative_to(root) else ()
        yield from (Path(top, *names[:depth]) for depth in range(len(names) + 1))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:  # Each version has only some of the files, and a sandbox may hide them all.
        return ""
