// The forward pass keeps only the best score of a path to each step and state: its inner loop is
// an add and a max. The way back recomputes the best predecessor for the one state on the path.
#include <algorithm>

#include "cc/lib/sequence/path.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/sequence/viterbi.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/sequence/states-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::HWY_NAMESPACE {
namespace {

constexpr int kTileVectors = 8;

template <class T, Space kSpace>
class Lattice {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr D d{};
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static constexpr T kImpossible = Impossible<T>(kSpace);

 public:
  Lattice(const StepScores<T>& scores, const Transitions<T>& transitions, Buffer<T>& scratch)
      : scores_(scores),
        transitions_(transitions),
        states_(scores.states),
        stride_(transitions.padded_states()),
        best_(scratch.Reserve(scores.length * stride_)) {}

  bool Decode(int32_t* path) {
    Forward();
    if (negative_) return false;
    if (nan_ || !Backward(path)) std::fill_n(path, scores_.length, kNoState);
    return true;
  }

 private:
  static HWY_INLINE V Extend(V a, V b) {
    if constexpr (kSpace == Space::kLog) return hn::Add(a, b);
    const auto impossible = hn::Lt(hn::Min(a, b), hn::Zero(d));
    return hn::IfThenElse(impossible, hn::Set(d, kImpossible), hn::Mul(a, b));
  }

  // Keeps +infinity away from -infinity and from zero, with which it would give NaN.
  static HWY_INLINE V Finite(V v) { return hn::Min(v, hn::Set(d, std::numeric_limits<T>::max())); }

  T* best(int64_t t) const { return best_ + t * stride_; }

  T Greatest(const T* values) const {
    V greatest = hn::Set(d, kImpossible);
    for (int64_t s = 0; s < states_; s += kLanes) {
      greatest = hn::Max(greatest, hn::Load(d, values + s));
    }
    return hn::ReduceMax(d, greatest);
  }

  // For kVectors of states from `state` on:
  //   out[s] = scores[s] + max over i < count of (sources[i] + weights[i, s])
  template <int kVectors>
  HWY_INLINE void StepTile(const T* sources, int64_t count, const T* weights, const T* scores,
                           int64_t state, T* out) {
    V arrivals[kVectors];
    for (V& v : arrivals) v = hn::Set(d, kImpossible);
    weights += state;
    for (int64_t i = 0; i < count; ++i, weights += stride_) {
      const V source = hn::Set(d, sources[i]);
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        arrivals[v] = hn::Max(arrivals[v], Extend(source, hn::Load(d, weights + v * kLanes)));
      }
    }
    auto nans = hn::MaskFalse(d), negatives = nans;
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v, state += kLanes) {
      const V score =
          v + 1 < kVectors ? hn::LoadU(d, scores + state) : LoadScores(d, scores, state, states_);
      nans = hn::Or(nans, hn::IsNaN(score));
      negatives = hn::Or(negatives, hn::Lt(score, hn::Zero(d)));
      hn::Store(Finite(Extend(Finite(arrivals[v]), Finite(score))), d, out + state);
    }
    nan_ |= !hn::AllFalse(d, nans);
    if constexpr (kSpace == Space::kProduct) negative_ |= !hn::AllFalse(d, negatives);
  }

  // Products shrink or grow without bound, so each step is scaled to a greatest value of 1.
  void Rescale(T* values) const {
    const T greatest = Greatest(values);
    if (!(greatest > 0)) return;
    for (int64_t s = 0; s < states_; s += kLanes) {
      const V v = hn::Load(d, values + s);
      hn::Store(hn::IfThenElse(hn::Lt(v, hn::Zero(d)), v, hn::Div(v, hn::Set(d, greatest))), d,
                values + s);
    }
  }

  // The states are whole tiles and then one of kLastVectors.
  template <int kLastVectors>
  HWY_NOINLINE void ForwardWith(int64_t last_tile) {
    T only_source = kSpace == Space::kLog ? 0 : 1;
    const T* sources = &only_source;
    const T* weights = transitions_.start();
    int64_t count = 1;
    for (int64_t t = 0; t < scores_.length; ++t) {
      for (int64_t state = 0; state < last_tile; state += kTileVectors * kLanes) {
        StepTile<kTileVectors>(sources, count, weights, scores_[t], state, best(t));
      }
      StepTile<kLastVectors>(sources, count, weights, scores_[t], last_tile, best(t));
      if constexpr (kSpace == Space::kProduct) Rescale(best(t));
      if (transitions_.is_free()) {
        only_source = Greatest(best(t));  // Every state has the same best predecessor.
      } else {
        sources = best(t), count = states_, weights = transitions_.from(0);
      }
    }
  }

  void Forward() {
    const int64_t vectors = hwy::DivCeil(states_, kLanes);
    const int64_t before_last_tile = (vectors - 1) / kTileVectors * kTileVectors;
    WithConstant<kTileVectors>(vectors - before_last_tile, [&](auto last_vectors) {
      ForwardWith<last_vectors>(before_last_tile * kLanes);
    });
  }

  bool Backward(int32_t* path) const {
    const T* weights = transitions_.end();
    bool next_is_zero = false;
    for (int64_t t = scores_.length - 1; t >= 0; --t) {
      const T* sources = best(t);
      const int32_t state = BestState(d, states_, [&](int64_t s) {
        const V value = Extend(hn::Load(d, sources + s), hn::Load(d, weights + s));
        if constexpr (kSpace == Space::kLog) return value;
        // Ahead of a score of zero, all legal predecessors tie.
        return hn::IfThenElse(hn::Lt(value, hn::Zero(d)), hn::NaN(d),
                              next_is_zero ? hn::Zero(d) : value);
      });
      if (state == kNoState) return false;
      path[t] = state;
      weights = transitions_.into(state);
      if constexpr (kSpace == Space::kProduct) next_is_zero = scores_[t][state] == 0;
    }
    return true;
  }

  const StepScores<T> scores_;
  const Transitions<T>& transitions_;
  const int64_t states_;
  const int64_t stride_;
  T* const best_;  // [steps, stride_]
  bool nan_ = false;
  bool negative_ = false;
};

template <class T>
bool Viterbi(const StepScores<T>& scores, const Transitions<T>& transitions, Buffer<T>& scratch,
             int32_t* path) {
  return transitions.space() == Space::kLog
             ? Lattice<T, Space::kLog>(scores, transitions, scratch).Decode(path)
             : Lattice<T, Space::kProduct>(scores, transitions, scratch).Decode(path);
}

}  // namespace
}  // namespace tf_ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops {

template <class T>
bool ViterbiPath(const StepScores<T>& scores, const Transitions<T>& transitions, Buffer<T>& scratch,
                 int32_t* path) {
  HWY_EXPORT_T(Table, Viterbi<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(scores, transitions, scratch, path);
}

template bool ViterbiPath(const StepScores<float>&, const Transitions<float>&, Buffer<float>&,
                          int32_t*);
template bool ViterbiPath(const StepScores<double>&, const Transitions<double>&, Buffer<double>&,
                          int32_t*);

}  // namespace tf_ops
#endif  // HWY_ONCE
