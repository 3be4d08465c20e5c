#ifndef TF_OPS_LIB_CROSS_MODULUS_H_
#define TF_OPS_LIB_CROSS_MODULUS_H_

#include <algorithm>
#include <cstdint>

namespace tf_ops::cross {

// x % divisor by two multiplications (Barrett reduction). Requires 0 < divisor < 2^63.
class Modulus {
 public:
  explicit Modulus(uint64_t divisor) : divisor_(divisor), inverse_(UINT64_MAX / divisor) {}

  uint64_t operator()(uint64_t x) const {
    // The quotient is exact or one too small. If it is exact, remainder - divisor_ wraps around to
    // a huge number, so min picks the right value in both cases.
    const uint64_t quotient = static_cast<__uint128_t>(x) * inverse_ >> 64;
    const uint64_t remainder = x - quotient * divisor_;
    return std::min(remainder, remainder - divisor_);
  }

 private:
  uint64_t divisor_;
  uint64_t inverse_;
};

}  // namespace tf_ops::cross

#endif  // TF_OPS_LIB_CROSS_MODULUS_H_
