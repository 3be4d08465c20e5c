// Hashes with secret seeds, so that no input can be chosen to collide. Results never depend on
// the seeds: only the place of a key in a table does.
#ifndef TF_OPS_LIB_UNIQUE_HASHING_H_
#define TF_OPS_LIB_UNIQUE_HASHING_H_

#include <cstdint>
#include <cstring>
#include <random>
#include <string_view>

namespace tf_ops {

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

  // One to one, so scrambled keys can stand for the keys. The top bits are the well mixed ones.
  uint64_t Scramble(uint64_t key) const {
    key = (key ^ seeds_[0]) * (seeds_[1] | 1);
    return (key ^ key >> 32) * 0x9e3779b97f4a7c15;
  }

  uint64_t Combine(uint64_t a, uint64_t b) const {
    const __uint128_t product = static_cast<__uint128_t>(a ^ seeds_[2]) * (b ^ seeds_[3]);
    return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
  }

  uint64_t Hash(std::string_view text) const {
    const char* bytes = text.data();
    const size_t size = text.size();
    uint64_t state = 0, a = 0, b = 0;
    if (size > 16) {
      for (size_t i = 0; i + 16 < size; i += 16) {
        state = Combine(state ^ Read<uint64_t>(bytes + i), Read<uint64_t>(bytes + i + 8));
      }
      a = Read<uint64_t>(bytes + size - 16), b = Read<uint64_t>(bytes + size - 8);
    } else if (size >= 8) {
      a = Read<uint64_t>(bytes), b = Read<uint64_t>(bytes + size - 8);
    } else if (size >= 4) {
      a = Read<uint32_t>(bytes), b = Read<uint32_t>(bytes + size - 4);
    } else if (size > 0) {
      a = Read<uint8_t>(bytes) << 8 | Read<uint8_t>(bytes + size / 2);
      b = Read<uint8_t>(bytes + size - 1);
    }
    return Combine(Combine(state ^ a, b), size);
  }

 private:
  template <class Word>
  static uint64_t Read(const char* bytes) {
    Word word;
    std::memcpy(&word, bytes, sizeof(word));
    return word;
  }

  uint64_t seeds_[4];
};

}  // namespace tf_ops

#endif  // TF_OPS_LIB_UNIQUE_HASHING_H_
