// A hash table from keys to their rows.
//
// A bucket is one cache line: twelve rows, each with a byte of its key's hash, which one vector
// compares at once. Buckets are half full on average, so nearly every search ends in the first. A
// match is confirmed against the stored key, so even a stale index gives no other key's row.
#ifndef TF_OPS_LIB_KEYED_INDEX_H_
#define TF_OPS_LIB_KEYED_INDEX_H_

#include <algorithm>
#include <cstdint>

#include "cc/base/memory.h"
#include "cc/base/status.h"
#include "cc/lib/keyed/state.h"
#include "cc/lib/unique/hashing.h"

namespace tf_ops::keyed {

class Index {
 public:
  static constexpr int kSlots = 12;
  struct alignas(64) Bucket {
    uint8_t tags[kSlots];  // A free slot has 0.
    uint32_t passed;       // How many keys found this bucket full, and lie further on.
    uint32_t rows[kSlots];
  };
  struct Place {
    int64_t bucket;
    uint8_t tag;
  };

  // Indexes the keys that are held, and refuses state that no table can have had.
  Status Build(const HeldKeys& held, int64_t size);

  // rows[i] = the row r with held[r] == keys[i], or else kNoRow
  void Find(const int64_t* held, const int64_t* keys, int64_t count, int64_t* rows) const;

  // Adds or drops the entry of each of `rows`, under the key that `held` has for it.
  void Insert(const int64_t* held, const int64_t* rows, int64_t count);
  void Erase(const int64_t* held, const int64_t* rows, int64_t count);

  // The seed is secret, so no keys can be chosen to collide.
  Place PlaceOf(int64_t key) const {
    const uint64_t hash = hasher_.Combine(hasher_.Combine(key, 0), key);
    const int64_t bucket = static_cast<__uint128_t>(hash) * buckets_.size() >> 64;
    return {bucket, std::max<uint8_t>(hash, 1)};
  }
  const Bucket* buckets() const { return buckets_.data(); }

  // Finds one key, however far it lies from its first bucket.
  int64_t Search(const int64_t* held, int64_t key) const;

 private:
  int64_t Next(int64_t bucket) const { return bucket + 1 < buckets_.size() ? bucket + 1 : 0; }
  void Add(Place place, int64_t row);
  void Drop(Place place, int64_t row);

  const unique::Hasher hasher_ = unique::Hasher::Default();
  Buffer<Bucket> buckets_;
};

}  // namespace tf_ops::keyed

#endif  // TF_OPS_LIB_KEYED_INDEX_H_
