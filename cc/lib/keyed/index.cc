#include "cc/lib/keyed/index.h"

#include <cstring>

#include "cc/base/huge_pages.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/keyed/index.cc"
#include "hwy/foreach_target.h"

#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::keyed::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

// A search waits for its bucket and then for its row's key. Each wait spans this many other keys.
constexpr int64_t kAhead = 64;
constexpr int64_t kFurtherOn = -2;

// The row in the first slot that has `tag`. Without one, whether the key can lie further on.
HWY_INLINE int64_t Candidate(const Index::Bucket& bucket, uint8_t tag) {
  const hn::Full128<uint8_t> d;
  const auto tags = hn::Load(d, reinterpret_cast<const uint8_t*>(&bucket));
  constexpr uint32_t kLastSlot = 1 << (Index::kSlots - 1);
  const uint32_t matches = hn::BitsFromMask(d, hn::Eq(tags, hn::Set(d, tag))) & (2 * kLastSlot - 1);
  const int64_t row = bucket.rows[hwy::Num0BitsBelowLS1Bit_Nonzero32(matches | kLastSlot)];
  // Masks stand in for conditions, because no predictor can tell which keys are held.
  const int64_t is_missing = -int64_t{matches == 0};
  return (row & ~is_missing) | ((kNoRow - (bucket.passed != 0)) & is_missing);
}

void FindRows(const Index& index, const int64_t* held, const int64_t* keys, int64_t count,
              int64_t* HWY_RESTRICT rows) {
  const Index::Bucket* buckets = index.buckets();
  Index::Place places[kAhead];
  const auto hash = [&](int64_t i) __attribute__((always_inline)) {
    places[i & (kAhead - 1)] = index.PlaceOf(keys[i]);
    __builtin_prefetch(buckets + places[i & (kAhead - 1)].bucket);
  };
  const auto match = [&](int64_t i) __attribute__((always_inline)) {
    const Index::Place place = places[i & (kAhead - 1)];
    rows[i] = Candidate(buckets[place.bucket], place.tag);
    __builtin_prefetch(held + std::max<int64_t>(rows[i], 0));
  };
  const auto confirm = [&](int64_t i) __attribute__((always_inline)) {
    const int64_t row = rows[i];
    const bool differs = held[std::max<int64_t>(row, 0)] != keys[i];
    if (HWY_UNLIKELY((row >= 0 && differs) | (row == kFurtherOn))) {
      rows[i] = index.Search(held, keys[i]);
    }
  };
  const auto guarded = [&](int64_t i) {
    if (i >= 2 * kAhead) confirm(i - 2 * kAhead);
    if (i >= kAhead && i - kAhead < count) match(i - kAhead);
    if (i < count) hash(i);
  };
  int64_t i = 0;
  for (; i < 2 * kAhead; ++i) guarded(i);
  for (; i < count; ++i) {
    confirm(i - 2 * kAhead);
    match(i - kAhead);
    hash(i);
  }
  for (; i < count + 2 * kAhead; ++i) guarded(i);
}

}  // namespace
}  // namespace tf_ops::keyed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::keyed {
namespace {

constexpr int64_t kBatch = 64;

// Calls visit(place, row) for each of `rows`. A batch's cache misses overlap.
template <class Visit>
void ForEachPlace(const Index& index, const int64_t* held, const int64_t* rows, int64_t count,
                  const Visit& visit) {
  Index::Place places[kBatch];
  for (int64_t begin = 0; begin < count; begin += kBatch) {
    const int64_t size = std::min(kBatch, count - begin);
    for (int64_t k = 0; k < size; ++k) {
      __builtin_prefetch(held + rows[std::min(begin + k + kBatch, count - 1)]);
      places[k] = index.PlaceOf(held[rows[begin + k]]);
      __builtin_prefetch(index.buckets() + places[k].bucket, /*rw=*/1);
    }
    for (int64_t k = 0; k < size; ++k) visit(places[k], rows[begin + k]);
  }
}

}  // namespace

HWY_EXPORT(FindRows);

Status Index::Build(const HeldKeys& held, int64_t size) {
  const int64_t zero = held.row_of_zero;
  if (zero != kNoRow && (zero < 0 || zero >= held.capacity || held.keys[zero] != 0)) {
    return InvalidArgument("its counters put the key 0 in row ", zero, ", which does not have it");
  }
  buckets_ = Buffer<Bucket>(held.capacity / (kSlots / 2) + 1);
  const size_t bytes = buckets_.size() * sizeof(Bucket);
  if (bytes >= kLeastHugeTable) UseHugePages(buckets_.data(), bytes);
  std::memset(buckets_.data(), 0, bytes);

  int64_t total = 0, repeated = kNoRow, rows[kBatch];
  for (int64_t row = 0; row < held.capacity && repeated == kNoRow;) {
    int64_t count = 0;
    for (; row < held.capacity && count < kBatch; ++row) {
      rows[count] = row;
      count += held.IsHeld(row);
    }
    ForEachPlace(*this, held.keys, rows, count, [&](Place place, int64_t own) {
      if (Search(held.keys, held.keys[own]) != kNoRow) repeated = own;
      Add(place, own);
    });
    total += count;
  }
  if (repeated != kNoRow) return InvalidArgument("it has the key ", held.keys[repeated], " twice");
  if (total != size) return InvalidArgument("it has ", total, " keys, but a size of ", size);
  return {};
}

void Index::Find(const int64_t* held, const int64_t* keys, int64_t count, int64_t* rows) const {
  HWY_DYNAMIC_DISPATCH(FindRows)(*this, held, keys, count, rows);
}

void Index::Insert(const int64_t* held, const int64_t* rows, int64_t count) {
  ForEachPlace(*this, held, rows, count, [&](Place place, int64_t row) { Add(place, row); });
}

void Index::Erase(const int64_t* held, const int64_t* rows, int64_t count) {
  ForEachPlace(*this, held, rows, count, [&](Place place, int64_t row) { Drop(place, row); });
}

// Each of the three walks below ends after one round, whatever the buckets hold.

int64_t Index::Search(const int64_t* held, int64_t key) const {
  const Place place = PlaceOf(key);
  int64_t at = place.bucket;
  do {
    const Bucket& bucket = buckets_[at];
    for (int slot = 0; slot < kSlots; ++slot) {
      if (bucket.tags[slot] == place.tag && held[bucket.rows[slot]] == key) {
        return bucket.rows[slot];
      }
    }
    if (bucket.passed == 0) break;
  } while ((at = Next(at)) != place.bucket);
  return kNoRow;
}

void Index::Add(Place place, int64_t row) {
  int64_t at = place.bucket;
  do {
    Bucket& bucket = buckets_[at];
    if (auto* tag = static_cast<uint8_t*>(std::memchr(bucket.tags, 0, kSlots))) {
      *tag = place.tag;
      bucket.rows[tag - bucket.tags] = row;
      return;
    }
    ++bucket.passed;
  } while ((at = Next(at)) != place.bucket);
}

void Index::Drop(Place place, int64_t row) {
  int64_t at = place.bucket;
  do {
    Bucket& bucket = buckets_[at];
    for (int slot = 0; slot < kSlots; ++slot) {
      if (bucket.rows[slot] != row || bucket.tags[slot] != place.tag) continue;
      bucket.tags[slot] = 0;
      for (int64_t full = place.bucket; full != at; full = Next(full)) --buckets_[full].passed;
      return;
    }
    if (bucket.passed == 0) break;
  } while ((at = Next(at)) != place.bucket);
}

}  // namespace tf_ops::keyed
#endif  // HWY_ONCE
