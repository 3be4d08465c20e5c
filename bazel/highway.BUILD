# The BUILD file for a folder that holds Highway's headers in hwy/.
cc_library(
    name = "headers",
    hdrs = glob(["hwy/**/*.h"]),
    includes = ["."],
    visibility = ["//visibility:public"],
)
