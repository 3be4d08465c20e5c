"""Replaces a file or a SavedModel so that its path holds the old one or the new one, whole.

A SavedModel is several files, and its folder cannot always be renamed: it may be a mount point or
someone's current folder. So the folder stays. Each of its files first becomes a symbolic link
through `current`, which leads to the old files. One rename turns `current` to the new files, and
then the links become files again. The folder reads as a whole export after every step.
"""

import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import tensorflow as tf

from tf_ops._runtime import _internals

_STAGE = ".tf_ops_export"
_GRAPHS = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")
_PARTS = (*_GRAPHS, "fingerprint.pb", "variables/variables.index", "variables/variables.data-*")


def replace_file(path: str, content: bytes) -> None:
    """Makes `content` the file at `path`."""
    target = _local(path)
    if target is None:
        _replace_remote_file(path, content)
        return
    if target.is_dir():
        raise IsADirectoryError(f"path = {path!r} is a folder, but this format is one file")
    with _stage(lambda: _beside(target)) as stage:
        new = stage / "new"
        new.write_bytes(content)
        if target.exists():
            shutil.copymode(target, new)
        _flush(new)
        new.replace(target)


def replace_saved_model(path: str, write: Callable[[str], None]) -> None:
    """Makes what `write` puts into an empty folder the SavedModel at `path`. Other files stay."""
    folder = _local(path)
    if folder is None:
        write(path)
        return
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"path = {path!r} is a file, but a SavedModel is a folder")
    with _stage(lambda: folder / _STAGE if folder.exists() else _beside(folder)) as stage:
        new = stage / "new"
        write(str(new))
        for name in _files(new):
            _flush(new / name)
        if stage.parent == folder:
            _switch(stage)
        else:
            new.rename(folder)


def _local(path: str) -> Path | None:
    """What a path leads to, through any links. None for another of TensorFlow's file systems."""
    path = path.removeprefix("file://")
    return None if "://" in path else Path(path).resolve()


def _replace_remote_file(path: str, content: bytes) -> None:
    pending = f"{path}.{uuid.uuid4().hex}"
    try:
        with tf.io.gfile.GFile(pending, "wb") as file:
            file.write(content)
        tf.io.gfile.rename(pending, path, overwrite=True)
    finally:
        with contextlib.suppress(tf.errors.OpError):
            tf.io.gfile.remove(pending)


def _beside(path: Path) -> Path:
    name = os.fsdecode(os.fsencode(path.name)[:200])  # A name may have 255 bytes in all.
    return path.with_name(f".{name}{_STAGE}")


@contextlib.contextmanager
def _stage(place: Callable[[], Path]) -> Iterator[Path]:
    """An empty folder to work in. Exports to one path take turns, and tidy up after killed ones."""
    while True:
        stage = place()
        stage.mkdir(parents=True, exist_ok=True)
        with _lock(stage) as is_still_there:
            if not is_still_there:
                continue
            is_usable = stage == place() and not any(stage.iterdir())
            try:
                if is_usable:
                    yield stage
                    return
            finally:
                _settle(stage)
                shutil.rmtree(stage)


@contextlib.contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    """Waits for a folder's lock, and tells whether the last holder has left the folder in place."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with contextlib.suppress(OSError):  # NFS has no locks on folders.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            is_still_there = os.path.samestat(os.fstat(descriptor), folder.stat())
        except FileNotFoundError:
            is_still_there = False
        yield is_still_there


def _switch(stage: Path) -> None:
    """Puts the files of `stage/new` in the place of the export in the folder around `stage`."""
    folder, old, new = stage.parent, stage / "old", stage / "new"
    old.mkdir()
    for name in _files_of_export(folder) | _files(new):
        if (folder / name).is_file():
            _copy(folder / name, old / name)
    for subfolder in filter(Path.is_dir, new.iterdir()):
        (folder / subfolder.name).mkdir(exist_ok=True)
    try:
        (stage / "current").symlink_to("old")
    except OSError:
        _switch_without_links(stage)
        return
    for name in _files(old) | _files(new):
        _link(stage / "current" / name, folder / name)
    _link(new, stage / "current")


def _switch_without_links(stage: Path) -> None:
    """Nothing atomic is left here. The graph goes first and comes last, so no mixture can load."""
    names = sorted(_files(stage / "old") | _files(stage / "new"), key=lambda x: x in _GRAPHS)

    def install(source: Path) -> None:
        for graph in _GRAPHS:
            (stage.parent / graph).unlink(missing_ok=True)
        for name in names:
            _mirror(source / name, stage.parent / name)

    try:
        install(stage / "new")
    except BaseException:
        install(stage / "old")
        raise


def _settle(stage: Path) -> None:
    """Turns the links through `current` into the files that they lead to."""
    current = stage / "current"
    if not current.is_symlink():
        return
    for name in _files(stage / "old") | _files(stage / "new"):
        target = stage.parent / name
        _beside(target).unlink(missing_ok=True)
        if target.is_symlink() and _STAGE in target.readlink().parts:
            _mirror(current / name, target)
    current.unlink()


def _files(folder: Path) -> set[str]:
    return {x.relative_to(folder).as_posix() for x in folder.rglob("*") if x.is_file()}


def _files_of_export(folder: Path) -> set[str]:
    """What belongs to the SavedModel in a folder. An asset does so only if the graph names it."""
    found = {x for pattern in _PARTS for x in folder.glob(pattern)}
    assets = _internals.asset_names(str(folder))
    found |= {x for x in folder.glob("assets/*") if x.name in assets}
    return {x.relative_to(folder).as_posix() for x in found}


def _mirror(source: Path, target: Path) -> None:
    """Makes `target` what `source` is: a file with the same content, or absent."""
    if source.exists():
        _copy(source, target)
    else:
        target.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    with _in_one_step(target) as pending:
        try:
            pending.hardlink_to(source.resolve())
        except OSError:
            shutil.copy2(source, pending)
            _flush(pending)


def _link(source: Path, target: Path) -> None:
    with _in_one_step(target) as pending:
        pending.symlink_to(os.path.relpath(source, target.parent.resolve()))


@contextlib.contextmanager
def _in_one_step(target: Path) -> Iterator[Path]:
    """A free name, which takes the place of `target` at the end."""
    pending = _beside(target)
    pending.parent.mkdir(parents=True, exist_ok=True)
    pending.unlink(missing_ok=True)
    try:
        yield pending
        pending.replace(target)
    finally:
        pending.unlink(missing_ok=True)


def _flush(file: Path) -> None:
    """A full disk or a lost server may show only now, while the old export is still in place."""
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
