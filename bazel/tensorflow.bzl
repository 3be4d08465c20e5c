"""Exposes the TensorFlow of $PYTHON_BIN_PATH, or else of python3, and its Highway as repositories."""

_QUERY = """
import tensorflow as tf
print(tf.sysconfig.get_lib())
print(*(flag[2:] for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")))
"""

_BUILD = """
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "framework",
    srcs = ["libtensorflow_framework.so.2"],
    hdrs = glob(["include/**", "farmhash/*.h"]),
    defines = {defines},
    includes = ["farmhash", "include"],
)

cc_library(name = "lib", deps = [":framework"])
"""

# Each compilation stages every header, so the third-party folders that no kernel needs stay out.
_HEADER_FOLDERS = ["Eigen", "absl", "google", "ml_dtypes", "tensorflow", "third_party", "tsl", "unsupported", "xla"]

def _query(repository):
    """Returns TensorFlow's folder and its defines."""
    python = repository.os.environ.get("PYTHON_BIN_PATH", "python3")
    result = repository.execute([python, "-c", _QUERY])
    if result.return_code != 0:
        fail("{} cannot import TensorFlow; set PYTHON_BIN_PATH.\n{}".format(python, result.stderr))
    return result.stdout.splitlines()[-2:]

def _installed_tensorflow(repository):
    folder, defines = _query(repository)
    package = "tensorflow/core/"
    for name in _HEADER_FOLDERS:
        repository.symlink(folder + "/include/" + name, package + "include/" + name)
    repository.symlink(folder + "/include/external/farmhash_archive/src", package + "farmhash")
    repository.symlink(folder + "/libtensorflow_framework.so.2", package + "libtensorflow_framework.so.2")
    repository.file(package + "BUILD", _BUILD.format(defines = defines.split(" ")))

def _installed_highway(repository):
    folder, _ = _query(repository)
    repository.symlink(folder + "/include/external/highway/hwy", "hwy")
    repository.symlink(Label("//bazel:highway.BUILD"), "BUILD")

installed_tensorflow = repository_rule(
    implementation = _installed_tensorflow,
    environ = ["PYTHON_BIN_PATH"],
    local = True,
)

installed_highway = repository_rule(
    implementation = _installed_highway,
    environ = ["PYTHON_BIN_PATH"],
    local = True,
)
