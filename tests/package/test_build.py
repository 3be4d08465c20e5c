"""What the build asks for and refuses, with stand-ins for TensorFlow, Highway and Linux."""

import os
import subprocess
import sysconfig
import venv

import packaging
import pytest

from tests.support.processes import ROOT

RANGE = ">=2.18,<2.23"
NEWEST = f"['tensorflow{RANGE}']"
BOTH_REQUIREMENTS = "target.build_requirements(), target.wheel_requirements()"
TENSORFLOW = """
__version__ = {version!r}
class sysconfig:
    def get_include(): return {headers!r}
    def get_compile_flags(): return []
    def get_link_flags(): return []
"""


def write(files):
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.site = folder / f"lib/python{sysconfig.get_python_version()}/site-packages"
        (folder / "packaging").symlink_to(
            packaging.__path__[0]
        )  # The working folder is on the path.

    def install_tensorflow(self, version, name="tensorflow"):
        source = TENSORFLOW.format(version=version, headers=str(self.folder / "tensorflow"))
        (self.site / "tensorflow.py").write_text(source)
        record = self.site / f"{name.replace('-', '_')}-{version}.dist-info/METADATA"
        write({record: f"Name: {name}\nVersion: {version}"})

    def install_highway(self, place, minor):
        (self.folder / place / "hwy").mkdir(parents=True)
        numbers = f"#define HWY_MAJOR 1\n#define HWY_MINOR {minor}\n#define HWY_PATCH 0\n"
        (self.folder / place / "hwy/highway.h").write_text("" if minor is None else numbers)

    def evaluate(self, expression, pip="", **env):
        """The value as printed, or else the error. `pip` holds the arguments of a parent pip."""
        modules = "control_groups, installers, jobs, request, target, toolchain"
        script = f"""
import os, pathlib, sys
sys.path.append({str(ROOT)!r})
from build_support import {modules}
print({expression})
"""
        command = [self.folder / "bin/python", "-B", "-c", script]
        if pip:
            command = ["sh", "-c", '"$0" "$1" "$2" "$3"; exit', *command, *pip.split()]
            env["PYTHONPATH"] = self.folder / "pip-build-env-x"
        env = {"PATH": os.environ["PATH"], "CONDA_PREFIX": self.folder / "conda", **env}
        done = subprocess.run(command, env=env, cwd=self.folder, capture_output=True, text=True)
        return (done.stderr if done.returncode else done.stdout).strip()


@pytest.fixture
def user(tmp_path):
    return Environment(tmp_path / "user")


def test_tensorflow_is_required_only_where_there_is_none(user):
    (user.site / "tensorflow/include").mkdir(parents=True)  # Left over from an uninstall.
    assert user.evaluate(BOTH_REQUIREMENTS) == f"{NEWEST} {NEWEST}"
    user.install_tensorflow("2.19.1")
    assert user.evaluate(f"{BOTH_REQUIREMENTS}, target.tensorflow().version") == "[] [] 2.19.1"


def test_the_users_tensorflow_is_seen_through_pips_isolation(user, tmp_path):
    hiding = tmp_path / "pip-build-env-x/site"
    hiding.mkdir(parents=True)
    (hiding / "sitecustomize.py").write_text(f"import sys; sys.path.remove({str(user.site)!r})")
    user.install_tensorflow("2.18.0")
    assert user.evaluate("target.tensorflow().version", PYTHONPATH=hiding) == "2.18.0"


@pytest.mark.parametrize("version", ["2.17.1", "2.23.0", "3.18.0"])
def test_an_unsupported_tensorflow_is_refused_rather_than_replaced(user, version):
    user.install_tensorflow(version)
    message = user.evaluate("target.build_requirements()")
    assert message.startswith("tf_ops supports TensorFlow 2.18 to 2.22, but")
    assert f"has {version}" in message


