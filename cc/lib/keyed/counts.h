// Counts the keys that are not admitted yet, in fixed memory. A count may be too high, never too
// low.
//
// A key has three of the 64 counters of one block, and its count is the least of them. Word b of a
// block holds bit b of all its counters. The top 32 bits of Mix(key), read as a fraction, choose a
// shard and then a block. So the blocks of all shards are one array, which can be divided anew.
#ifndef TF_OPS_LIB_KEYED_COUNTS_H_
#define TF_OPS_LIB_KEYED_COUNTS_H_

#include <cstdint>

namespace tf_ops::keyed {

struct Counts {
  uint64_t* words = nullptr;  // [blocks, BitWidth(min_count - 1)], unless min_count is 1.
  int64_t blocks = 0;
  int64_t min_count = 1;
  int64_t num_shards = 1;
};

//   for each k, in order:
//     is_due[k] = count of keys[k] + occurrences[k] >= min_count
//     the count becomes that sum, but stops at min_count - 1
void CountKeys(const Counts& counts, const int64_t* keys, const int64_t* occurrences, int64_t size,
               uint8_t* is_due);

}  // namespace tf_ops::keyed

#endif  // TF_OPS_LIB_KEYED_COUNTS_H_
