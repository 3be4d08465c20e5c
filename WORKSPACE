workspace(name = "tf_ops")

load("//bazel:stand_in.bzl", "stand_in")
load("//bazel:tensorflow.bzl", "installed_highway", "installed_tensorflow")

# BUILD uses the labels of TensorFlow's source, so that it also works in a workspace which has that.
installed_tensorflow(name = "org_tensorflow")

installed_highway(name = "tf_ops_highway")

# Bazel's own toolchains load these. The build needs only native rules, and so downloads nothing.
stand_in(
    name = "rules_cc",
    file = "cc/defs.bzl",
    native_rules = [
        "cc_binary",
        "cc_library",
        "cc_proto_library",
        "cc_toolchain",
        "cc_toolchain_suite",
    ],
)

stand_in(
    name = "bazel_skylib",
    file = "bzl_library.bzl",
    unused_rules = ["bzl_library"],
)

stand_in(
    name = "rules_python",
    file = "python/defs.bzl",
    unused_rules = [
        "py_binary",
        "py_test",
    ],
)
