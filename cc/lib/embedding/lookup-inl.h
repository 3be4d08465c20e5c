// Fetching the rows that ids name. Compiled once for each target.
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
namespace tf_ops::HWY_NAMESPACE {

// How many ids ahead to prefetch. Narrow rows go by faster, so they must be asked for earlier.
constexpr int64_t PrefetchDistance(size_t bytes) {
  return 8192 / std::clamp<size_t>(bytes, 64, 512);
}

// Asks for the first `bytes` of a row. `id` may be anything: a prefetch does not fault.
template <class T>
HWY_INLINE void PrefetchRow(const T* table, int64_t id, int64_t dim, size_t bytes) {
  constexpr size_t kCacheLine = 64;
  const uintptr_t row = reinterpret_cast<uintptr_t>(table) + id * (dim * sizeof(T));
  for (size_t byte = 0; byte < bytes; byte += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(row + byte));
  }
}

// Calls visit(position, row) for each id of `bag` that is not padding. False on a bad id.
template <class T, class Visit>
HWY_INLINE bool ForEachRow(const Table& table, const Bags& bags, int64_t bag, const Visit& visit) {
  const T* data = static_cast<const T*>(table.data);
  // Beyond this the processor's own prefetcher has seen the stream.
  const size_t bytes = std::min<size_t>(table.dim * sizeof(T), 256);
  const int64_t ahead = PrefetchDistance(bytes);
  for (int64_t i = bags.rows.start(bag), end = bags.rows.end(bag); i < end; ++i) {
    PrefetchRow(data, bags.ids[std::min(i + ahead, bags.ids.size() - 1)], table.dim, bytes);
    const int64_t id = bags.ids[i];
    if (bags.IsPadding(id)) continue;
    if (!InTable(id, table.rows)) return false;
    visit(i, data + id * table.dim);
  }
  return true;
}

}  // namespace tf_ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_EMBEDDING_LOOKUP_INL_H_
