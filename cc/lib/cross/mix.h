// TensorFlow's FingerprintCat64(chain, value) equals Mix(chain ^ Premix(value)). Premix holds the
// half of its multiplications that need be done only once for each value.
#ifndef TF_OPS_LIB_CROSS_MIX_H_
#define TF_OPS_LIB_CROSS_MIX_H_

#include <cstdint>

namespace tf_ops::cross {

inline constexpr uint64_t kMixMultiplier = 0xc6a4a7935bd1e995;

inline uint64_t XorShift(uint64_t x) { return x ^ x >> 47; }

inline uint64_t Premix(uint64_t value) {
  return XorShift(value * kMixMultiplier) * kMixMultiplier ^ kMixMultiplier;
}

inline uint64_t Mix(uint64_t x) { return XorShift(XorShift(x * kMixMultiplier) * kMixMultiplier); }

}  // namespace tf_ops::cross

#endif  // TF_OPS_LIB_CROSS_MIX_H_
