// Vectors with one sequence of a group in each lane. With few states, that leaves no lane empty and
// needs no work across lanes. Compiled once for each target.
#if defined(TF_OPS_LIB_SEQUENCE_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_LANES_INL_H_
#undef TF_OPS_LIB_SEQUENCE_LANES_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_LANES_INL_H_
#endif

#include <algorithm>

#include "cc/lib/sequence/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {

// table[t][s] is the vector for step t and state s.
template <class T>
using Lanes = Table<hn::Vec<hn::ScalableTag<T>>>;

// Takes a table from `scratch`, padded so that it can be transposed in whole squares of lanes.
template <class T>
Lanes<T> TakeLanes(int64_t steps, int64_t states, Scratch& scratch) {
  return {scratch.Take<hn::Vec<hn::ScalableTag<T>>>(Width<T>(steps * states)), states};
}

// The lanes of the sequences that have a step `t`.
template <class D>
HWY_INLINE hn::Mask<D> Reaching(D d, const Group& group, int64_t t) {
  return hn::FirstN(d, group.Reaching(t));
}

template <class D, int kSize>
HWY_INLINE void TransposeSquare(D d, hn::Vec<D> (&square)[kSize]) {
  HWY_UNROLL(4)
  for (int done = 1; done < kSize; done *= 2) {
    hn::Vec<D> mixed[kSize];
    HWY_UNROLL(8)
    for (int i = 0; i < kSize / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(d, square[i], square[i + kSize / 2]);
      mixed[2 * i + 1] = hn::InterleaveWholeUpper(d, square[i], square[i + kSize / 2]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kSize; ++i) square[i] = mixed[i];
  }
}

// The group's scores, with zeros where a lane has no step. Ignores Scores::allowed.
// They are transposed as they are needed, so that fetching them overlaps with the arithmetic.
template <class T>
class LaneScores {
  using V = hn::Vec<hn::ScalableTag<T>>;

 public:
  LaneScores(const Scores<T>& scores, const Group& group, Scratch& scratch)
      : table_(TakeLanes<T>(group.longest(), scores.states, scratch)) {
    const int64_t states = scores.states;
    for (int i = 0; i < group.size; ++i) {
      const Sequence& sequence = group[i];
      rows_[i] = scores.data + sequence.steps[0] * states, sizes_[i] = sequence.length * states;
      if (!sequence.has_holes()) continue;
      const Table<T> packed = scratch.Take<T>(sequence.length, states);
      for (int64_t t = 0; t < sequence.length; ++t) {
        std::copy_n(scores.data + sequence.steps[t] * states, states, packed[t]);
      }
      rows_[i] = packed.data;
    }
  }

  // Fills the table up to step t, and gives that step. The caller may overwrite it.
  V* Step(int64_t t) {
    for (; filled_ < (t + 1) * table_.stride; filled_ += kLanes<T>) FillSquare(filled_);
    return table_[t];
  }
  Lanes<T> table() const { return table_; }

 private:
  HWY_NOINLINE void FillSquare(int64_t at) const {
    const hn::ScalableTag<T> d;
    V square[kLanes<T>], *out = table_.data + at;
    HWY_UNROLL(16)
    for (int i = 0; i < kLanes<T>; ++i) {
      square[i] = hn::Zero(d);
      if (at >= sizes_[i]) continue;
      __builtin_prefetch(rows_[i] + at + kPrefetchBytes / sizeof(T));
      square[i] = LoadWithin(d, rows_[i], sizes_[i], at);
    }
    TransposeSquare(d, square);
    HWY_UNROLL(16)
    for (int i = 0; i < kLanes<T>; ++i) out[i] = square[i];
  }

  const Lanes<T> table_;
  const T* rows_[kLanes<T>] = {};
  int64_t sizes_[kLanes<T>] = {};
  int64_t filled_ = 0;
};

// Adds each lane to its sequence's steps of `out`, which is laid out like the scores.
template <class T>
HWY_NOINLINE void AddFromLanes(Lanes<T> values, const Group& group, Scratch& scratch, T* out) {
  const hn::ScalableTag<T> d;
  const int64_t states = values.stride;
  T* rows[kLanes<T>] = {};
  int64_t sizes[kLanes<T>] = {};
  for (int i = 0; i < group.size; ++i) {
    rows[i] = out + group[i].steps[0] * states, sizes[i] = group[i].length * states;
    if (group[i].has_holes()) std::fill_n(rows[i] = scratch.Take<T>(sizes[i]), sizes[i], 0);
  }

  for (int64_t at = 0; at < sizes[0]; at += kLanes<T>) {
    hn::Vec<decltype(d)> square[kLanes<T>];
    HWY_UNROLL(16)
    for (int i = 0; i < kLanes<T>; ++i) square[i] = values.data[at + i];
    TransposeSquare(d, square);
    HWY_UNROLL(16)
    for (int i = 0; i < kLanes<T>; ++i) {
      const int64_t left = sizes[i] - at;
      if (HWY_LIKELY(left >= kLanes<T>)) {
        hn::StoreU(hn::Add(square[i], hn::LoadU(d, rows[i] + at)), d, rows[i] + at);
      } else if (left > 0) {
        hn::StoreN(hn::Add(square[i], hn::LoadN(d, rows[i] + at, left)), d, rows[i] + at, left);
      }
    }
  }

  for (int i = 0; i < group.size; ++i) {
    for (int64_t t = 0; group[i].has_holes() && t < group[i].length; ++t) {
      T* step = out + group[i].steps[t] * states;
      for (int64_t s = 0; s < states; ++s) step[s] += rows[i][t * states + s];
    }
  }
}

// out[j] = sum over i of sources[i] * matrix[i][j], for i and j below `states`.
template <class Semiring, class T, class V>
HWY_NOINLINE void MultiplyLanes(const V* sources, Table<const T> matrix, int64_t states, V* out) {
  const hn::ScalableTag<T> d;
  // The last two tiles get similar widths, because a narrow tile has too few sums to hide latency.
  for (int64_t first = 0; first < states;) {
    int64_t left = states - first;
    if (left > Semiring::kSums && left < 2 * Semiring::kSums) left /= 2;
    first += WithConstant<Semiring::kSums>(left, [&](auto count) {
      constexpr int kCount = count;
      V sums[kCount];
      const T* weights = matrix.data + first;
      HWY_UNROLL(24)
      for (int j = 0; j < kCount; ++j)
        sums[j] = Semiring::Times(sources[0], hn::Set(d, weights[j]));
      for (int64_t i = 1; i < states; ++i) {
        weights += matrix.stride;
        HWY_UNROLL(24)
        for (int j = 0; j < kCount; ++j) {
          sums[j] = Semiring::TimesPlus(sources[i], hn::Set(d, weights[j]), sums[j]);
        }
      }
      HWY_UNROLL(24)
      for (int j = 0; j < kCount; ++j) out[first + j] = sums[j];
      return kCount;
    });
  }
}

}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_LANES_INL_H_
