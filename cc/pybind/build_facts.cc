// What the package was built and started with. Free of TensorFlow, so it loads even where the op
// library cannot.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cc/base/limits.h"
#include "cc/simd/targets.h"

#if defined(__clang__)
constexpr char kCompiler[] = "clang " __clang_version__;
#else
constexpr char kCompiler[] = "gcc " __VERSION__;
#endif

PYBIND11_MODULE(_build_facts, module) {
  namespace py = pybind11;
  using namespace py::literals;

  for (const tf_ops::Status& status :
       {tf_ops::simd::ChooseTargetFromEnvironment(), tf_ops::ReadLimitsFromEnvironment()}) {
    if (!status.ok()) throw py::import_error(status.message());
  }

  py::dict limits;
  for (const tf_ops::Limit* limit : tf_ops::kLimits) limits[limit->variable] = limit->value;
  module.attr("limits") = limits;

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
