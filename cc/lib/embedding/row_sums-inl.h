// Sums the rows of a TableGradient, one at a time. Compiled once for each target.
#if defined(TF_OPS_LIB_EMBEDDING_ROW_SUMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_EMBEDDING_ROW_SUMS_INL_H_
#undef TF_OPS_LIB_EMBEDDING_ROW_SUMS_INL_H_
#else
#define TF_OPS_LIB_EMBEDDING_ROW_SUMS_INL_H_
#endif

#include <algorithm>
#include <utility>

#include "cc/lib/embedding/gradient.h"
#include "cc/lib/embedding/lookup-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::embedding::HWY_NAMESPACE {

// Each result is `dim` numbers, which stay valid until the next call.
template <class W>
class RowSums {
 public:
  explicit RowSums(const TableGradient& gradient)
      : splits_(gradient.uses.splits.data()),
        bags_(gradient.uses.bags.data()),
        last_use_(gradient.uses.bags.size() - 1),
        of_bags_(static_cast<const W*>(gradient.of_bags)),
        factors_(reinterpret_cast<const W*>(gradient.factors.data())),
        pieces_(reinterpret_cast<const W*>(gradient.pieces.data())),
        dim_(gradient.dim),
        stride_(gradient.stride),
        sums_(dim_ + kLanes) {}

  // Requires the sums of the pieces.
  HWY_INLINE const W* OfRow(int64_t row) const {
    const int64_t begin = splits_[row], end = splits_[row + 1];
    const int64_t rest = end - static_cast<uint64_t>(end - begin) % kPieceUses;
    OfUses(rest, end);
    for (int64_t use = begin; HWY_UNLIKELY(use < rest); use += kPieceUses) AddPiece(use);
    return sums_.data();
  }

  HWY_INLINE const W* OfUses(int64_t begin, int64_t end) const {
    factors_ ? SumTiles<true>(begin, end) : SumTiles<false>(begin, end);
    return sums_.data();
  }

 private:
  using D = hn::ScalableTag<W>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static constexpr int64_t kUsesAhead = 16;

  template <bool kScaled>
  HWY_NOINLINE void SumTiles(int64_t begin, int64_t end) const {
    int64_t j = 0;
    for (; j + 4 * kLanes <= dim_; j += 4 * kLanes) SumTile<kScaled, 4>(begin, end, j);
    if (j + 2 * kLanes <= dim_) SumTile<kScaled, 2>(begin, end, std::exchange(j, j + 2 * kLanes));
    if (j + kLanes <= dim_) SumTile<kScaled, 1>(begin, end, std::exchange(j, j + kLanes));
    if (j < dim_) SumTile<kScaled, 1, /*kIsPartial=*/true>(begin, end, j);
  }

  // Sums the columns from `column` on in registers.
  template <bool kScaled, int kVectors, bool kIsPartial = false>
  HWY_INLINE void SumTile(int64_t begin, int64_t end, int64_t column) const {
    const D d;
    hn::Vec<D> sums[kVectors];
    for (auto& sum : sums) sum = hn::Zero(d);
    const W* first = of_bags_ + column;
    for (int64_t use = begin; use < end; ++use) {
      const W* coming = first + bags_[std::min(use + kUsesAhead, last_use_)] * stride_;
      for (size_t byte = 0; byte < sizeof(sums); byte += kCacheLine) {
        PrefetchLine(reinterpret_cast<uintptr_t>(coming) + byte);
      }
      const W* from = first + bags_[use] * stride_;
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const auto x =
            kIsPartial ? hn::LoadN(d, from, dim_ - column) : hn::LoadU(d, from + v * kLanes);
        sums[v] = kScaled ? hn::MulAdd(hn::Set(d, factors_[use]), x, sums[v]) : sums[v] + x;
      }
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) hn::Store(sums[v], d, &sums_[column + v * kLanes]);
  }

  HWY_NOINLINE void AddPiece(int64_t first_use) const {
    const W* piece = pieces_ + first_use / kPieceUses * dim_;
    ForEachVector<W>(dim_, [&](auto d, int64_t j) {
      hn::StoreU(hn::LoadU(d, &sums_[j]) + hn::LoadU(d, piece + j), d, &sums_[j]);
    });
  }

  const int64_t *splits_, *bags_;
  const int64_t last_use_;
  const W *of_bags_, *factors_, *pieces_;
  const int64_t dim_, stride_;
  const Buffer<W> sums_;
};

}  // namespace tf_ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_EMBEDDING_ROW_SUMS_INL_H_
