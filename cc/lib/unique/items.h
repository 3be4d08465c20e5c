// Reduces whatever `unique` compares (numbers, strings, slices) to 64-bit keys, so that one
// algorithm serves them all.
#ifndef TF_OPS_LIB_UNIQUE_ITEMS_H_
#define TF_OPS_LIB_UNIQUE_ITEMS_H_

#include <algorithm>
#include <cstdint>

#include "cc/base/function_ref.h"
#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/base/string_writer.h"
#include "cc/base/views.h"

namespace tf_ops::unique {

// The slices x[:, i, :] of an array [outer, count, inner] of strings or numbers.
struct Items {
  int64_t outer = 1;
  int64_t count = 0;
  int64_t inner = 1;

  Strings strings;
  // Where `strings` is not set:
  const void* numbers = nullptr;
  int number_bytes = 0;        // 1, 2, 4 or 8.
  uint64_t infinity_bits = 0;  // For floats, the bits of +infinity. For integers, 0.

  // Whether equal keys prove equal items. Otherwise keys are hashes, for Confirm to check.
  bool has_exact_keys() const { return !strings && outer == 1 && inner == 1; }
};

uint64_t InfinityBits(FloatType type);

// Calls `attempt` with one key for each item; equal items have equal keys. It returns false if it
// finds different items under one key, and is then called again with keys from another seed.
Status WithKeys(const Items& items, const Workers& workers,
                FunctionRef<bool(const uint64_t* keys)> attempt);

struct Match {
  int64_t item;
  int64_t leader;
};

// Whether each item equals its leader. -0.0 equals 0.0, and a NaN equals nothing.
bool AllEqual(const Items& items, const Match* matches, int64_t count);

// Whether each item i in [begin, end) equals item leader_of(i), which has the same hash. Works in
// batches, so that the cache misses overlap.
template <class LeaderOf>
bool Confirm(const Items& items, int64_t begin, int64_t end, LeaderOf leader_of) {
  constexpr int64_t kBatch = 256;
  int64_t leaders[kBatch];
  Match matches[kBatch];
  for (; begin < end; begin += kBatch) {
    const int64_t size = std::min(kBatch, end - begin);
    for (int64_t k = 0; k < size; ++k) leaders[k] = leader_of(begin + k);
    int64_t count = 0;
    for (int64_t k = 0; k < size; ++k) {
      matches[count] = {begin + k, leaders[k]};
      count += leaders[k] != begin + k;
    }
    if (!AllEqual(items, matches, count)) return false;
  }
  return true;
}

// out[:, k, :] = x[:, picks[k], :]
void GatherNumbers(const Items& items, const Buffer<int64_t>& picks, void* out,
                   const Workers& workers);
void GatherStrings(const Items& items, const Buffer<int64_t>& picks, StringWriter out,
                   const Workers& workers);

}  // namespace tf_ops::unique

#endif  // TF_OPS_LIB_UNIQUE_ITEMS_H_
