"""What `import tf_ops` says in an environment where it cannot work, and who may share one."""

import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import tf_ops
from tests.support.processes import python

BUILT = tf_ops.build_info()["tensorflow"]
OTHER_PATCH = BUILT.rpartition(".")[0] + ".99"
PIP = f"{sys.executable} -m pip install"
ANEW = "--no-deps --no-cache-dir"


@pytest.fixture
def site(tmp_path):
    """A site-packages with a copy of the package, whose op library would not load."""
    shutil.copytree(Path(tf_ops.__file__).parent, tmp_path / "tf_ops")
    (tmp_path / "tf_ops/_kernels.so").write_text("")
    (tmp_path / "tensorflow.py").write_text(f"__version__ = {BUILT!r}")
    return tmp_path


def record(site, name, **files):
    folder = site / f"{name}-1.dist-info"
    folder.mkdir()
    for file, text in {"METADATA": f"Name: {name}", **files}.items():
        (folder / file).write_text(text)


def refusal(site, tensorflow=None, **env):
    if tensorflow:
        (site / "tensorflow.py").write_text(f"__version__ = {tensorflow!r}")
    # -S leaves the real site-packages out.
    options = {"env": {"PYTHONPATH": "", **env}, "cwd": site, "check": False, "fresh": True}
    done = python("-S", "-c", "import tf_ops", **options)
    return done.stderr.partition("\nImportError: ")[2].splitlines()


@pytest.mark.parametrize(
    ("installer", "origin", "command"),
    [
        ("pip", {"url": "file:///a"}, f"{PIP} --force-reinstall {ANEW} file:///a"),
        (
            "pip",
            {"url": "file:///a", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            f"{PIP} --force-reinstall {ANEW} git+file:///a@abc",
        ),
        ("pip", {"url": "file:///a.whl"}, f"{ANEW} PATH_OF_A_CLONE_OR_SDIST"),
        ("uv", {"url": "file:///a"}, f"--python {sys.executable} --reinstall {ANEW} file:///a"),
    ],
)
def test_another_tensorflow_gets_the_command_that_rebuilds(site, installer, origin, command):
    record(site, "tf_ops", INSTALLER=installer, **{"direct_url.json": json.dumps(origin)})
    problem, rebuild, _, restore, next_time = refusal(site, OTHER_PATCH)
    assert f"built for TensorFlow {BUILT}, but {OTHER_PATCH} is installed" in problem
    assert rebuild.endswith(command)
    assert restore.endswith(f" tensorflow=={BUILT}")
    assert f"TF_OPS_TENSORFLOW=tensorflow=={OTHER_PATCH} " in next_time


def test_two_tensorflows_are_both_removed_before_one_is_installed(site):
    record(site, "tensorflow")
    record(site, "tensorflow_cpu")
    problem, command = refusal(site, OTHER_PATCH)
    assert "tensorflow and tensorflow-cpu have overwritten each other's files" in problem
    assert command.endswith(f"uninstall tensorflow tensorflow-cpu && {PIP} tensorflow-cpu=={BUILT}")


def test_a_checkout_is_rebuilt_in_place(site):
    (site / "build_support").mkdir()
    command = f"  cd {site} && {sys.executable} setup.py build_ext --inplace"
    assert refusal(site, OTHER_PATCH)[1] == command


@pytest.mark.parametrize("version", ["2.17.1", "2.23.0-rc0", "3.0.0"])
def test_an_unsupported_tensorflow_is_replaced_by_its_own_kind(site, version):
    record(site, "tensorflow_cpu")
    problem, restore = refusal(site, version)
    assert f"{BUILT}, but {version} is installed. tf_ops supports 2.18 to 2.22" in problem
    assert restore == f"  {PIP} tensorflow-cpu=={BUILT}"


def test_no_tensorflow(site):
    (site / "tensorflow.py").unlink()
    problem, restore = refusal(site)
    assert "none is installed" in problem
    assert restore == f"  {PIP} tensorflow=={BUILT}"


def test_an_old_keras(site):
    (site / "keras.py").write_text("__version__ = '3.5.0'")
    problem, upgrade = refusal(site)
    assert "but 3.5.0 is installed" in problem
    assert upgrade.startswith(f"  {PIP} 'keras>=3.")


def test_a_backend_that_is_set_in_the_environment(site):
    assert "the backend is 'jax'. Set KERAS_BACKEND=" in refusal(site, KERAS_BACKEND="jax")[0]


def test_a_backend_that_keras_has_from_elsewhere(site):
    keras = "__version__ = '3.16.0'\nclass backend:\n  def backend(): return 'torch'"
    (site / "keras.py").write_text(keras)
    assert "the backend is 'torch'" in refusal(site)[0]


@pytest.mark.parametrize("library", ["_kernels.so", "_build_facts.*.so"])
def test_a_checkout_that_is_not_built(site, library):
    for file in site.glob(f"tf_ops/{library}"):
        file.unlink()
    assert "run `make build`" in refusal(site)[0]


NEIGHBOURS = {
    "tensorflow_text": "tensorflow_text.WhitespaceTokenizer().tokenize('a b').shape == [2]",
    "torch": "torch.nn.functional.embedding_bag(torch.tensor([[0, 0]]), torch.ones(1, 1)) == 1",
}


@pytest.mark.ci
@pytest.mark.parametrize("order", ["{}, tf_ops", "tf_ops, {}"])
@pytest.mark.parametrize("neighbour", NEIGHBOURS)
def test_it_loads_beside(neighbour, order):
    if find_spec(neighbour) is None:
        pytest.skip(f"{neighbour} is not installed")
    script = f"""
import runpy, {order.format(neighbour)}
assert {NEIGHBOURS[neighbour]}
runpy.run_module("tf_ops", run_name="__main__")
"""
    assert python("-c", script, fresh=True).stdout.split()[-1] == "ok"
