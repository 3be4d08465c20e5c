#include <algorithm>

#include "cc/lib/sequence/path.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/sequence/greedy.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/sequence/states-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::HWY_NAMESPACE {
namespace {

// What is forbidden becomes a value that BestState passes over. Scores may be negative here.
template <Space kSpace, class D>
HWY_INLINE hn::Vec<D> Weigh(D d, hn::Vec<D> score, hn::Vec<D> weight) {
  if constexpr (kSpace == Space::kLog) return hn::Add(score, weight);
  return hn::IfThenElse(hn::Lt(weight, hn::Zero(d)), hn::NaN(d), hn::Mul(score, weight));
}

template <Space kSpace, class T>
void GreedyIn(const StepScores<T>& scores, const Transitions<T>& transitions, int32_t* path) {
  const hn::ScalableTag<T> d;
  const int64_t states = scores.states;
  const T* weights = transitions.start();
  for (int64_t t = 0; t < scores.length; ++t) {
    const T* step = scores[t];
    const T* end = t == scores.length - 1 ? transitions.end() : nullptr;
    auto nans = hn::MaskFalse(d);
    const int32_t best = BestState(d, states, [&](int64_t state) {
      const auto score = LoadScores(d, step, state, states);
      nans = hn::Or(nans, hn::IsNaN(score));
      const auto value = Weigh<kSpace>(d, score, hn::Load(d, weights + state));
      return end ? Weigh<kSpace>(d, value, hn::Load(d, end + state)) : value;
    });
    if (best == kNoState || !hn::AllFalse(d, nans)) {
      std::fill(path + t, path + scores.length, kNoState);
      return;
    }
    path[t] = best;
    weights = transitions.from(best);
  }
}

template <class T>
void Greedy(const StepScores<T>& scores, const Transitions<T>& transitions, int32_t* path) {
  if (transitions.space() == Space::kLog) return GreedyIn<Space::kLog>(scores, transitions, path);
  GreedyIn<Space::kProduct>(scores, transitions, path);
}

}  // namespace
}  // namespace tf_ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops {

template <class T>
void GreedyPath(const StepScores<T>& scores, const Transitions<T>& transitions, int32_t* path) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Greedy<T>)(scores, transitions, path);
}

template void GreedyPath(const StepScores<float>&, const Transitions<float>&, int32_t*);
template void GreedyPath(const StepScores<double>&, const Transitions<double>&, int32_t*);

}  // namespace tf_ops
#endif  // HWY_ONCE
