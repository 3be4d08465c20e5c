// The forward pass keeps only the best score of a path to each step and state: its inner loop is
// an add and a max. The way back recomputes the best predecessor for the one state on the path.
#include <algorithm>
#include <limits>

#include "cc/lib/sequence/paths.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/sequence/viterbi.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/sequence/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {
namespace {

template <Space kSpace>
struct BestOf {
  static constexpr int kSums = kRegisters * (kSpace == Space::kLog ? 9 : 6) / 16;
  template <class V>
  static HWY_INLINE V Times(V a, V b) {
    if constexpr (kSpace == Space::kLog) return hn::Add(a, b);
    const hn::DFromV<V> d;
    const auto impossible = hn::Lt(hn::Min(a, b), hn::Zero(d));
    return hn::IfThenElse(impossible, hn::Set(d, Impossible<hn::TFromV<V>>(kSpace)), hn::Mul(a, b));
  }
  template <class V>
  static HWY_INLINE V TimesPlus(V a, V b, V best) {
    if constexpr (kSpace == Space::kLog && HWY_TARGET <= HWY_AVX3) {
      // a * 1 + b runs on the processor's multipliers, which leaves its adders free for the
      // maximum.
      return hn::Max(best, hn::MulAdd(a, hn::Set(hn::DFromV<V>(), 1), b));
    }
    return hn::Max(best, Times(a, b));
  }
};

constexpr int64_t kCentringInterval = 8;

// Keeps +infinity away from -infinity and from zero, with which it would give NaN.
template <class V>
HWY_INLINE V Finite(V v) {
  return hn::Min(v, hn::Set(hn::DFromV<V>(), std::numeric_limits<hn::TFromV<V>>::max()));
}

template <Space kSpace, class V>
HWY_INLINE V WithScore(V arrival, V score) {
  return Finite(BestOf<kSpace>::Times(Finite(arrival), Finite(score)));
}

// Returns what to subtract from a step to centre it: its greatest value, or 0 if that is infinite.
template <class V>
HWY_INLINE V CentreOf(V greatest) {
  const V largest = hn::Set(hn::DFromV<V>(), std::numeric_limits<hn::TFromV<V>>::max());
  return hn::IfThenElseZero(hn::Lt(hn::Abs(greatest), largest), greatest);
}

// The best state from which to go on with `weights`. Ahead of a score of zero in product space,
// all legal predecessors tie.
template <Space kSpace, class T>
HWY_INLINE int32_t Predecessor(const T* best, const T* weights, int64_t states,
                               bool next_is_zero = false) {
  const hn::ScalableTag<T> d;
  return BestState(d, states, [&](int64_t s) {
    const auto value = BestOf<kSpace>::Times(hn::Load(d, best + s), hn::Load(d, weights + s));
    if constexpr (kSpace == Space::kLog) return value;
    return hn::IfThenElse(hn::Lt(value, hn::Zero(d)), hn::NaN(d),
                          next_is_zero ? hn::Zero(d) : value);
  });
}

template <class T, Space kSpace>
class Decoder {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr D d{};

 public:
  Decoder(const Batch<T>& batch, const Group& group, Trellis<T>* trellises)
      : scores_(batch.scores),
        transitions_(batch.transitions),
        group_(group),
        width_(Width<T>(scores_.states)),
        trellises_(trellises) {}

  void Forward(Centring centring, Scratch& scratch) const {
    // The first step has a single source. So do all others where transitions are free, for then
    // every state has the same best predecessor.
    T only_sources[kFewSequences];
    Product<T> arrivals{{transitions_.start(), 0}, /*depth=*/1, width_};
    for (int i = 0; i < group_.size; ++i) {
      trellises_[i] = {scratch.Take<T>(group_[i].length, width_)};
      only_sources[i] = kSpace == Space::kLog ? 0 : 1;
      arrivals.sources[i] = &only_sources[i];
    }
    const bool is_free = transitions_.is_free();
    for (int64_t t = 0; t < group_.longest(); ++t) {
      arrivals.rows = group_.Reaching(t);
      for (int i = 0; i < arrivals.rows; ++i) arrivals.out[i] = trellises_[i].best[t];
      Multiply<BestOf<kSpace>>(arrivals);
      for (int i = 0; i < arrivals.rows; ++i) {
        T* best = arrivals.out[i];
        AddScores(group_[i].steps[t], best, trellises_[i]);
        if constexpr (kSpace == Space::kProduct) {
          Rescale(best);
        } else if (centring == Centring::kOn && t % kCentringInterval == 0) {
          Centre(best);
        }
        if (is_free) {
          only_sources[i] = hn::GetLane(Greatest(d, best, width_));
        } else {
          arrivals.sources[i] = best;
        }
      }
      if (t == 0 && !is_free) {
        arrivals.matrix = transitions_.from(), arrivals.depth = scores_.states;
      }
    }
  }

