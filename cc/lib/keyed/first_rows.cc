#include "cc/lib/keyed/first_rows.h"

#include <algorithm>
#include <cmath>

#include "cc/base/memory.h"
#include "cc/lib/keyed/state.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/keyed/first_rows.cc"
#include "hwy/foreach_target.h"

#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::keyed::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

// Writes `dim` values of the distribution to `x`, which has room for one more.
void Draw(Distribution distribution, uint64_t stream, int64_t dim, float* x) {
  // This is SplitMix64. Each of its words gives two fractions of 24 bits.
  const auto fractions = [&](float* pair) {
    const uint64_t word = Mix(stream += 0x9E3779B97F4A7C15);
    pair[0] = static_cast<int32_t>(word >> 40) * 0x1p-24f;
    pair[1] = static_cast<int32_t>(word & 0xFFFFFF) * 0x1p-24f;
  };
  if (distribution == Distribution::kConstant) {
    std::fill_n(x, dim, 0.0f);
  } else if (distribution == Distribution::kUniform) {
    for (int64_t j = 0; j < dim; j += 2) fractions(x + j);
  } else {
    const float bound = distribution == Distribution::kTruncatedNormal ? 2 : INFINITY;
    for (int64_t j = 0; j < dim;) {  // This is the method of Box and Muller.
      float pair[2];
      fractions(pair);
      const float radius = std::sqrt(-2 * std::log(1 - pair[0])), angle = 6.2831853f * pair[1];
      for (const float value : {radius * std::cos(angle), radius * std::sin(angle)}) {
        x[j] = value;
        j += std::abs(value) <= bound;
      }
    }
  }
}

void DrawRange(const FirstRows& first, uint64_t seed, const int64_t* keys, const int64_t* rows,
               int64_t count) {
  const int64_t dim = first.dim;
  const Buffer<float> x(dim + 1);
  WithFloatType(first.type, [&](auto element) {
    using T = decltype(element);
    using W = Wide<T>;
    T* const table = static_cast<T*>(first.table);
    for (int64_t k = 0; k < count; ++k) {
      const T* coming = table + rows[std::min(k + 4, count - 1)] * dim;
      for (int64_t j = 0; j < std::min<int64_t>(dim, 256); j += 64 / sizeof(T)) {
        __builtin_prefetch(coming + j, /*rw=*/1);
      }
      Draw(first.distribution, Mix(Mix(seed) ^ Mix(keys[k] + seed)), dim, x.data());
      T* const row = table + rows[k] * dim;
      ForEachVector<W>(dim, [&](auto d, int64_t j) {
        const auto scale = hn::Set(d, static_cast<W>(first.scale));
        const auto offset = hn::Set(d, static_cast<W>(first.offset));
        StoreNarrow(hn::MulAdd(LoadWide(d, x.data() + j), scale, offset), d, row + j);
      });
    }
  });
}

}  // namespace
}  // namespace tf_ops::keyed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::keyed {

HWY_EXPORT(DrawRange);

void DrawRows(const FirstRows& first, uint64_t seed, const int64_t* keys, const int64_t* rows,
              int64_t count, const Workers& workers) {
  if (first.dim == 0) return;
  const double value_ns = first.distribution >= Distribution::kNormal ? 6 : 1;
  ParallelFor(workers, count, 10 + first.dim * value_ns, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(DrawRange)(first, seed, keys + begin, rows + begin, end - begin);
  });
}

}  // namespace tf_ops::keyed
#endif  // HWY_ONCE
