// Reduces whatever `unique` compares (numbers, strings, slices) to 64-bit keys, so that one
// algorithm serves them all.
#ifndef TF_OPS_LIB_UNIQUE_ITEMS_H_
#define TF_OPS_LIB_UNIQUE_ITEMS_H_

#include <cstdint>

#include "cc/base/function_ref.h"
#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/base/string_writer.h"
#include "cc/base/views.h"

namespace tf_ops {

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

  // Whether equal keys prove equal items. Otherwise keys are hashes, and need a Confirmation.
  bool has_exact_keys() const { return !strings && outer == 1 && inner == 1; }
};

uint64_t InfinityBits(FloatType type);

// Calls `attempt` with one key for each item; equal items have equal keys. It returns false if it
// finds different items under one key, and is then called again with keys from another seed.
Status WithKeys(const Items& items, const Workers& workers,
                FunctionRef<bool(const uint64_t* keys)> attempt);

// Confirms that items with equal hashes are equal. -0.0 equals 0.0, and a NaN equals only itself,
// at its own position. Pairs are compared in batches, so that their cache misses overlap.
class Confirmation {
 public:
  explicit Confirmation(const Items& items) : items_(items) {}

  void Add(int64_t item, int64_t leader) {
    pairs_[count_] = {item, leader};
    count_ += item != leader;
    if (count_ == kBatch) Compare();
  }

  // Whether each item added equals its leader.
  bool Holds() {
    Compare();
    return holds_;
  }

 private:
  static constexpr int kBatch = 128;
  struct Pair {
    int64_t item, leader;
  };

  void Compare();

  const Items& items_;
  Pair pairs_[kBatch];
  int count_ = 0;
  bool holds_ = true;
};

// out[:, k, :] = x[:, picks[k], :]
void GatherNumbers(const Items& items, const Buffer<int64_t>& picks, void* out,
                   const Workers& workers);
void GatherStrings(const Items& items, const Buffer<int64_t>& picks, StringWriter out,
                   const Workers& workers);

}  // namespace tf_ops

#endif  // TF_OPS_LIB_UNIQUE_ITEMS_H_
