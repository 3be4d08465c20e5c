#include <algorithm>

#include "cc/lib/sequence/paths.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/sequence/greedy.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/sequence/states-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {
namespace {

// What is forbidden becomes a value that BestState passes over. Scores may be negative here.
template <Space kSpace, class D>
HWY_INLINE hn::Vec<D> Weigh(D d, hn::Vec<D> score, hn::Vec<D> weight) {
  if constexpr (kSpace == Space::kLog) return hn::Add(score, weight);
  return hn::IfThenElse(hn::Lt(weight, hn::Zero(d)), hn::NaN(d), hn::Mul(score, weight));
}

// `end` holds the weights of ending in each state at the last step, and is null before it.
template <Space kSpace, class T>
HWY_INLINE int32_t NextState(const Scores<T>& scores, int64_t step, const T* weights,
                             const T* end) {
  const hn::ScalableTag<T> d;
  auto nans = hn::MaskFalse(d);
  const int32_t best = BestState(d, scores.states, [&](int64_t state) {
    const auto score = LoadScores(d, scores, step, state);
    nans = hn::Or(nans, hn::IsNaN(score));
    const auto value = Weigh<kSpace>(d, score, hn::Load(d, weights + state));
    return end ? Weigh<kSpace>(d, value, hn::Load(d, end + state)) : value;
  });
  return hn::AllFalse(d, nans) ? best : kNoState;
}

template <Space kSpace, class T>
void GreedyIn(const Batch<T>& batch, const Group& group, Scratch& scratch, int32_t* const* paths) {
  const Transitions<T>& transitions = batch.transitions;
  const Scores<T> scores = batch.scores;
  const Table<const T> from = transitions.from();
  T* const row = transitions.has_rows() ? nullptr : scratch.Take<T>(transitions.padded_states());
  const auto weights_after = [&](int32_t state) -> const T* {
    if (row == nullptr) return from[state];
    transitions.FoldRow(state, row);
    return row;
  };
  for (int64_t t = 0; t < group.longest(); ++t) {
    for (int i = 0, count = group.Reaching(t); i < count; ++i) {
      int32_t* path = paths[i];
      if (t > 0 && path[t - 1] == kNoState) {
        path[t] = kNoState;
        continue;
      }
      const T* weights = t == 0 ? transitions.start() : weights_after(path[t - 1]);
      const T* end = t + 1 == group[i].length ? transitions.end() : nullptr;
      path[t] = NextState<kSpace>(scores, group[i].steps[t], weights, end);
    }
  }
}

template <class T>
void Greedy(const Batch<T>& batch, const Group& group, Scratch& scratch, int32_t* const* paths) {
  const bool log = batch.transitions.space() == Space::kLog;
  (log ? GreedyIn<Space::kLog, T> : GreedyIn<Space::kProduct, T>)(batch, group, scratch, paths);
}

}  // namespace
}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::sequence {

template <class T>
void GreedyPaths(const Batch<T>& batch, const Group& group, Scratch& scratch,
                 int32_t* const* paths) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Greedy<T>)(batch, group, scratch, paths);
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(GreedyPaths);

}  // namespace tf_ops::sequence
#endif  // HWY_ONCE
