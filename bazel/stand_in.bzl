"""A repository with one .bzl file, in place of one that Bazel would download."""

def _stand_in(repository):
    folder, _, _ = repository.attr.file.rpartition("/")
    repository.file("./" + folder + "/BUILD")
    lines = ["{0} = native.{0}\n".format(rule) for rule in repository.attr.native_rules]
    lines += ["def {}(**kwargs): pass\n".format(rule) for rule in repository.attr.unused_rules]
    repository.file(repository.attr.file, "".join(lines))

stand_in = repository_rule(
    implementation = _stand_in,
    attrs = {
        "file": attr.string(),
        "native_rules": attr.string_list(),
        "unused_rules": attr.string_list(),
    },
)
