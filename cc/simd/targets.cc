#include "cc/simd/targets.h"

#include <strings.h>

#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "hwy/targets.h"

namespace tf_ops::simd {
namespace {

int64_t forced_target = 0;

int64_t RunnableTargets() {
  int64_t targets = HWY_STATIC_TARGET;
#if defined(__x86_64__)
  // A target needs every feature that Highway lets the compiler use for it. The builtin also checks
  // that the operating system saves the wide registers.
  __builtin_cpu_init();
  // F16C is read from CPUID, because the builtin of clang 14 does not know it.
  unsigned a, b, c, d;
  static const bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
#define HAS __builtin_cpu_supports
  if (HAS("avx2") && HAS("fma") && has_f16c && HAS("bmi") && HAS("bmi2") && HAS("aes") &&
      HAS("pclmul")) {
    targets |= HWY_AVX2;
    if (HAS("avx512f") && HAS("avx512cd") && HAS("avx512vl") && HAS("avx512dq") &&
        HAS("avx512bw")) {
      targets |= HWY_AVX3;
    }
  }
#undef HAS
#endif
  return targets & HWY_TARGETS;
}

// Highway gives better targets lower bits.
int64_t Best(int64_t targets) { return targets & -targets; }

}  // namespace

std::vector<std::string> AvailableTargets() {
  std::vector<std::string> names;
  for (int64_t rest = RunnableTargets(); rest != 0; rest -= Best(rest)) {
    names.push_back(hwy::TargetName(Best(rest)));
  }
  return names;
}

std::string ChosenTarget() { return hwy::TargetName(Best(hwy::SupportedTargets())); }

Status ChooseTarget(std::string_view name) {
  std::string choices;
  for (int64_t rest = RunnableTargets(); rest != 0; rest -= Best(rest)) {
    const char* candidate = hwy::TargetName(Best(rest));
    if (strcasecmp(candidate, std::string(name).c_str()) == 0) {
      forced_target = Best(rest);
      hwy::GetChosenTarget().Update(forced_target);
      return {};
    }
    choices += Concat(choices.empty() ? "" : ", ", candidate);
  }
  return InvalidArgument("TF_OPS_SIMD = '", name,
                         "' is not one of this machine's targets: ", choices);
}

Status ChooseTargetFromEnvironment() {
  const char* name = std::getenv("TF_OPS_SIMD");
  return name != nullptr && *name != '\0' ? ChooseTarget(name) : Status();
}

}  // namespace tf_ops::simd

// TensorFlow ships Highway's headers but not its library, and dispatch needs just these two
// functions of it. targets.h renames the namespace, so TensorFlow's own dispatch is not affected.
namespace hwy {

int64_t SupportedTargets() {
  return tf_ops::simd::forced_target ? tf_ops::simd::forced_target
                                     : tf_ops::simd::RunnableTargets();
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy
