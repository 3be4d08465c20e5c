// What the C++ test programs share.
#ifndef TF_OPS_TESTS_CC_TESTING_H_
#define TF_OPS_TESTS_CC_TESTING_H_

#include <atomic>
#include <cmath>
#include <cstdio>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "cc/simd/targets.h"
#include "tests/cc/workers.h"

#define EXPECT(condition)                                                \
  if (!(condition) && failures++ < 20) {                                 \
    std::printf("%s:%d: expected %s\n", __FILE__, __LINE__, #condition); \
  }

namespace tf_ops {

inline std::atomic<int> failures = 0;
inline std::mt19937_64 random_bits(0);

// Whole numbers in [low, high], which every type of float holds and sums exactly.
template <class T>
std::vector<T> Whole(int64_t size, int low, int high) {
  std::vector<T> values(size);
  for (T& value : values) value = low + static_cast<int>(random_bits() % (high - low + 1));
  return values;
}

inline Rows DenseRows(int64_t count, int64_t length) {
  Rows rows;
  EXPECT(Rows::Dense("rows", {count}, length, &rows).ok());
  return rows;
}

inline bool Near(double a, double b) { return std::abs(a - b) <= 1e-5 * (1 + std::abs(b)); }

// Runs the tests on each SIMD target of this machine, and returns the exit status.
inline int RunTests(std::initializer_list<void (*)()> tests) {
  const std::vector<std::string> targets = simd::AvailableTargets();
  int status = targets.empty();  // A run that tests nothing must not pass.
  for (const std::string& target : targets) {
    if (!simd::ChooseTarget(target).ok()) return 1;
    int passed = 0, failed = 0;
    for (auto test : tests) {
      failures = 0;
      test();
      ++(failures ? failed : passed);
    }
    std::printf("%s: %d passed, %d failed\n", target.c_str(), passed, failed);
    status |= failed != 0;
  }
  return status;
}

}  // namespace tf_ops

#endif  // TF_OPS_TESTS_CC_TESTING_H_
