// Helpers for vector code. Highway compiles this file once for each target.
#if defined(TF_OPS_SIMD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_SIMD_VECTORS_INL_H_
#undef TF_OPS_SIMD_VECTORS_INL_H_
#else
#define TF_OPS_SIMD_VECTORS_INL_H_
#endif

#include <type_traits>

#include "cc/base/views.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The type in which values stored as T are computed.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 8, double, float>;

// Calls f(T{}) for the storage type T.
template <class F>
HWY_INLINE auto WithFloatType(FloatType type, const F& f) {
  switch (type) {
    case FloatType::kFloat16:
      return f(hwy::float16_t{});
    case FloatType::kBfloat16:
      return f(hwy::bfloat16_t{});
    case FloatType::kFloat32:
      return f(float{});
    default:
      return f(double{});
  }
}

// Calls f with `count`, in [1, kMost], as a compile-time constant: an array of vectors stays in
// registers only if its length is one.
template <int kMost, class F>
HWY_INLINE auto WithConstant(int64_t count, const F& f) {
  if constexpr (kMost > 1) {
    if (count < kMost) return WithConstant<kMost - 1>(count, f);
  }
  return f(std::integral_constant<int, kMost>{});
}

template <class D, class T>
HWY_INLINE hn::Vec<D> LoadWide(D d, const T* from) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return hn::LoadU(d, from);
  } else {
    const auto narrow = hn::LoadU(hn::Rebind<T, D>(), from);
    const auto wide = hn::PromoteTo(d, narrow);
    if constexpr (std::is_same_v<T, hwy::float16_t> && HWY_TARGET == HWY_SSE2) {
      // Highway's emulation reads infinity and NaN as numbers from 65536 up. Their mantissas are
      // right, so a full exponent restores them.
      const auto special = hn::Ge(hn::Abs(wide), hn::Set(d, 65536.0f));
      return hn::Or(wide, hn::IfThenElseZero(special, hn::Inf(d)));
    }
    return wide;
  }
}

// Rounds to the nearest T, ties to even.
template <class D, class T>
HWY_INLINE void StoreNarrow(hn::Vec<D> v, D d, T* to) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    hn::StoreU(v, d, to);
  } else {
    const hn::Rebind<T, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, v), narrow, to);
  }
}

// Covers [0, size) with calls f(d, i): whole vectors, then single lanes.
template <class T, class F>
HWY_INLINE void ForEachVector(int64_t size, const F& f) {
  const hn::ScalableTag<T> d;
  const int64_t lanes = hn::Lanes(d);
  int64_t i = 0;
  for (; i + lanes <= size; i += lanes) f(d, i);
  for (; i < size; ++i) f(hn::CappedTag<T, 1>(), i);
}

}  // namespace tf_ops::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_SIMD_VECTORS_INL_H_
