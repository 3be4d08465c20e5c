"""Exposes the TensorFlow of $PYTHON_BIN_PATH, or else of python3, as a repository."""

_QUERY = """
import tensorflow as tf
print(tf.sysconfig.get_lib())
print(*(flag[2:] for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")))
"""

_BUILD = """
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "highway",
    hdrs = glob(["highway/hwy/**/*.h"]),
    defines = {defines},
    includes = ["highway"],
)

cc_library(
    name = "framework",
    srcs = ["libtensorflow_framework.so.2"],
    hdrs = glob(["include/**", "farmhash/*.h"]),
    defines = {defines},
    includes = ["farmhash", "include"],
)
"""

# Each compilation stages every header, so the third-party folders that no kernel needs stay out.
_HEADER_FOLDERS = ["Eigen", "absl", "google", "ml_dtypes", "tensorflow", "third_party", "tsl", "unsupported", "xla"]

def _installed_tensorflow(repository):
    python = repository.os.environ.get("PYTHON_BIN_PATH", "python3")
    result = repository.execute([python, "-c", _QUERY])
    if result.return_code != 0:
        fail("{} cannot import TensorFlow; set PYTHON_BIN_PATH.\n{}".format(python, result.stderr))
    folder, defines = result.stdout.splitlines()[-2:]

    for name in _HEADER_FOLDERS:
        repository.symlink(folder + "/include/" + name, "include/" + name)
    repository.symlink(folder + "/include/external/highway", "highway")
    repository.symlink(folder + "/include/external/farmhash_archive/src", "farmhash")
    repository.symlink(folder + "/libtensorflow_framework.so.2", "libtensorflow_framework.so.2")
    repository.file("BUILD", _BUILD.format(defines = defines.split(" ")))

installed_tensorflow = repository_rule(
    implementation = _installed_tensorflow,
    environ = ["PYTHON_BIN_PATH"],
    local = True,
)
