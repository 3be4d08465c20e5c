// Each family of cc/lib has a program, linked from its file in this folder. It turns any bytes into
// a call, valid or not, and expects the result or the refusal of a plain reference.
#ifndef TF_OPS_TESTS_CC_FUZZ_FUZZ_H_
#define TF_OPS_TESTS_CC_FUZZ_FUZZ_H_

#include <string>
#include <string_view>
#include <vector>

#include "tests/cc/fuzz/arrays.h"

namespace tf_ops {

// The program of each family defines this. It makes one call and compares it with the reference.
void CheckFamily(Choices& choices, const Workers& workers);

// The bytes choose the SIMD target and the division of work too.
inline void CheckInput(std::string_view bytes) {
  static const std::vector<std::string> targets = simd::AvailableTargets();
  Choices choices(bytes);
  EXPECT(simd::ChooseTarget(targets[choices.Below(targets.size())]).ok());
  const int threads = choices.Pick({1, 2, 3, 7});
  const TestWorkers workers(threads, choices.Pick({1.0, 16.0, 256.0, 100'000.0}));
  CheckFamily(choices, workers);
}

}  // namespace tf_ops

#endif  // TF_OPS_TESTS_CC_FUZZ_FUZZ_H_
