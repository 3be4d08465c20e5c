// The form of forward-backward that is right for any scores: logarithms in double, and an
// exponential for each step and pair of states. See chain-inl.h.
#if defined(TF_OPS_LIB_SEQUENCE_LOG_CHAIN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_LOG_CHAIN_INL_H_
#undef TF_OPS_LIB_SEQUENCE_LOG_CHAIN_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_LOG_CHAIN_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <limits>

#include "cc/lib/sequence/chain-inl.h"
#include "cc/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {

//   ways(t)[i][j] = log_alpha[t - 1][i] + weights[i][j]
//   peaks[t][j]   = the greatest over i of ways(t)[i][j]
//   sums[t][j]    = the sum over i of exp(ways(t)[i][j] - peaks[t][j])
//   log_alpha[t]  = peaks[t] + log sums[t] + scores[t], less its greatest
//   link(t)[i][j] = exp(ways(t)[i][j] - peaks[t][j]) / sums[t][j]
template <class T>
class LogChain : public ChainBase<T> {
  using Wide = hn::ScalableTag<double>;
  using Narrow = hn::Rebind<T, Wide>;  // Exponents are small once shifted, so T is enough for them.
  static constexpr Wide dw{};
  static constexpr Narrow d{};
  static constexpr int64_t kStep = kLanes<double>;

 public:
  using ChainBase<T>::sequence, ChainBase<T>::states, ChainBase<T>::width, ChainBase<T>::log_sum,
      ChainBase<T>::marginals;

  // Runs the forward pass and sets log_sum. The rest of the chain is valid only if that is finite.
  LogChain(const Posterior<T>& posterior, const Sequence& steps, Scratch& scratch)
      : ChainBase<T>{steps, posterior.scores.states, Width<T>(posterior.scores.states), 0, {}},
        transitions_(posterior.factors.transitions()),
        weights_(transitions_.from()),
        log_alpha_(scratch.Take<double>(steps.length, width)),
        peaks_(scratch.Take<double>(steps.length, width)),
        sums_(scratch.Take<T>(steps.length, width)) {
    const int64_t last = sequence.length - 1;
    std::copy_n(transitions_.start(), width, log_alpha_[0]);
    for (int64_t t = 0; t <= last && !std::isnan(log_sum); ++t) {
      if (t > 0) Arrive(t);
      log_sum += AddScores(posterior.scores, t);
    }
    if (!std::isfinite(log_sum)) return;
    marginals = scratch.Take<T>(sequence.length, width);
    for (int64_t s = 0; s < width; s += kStep) {
      hn::Store(Exp(d, ToNarrow(hn::Load(dw, log_alpha_[last] + s))), d, marginals[last] + s);
    }
    log_sum += std::log(Normalize(marginals[last], width, marginals[last]));
  }

  void Smooth() {
    for (int64_t t = sequence.length - 1; t > 0; --t) {
      Earlier(t, marginals[t], marginals[t - 1]);
      Normalize(marginals[t - 1], width, marginals[t - 1]);
    }
  }

  void Earlier(int64_t t, const T* later, T* out) const {
    for (int64_t i = 0; i < states; ++i) {
      auto sum = hn::Zero(d);
      for (int64_t j = 0; j < states; j += kStep) {
        sum = hn::MulAdd(Link(t, i, j), hn::Load(d, later + j), sum);
      }
      out[i] = hn::ReduceSum(d, sum);
    }
    std::fill(out + states, out + width, 0);
  }

  void Later(int64_t t, const T* earlier, T* out) const {
    for (int64_t j = 0; j < width; j += kStep) {
      auto sum = hn::Zero(d);
      for (int64_t i = 0; i < states; ++i) {
        sum = hn::MulAdd(Link(t, i, j), hn::Set(d, earlier[i]), sum);
      }
      hn::Store(sum, d, out + j);
    }
  }

  double LinkAt(int64_t t, int64_t i, int64_t j) const {
    return std::exp(log_alpha_[t - 1][i] + weights_[i][j] - peaks_[t][j]) / sums_[t][j];
  }

  void LinksFrom(int64_t t, int64_t i, T* out) const {
    for (int64_t j = 0; j < width; j += kStep) hn::Store(Link(t, i, j), d, out + j);
  }

