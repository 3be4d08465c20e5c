// Remembers the rows that ops have lately found for a table's keys.
//
// Whoever uses rows must first confirm that they still have their keys, at a cache miss for each.
// That is needless if no key has left the table since, which is the rule within one step.
#ifndef TF_OPS_KERNELS_KEYED_FOUND_H_
#define TF_OPS_KERNELS_KEYED_FOUND_H_

#include <algorithm>
#include <mutex>
#include <vector>

#include "cc/kernels/kernel.h"
#include "cc/lib/keyed/state.h"

namespace tf_ops::keyed {

class FoundRows {
 public:
  void Note(const Tensor& keys, const Tensor& rows, const Counters& counters) {
    std::lock_guard lock(mutex_);
    const auto is_unused = [](const Entry& x) { return x.rows.RefCountIsOne(); };
    entries_.erase(std::remove_if(entries_.begin(), entries_.end(), is_unused), entries_.end());
    if (rows.NumElements() < kLeastRows || rows.NumElements() > kMostKeptRows) return;
    if (entries_.size() == kMostEntries) entries_.erase(entries_.begin());
    entries_.push_back({rows, keys.data(), Departures(counters)});
  }

  bool AreIntact(const Tensor& keys, const Tensor& rows, const Counters& counters) const {
    if (rows.NumElements() < kLeastRows) return false;
    std::lock_guard lock(mutex_);
    return std::any_of(entries_.begin(), entries_.end(), [&](const Entry& x) {
      return x.rows.data() == rows.data() && x.rows.NumElements() == rows.NumElements() &&
             x.keys == keys.data() && x.departures == Departures(counters);
    });
  }

 private:
  // Fewer rows are still in the cache when they are confirmed. More would hold too much memory.
  static constexpr int64_t kLeastRows = 1 << 10, kMostKeptRows = 1 << 22;
  static constexpr size_t kMostEntries = 32;

  struct Entry {
    Tensor rows;       // While this shares their memory, TensorFlow neither writes nor reuses it.
    const void* keys;  // Only a call that pairs the rows with other keys could reuse this address.
    uint64_t departures;
  };

  static uint64_t Departures(const Counters& counters) {
    return static_cast<uint64_t>(counters.admitted) - counters.size;
  }

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace tf_ops::keyed

#endif  // TF_OPS_KERNELS_KEYED_FOUND_H_
