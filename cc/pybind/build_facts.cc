// What the package was built with. Free of TensorFlow, so it loads even where the op library
// cannot.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cc/simd/targets.h"

#if defined(__clang__)
constexpr char kCompiler[] = "clang " __clang_version__;
#else
constexpr char kCompiler[] = "gcc " __VERSION__;
#endif

PYBIND11_MODULE(_build_facts, module) {
  namespace py = pybind11;
  using namespace py::literals;

  const tf_ops::Status choice = tf_ops::simd::ChooseTargetFromEnvironment();
  if (!choice.ok()) throw py::import_error(choice.message());

  module.def(
      "build_info",
      [] {
        return py::dict("tensorflow"_a = TF_OPS_TENSORFLOW_VERSION, "compiler"_a = kCompiler,
                        "simd"_a = tf_ops::simd::ChosenTarget(),
                        "simd_targets"_a = tf_ops::simd::AvailableTargets());
      },
      "The TensorFlow version and compiler of this build, the SIMD target in use, and the\n"
      "targets that this machine can run.");
}