def test_a_tensorflow_that_fails_to_import_is_refused(user):
    (user.site / "tensorflow.py").write_text("import its_missing_part")
    message = user.evaluate("target.build_requirements()")
    assert "its_missing_part" in message and message.endswith("fails to import TensorFlow.")


@pytest.mark.parametrize(
    ("named", "expression", "expected"),
    [
        ("tensorflow-cpu==2.20.0", "build_requirements()", "['tensorflow-cpu==2.20.0']"),
        ("tensorflow-cpu==2.20.0", "wheel_requirements()", "['tensorflow-cpu==2.20.0']"),
        ("tensorflow==2.19.1", "tensorflow().version", "2.19.1"),
        ("tensorflow==2.20.0", "tensorflow()", "needs 'tensorflow==2.20.0' to build, but"),
        ("tensorflow==2.17.0", "build_requirements()", "but TF_OPS_TENSORFLOW names 2.17.0"),
        ("2.20", "build_requirements()", "TF_OPS_TENSORFLOW = '2.20' must name one release"),
    ],
)
def test_a_named_tensorflow_is_pinned(user, named, expression, expected):
    user.install_tensorflow("2.19.1")
    assert expected in user.evaluate(f"target.{expression}", TF_OPS_TENSORFLOW=named)


def test_a_named_tensorflow_is_not_installed_over_the_other_distribution(user):
    def outcome(pip):
        return user.evaluate(BOTH_REQUIREMENTS, pip, TF_OPS_TENSORFLOW="tensorflow==2.20.0")

    assert outcome("install . tensorflow-cpu").endswith("Set it to 'tensorflow-cpu==2.20.0'.")
    user.install_tensorflow("2.19.1", "tensorflow-cpu")
    assert "would install tensorflow over tensorflow-cpu" in outcome("install .")
    assert outcome("wheel .") == "['tensorflow==2.20.0'] ['tensorflow==2.20.0']"


REQUIREMENTS_FILES = {
    "all.txt": "./clone\n--no-index\n-r pins/cpu.txt  # and not tensorflow==2.18.0",
    "pins/cpu.txt": (
        "tensorflow==2.21.0 ; sys_platform == 'darwin'\n"
        "TensorFlow_CPU == 2.20.0 ; sys_platform == 'linux' \\\n    --hash=sha256:00"
    ),
    "old.txt": "tensorflow<2.20",
}


@pytest.mark.parametrize(
    ("present", "pip", "build", "wheel"),
    [
        (None, "install . tensorflow-text", NEWEST, NEWEST),
        (None, "install tensorflow[and-cuda]==2.20.* .", f"['tensorflow{RANGE},==2.20.*']", "[]"),
        (None, "install -qr all.txt", f"['tensorflow-cpu{RANGE},==2.20.0']", "[]"),
        (None, "install . -c old.txt", f"['tensorflow{RANGE},<2.20']", NEWEST),
        (None, "install . /a/tensorflow_cpu-1.whl", "['tensorflow-cpu @ file:///a/t", "[]"),
        (None, "install . -r /dev/stdin", NEWEST, "[]"),
        (None, "install . --group serving", NEWEST, "[]"),
        ("2.17.1", "install . tensorflow==2.20.0", f"['tensorflow{RANGE},==2.20.0']", "[]"),
        ("2.19.1", "install . -r old.txt", "[]", "[]"),
        ("2.19.0", "install -U . -r old.txt", f"['tensorflow{RANGE},<2.20']", "[]"),
    ],
)
def test_the_build_is_for_the_tensorflow_that_the_command_leaves(user, present, pip, build, wheel):
    write({user.folder / name: text for name, text in REQUIREMENTS_FILES.items()})
    if present:
        user.install_tensorflow(present)
    for_build, for_wheel = user.evaluate(f"{BOTH_REQUIREMENTS}, sep='|'", pip).split("|")
    assert for_build.startswith(build)
    assert for_wheel == wheel


