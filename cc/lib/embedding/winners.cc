#include "cc/lib/embedding/winners.h"

#include <algorithm>

#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/embedding/winners.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/embedding/lookup-inl.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::embedding::HWY_NAMESPACE {
namespace {

// Values are widened to double, which is exact, so that their lanes match the 64-bit positions.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadDouble(D d, const T* from) {
  if constexpr (sizeof(T) == 2) {
    return hn::PromoteTo(d, LoadWide(hn::Rebind<float, D>(), from));
  } else {
    return LoadWide(d, from);
  }
}

template <class D, class T>
HWY_INLINE void StoreDouble(hn::Vec<D> v, D d, T* to) {
  if constexpr (sizeof(T) == 2) {
    const hn::Rebind<float, D> floats;
    StoreNarrow(hn::DemoteTo(floats, v), floats, to);
  } else {
    StoreNarrow(v, d, to);
  }
}

bool FindRange(const Table& table, const Bags& bags, int64_t begin, int64_t end, int64_t* out) {
  const int64_t dim = table.dim;
  Buffer<double> scratch(dim);
  double* greatest = scratch.data();
  return WithFloatType(table.type, [&](auto element) {
    using T = decltype(element);
    for (int64_t bag = begin; bag < end; ++bag) {
      int64_t* winners = out + bag * dim;
      std::fill_n(winners, dim, -1);
      std::fill_n(greatest, dim, 0);
      const bool ok = ForEachRow<T>(table, bags, bag, [&](int64_t position, const T* row) {
        ForEachVector<double>(dim, [&](auto d, int64_t j) {
          const hn::RebindToSigned<decltype(d)> di;
          const auto x = LoadDouble(d, row + j), best = hn::LoadU(d, greatest + j);
          const auto winner = hn::LoadU(di, winners + j);
          const auto keeps = hn::Or(hn::Le(x, best), hn::IsNaN(best));
          const auto wins = hn::Or(hn::RebindMask(d, hn::IsNegative(winner)), hn::Not(keeps));
          hn::StoreU(hn::IfThenElse(wins, x, best), d, greatest + j);
          hn::StoreU(hn::IfThenElse(hn::RebindMask(di, wins), hn::Set(di, position), winner), di,
                     winners + j);
        });
      });
      if (!ok) return false;
    }
    return true;
  });
}

void RouteRange(const Table& gradient, const int64_t* winners, const Transpose& transpose,
                int64_t begin, int64_t end, void* out) {
  const int64_t dim = gradient.dim;
  Buffer<double> scratch(dim);
  double* sums = scratch.data();
  WithFloatType(gradient.type, [&](auto element) {
    using T = decltype(element);
    for (int64_t row = begin; row < end; ++row) {
      std::fill_n(sums, dim, 0);
      for (int64_t use = transpose.splits[row]; use < transpose.splits[row + 1]; ++use) {
        const int64_t position = transpose.positions[use], offset = transpose.bags[use] * dim;
        const T* from = static_cast<const T*>(gradient.data) + offset;
        ForEachVector<double>(dim, [&](auto d, int64_t j) {
          const hn::RebindToSigned<decltype(d)> di;
          const auto won = hn::Eq(hn::LoadU(di, winners + offset + j), hn::Set(di, position));
          const auto share = hn::IfThenElseZero(hn::RebindMask(d, won), LoadDouble(d, from + j));
          hn::StoreU(hn::Add(hn::LoadU(d, sums + j), share), d, sums + j);
        });
      }
      T* to = static_cast<T*>(out) + row * dim;
      ForEachVector<double>(
          dim, [&](auto d, int64_t j) { StoreDouble(hn::LoadU(d, sums + j), d, to + j); });
    }
  });
}

}  // namespace
}  // namespace tf_ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::embedding {

HWY_EXPORT(FindRange);
HWY_EXPORT(RouteRange);

Status FindWinners(const Table& table, const Bags& bags, int64_t* winners, const Workers& workers) {
  return ParallelForBags(table, bags, workers, [&](int64_t begin, int64_t end) {
    return HWY_DYNAMIC_DISPATCH(FindRange)(table, bags, begin, end, winners);
  });
}

void RouteToWinners(const Table& gradient, const int64_t* winners, const Transpose& transpose,
                    void* out, const Workers& workers) {
  const Rows uses = Rows::Trusted(transpose.splits);
  ParallelForRows(workers, uses, gradient.row_ns(), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(RouteRange)(gradient, winners, transpose, begin, end, out);
  });
}

}  // namespace tf_ops::embedding
#endif  // HWY_ONCE
