// Which instruction sets are compiled, and which one runs. Include before any Highway header.
#ifndef TF_OPS_SIMD_TARGETS_H_
#define TF_OPS_SIMD_TARGETS_H_

#include <string>
#include <string_view>
#include <vector>

#include "cc/base/status.h"

#if defined(__x86_64__)
// Other targets add nothing that these kernels use. The wanted ones are listed, because each
// version of Highway has more.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_EMU128 | HWY_SCALAR))
#else
// Flags such as -mcpu=neoverse-v1 would choose SVE or RVV, whose vectors have no size and so cannot
// form arrays. NEON_BF16 adds nothing that these kernels use.
#define HWY_DISABLED_TARGETS (HWY_ALL_SVE | HWY_RVV | HWY_NEON_BF16)
#ifndef HWY_COMPILE_ONLY_STATIC
#define HWY_COMPILE_ONLY_STATIC
#endif
// One target needs no attributes. Highway 1.4 would mark its code "+nosve", and under those flags
// our other functions could then not be inlined into it.
#define HWY_DISABLE_ATTR
#endif

// A server that links the ops statically also holds TensorFlow's Highway, perhaps of another
// version. In a namespace of its own, ours shares no symbol with that one.
#define hwy tf_ops_hwy

namespace tf_ops::simd {

// The compiled targets that this processor can run, best first.
std::vector<std::string> AvailableTargets();

// The target that vector code runs on: the best, unless another was chosen.
std::string ChosenTarget();

// Makes vector code run on the named target. It must not be called while vector code runs.
Status ChooseTarget(std::string_view name);

// Chooses the target in the variable TF_OPS_SIMD, if that is set.
Status ChooseTargetFromEnvironment();

}  // namespace tf_ops::simd

#endif  // TF_OPS_SIMD_TARGETS_H_
