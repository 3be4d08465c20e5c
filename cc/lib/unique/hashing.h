// Hashes with secret seeds, so that no input can be chosen to collide. Results never depend on
// the seeds: only the place of a key in a table does.
#ifndef TF_OPS_LIB_UNIQUE_HASHING_H_
#define TF_OPS_LIB_UNIQUE_HASHING_H_

#include <cstdint>
#include <cstring>
#include <random>
#include <string_view>
#include <utility>

namespace tf_ops::unique {

// Packs a text of at most 16 bytes into two words. Texts of one size are equal if their words are.
inline std::pair<uint64_t, uint64_t> ShortText(std::string_view text) {
  const auto both_ends = [&](auto first) {
    auto last = first;
    std::memcpy(&first, text.data(), sizeof(first));
    std::memcpy(&last, text.data() + text.size() - sizeof(last), sizeof(last));
    return std::pair<uint64_t, uint64_t>(first, last);
  };
  if (text.size() >= 8) return both_ends(uint64_t{});
  if (text.size() >= 4) return both_ends(uint32_t{});
  if (text.size() >= 2) return both_ends(uint16_t{});
  return text.empty() ? std::pair<uint64_t, uint64_t>() : both_ends(uint8_t{});
}

class Hasher {
 public:
  static Hasher Random() {
    std::random_device device;
    Hasher hasher;
    for (uint64_t& seed : hasher.seeds_) seed = uint64_t{device()} << 32 | device();
    return hasher;
  }

  // Seeded once for the process.
  static const Hasher& Default() {
    static const Hasher hasher = Random();
    return hasher;
  }

  // The top bits of key * multiplier are a good hash for most multipliers, but not for all. So each
  // round or block draws a new multiplier, and one bad draw slows only that piece of work.
  enum Kind { kRound, kBlock, kBuckets };
  uint64_t Multiplier(Kind kind, uint64_t draw) const {
    return Combine(Combine(draw, kind), draw) | 1;
  }

  uint64_t Combine(uint64_t a, uint64_t b) const {
    const __uint128_t product = static_cast<__uint128_t>(a ^ seeds_[0]) * (b ^ seeds_[1]);
    return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
  }

  uint64_t Hash(std::string_view text) const {
    uint64_t state = 0;
    std::string_view rest = text;
    for (; rest.size() > 16; rest.remove_prefix(16)) {
      const auto [a, b] = ShortText(rest.substr(0, 16));
      state = Combine(state ^ a, b);
    }
    const auto [a, b] = ShortText(text.size() > 16 ? text.substr(text.size() - 16) : text);
    return Combine(Combine(state ^ a, b), text.size());
  }

 private:
  uint64_t seeds_[2];
};

}  // namespace tf_ops::unique

#endif  // TF_OPS_LIB_UNIQUE_HASHING_H_
