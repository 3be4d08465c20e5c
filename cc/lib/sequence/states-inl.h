// Vectors with one state in each lane. Compiled once for each target.
#if defined(TF_OPS_LIB_SEQUENCE_STATES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_STATES_INL_H_
#undef TF_OPS_LIB_SEQUENCE_STATES_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_STATES_INL_H_
#endif

#include <limits>

#include "cc/lib/sequence/decode.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::HWY_NAMESPACE {

// The scores of the states from `state` on, and zeros past the last.
template <class D>
HWY_INLINE hn::Vec<D> LoadScores(D d, const hn::TFromD<D>* scores, int64_t state, int64_t states) {
  const int64_t left = states - state;
  return left >= static_cast<int64_t>(hn::Lanes(d)) ? hn::LoadU(d, scores + state)
                                                    : hn::LoadN(d, scores + state, left);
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

}  // namespace tf_ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_STATES_INL_H_
