// Fetching and reading the rows that ids name. Compiled once for each target.
#if defined(TF_OPS_LIB_EMBEDDING_LOOKUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_EMBEDDING_LOOKUP_INL_H_
#undef TF_OPS_LIB_EMBEDDING_LOOKUP_INL_H_
#else
#define TF_OPS_LIB_EMBEDDING_LOOKUP_INL_H_
#endif

#include <algorithm>

#include "cc/lib/embedding/bags.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::embedding::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

constexpr size_t kCacheLine = 64;

// How many rows ahead to prefetch. Narrow rows go by faster, so they must be asked for earlier.
inline int64_t PrefetchDistance(size_t row_bytes) {
  return 16384 / std::clamp<size_t>(row_bytes, kCacheLine, 8192);
}

// The address of a row. `id` may be anything, as long as the result is only prefetched.
HWY_INLINE uintptr_t RowAddress(const void* table, int64_t id, size_t row_bytes) {
  return reinterpret_cast<uintptr_t>(table) + id * row_bytes;
}

HWY_INLINE void PrefetchLine(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

// Prefetches the start of a row. The processor's own prefetcher takes over for the rest.
HWY_INLINE void PrefetchRow(const void* table, int64_t id, size_t row_bytes) {
  const uintptr_t row = RowAddress(table, id, row_bytes);
  const size_t last = std::min<size_t>(row_bytes, 512) - 1;
  for (size_t byte = 0; byte <= last; byte += kCacheLine) PrefetchLine(row + byte);
  if (row_bytes % kCacheLine != 0) PrefetchLine(row + last);
}

template <class T>
HWY_INLINE Wide<T> Dot(const T* a, const T* b, int64_t size) {
  const hn::ScalableTag<Wide<T>> d;
  auto sums = hn::Zero(d);
  Wide<T> tail = 0;
  ForEachVector<Wide<T>>(size, [&](auto di, int64_t i) {
    if constexpr (hn::MaxLanes(di) > 1) {
      sums = hn::MulAdd(LoadWide(di, a + i), LoadWide(di, b + i), sums);
    } else {
      tail += hn::GetLane(hn::Mul(LoadWide(di, a + i), LoadWide(di, b + i)));
    }
  });
  return hn::ReduceSum(d, sums) + tail;
}

// Calls visit(position, row) for each id of `bag` that is not padding. False on a bad id.
template <class T, class Visit>
HWY_INLINE bool ForEachRow(const Table& table, const Bags& bags, int64_t bag, const Visit& visit) {
  const T* data = static_cast<const T*>(table.data);
  const size_t bytes = std::max<size_t>(table.row_bytes(), 1);
  const int64_t ahead = PrefetchDistance(bytes);
  for (int64_t i = bags.rows.start(bag), end = bags.rows.end(bag); i < end; ++i) {
    PrefetchRow(data, bags.ids[std::min(i + ahead, bags.ids.size() - 1)], bytes);
    const int64_t id = bags.ids[i];
    if (bags.IsPadding(id)) continue;
    if (!InTable(id, table.rows)) return false;
    visit(i, data + id * table.dim);
  }
  return true;
}

}  // namespace tf_ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_EMBEDDING_LOOKUP_INL_H_
