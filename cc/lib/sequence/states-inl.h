// Vectors with one state in each lane. Compiled once for each target.
#if defined(TF_OPS_LIB_SEQUENCE_STATES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_STATES_INL_H_
#undef TF_OPS_LIB_SEQUENCE_STATES_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_STATES_INL_H_
#endif

#include <limits>

#include "cc/lib/sequence/batch.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

template <class T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// `states`, rounded up to whole vectors.
template <class T>
HWY_INLINE int64_t Width(int64_t states) {
  return (states + kLanes<T> - 1) & -kLanes<T>;
}

// How far ahead the scores of each sequence are fetched.
constexpr int64_t kPrefetchBytes = 512;

// A vector from `array`. Reading on into the next step is much faster than a partial load, which
// only the very end of the array needs.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadWithin(D d, const T* array, int64_t size, int64_t i) {
  const int64_t left = size - i;
  return HWY_LIKELY(left >= static_cast<int64_t>(hn::Lanes(d))) ? hn::LoadU(d, array + i)
                                                                : hn::LoadN(d, array + i, left);
}

// The scores of the states from `state` on, and zeros past the last. NaN stays, even if forbidden.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadScores(D d, const Scores<T>& scores, int64_t step, int64_t state) {
  const int64_t i = step * scores.states + state, left = scores.states - state;
  __builtin_prefetch(scores.data + i + kPrefetchBytes / sizeof(T));
  auto v = LoadWithin(d, scores.data, scores.size, i);
  if (HWY_UNLIKELY(scores.allowed != nullptr)) {
    const hn::RebindToUnsigned<D> du;
    const auto allowed = LoadWithin(hn::Rebind<Flag, D>(), scores.allowed, scores.size, i);
    const auto forbidden = hn::RebindMask(d, hn::Eq(hn::PromoteTo(du, allowed), hn::Zero(du)));
    v = hn::IfThenElse(hn::AndNot(hn::IsNaN(v), forbidden), hn::Set(d, -kInfinity<T>), v);
  }
  return left >= static_cast<int64_t>(hn::Lanes(d)) ? v
                                                    : hn::IfThenElseZero(hn::FirstN(d, left), v);
}

// The greatest of `width` values, in every lane.
template <class D, class T>
HWY_INLINE hn::Vec<D> Greatest(D d, const T* values, int64_t width) {
  auto greatest = hn::Load(d, values);
  for (int64_t s = hn::Lanes(d); s < width; s += hn::Lanes(d)) {
    greatest = hn::Max(greatest, hn::Load(d, values + s));
  }
  return hn::MaxOfLanes(d, greatest);
}

// The highest state with the greatest value, where values(state) gives the vector from `state` on.
// NaN and -infinity never win; if there is nothing else, the result is kNoState.
template <class D, class Values>
HWY_INLINE int32_t BestState(D d, int64_t states, const Values& values) {
  const hn::RebindToSigned<D> di;
  const int64_t lanes = hn::Lanes(d);
  auto best = hn::Set(d, std::numeric_limits<hn::TFromD<D>>::lowest());
  auto best_states = hn::Set(di, kNoState);
  auto lane_states = hn::Iota(di, 0);
  for (int64_t state = 0; state < states; state += lanes) {
    const auto value = values(state);
    const auto wins = hn::Ge(value, best);
    best = hn::IfThenElse(wins, value, best);
    best_states = hn::IfThenElse(hn::RebindMask(di, wins), lane_states, best_states);
    lane_states = hn::Add(lane_states, hn::Set(di, lanes));
  }
  const auto is_best = hn::RebindMask(di, hn::Eq(best, hn::MaxOfLanes(d, best)));
  return hn::ReduceMax(di, hn::IfThenElse(is_best, best_states, hn::Set(di, kNoState)));
}

}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_STATES_INL_H_
