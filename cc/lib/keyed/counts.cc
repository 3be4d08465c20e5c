#include "cc/lib/keyed/counts.h"

#include <algorithm>

#include "cc/base/partition.h"
#include "cc/lib/keyed/state.h"

namespace tf_ops::keyed {

void CountKeys(const Counts& counts, const int64_t* keys, const int64_t* occurrences, int64_t size,
               uint8_t* is_due) {
  constexpr int kCounters = 3, kAhead = 16;
  const int bits = BitWidth(counts.min_count - 1);
  const auto block_of = [&](int64_t key) {
    const uint32_t within_shard = (Mix(key) >> 32) * counts.num_shards;
    return counts.words + (uint64_t{within_shard} * counts.blocks >> 32) * bits;
  };
  for (int64_t k = 0; k < size; ++k) {
    __builtin_prefetch(block_of(keys[std::min(k + kAhead, size - 1)]), /*rw=*/1);
    uint64_t* const block = block_of(keys[k]);
    const uint64_t hash = Mix(keys[k]);
    int places[kCounters];
    int64_t values[kCounters] = {};
    for (int c = 0; c < kCounters; ++c) {
      places[c] = hash >> 6 * c & 63;
      for (int b = 0; b < bits; ++b) values[c] |= (block[b] >> places[c] & 1) << b;
    }
    const int64_t total = *std::min_element(values, values + kCounters) + occurrences[k];
    is_due[k] = total >= counts.min_count;
    // A counter that is high enough stays as it is, which keeps other keys' counts closer to true.
    for (int c = 0; c < kCounters; ++c) {
      const uint64_t value = std::max(values[c], std::min(total, counts.min_count - 1));
      for (int b = 0; b < bits; ++b) {
        block[b] = (block[b] & ~(uint64_t{1} << places[c])) | (value >> b & 1) << places[c];
      }
    }
  }
}

}  // namespace tf_ops::keyed