def test_an_unsupported_tensorflow_in_the_same_command_is_refused(user):
    message = user.evaluate(BOTH_REQUIREMENTS, "install . tensorflow==2.17.0")
    assert "but this install asks for 2.17.0" in message


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("uv pip sync old.txt", "['tensorflow<2.20'] False"),
        ("uv pip install --python tensorflow .", "[] False"),
        ("uv sync", "[] True"),
    ],
)
def test_what_is_read_of_a_command_of_uv(user, words, expected):
    write({user.folder / "old.txt": REQUIREMENTS_FILES["old.txt"]})
    found = f"request.read(installers.Command('uv', {words.split()}, pathlib.Path()))"
    expression = f"list(map(str, {found}.requirements)), {found}.has_unread_parts"
    assert user.evaluate(expression) == expected


GIB = 2**30
VERSION_2 = "0::/pod/job", "1 0 0:1 / {}/all rw shared:4 - cgroup2 cgroup2 rw"
VERSION_1 = (
    "3:cpuset:/other\n2:memory:/pod/job\n1:cpu,cpuacct:/pod/job\n0::/",
    "1 0 0:1 /pod {0}/memory rw - cgroup cgroup rw,memory\n"
    "2 0 0:2 / {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
)


def quota(group, microseconds):
    return {f"{group}/cpu.cfs_quota_us": microseconds, f"{group}/cpu.cfs_period_us": 1000}


@pytest.mark.parametrize(
    ("process", "limits", "expected"),
    [
        (("", ""), {}, 50),
        (VERSION_2, {"all/pod/job/memory.max": "max", "all/pod/job/cpu.max": "max 1000"}, 50),
        (VERSION_2, {"all/pod/job/memory.max": 8 * GIB, "all/pod/memory.max": 4 * GIB}, 4),
        (VERSION_2, {"all/memory.high": GIB // 2}, 1),
        (VERSION_2, {"all/pod/job/cpu.max": "2500 1000", "all/other/cpu.max": "1 1000"}, 3),
        (VERSION_1, {"memory/memory.limit_in_bytes": 2**63 - 4096, **quota("cpu/pod", -1)}, 50),
        (VERSION_1, {"memory/job/memory.limit_in_bytes": 4 * GIB}, 4),
        (VERSION_1, {"memory/memory.stat": f"rss 1\nhierarchical_memory_limit {5 * GIB}"}, 5),
        (VERSION_1, quota("cpu/pod", 6000) | quota("cpu/other", 1000), 6),
    ],
)
def test_jobs_follow_the_control_group_on_a_large_host(user, process, limits, expected):
    groups, mounts = process
    files = {"cgroup": groups, "mountinfo": mounts.format(user.folder), **limits}
    write({user.folder / name: f"{text}\n".lstrip() for name, text in files.items()})
    sizes = {"SC_PHYS_PAGES": 50, "SC_PAGE_SIZE": GIB}
    host = f"vars(os).update(sched_getaffinity=lambda _: range(64), sysconf={sizes}.get)"
    mock = "setattr(control_groups, 'PROCESS', pathlib.Path())"
    assert user.evaluate(f"{host} or {mock} or jobs.count()") == str(expected)


@pytest.mark.parametrize(
    ("cap", "expected"),
    [("3", "3"), ("9", "5"), ("0", "TF_OPS_BUILD_JOBS = '0' must be a whole number, 1 or more.")],
)
def test_a_variable_caps_the_jobs(user, cap, expected):
    assert user.evaluate("jobs.count(5)", TF_OPS_BUILD_JOBS=cap) == expected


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
    user.install_highway("old", 2)
    assert "the installed Highway is 1.2.0" in highway("old")
    assert "conda install -c conda-forge libhwy" in highway("old")
    user.install_highway("new", 5)
    assert highway("new") == "(1, 5, 0)"
    user.install_highway("conda/include", 4)
    assert highway("new") == "(1, 4, 0)"
    user.install_highway("tensorflow/external/highway", 3)
    assert highway("new") == "(1, 3, 0)"
