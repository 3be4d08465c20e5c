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
    # Highway has a file include itself once for each target.
    textual_hdrs = LIB_SOURCES,
    deps = ["@tensorflow//:highway"],
)

cc_binary(
    name = "_kernels.so",
    srcs = glob([
        "cc/kernels/*",
        "cc/ops/*",
    ]),
    copts = COPTS,
    linkopts = ["-Wl,-z,defs"],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        ":lib",
        "@tensorflow//:framework",
    ],
)
