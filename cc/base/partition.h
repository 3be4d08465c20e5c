#ifndef TF_OPS_BASE_PARTITION_H_
#define TF_OPS_BASE_PARTITION_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"

namespace tf_ops {

// One pass of a stable counting sort. Calls move(i, place) for each i in [0, size), where the
// places order the items by bucket_of(i), then by i. Returns the row splits of the buckets.
template <class BucketOf, class Move>
Buffer<int64_t> Partition(const Workers& workers, int64_t size, int64_t buckets,
                          const BucketOf& bucket_of, const Move& move) {
  Chunks chunks = Divide(workers, size, /*item_ns=*/2);
  // Each chunk adds a histogram to the serial step below, so a thread gets only one chunk.
  chunks.count = std::min<int64_t>(chunks.count, workers.count());
  Buffer<int64_t> histograms(chunks.count * buckets);

  workers.Run(chunks.count, [&](int64_t chunk) {
    int64_t* __restrict counts = &histograms[chunk * buckets];
    std::fill_n(counts, buckets, 0);
    const BucketOf bucket = bucket_of;  // A local copy stays in registers across the stores.
#pragma GCC unroll 4
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) {
      ++counts[bucket(i)];
    }
  });

  // Each count becomes the number of its bucket's items in earlier chunks. These loops run along
  // memory, so they are vectorized.
  Buffer<int64_t> splits(buckets + 1);
  int64_t* totals = &splits[1];
  std::fill_n(totals, buckets, 0);
  for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
    int64_t* __restrict counts = &histograms[chunk * buckets];
    for (int64_t b = 0; b < buckets; ++b)
      counts[b] = std::exchange(totals[b], totals[b] + counts[b]);
  }
  LengthsToSplits(splits);

  workers.Run(chunks.count, [&](int64_t chunk) {
    int64_t* __restrict places = &histograms[chunk * buckets];
    for (int64_t b = 0; b < buckets; ++b) places[b] += splits[b];
    const BucketOf bucket = bucket_of;
    const Move move_to = move;
    // Places are given out for a whole batch first, so that no move that misses the cache holds up
    // the counters.
    constexpr int64_t kBatch = 256;
    int64_t given[kBatch];
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; i += kBatch) {
      const int64_t count = std::min(kBatch, end - i);
#pragma GCC unroll 4
      for (int64_t k = 0; k < count; ++k) given[k] = places[bucket(i + k)]++;
#pragma GCC unroll 4
      for (int64_t k = 0; k < count; ++k) move_to(i + k, given[k]);
    }
  });
  return splits;
}

// The number of bits needed to write `value`.
inline int BitWidth(uint64_t value) { return value == 0 ? 0 : 64 - __builtin_clzll(value); }

}  // namespace tf_ops

#endif  // TF_OPS_BASE_PARTITION_H_
