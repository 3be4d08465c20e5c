"""What the build asks for and refuses, with stand-ins for TensorFlow and Highway."""

import os
import subprocess
import sysconfig
import venv

import pytest

from tests.support.processes import ROOT

NEWEST = "['tensorflow>=2.18,<2.23']"
TENSORFLOW = """
__version__ = {version!r}
class sysconfig:
    def get_include(): return {headers!r}
    def get_compile_flags(): return []
    def get_link_flags(): return []
"""


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.site = folder / f"lib/python{sysconfig.get_python_version()}/site-packages"

    def install_tensorflow(self, version):
        source = TENSORFLOW.format(version=version, headers=str(self.folder / "tensorflow"))
        (self.site / "tensorflow.py").write_text(source)

    def install_highway(self, place, minor):
        (self.folder / place / "hwy").mkdir(parents=True)
        numbers = f"#define HWY_MAJOR 1\n#define HWY_MINOR {minor}\n#define HWY_PATCH 0\n"
        (self.folder / place / "hwy/highway.h").write_text("" if minor is None else numbers)

    def evaluate(self, expression, **env):
        """The value as printed, or else the error."""
        script = f"from build_support import target, toolchain; print({expression})"
        command = [self.folder / "bin/python", "-B", "-c", script]
        env = {"PATH": os.environ["PATH"], "CONDA_PREFIX": self.folder / "conda", **env}
        done = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
        return (done.stderr if done.returncode else done.stdout).strip()


@pytest.fixture
def user(tmp_path):
    return Environment(tmp_path / "user")


def test_tensorflow_is_required_only_where_there_is_none(user):
    (user.site / "tensorflow/include").mkdir(parents=True)  # Left over from an uninstall.
    assert user.evaluate("target.requirements()") == NEWEST
    user.install_tensorflow("2.19.1")
    assert user.evaluate("target.requirements(), target.tensorflow().version") == "[] 2.19.1"


def test_the_users_tensorflow_is_seen_through_pips_isolation(user, tmp_path):
    hiding = tmp_path / "pip-build-env-x/site"
    hiding.mkdir(parents=True)
    (hiding / "sitecustomize.py").write_text(f"import sys; sys.path.remove({str(user.site)!r})")
    user.install_tensorflow("2.18.0")
    assert user.evaluate("target.tensorflow().version", PYTHONPATH=hiding) == "2.18.0"


@pytest.mark.parametrize("version", ["2.17.1", "2.23.0", "3.18.0"])
def test_an_unsupported_tensorflow_is_refused_rather_than_replaced(user, version):
    user.install_tensorflow(version)
    message = user.evaluate("target.requirements()")
    assert message.startswith("tf_ops supports TensorFlow 2.18 to 2.22, but")
    assert f"has {version}" in message


def test_a_tensorflow_that_fails_to_import_is_refused(user):
    (user.site / "tensorflow.py").write_text("import its_missing_part")
    message = user.evaluate("target.requirements()")
    assert "its_missing_part" in message and message.endswith("fails to import TensorFlow.")


@pytest.mark.parametrize(
    ("named", "expression", "expected"),
    [
        ("tensorflow-cpu==2.20.0", "requirements()", "['tensorflow-cpu==2.20.0']"),
        ("tensorflow==2.19.1", "tensorflow().version", "2.19.1"),
        ("tensorflow==2.20.0", "tensorflow()", "needs 'tensorflow==2.20.0' to build, but"),
        ("tensorflow==2.17.0", "requirements()", "but TF_OPS_TENSORFLOW names 2.17.0"),
        ("2.20", "requirements()", "TF_OPS_TENSORFLOW = '2.20' must name one release"),
    ],
)
def test_a_named_tensorflow_is_pinned(user, named, expression, expected):
    user.install_tensorflow("2.19.1")
    assert expected in user.evaluate(f"target.{expression}", TF_OPS_TENSORFLOW=named)


@pytest.mark.parametrize(
    ("cxx", "problem"), [("no-c++", "found no 'no-c++'"), ("false", "'false' does not work")]
)
def test_a_missing_compiler(user, cxx, problem):
    message = user.evaluate("toolchain.compiler()", CXX=cxx)
    assert problem in message and "apt-get install g++" in message


def test_highway_is_tensorflows_or_else_the_first_that_is_new_enough(user):
    def highway(system):
        expression = "toolchain.highway(target.tensorflow()).version"
        return user.evaluate(expression, CPLUS_INCLUDE_PATH=user.folder / system)

    user.install_tensorflow("2.20.0")
    user.install_highway("none", None)  # Hides any that this machine has.
    assert "2.20.0 has none, and no other Highway is installed" in highway("none")
    user.install_highway("old", 0)
    assert "the installed Highway is 1.0.0" in highway("old")
    assert "conda install -c conda-forge libhwy" in highway("old")
    user.install_highway("new", 2)
    assert highway("new") == "(1, 2, 0)"
    user.install_highway("conda/include", 4)
    assert highway("new") == "(1, 4, 0)"
    user.install_highway("tensorflow/external/highway", 3)
    assert highway("new") == "(1, 3, 0)"
