#ifndef TF_OPS_TESTS_CC_FUZZ_CHOICES_H_
#define TF_OPS_TESTS_CC_FUZZ_CHOICES_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace tf_ops {

// Reads a fuzzer's bytes as choices. Past their end come random ones, seeded by all of them, so a
// short input still describes a whole call.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : rest_(bytes) {
    for (const char byte : bytes) state_ = (state_ ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }

  uint64_t Bits(int bytes = 8) {
    if (rest_.size() < static_cast<size_t>(bytes)) return Random() >> (64 - 8 * bytes);
    uint64_t bits = 0;
    for (int i = 0; i < bytes; ++i) bits = bits << 8 | static_cast<uint8_t>(rest_[i]);
    rest_.remove_prefix(bytes);
    return bits;
  }

  // In [0, count), for a count of up to 2^32.
  int64_t Below(int64_t count) {
    const int bytes = count <= 256 ? 1 : 4;
    return Bits(bytes) * count >> 8 * bytes;
  }
  int64_t Between(int64_t low, int64_t high) { return low + Below(high - low + 1); }
  bool Coin() { return Below(2) == 1; }
  bool OneIn(int64_t count) { return Below(count) == count - 1; }

  // Chooses slow cases. A mutated input does not inherit the choice, so the fuzzer cannot dwell on
  // them.
  bool Rarely(int64_t one_in) { return Random() % one_in == 0; }

  template <class T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[Below(options.size())];
  }

  // Returns a size that is mostly up to `usual`, and rarely up to `most`.
  int64_t Size(int64_t usual, int64_t most) { return Between(0, Rarely(24) ? most : usual); }

  int64_t Extreme() {
    const int64_t edge = Pick<int64_t>({0, INT32_MAX, INT32_MIN, int64_t{1} << 32, INT64_MAX});
    return static_cast<uint64_t>(edge) + Between(-2, 2);
  }

 private:
  uint64_t Random() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    for (int round = 0; round < 2; ++round) x = (x ^ x >> 31) * 0xd1342543de82ef95;
    return x ^ x >> 32;
  }

  std::string_view rest_;
  uint64_t state_ = 1;
};

}  // namespace tf_ops

#endif  // TF_OPS_TESTS_CC_FUZZ_CHOICES_H_