  void LinksInto(int64_t t, int64_t j, T* out) const {
    for (int64_t i = 0; i < states; ++i) out[i] = LinkAt(t, i, j);
    std::fill(out + states, out + width, 0);
  }

  void AddLinks(Table<const T> left, Table<const T> right, T weight, Table<double> sums) const {
    for (int64_t t = 1; t < sequence.length; ++t) {
      for (int64_t i = 0; i < states; ++i) {
        const auto scale = hn::Set(dw, left.data ? double{weight} * left[t - 1][i] : weight);
        for (int64_t j = 0; j < states; j += kStep) {
          const auto term = ToWide(hn::Mul(Link(t, i, j), hn::Load(d, right[t] + j)));
          hn::StoreU(hn::MulAdd(term, scale, hn::LoadU(dw, sums[i] + j)), dw, sums[i] + j);
        }
      }
    }
  }

 private:
  static HWY_INLINE hn::Vec<Narrow> ToNarrow(hn::Vec<Wide> v) {
    if constexpr (std::is_same_v<T, double>) {
      return v;
    } else {
      return hn::DemoteTo(d, v);
    }
  }

  static HWY_INLINE hn::Vec<Wide> ToWide(hn::Vec<Narrow> v) {
    if constexpr (std::is_same_v<T, double>) {
      return v;
    } else {
      return hn::PromoteTo(dw, v);
    }
  }

  HWY_INLINE hn::Vec<Wide> Ways(int64_t t, int64_t i, int64_t j) const {
    return hn::Add(hn::Set(dw, log_alpha_[t - 1][i]), ToWide(hn::Load(d, weights_[i] + j)));
  }

  HWY_INLINE hn::Vec<Narrow> Term(int64_t t, int64_t i, int64_t j) const {
    return Exp(d, ToNarrow(hn::Sub(Ways(t, i, j), hn::Load(dw, peaks_[t] + j))));
  }

  HWY_INLINE hn::Vec<Narrow> Link(int64_t t, int64_t i, int64_t j) const {
    return hn::Div(Term(t, i, j), hn::Load(d, sums_[t] + j));
  }

  void Arrive(int64_t t) {
    const auto impossible = hn::Set(dw, -kInfinity<double>);
    for (int64_t j = 0; j < width; j += kStep) {
      auto peak = impossible;
      for (int64_t i = 0; i < states; ++i) peak = hn::Max(peak, Ways(t, i, j));
      // Where nothing arrives, a peak of 0 and a sum of 1 give links of 0.
      hn::Store(hn::IfThenZeroElse(hn::Eq(peak, impossible), peak), dw, peaks_[t] + j);
      auto sum = hn::Zero(d);
      for (int64_t i = 0; i < states; ++i) sum = hn::Add(sum, Term(t, i, j));
      sum = hn::Max(sum, hn::Set(d, 1));
      hn::Store(sum, d, sums_[t] + j);
      hn::Store(hn::Add(peak, ToWide(Log(d, sum))), dw, log_alpha_[t] + j);
    }
  }

  // Adds the scores of step t to log_alpha, subtracts the greatest result, and returns that.
  double AddScores(const Scores<T>& scores, int64_t t) {
    double* log_alpha = log_alpha_[t];
    const int64_t step = sequence.steps[t];
    for (int64_t s = 0; s < states; ++s) {
      const T score = scores.At(step, s);
      const bool allowed = scores.Allows(step, s);
      if (std::isnan(score) || (allowed && score == kInfinity<T>)) {
        return std::numeric_limits<double>::quiet_NaN();
      }
      log_alpha[s] += allowed ? score : -kInfinity<T>;
      if (t + 1 == sequence.length) log_alpha[s] += transitions_.end()[s];
    }
    const double greatest = hn::GetLane(Greatest(dw, log_alpha, width));
    if (greatest > -kInfinity<double>) {
      for (int64_t s = 0; s < states; ++s) log_alpha[s] -= greatest;
    }
    return greatest;
  }

  const Transitions<T>& transitions_;
  const Table<const T> weights_;
  const Table<double> log_alpha_, peaks_;
  const Table<T> sums_;
};

}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_LOG_CHAIN_INL_H_