  void Backward(int32_t* const* paths) const {
    const Table<const T> into = transitions_.into();
    const T* weights[kFewSequences];
    bool failed[kFewSequences], next_is_zero[kFewSequences] = {};
    for (int i = 0; i < group_.size; ++i) {
      weights[i] = transitions_.end();
      failed[i] = trellises_[i].has_nan;
    }
    for (int64_t t = group_.longest() - 1; t >= 0; --t) {
      for (int i = 0, count = group_.Reaching(t); i < count; ++i) {
        const int32_t state =
            Predecessor<kSpace>(trellises_[i].best[t], weights[i], scores_.states, next_is_zero[i]);
        if (state == kNoState) {
          failed[i] = true;
          continue;
        }
        paths[i][t] = state;
        weights[i] = into[state];
        if constexpr (kSpace == Space::kProduct) {
          next_is_zero[i] = scores_.At(group_[i].steps[t], state) == 0;
        }
      }
    }
    for (int i = 0; i < group_.size; ++i) {
      if (failed[i]) std::fill_n(paths[i], group_[i].length, kNoState);
    }
  }

 private:
  HWY_INLINE void AddScores(int64_t step, T* best, Trellis<T>& trellis) const {
    auto nans = hn::MaskFalse(d), negatives = nans;
    for (int64_t s = 0; s < width_; s += kLanes<T>) {
      const V score = LoadScores(d, scores_, step, s);
      nans = hn::Or(nans, hn::IsNaN(score));
      negatives = hn::Or(negatives, hn::Lt(score, hn::Zero(d)));
      hn::Store(WithScore<kSpace>(hn::Load(d, best + s), score), d, best + s);
    }
    if (!hn::AllFalse(d, nans)) trellis.has_nan = true;
    if (kSpace == Space::kProduct && !hn::AllFalse(d, negatives)) trellis.has_negative = true;
  }

  // Products shrink or grow without bound, so each step is scaled to a greatest value of 1.
  void Rescale(T* best) const {
    const V greatest = Greatest(d, best, width_);
    if (!(hn::GetLane(greatest) > 0)) return;
    for (int64_t s = 0; s < width_; s += kLanes<T>) {
      const V v = hn::Load(d, best + s);
      hn::Store(hn::IfThenElse(hn::Lt(v, hn::Zero(d)), v, hn::Div(v, greatest)), d, best + s);
    }
  }

  void Centre(T* best) const {
    const V centre = CentreOf(Greatest(d, best, width_));
    for (int64_t s = 0; s < width_; s += kLanes<T>) {
      hn::Store(hn::Sub(hn::Load(d, best + s), centre), d, best + s);
    }
  }

  const Scores<T> scores_;
  const Transitions<T>& transitions_;
  const Group group_;
  const int64_t width_;
  Trellis<T>* const trellises_;
};

// The same sums as Decoder's in log space, and so the same paths, for a group in lanes.
template <class T>
class LaneDecoder {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr D d{};
  static constexpr hn::RebindToSigned<D> di{};
  using State = hwy::MakeSigned<T>;

 public:
  LaneDecoder(const Batch<T>& batch, const Group& group, Trellis<T>* trellises)
      : batch_(batch), group_(group), trellises_(trellises) {}

  void Forward(Centring centring, Scratch& scratch) {
    const int64_t states = batch_.scores.states;
    LaneScores<T> scores(batch_.scores, group_, scratch);
    best_ = scores.table();
    path_ = scratch.Take<State>(group_.longest(), kLanes<T>);
    V* arrivals = scratch.Take<V>(states);
    for (int64_t s = 0; s < states; ++s) arrivals[s] = hn::Set(d, batch_.transitions.start()[s]);
    auto nans = hn::MaskFalse(d);
    for (int64_t t = 0; t < group_.longest(); ++t) {
      V* best = scores.Step(t);
      if (t > 0) {
        MultiplyLanes<BestOf<Space::kLog>>(best_[t - 1], batch_.transitions.from(), states,
                                           arrivals);
      }
      for (int64_t s = 0; s < states; ++s) {
        nans = hn::Or(nans, hn::IsNaN(best[s]));
        best[s] = WithScore<Space::kLog>(arrivals[s], best[s]);
      }
      if (centring == Centring::kOn && t % kCentringInterval == 0) {
        V greatest = best[0];
        for (int64_t s = 1; s < states; ++s) greatest = hn::Max(greatest, best[s]);
        for (int64_t s = 0; s < states; ++s) best[s] = hn::Sub(best[s], CentreOf(greatest));
      }
    }
    const uint64_t with_nan = hn::BitsFromMask(d, nans);
    for (int i = 0; i < group_.size; ++i) trellises_[i].has_nan = with_nan >> i & 1;
  }

