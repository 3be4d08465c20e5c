// The method of scaled_chain-inl.h for a group in lanes. Compiled once for each target.
#if defined(TF_OPS_LIB_SEQUENCE_LANE_CHAINS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_LANE_CHAINS_INL_H_
#undef TF_OPS_LIB_SEQUENCE_LANE_CHAINS_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_LANE_CHAINS_INL_H_
#endif

#include <algorithm>

#include "cc/lib/sequence/chain-inl.h"
#include "cc/lib/sequence/lanes-inl.h"
#include "cc/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {

//   gains[t]     = exp(scores[t] + peaks - their greatest) / the sum of alpha[t - 1]
//   alpha[t]     = (alpha[t - 1] x factors) * gains[t]
//   ratios[t]    = beta[t] * gains[t]
//   beta[t - 1]  = factors x ratios[t]
//   marginals[t] = alpha[t] * beta[t], where beta is scaled to give these a sum of one
template <class T>
class LaneChains {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using M = hn::Mask<D>;
  static constexpr D d{};

 public:
  // Runs the forward pass. Only a pass `backward` needs alpha to be kept.
  LaneChains(const Posterior<T>& posterior, const Group& group, bool backward, Scratch& scratch)
      : factors_(posterior.factors),
        group_(group),
        states_(posterior.scores.states),
        scores_(posterior.scores, group, scratch),
        gains_(scores_.table()),
        alpha_(backward ? TakeLanes<T>(group.longest(), states_, scratch) : gains_),
        work_(scratch.Take<V>(states_)) {
    Forward();
  }

  // False if underflow may have spoilt sequence i. Its log_sum is then invalid, and it adds no
  // expectations.
  bool is_exact(int i) const { return hn::ExtractLane(least_, i) >= kLeastExact<T>; }
  double log_sum(int i) const { return log_sums_[i]; }

  // Works as Posterior::AddExpectations. It overwrites the forward pass, so it can run only once.
  void AddExpectations(const T* weights, Scratch& scratch, const Derivatives<T>& out) {
    const V weight = hn::LoadN(d, weights, group_.size);
    const M wanted =
        hn::AndNot(hn::Eq(weight, hn::Zero(d)), hn::Ge(least_, hn::Set(d, kLeastExact<T>)));
    const Lanes<T> marginals = TakeLanes<T>(group_.longest(), states_, scratch);
    V *beta = work_, *ends = scratch.Take<V>(states_);
    std::fill_n(beta, states_, hn::Zero(d));
    std::fill_n(ends, states_, hn::Zero(d));
    M later = hn::MaskFalse(d);
    for (int64_t t = group_.longest() - 1; t >= 0; --t) {
      const M live = hn::And(wanted, Reaching(d, group_, t)), last = hn::AndNot(later, live);
      const bool some_end = !hn::AllFalse(d, last);
      V *alpha = alpha_[t], *ratios = gains_[t], *here = marginals[t];
      if (some_end || t % kNormalizingInterval == 0) Normalize(alpha, last, live, beta);
      for (int64_t s = 0; s < states_; ++s) {
        alpha[s] = hn::IfThenElseZero(live, hn::Mul(alpha[s], weight));
        here[s] = hn::Mul(alpha[s], beta[s]);
        ratios[s] = hn::IfThenElseZero(live, hn::Mul(ratios[s], beta[s]));
      }
      for (int64_t s = 0; some_end && s < states_; ++s) {
        ends[s] = hn::IfThenElse(last, here[s], ends[s]);
      }
      if (t > 0) MultiplyLanes<SumOfProducts>(ratios, factors_.into(), states_, beta);
      later = live;
    }
    AddFromLanes<T>(marginals, group_, scratch, out.scores);
    if (out.links.data == nullptr) return;
    for (int64_t s = 0; s < states_; ++s) {
      out.links[states_][s] += hn::ReduceSum(d, marginals[0][s]);
      out.links[s][states_] += hn::ReduceSum(d, ends[s]);
    }
    for (int64_t first = 1; first < group_.longest(); first += kStepsPerSum) {
      AddLinks(first, std::min(first + kStepsPerSum, group_.longest()), out.links);
    }
  }

