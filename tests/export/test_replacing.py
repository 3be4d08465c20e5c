"""A path holds the old export or the new one, whole, whatever fails."""

import errno
import itertools
import os
import shutil
import threading
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import tf_ops
from tests.support.helpers import raises, to_lists
from tests.support.processes import python
from tf_ops._export._replacing import replace_file, replace_saved_model

OTHERS = {"assets.extra/warmup": b"w", "assets/mine": b"m", "notes": b"n", "variables/mine": b"v"}
OLD = {
    "saved_model.pb": b"old",
    "fingerprint.pb": b"old",
    "variables/variables.index": b"old",
    "variables/variables.data-00000-of-00002": b"old",
    "variables/variables.data-00001-of-00002": b"old",
}
NEW = {
    "saved_model.pb": b"new",
    "assets/words": b"new",
    "variables/variables.index": b"new",
    "variables/variables.data-00000-of-00001": b"new",
}
LINKING = ("hardlink_to", "symlink_to")
CHANGES = [*((Path, x) for x in (*LINKING, "replace", "unlink")), (os, "rmdir"), (os, "fsync")]


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def fill(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def replace(folder, files=NEW):
    replace_saved_model(str(folder), lambda stage: fill(stage, files))


def seen(folder):
    """What a reader finds, through any links."""
    paths = {x.relative_to(folder).as_posix(): x for x in folder.rglob("*") if x.is_file()}
    return {name: x.read_bytes() for name, x in paths.items() if ".tf_ops_export" not in name}


def is_tidy(folder):
    return not any(x.is_symlink() or ".tf_ops_export" in x.name for x in folder.rglob("*"))


def before_each_change(patch, listen):
    def announced(stock):
        return lambda *args, **kwargs: (listen(), stock(*args, **kwargs))[1]

    for owner, name in CHANGES:
        patch.setattr(owner, name, announced(getattr(owner, name)))


def refuse(*args, **kwargs):
    raise OSError(errno.EPERM, "not on this file system")


@pytest.mark.parametrize("has_hard_links", [True, pytest.param(False, marks=pytest.mark.ci)])
def test_a_kill_at_any_step_leaves_one_export_and_the_next_tidies_up(
    tmp_path, monkeypatch, has_hard_links
):
    folder, states, known = tmp_path / "model", [], set()

    def keep_state():
        state = frozenset((x, x.lstat().st_ino) for x in folder.rglob("*"))
        if state not in known:
            known.add(state)
            states.append(shutil.copytree(folder, tmp_path / str(len(states)), symlinks=True))

    fill(folder, OLD | OTHERS)
    with monkeypatch.context() as patch:
        if not has_hard_links:
            patch.setattr(Path, "hardlink_to", refuse)
        before_each_change(patch, keep_state)
        replace(folder)
    found = [[OLD | OTHERS, NEW | OTHERS].index(seen(x)) for x in states]
    assert found == sorted(found) and set(found) == {0, 1}
    for state in [*states, folder]:
        replace(state)
        assert seen(state) == NEW | OTHERS and is_tidy(state)


@pytest.mark.parametrize("has_links", [True, False])
def test_a_failure_at_any_step_leaves_one_export(tmp_path, monkeypatch, has_links):
    outcomes = set()
    for failing in itertools.count():
        folder, steps = tmp_path / str(failing), itertools.count()
        fill(folder, OLD | OTHERS)

        def fail_once(steps=steps, failing=failing):
            if next(steps) == failing:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            for name in () if has_links else LINKING:
                patch.setattr(Path, name, refuse)
            before_each_change(patch, fail_once)
            try:
                replace(folder)
                break
            except KeyboardInterrupt:
                pass
        outcomes.add([OLD | OTHERS, NEW | OTHERS].index(seen(folder)))
    assert outcomes == {0, 1}
    assert seen(folder) == NEW | OTHERS and is_tidy(folder)


def test_a_new_folder_appears_whole_or_not_at_all(tmp_path):
    folder = tmp_path / "models" / "1"

    def write(stage):
        fill(stage, NEW)
        assert not folder.exists()
        refuse()

    with raises(OSError, "not on this file system"):
        replace_saved_model(str(folder), write)
    assert list(folder.parent.iterdir()) == []
    replace(f"file://{folder}")
    assert seen(folder) == NEW and is_tidy(tmp_path)


def test_the_folder_itself_stays(tmp_path, monkeypatch):
    folder, elsewhere = tmp_path / "model", tmp_path / "far" / "away"
    fill(folder, OLD)
    elsewhere.parent.mkdir()
    (folder / "variables").rename(elsewhere)
    (folder / "variables").symlink_to(elsewhere)
    (tmp_path / "latest").symlink_to(folder)
    monkeypatch.chdir(folder)
    for path, content in [(".", b"here"), (tmp_path / "latest", b"through a link")]:
        replace(path, dict.fromkeys(NEW, content))
        assert Path("saved_model.pb").read_bytes() == content
        assert list(seen(elsewhere).values()) == [content] * 2
    assert (tmp_path / "latest").is_symlink() and (folder / "variables").is_symlink()


def test_exports_to_one_path_take_turns(tmp_path):
    versions = [dict.fromkeys(NEW, bytes([i])) for i in range(8)]
    done = []
    threads = [
        threading.Thread(target=lambda x=x: done.append(replace(tmp_path / "model", x)))
        for x in versions
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(done) == 8 and seen(tmp_path / "model") in versions and is_tidy(tmp_path)


def test_a_file_is_replaced_through_a_link_and_keeps_its_mode(tmp_path, monkeypatch):
    file, link = tmp_path / "new" / "model.onnx", tmp_path / "latest"
    replace_file(str(file), b"old")
    file.chmod(0o640)
    link.symlink_to(file)
    with monkeypatch.context() as patch, raises(OSError, "not on this file system"):
        patch.setattr(os, "fsync", refuse)
        replace_file(str(link), b"new")
    assert file.read_bytes() == b"old"
    replace_file(str(link), b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o640)
    assert is_tidy(file.parent)


def lookup_model(vocabulary):
    words = keras.Input((None,), dtype="string", name="words")
    return keras.Model(words, keras.layers.StringLookup(vocabulary=vocabulary)(words))


def test_only_the_assets_of_the_old_graph_are_removed(tmp_path):
    folder = tmp_path / "model"
    for name, words in [("first", "a\nb"), ("second", "b\na")]:
        (tmp_path / name).write_text(words)
        tf_ops.export(lookup_model(str(tmp_path / name)), folder)
        (tmp_path / name).unlink()
        fill(folder, OTHERS)
    assert sorted(x.name for x in (folder / "assets").iterdir()) == ["mine", "second"]
    loaded = tf.saved_model.load(folder)
    assert to_lists(loaded.serve([["a", "b"]])) == [[[2, 1]]]


def test_other_file_systems_and_wrong_paths(tmp_path):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Rescaling(2.0)])
    tf_ops.export(model, "ram://replacing/model")
    assert to_lists(tf.saved_model.load("ram://replacing/model").serve([[1.0]])) == [[[2.0]]]
    for content in (b"old", b"new"):
        replace_file("ram://replacing/file", content)
    assert tf.io.gfile.GFile("ram://replacing/file", "rb").read() == b"new"
    tf.io.gfile.rmtree("ram://replacing")

    fill(tmp_path, {"file": b""})
    with raises(NotADirectoryError, "is a file, but a SavedModel is a folder"):
        tf_ops.export(model, tmp_path / "file")
    with raises(IsADirectoryError, "is a folder, but this format is one file"):
        replace_file(str(tmp_path), b"")
    with raises(ValueError, "path = '' names no place"):
        tf_ops.export(model, "")
    with raises(TypeError, "path must be a string or a path, but is None"):
        tf_ops.export(model, None)


NO_ROOM = """
import resource, signal, sys
import keras, tensorflow as tf, tf_ops

def model(value):
    bag = tf_ops.layers.EmbeddingBag(2, 1, weights=[[[value], [value]]])
    return keras.Sequential([keras.Input((1,), dtype="int64"), bag])

tf_ops.export(model(1.0), sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
try:
    tf_ops.export(model(2.0), sys.argv[1])
except tf.errors.OpError as error:
    loaded = tf.saved_model.load(sys.argv[1])
    print("saved_model.pb" in error.message, loaded.serve([[0]]).numpy().item())
"""


@pytest.mark.ci
def test_room_for_the_variables_but_not_for_the_graph(tmp_path):
    assert python("-c", NO_ROOM, tmp_path).stdout == "True 1.0\n"
    assert is_tidy(tmp_path)


def test_the_longest_name_can_be_written(tmp_path):
    folder = tmp_path / ("x" * 255)
    replace(folder, NEW)
    assert list(tmp_path.iterdir()) == [folder]