  void Backward(int32_t* const* paths) const {
    const auto none = hn::Set(di, kNoState);
    auto next = none;
    auto failed = hn::MaskFalse(di);
    for (int64_t t = group_.longest() - 1; t >= 0; --t) {
      const auto live = Reaching(di, group_, t);
      WithConstant<kMostVectorsOfStates>(
          Width<T>(batch_.scores.states) / kLanes<T>, [&](auto vectors) {
            next = hn::IfThenElse(live, this->template Predecessors<vectors>(best_[t], next), none);
          });
      failed = hn::Or(failed, hn::And(live, hn::Eq(next, none)));
      hn::Store(next, di, path_[t]);
    }
    const uint64_t without_path = hn::BitsFromMask(di, failed);
    for (int i = 0; i < group_.size; ++i) {
      for (int64_t t = 0, length = group_[i].length; t < length; ++t) paths[i][t] = path_[t][i];
      if (trellises_[i].has_nan || (without_path >> i & 1)) {
        std::fill_n(paths[i], group_[i].length, kNoState);
      }
    }
  }

 private:
  // The best state from which to go on to `next`, or to the end where that is kNoState.
  template <int kVectors, class States>
  HWY_INLINE States Predecessors(const V* best, States next) const {
    const auto lane = hn::IndicesFromVec(d, hn::And(next, hn::Set(di, kLanes<T> - 1)));
    const Table<const T> from = batch_.transitions.from();
    const T* end = batch_.transitions.end();
    V greatest = hn::Set(d, std::numeric_limits<T>::lowest());
    States winner = hn::Set(di, kNoState);
    for (int64_t s = 0, states = batch_.scores.states; s < states; ++s) {
      V weight = hn::Set(d, end[s]);
      for (int first = 0; first < kVectors * kLanes<T>; first += kLanes<T>) {
        const auto here = hn::RebindMask(d, hn::Ge(next, hn::Set(di, first)));
        weight =
            hn::IfThenElse(here, hn::TableLookupLanes(hn::Load(d, from[s] + first), lane), weight);
      }
      const V value = hn::Add(best[s], weight);
      winner = hn::IfThenElse(hn::RebindMask(di, hn::Ge(value, greatest)), hn::Set(di, s), winner);
      greatest = hn::Max(greatest, value);
    }
    return winner;
  }

  const Batch<T>& batch_;
  const Group& group_;
  Trellis<T>* const trellises_;
  Lanes<T> best_;
  Table<State> path_;
};

template <class T>
void Viterbi(const Batch<T>& batch, const Group& group, Centring centring, Scratch& scratch,
             int32_t* const* paths, Trellis<T>* trellises) {
  const auto run = [&](auto decoder) {
    decoder.Forward(centring, scratch);
    decoder.Backward(paths);
  };
  if (group.in_lanes) {
    run(LaneDecoder<T>(batch, group, trellises));
  } else if (batch.transitions.space() == Space::kLog) {
    run(Decoder<T, Space::kLog>(batch, group, trellises));
  } else {
    run(Decoder<T, Space::kProduct>(batch, group, trellises));
  }
}

template <class T>
void Trace(const Transitions<T>& transitions, const Trellis<T>& trellis, int64_t t, int32_t* path) {
  for (; t > 0; --t) {
    path[t - 1] = Predecessor<Space::kLog>(trellis.best[t - 1], transitions.into()[path[t]],
                                           transitions.states());
  }
}

}  // namespace
}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::sequence {

template <class T>
void ViterbiPaths(const Batch<T>& batch, const Group& group, Centring centring, Scratch& scratch,
                  int32_t* const* paths, Trellis<T>* trellises) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Viterbi<T>)(batch, group, centring, scratch, paths, trellises);
}

template <class T>
void TraceBack(const Transitions<T>& transitions, const Trellis<T>& trellis, int64_t t,
               int32_t* path) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Trace<T>)(transitions, trellis, t, path);
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(ViterbiPaths);
TF_OPS_FOR_FLOAT_AND_DOUBLE(TraceBack);

}  // namespace tf_ops::sequence
#endif  // HWY_ONCE
