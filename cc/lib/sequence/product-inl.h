// A few vectors times one matrix: the inner loop of Viterbi and of the CRF, which differ only in
// what they mean by adding and multiplying. Compiled once for each target.
#if defined(TF_OPS_LIB_SEQUENCE_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_PRODUCT_INL_H_
#undef TF_OPS_LIB_SEQUENCE_PRODUCT_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_PRODUCT_INL_H_
#endif

#include <algorithm>

#include "cc/lib/sequence/states-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {

// For r < rows and j < width:
//   out[r][j] = sum over i < depth of sources[r][i * source_stride] * matrix[i][j]
// The sum runs in the order of i, so a result does not depend on the other rows.
template <class T>
struct Product {
  Table<const T> matrix;
  int64_t depth;
  int64_t width;  // Whole vectors.
  int64_t source_stride = 1;
  int rows = 0;
  const T* sources[kFewSequences] = {};
  T* out[kFewSequences] = {};
};

constexpr int kRegisters = HWY_TARGET <= HWY_AVX3 ? 32 : 16;

// A Semiring has Times(a, b), TimesPlus(a, b, sum), and kSums: how many vectors of sums fit in the
// registers beside its temporaries.
struct SumOfProducts {
  static constexpr int kSums = kRegisters * 3 / 4;
  template <class V>
  static HWY_INLINE V Times(V a, V b) {
    return hn::Mul(a, b);
  }
  template <class V>
  static HWY_INLINE V TimesPlus(V a, V b, V sum) {
    return hn::MulAdd(a, b, sum);
  }
};

template <class Semiring, int kRows, int kVectors, class T>
HWY_INLINE void MultiplyTile(const Product<T>& p, int64_t column) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
  const T* weights = p.matrix.data + column;
  const auto for_each_sum = [&](const auto& f) {
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) f(r, v * kLanes<T>, sums[r][v]);
    }
  };
  for_each_sum([&](int r, int64_t j, auto& sum) {
    sum = Semiring::Times(hn::Set(d, p.sources[r][0]), hn::Load(d, weights + j));
  });
  for (int64_t i = p.source_stride, end = p.depth * i; i != end; i += p.source_stride) {
    weights += p.matrix.stride;
    for_each_sum([&](int r, int64_t j, auto& sum) {
      sum = Semiring::TimesPlus(hn::Set(d, p.sources[r][i]), hn::Load(d, weights + j), sum);
    });
  }
  for_each_sum([&](int r, int64_t j, auto& sum) { hn::Store(sum, d, p.out[r] + column + j); });
}

// Requires at least one row, and a depth of at least one.
template <class Semiring, class T>
HWY_NOINLINE void Multiply(const Product<T>& p) {
  WithConstant<kFewSequences>(p.rows, [&](auto rows) {
    constexpr int kRows = rows, kMostVectors = std::min(8, Semiring::kSums / kRows);
    for (int64_t column = 0; column < p.width; column += kMostVectors * kLanes<T>) {
      WithConstant<kMostVectors>((p.width - column) / kLanes<T>, [&](auto vectors) {
        MultiplyTile<Semiring, kRows, vectors>(p, column);
      });
    }
  });
}

}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_PRODUCT_INL_H_
