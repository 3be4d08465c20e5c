#include "cc/lib/embedding/dots.h"

#include <algorithm>

#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/embedding/dots.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/embedding/lookup-inl.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::embedding::HWY_NAMESPACE {
namespace {

bool DotRange(const Table& table, const Bags& bags, const void* gradient, int64_t begin,
              int64_t end, void* out) {
  return WithFloatType(table.type, [&](auto element) {
    using T = decltype(element);
    auto* dots = static_cast<Wide<T>*>(out);
    std::fill(dots + bags.rows.start(begin), dots + bags.rows.start(end), 0);
    for (int64_t bag = begin; bag < end; ++bag) {
      const T* bag_gradient = static_cast<const T*>(gradient) + bag * table.dim;
      const bool ok = ForEachRow<T>(table, bags, bag, [&](int64_t position, const T* row) {
        dots[position] = Dot(row, bag_gradient, table.dim);
      });
      if (!ok) return false;
    }
    return true;
  });
}

}  // namespace
}  // namespace tf_ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::embedding {

HWY_EXPORT(DotRange);

Status DotWithBags(const Table& table, const Bags& bags, const void* gradient, void* out,
                   const Workers& workers) {
  return ParallelForBags(table, bags, workers, [&](int64_t begin, int64_t end) {
    return HWY_DYNAMIC_DISPATCH(DotRange)(table, bags, gradient, begin, end, out);
  });
}

}  // namespace tf_ops::embedding
#endif  // HWY_ONCE
