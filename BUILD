# The sources and flags here must match those in build_support/builder.py.
COPTS = [
    "-std=c++17",
    "-O3",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-Wall",
    "-Wextra",
]

LIB_FOLDERS = [
    "cc/base",
    "cc/lib",
    "cc/simd",
]

LIB_SOURCES = glob([folder + "/**/*.cc" for folder in LIB_FOLDERS])

# The algorithms do not depend on TensorFlow's headers, so Bazel refuses an include of one.
cc_library(
    name = "lib",
    srcs = LIB_SOURCES,
    hdrs = glob([folder + "/**/*.h" for folder in LIB_FOLDERS]),
    copts = COPTS,
    linkstatic = True,
    # Highway's checks need its library, and this links only its headers.
    local_defines = ["HWY_IS_DEBUG_BUILD=0"],
    # Highway has a file include itself once for each target.
    textual_hdrs = LIB_SOURCES,
    deps = ["@tf_ops_highway//:headers"],
)

# A server that links ops statically depends on this. Nothing refers to an op's registration, so the
# linker would drop it without alwayslink.
cc_library(
    name = "ops",
    srcs = glob([
        "cc/kernels/*",
        "cc/ops/*",
    ]),
    copts = COPTS,
    linkstatic = True,
    visibility = ["//visibility:public"],
    deps = [
        ":lib",
        "@org_tensorflow//tensorflow/core:framework",
        "@org_tensorflow//tensorflow/core:lib",
    ],
    alwayslink = True,
)

cc_binary(
    name = "_kernels.so",
    linkopts = ["-Wl,-z,defs"],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":ops"],
)