 private:
  void Forward() {
    const V zero = hn::Zero(d), one = hn::Set(d, 1);
    V total = one, least = one;
    M live = Reaching(d, group_, 0);
    std::fill_n(work_, states_, one);
    for (int64_t t = 0; t < group_.longest(); ++t) {
      const M later = Reaching(d, group_, t + 1);
      V *gains = scores_.Step(t), *alpha = alpha_[t];
      const V shift = Shift(t, hn::AndNot(later, live), gains);
      if (t > 0) MultiplyLanes<SumOfProducts>(alpha_[t - 1], factors_.from(), states_, work_);
      const V scale = hn::Div(one, total);
      const V* arrivals = work_;
      V smallest = one;
      total = zero;
      for (int64_t s = 0, end = states_; s < end; ++s) {
        const V gain = hn::Mul(Exp(d, gains[s]), scale), value = hn::Mul(arrivals[s], gain);
        gains[s] = gain, alpha[s] = value;
        total = hn::Add(total, value);
        smallest = hn::Min(smallest, arrivals[s]);
      }
      // A total far above 1 means that the scores were too large to shift exactly. NaN fails too.
      const M sane = hn::Le(total, hn::Set(d, 2 * states_));
      smallest = hn::IfThenElseZero(sane, hn::Min(smallest, total));
      least = hn::IfThenElse(live, hn::Min(least, smallest), least);

      HWY_ALIGN T shifts[kLanes<T>], logs[kLanes<T>];
      hn::Store(hn::IfThenElseZero(live, shift), d, shifts);
      hn::Store(hn::IfThenElseZero(live, Log(d, total)), d, logs);
      for (int i = 0; i < kLanes<T>; ++i) log_sums_[i] += double{shifts[i]} + logs[i];
      live = later;
    }
    least_ = least;
  }

  // Adds the weights that the factors leave out (start, peak and end) to the scores of step t. Then
  // it subtracts the greatest score, and returns that.
  HWY_INLINE V Shift(int64_t t, M last, V* scores) const {
    const T* entry = t == 0 ? factors_.transitions().start() : factors_.peak();
    const T* end = factors_.transitions().end();
    const int64_t states = states_;
    const auto offset = [&](int64_t s) {
      return hn::MaskedAddOr(hn::Set(d, entry[s]), last, hn::Set(d, entry[s]), hn::Set(d, end[s]));
    };
    V shift = hn::Set(d, -kInfinity<T>);
    for (int64_t s = 0; s < states; ++s) shift = hn::Max(shift, hn::Add(scores[s], offset(s)));
    // In this order, large scores cancel before anything is rounded.
    for (int64_t s = 0; s < states; ++s) scores[s] = hn::Add(hn::Sub(scores[s], shift), offset(s));
    return shift;
  }

  // Starts beta in the lanes at their `last` step, and gives all marginals a sum of one.
  void Normalize(const V* alpha, M last, M live, V* beta) const {
    V sum = hn::Zero(d);
    for (int64_t s = 0; s < states_; ++s) {
      beta[s] = hn::IfThenElse(last, hn::Set(d, 1), beta[s]);
      sum = hn::MulAdd(alpha[s], beta[s], sum);
    }
    const V scale = hn::IfThenElseZero(live, hn::Div(hn::Set(d, 1), sum));
    for (int64_t s = 0; s < states_; ++s) beta[s] = hn::Mul(beta[s], scale);
  }

  // links[i][j] += factors[i][j] * the sum over lanes and steps of alpha[t - 1][i] ratios[t][j]
  void AddLinks(int64_t first, int64_t end, Table<double> links) const {
    constexpr int kRows = SumOfProducts::kSums / 4;
    for (int64_t i = 0; i < states_; i += kRows) {
      for (int64_t j = 0; j < states_; j += 4) {
        WithConstant<kRows>(states_ - i, [&](auto rows) {
          WithConstant<4>(states_ - j, [&](auto columns) {
            this->template AddLinkTile<rows, columns>(first, end, i, j, links);
          });
        });
      }
    }
  }

  template <int kRows, int kColumns>
  HWY_INLINE void AddLinkTile(int64_t first, int64_t end, int64_t top, int64_t left,
                              Table<double> links) const {
    V sums[kRows * kColumns];
    const auto for_each_sum = [&](const auto& f) {
      HWY_UNROLL(24)
      for (int k = 0; k < kRows * kColumns; ++k)
        f(top + k / kColumns, left + k % kColumns, sums[k]);
    };
    for_each_sum([](int64_t, int64_t, V& sum) { sum = hn::Zero(d); });
    for (int64_t t = first; t < end; ++t) {
      const V *alpha = alpha_[t - 1], *ratios = gains_[t];
      for_each_sum(
          [&](int64_t i, int64_t j, V& sum) { sum = hn::MulAdd(alpha[i], ratios[j], sum); });
    }
    for_each_sum([&](int64_t i, int64_t j, V& sum) {
      links[i][j] += factors_.from()[i][j] * hn::ReduceSum(d, sum);
    });
  }

  const Factors<T>& factors_;
  const Group& group_;
  const int64_t states_;
  LaneScores<T> scores_;
  const Lanes<T> gains_, alpha_;  // Gains replace the scores, and ratios the gains.
  V* const work_;
  V least_;  // The least of all arrivals and their totals, for is_exact.
  double log_sums_[kLanes<T>] = {};
};

}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_LANE_CHAINS_INL_H_
