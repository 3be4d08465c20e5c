// Probes of the work that no unique and no cross can avoid: their hashing, reads and writes.
#include <cstdint>
#include <cstring>

#include "probes.h"
#include "tsl/platform/ctstring.h"

namespace {

constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;

uint64_t Word(const char* bytes) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

// Two words hold a short text, and one wide multiplication hashes them.
uint64_t HashText(const char* text) {
  const __uint128_t product = static_cast<__uint128_t>(Word(text) ^ kOdd) * (Word(text + 8) ^ kOdd);
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

// Each key visits one slot, is compared with the key there, and gets a number. The table fits in
// the cache however many keys there are, as if they had been partitioned for free.
template <class KeyAt>
void NumberKeys(int64_t count, int32_t* numbers, const KeyAt& key_at) {
  OnAllCores(count, [=](int64_t begin, int64_t end) {
    constexpr int kSlotBits = 11;
    uint64_t slots[1 << kSlotBits] = {};
    int32_t distinct = 0;
    for (int64_t i = begin; i < end; ++i) {
      const uint64_t key = key_at(i);
      uint64_t& slot = slots[key * kOdd >> (64 - kSlotBits)];
      numbers[i] = distinct += slot != key;
      slot = key;
    }
    return distinct;
  });
}

// TensorFlow's hash of a cross needs these two multiplications for its last column.
template <class Words>
Words Fold(Words x) {
  x *= kOdd;
  x = (x ^ x >> 47) * kOdd;
  return x ^ x >> 47;
}

}  // namespace

extern "C" {

// Also copies `distinct` of the keys to `values`.
void number_integers(const uint64_t* keys, int64_t count, int32_t* numbers, uint64_t* values,
                     int64_t distinct) {
  NumberKeys(count, numbers, [=](int64_t i) { return keys[i]; });
  OnAllCores(distinct, [=](int64_t begin, int64_t end) {
    return std::copy(keys + begin, keys + end, values + begin) - values;
  });
}

// The strings are short, so their bytes lie within them.
void number_strings(const char* strings, int64_t count, int32_t* numbers) {
  NumberKeys(count, numbers, [=](int64_t i) { return HashText(strings + i * sizeof(TF_TString)); });
}

// Hashes `texts` short strings, and then folds, reduces and writes `count` crosses. Whether vectors
// multiply faster than scalars depends on the processor, so both can be tried.
void hash_crosses(const char* strings, int64_t texts, uint64_t* out, int64_t count,
                  uint64_t buckets, int64_t in_vectors) {
  constexpr int64_t kLanes = sizeof(Integers) / sizeof(uint64_t), kBatch = 256;
  const int64_t batches = count / kBatch;
  const uint64_t inverse = UINT64_MAX / buckets;
  OnAllCores(batches, [=](int64_t begin, int64_t end) {
    uint64_t chain = 0;
    for (int64_t i = texts * begin / batches; i < texts * end / batches; ++i) {
      chain += HashText(strings + i * sizeof(TF_TString));
    }
    Integers folded[kBatch / kLanes], lanes;
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = chain + lane;
    const auto reduced = [=](uint64_t x) {
      const uint64_t quotient = static_cast<__uint128_t>(x) * inverse >> 64;
      const uint64_t rest = x - quotient * buckets;
      return std::min(rest, rest - buckets);
    };
    for (uint64_t first = begin * kBatch; first < end * uint64_t{kBatch}; first += kBatch) {
      if (in_vectors) {
        for (int64_t v = 0; v < kBatch / kLanes; ++v) folded[v] = Fold(lanes ^ (first + v));
        const char* words = reinterpret_cast<const char*>(folded);
        for (int64_t i = 0; i < kBatch; ++i) out[first + i] = reduced(Word(words + 8 * i));
      } else {
        for (uint64_t i = first; i < first + kBatch; ++i) out[i] = reduced(Fold(chain ^ i));
      }
    }
    return chain;
  });
}

// Joins each text of `size` bytes from a prefix and a last value, and points a string at it. As in
// TensorFlow, one thread frees the strings. `size` is at least 24.
void join_crosses(char* memory, char* texts, int64_t count, int64_t size) {
  auto* strings = reinterpret_cast<TF_TString*>(memory);
  OnAllCores(count, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const uint64_t prefix[3] = {kOdd, kOdd, uint64_t(i) / 4}, last = i;
      std::memcpy(texts + i * size, prefix, sizeof(prefix));
      std::memcpy(texts + i * size + size - sizeof(last), &last, sizeof(last));
      TF_TString_Init(&strings[i]);
      TF_TString_AssignView(&strings[i], texts + i * size, size);
    }
    return 0;
  });
  for (int64_t i = 0; i < count; ++i) TF_TString_Dealloc(&strings[i]);
}

}  // extern "C"
