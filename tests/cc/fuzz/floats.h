#ifndef TF_OPS_TESTS_CC_FUZZ_FLOATS_H_
#define TF_OPS_TESTS_CC_FUZZ_FLOATS_H_

#include <cmath>
#include <cstring>
#include <vector>

#include "cc/base/views.h"
#include "tests/cc/fuzz/arrays.h"

namespace tf_ops {

enum class Range {
  kPositive,  // From 1/4 to 8, in four bits of precision: few enough for ties and zero sums.
  kPlain,     // Those, their negatives, and zeros.
  kSpecial,   // Those, infinities and NaN.
  kWild,      // Any bits. No reference could follow the rounding, so only safety is checked.
};

// An array of any type of float, built and read field by field.
class Floats {
 public:
  Floats(FloatType type, int64_t size)
      : type_(type),
        width_(type == FloatType::kFloat64   ? 8
               : type == FloatType::kFloat32 ? 4
                                             : 2),
        mantissa_bits_(kMantissaBits[static_cast<int>(type)]),
        top_exponent_((1 << (8 * width_ - 1 - mantissa_bits_)) - 1),
        bytes_(size * width_, 0x55) {}

  Floats(Choices& choices, FloatType type, int64_t size, Range range) : Floats(type, size) {
    for (int64_t i = 0; i < size; ++i) {
      const uint64_t bits = range == Range::kWild ? choices.Bits(width_) : DrawBits(choices, range);
      std::memcpy(&bytes_[i * width_], &bits, width_);
    }
  }

  void* data() { return bytes_.data(); }
  const void* data() const { return bytes_.data(); }
  int64_t size() const { return bytes_.size() / width_; }
  int width() const { return width_; }
  double epsilon() const { return 1.0 / (uint64_t{1} << mantissa_bits_); }
  // The type of weights, slots and sums.
  FloatType wide_type() const { return width_ == 8 ? type_ : FloatType::kFloat32; }
  double wide_epsilon() const { return width_ == 8 ? 0x1p-52 : 0x1p-23; }

  double operator[](int64_t i) const {
    if (width_ == 8) return Load<double>(i);
    if (width_ == 4) return Load<float>(i);
    const uint16_t bits = Load<uint16_t>(i);
    const int exponent = (bits & 0x7fff) >> mantissa_bits_;
    const double fraction = (bits & ((1 << mantissa_bits_) - 1)) * epsilon();
    double size = std::ldexp(exponent ? 1 + fraction : 2 * fraction, exponent - top_exponent_ / 2);
    if (exponent == top_exponent_) size = fraction == 0 ? INFINITY : NAN;
    return bits >> 15 ? -size : size;
  }

  // Whether element i is `expected`, but for a `slack` and then one rounding to this type.
  bool Holds(int64_t i, double expected, double slack) const {
    const bool is_float16 = type_ == FloatType::kFloat16;
    const double actual = (*this)[i];
    if (is_float16 && std::abs(expected) + slack > 65000 && std::isinf(actual)) {
      return actual * expected > 0;
    }
    const double rounding = std::abs(expected) * epsilon() + (is_float16 ? 0x1p-24 : 0);
    return Within(actual, expected, slack + rounding);
  }

 private:
  static constexpr int kMantissaBits[] = {10, 7, 23, 52};

  template <class T>
  T Load(int64_t i) const {
    T value;
    std::memcpy(&value, bytes_.data() + i * sizeof(T), sizeof(T));
    return value;
  }

  uint64_t DrawBits(Choices& choices, Range range) const {
    const uint64_t byte = choices.Bits(1), size = byte & 127;
    uint64_t exponent = top_exponent_ / 2 - 2 + size / 8 % 5, mantissa = size % 8;
    if (range != Range::kPositive && size >= 112) exponent = mantissa = 0;
    if (range == Range::kSpecial && size >= 125) exponent = top_exponent_, mantissa = size % 2 * 4;
    const uint64_t sign = range == Range::kPositive ? 0 : byte >> 7;
    return sign << (8 * width_ - 1) | exponent << mantissa_bits_ | mantissa << (mantissa_bits_ - 3);
  }

  FloatType type_;
  int width_, mantissa_bits_, top_exponent_;
  std::vector<uint8_t> bytes_;
};

}  // namespace tf_ops

#endif  // TF_OPS_TESTS_CC_FUZZ_FLOATS_H_
