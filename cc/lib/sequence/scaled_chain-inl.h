// The fast form of forward-backward, on probabilities: one exponential for each score, and then
// products with a matrix. It knows when underflow may have cost it precision. See chain-inl.h.
#if defined(TF_OPS_LIB_SEQUENCE_SCALED_CHAIN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_SCALED_CHAIN_INL_H_
#undef TF_OPS_LIB_SEQUENCE_SCALED_CHAIN_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_SCALED_CHAIN_INL_H_
#endif

#include <algorithm>
#include <numeric>

#include "cc/lib/sequence/chain-inl.h"
#include "cc/lib/sequence/product-inl.h"
#include "cc/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {

//   arrivals[t] = alpha[t - 1] x factors
//   alpha[t]    = arrivals[t] / totals[t - 1] * exp(scores[t] + peaks - their greatest)
//   totals[t]   = the sum of alpha[t]
//   link(t)[i][j] = alpha[t - 1][i] factors[i][j] / arrivals[t][j]
template <class T>
class ScaledChain : public ChainBase<T> {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr D d{};

 public:
  using ChainBase<T>::sequence, ChainBase<T>::states, ChainBase<T>::width, ChainBase<T>::log_sum,
      ChainBase<T>::marginals;

  // False if underflow may have cost precision. The rest of the chain is then invalid.
  bool is_exact() const { return is_exact_; }

  // Runs the forward pass of each sequence of the group in chains[i], and sets its log_sum.
  static void Forward(const Posterior<T>& posterior, const Group& group, Scratch& scratch,
                      ScaledChain* chains) {
    for (int i = 0; i < group.size; ++i) chains[i].Start(posterior, group[i], scratch);
    Product<T> product{posterior.factors.from(), chains->states, chains->width};
    for (int64_t t = 1; t < group.longest(); ++t) {
      product.rows = group.Reaching(t);
      for (int i = 0; i < product.rows; ++i) {
        product.sources[i] = chains[i].alpha_[t - 1];
        product.out[i] = chains[i].arrivals_[t];
      }
      Multiply<SumOfProducts>(product);
      for (int i = 0; i < product.rows; ++i) chains[i].Arrive(t);
    }
    for (int i = 0; i < group.size; ++i) chains[i].AddUpTotals();
  }

  // Sets the marginals. Must follow Forward, and come before the methods below.
  static void Smooth(const Group& group, Scratch& scratch, ScaledChain* chains) {
    const int64_t width = chains->width;
    Product<T> product{chains->factors_->into(), chains->states, width};
    for (int i = 0; i < group.size; ++i) {
      ScaledChain& chain = chains[i];
      const int64_t length = group[i].length, steps_per_sum = std::min(length, kStepsPerSum);
      chain.marginals = scratch.Take<T>(length, width);
      chain.work_ = scratch.Take<T>(2 * steps_per_sum + kFewSequences, width);
      Normalize(chain.alpha_[length - 1], width, chain.marginals[length - 1]);
      product.sources[i] = chain.work_[0];
    }
    for (int64_t t = group.longest() - 1; t > 0; --t) {
      product.rows = group.Reaching(t);
      for (int i = 0; i < product.rows; ++i) {
        chains[i].InvertArrivals(t);
        product.out[i] = chains[i].marginals[t - 1];
      }
      Multiply<SumOfProducts>(product);
      for (int i = 0; i < product.rows; ++i) {
        T* marginals = product.out[i];
        MultiplyEach(marginals, chains[i].alpha_[t - 1], width, marginals);
        if (t % kNormalizingInterval == 0) Normalize(marginals, width, marginals);
      }
    }
  }

  void Earlier(int64_t t, const T* later, T* out) const {
    Apply(later, inverse_arrivals(t), factors_->into(), alpha_[t - 1], out);
  }

  void Later(int64_t t, const T* earlier, T* out) const {
    Apply(earlier, alpha_[t - 1], factors_->from(), inverse_arrivals(t), out);
  }

  double LinkAt(int64_t t, int64_t i, int64_t j) const {
    return double{alpha_[t - 1][i]} * factors_->from()[i][j] * inverse_arrivals(t)[j];
  }

  void LinksFrom(int64_t t, int64_t i, T* out) const {
    Scale(factors_->from()[i], inverse_arrivals(t), alpha_[t - 1][i], out);
  }

  void LinksInto(int64_t t, int64_t j, T* out) const {
    Scale(factors_->into()[j], alpha_[t - 1], inverse_arrivals(t)[j], out);
  }

  // The factors are the same at every step, so what is left to sum is a product of two matrices.
  void AddLinks(Table<const T> left, Table<const T> right, T weight, Table<double> sums) const {
    for (int64_t first = 1; first < sequence.length; first += kStepsPerSum) {
      const int64_t steps = std::min(kStepsPerSum, sequence.length - first);
      for (int64_t k = 0, t = first; k < steps; ++k, ++t) {
        MultiplyEach(right[t], inverse_arrivals(t), width, work_[k]);
        if (left.data) MultiplyEach(left[t - 1], alpha_[t - 1], width, work_[steps + k]);
      }
      const T* sources = left.data ? work_[steps] : alpha_[first - 1];
      Product<T> product{work_, steps, width, /*source_stride=*/width};
      for (int64_t from = 0; from < states; from += kFewSequences) {
        product.rows = std::min<int64_t>(kFewSequences, states - from);
        for (int r = 0; r < product.rows; ++r) {
          product.sources[r] = sources + from + r;
          product.out[r] = work_[2 * steps + r];
        }
        Multiply<SumOfProducts>(product);
        for (int r = 0; r < product.rows; ++r) {
          const T *factors = factors_->from()[from + r], *unweighted = product.out[r];
          double* __restrict row = sums[from + r];
          for (int64_t to = 0; to < states; ++to) {
            row[to] += static_cast<double>(weight) * (factors[to] * unweighted[to]);
          }
        }
      }
    }
  }

 private:
  // Returns the weights that the factors leave out, which are added to the scores of step t.
  const T* entry(int64_t t) const {
    return t == 0 ? factors_->transitions().start() : factors_->peak();
  }
  const T* inverse_arrivals(int64_t t) const { return arrivals_[t]; }

  void Start(const Posterior<T>& posterior, const Sequence& steps, Scratch& scratch) {
    scores_ = posterior.scores, factors_ = &posterior.factors;
    sequence = steps, states = scores_.states, width = Width<T>(states);
    alpha_ = scratch.Take<T>(sequence.length, width);
    arrivals_ = scratch.Take<T>(sequence.length, width);
    totals_ = scratch.Take<T>(Width<T>(sequence.length));
    is_exact_ = true;
    Exponentiate();
    totals_[0] = hn::GetLane(Sum(d, alpha_[0], width));
  }

  // Writes each step's exponentials to alpha. They have their own loop, so that the processor can
  // overlap their latencies.
  void Exponentiate() {
    const Scores<T> scores = scores_;
    const int64_t last = sequence.length - 1;
    T* last_entry = arrivals_[0];  // The first step has no arrivals, so their memory is free.
    for (int64_t s = 0; s < width; ++s) {
      last_entry[s] = entry(last)[s] + factors_->transitions().end()[s];
    }
    double shifts = 0;
    for (int64_t t = 0; t <= last; ++t) {
      const T* offsets = t == last ? last_entry : entry(t);
      T* out = alpha_[t];
      V shift = hn::Set(d, -kInfinity<T>);
      for (int64_t s = 0; s < width; s += kLanes<T>) {
        const V score = LoadScores(d, scores, sequence.steps[t], s);
        hn::Store(score, d, out + s);
        shift = hn::Max(shift, hn::Add(score, hn::Load(d, offsets + s)));
      }
      shift = hn::MaxOfLanes(d, shift);
      shifts += hn::GetLane(shift);
      // In this order, large scores cancel before anything is rounded.
      for (int64_t s = 0; s < width; s += kLanes<T>) {
        const V shifted = hn::Sub(hn::Load(d, out + s), shift);
        hn::Store(hn::Add(shifted, hn::Load(d, offsets + s)), d, out + s);
      }
    }
    log_sum = shifts;
    for (T *x = alpha_[0], *end = alpha_[last + 1]; x < end; x += kLanes<T>) {
      hn::Store(Exp(d, hn::Load(d, x)), d, x);
    }
  }

  HWY_INLINE void Arrive(int64_t t) {
    const T* arrivals = arrivals_[t];
    T* alpha = alpha_[t];
    const V scale = hn::Set(d, 1 / totals_[t - 1]);
    V total = hn::Zero(d), least = hn::Set(d, kLeastExact<T>);
    for (int64_t s = 0, end = width; s < end; s += kLanes<T>) {
      const V arrival = hn::Load(d, arrivals + s);
      const V value = hn::Mul(hn::Mul(arrival, scale), hn::Load(d, alpha + s));
      hn::Store(value, d, alpha + s);
      total = hn::Add(total, value);
      least = hn::Min(least, arrival);
    }
    totals_[t] = hn::ReduceSum(d, total);
    if (HWY_UNLIKELY(!hn::AllFalse(d, hn::Lt(least, hn::Set(d, kLeastExact<T>))))) {
      is_exact_ = is_exact_ && SmallArrivalsAreImpossible(t);
    }
  }

  // Returns whether every small arrival of step t is a true zero, due to a constraint. Such zeros
  // are exact, unlike those from underflow.
  HWY_NOINLINE bool SmallArrivalsAreImpossible(int64_t t) const {
    const auto is_open = [&](int64_t at, int64_t state) {
      const int64_t step = sequence.steps[at];
      return scores_.Allows(step, state) && scores_.At(step, state) > -kInfinity<T> &&
             entry(at)[state] > -kInfinity<T>;
    };
    for (int64_t from = 0; from < states; ++from) {
      if (!is_open(t - 1, from) || (t > 1 && arrivals_[t - 1][from] == 0)) continue;
      const T* weights = factors_->transitions().from()[from];
      for (int64_t s = 0; s < width; s += kLanes<T>) {
        const V impossible = hn::Set(d, -kInfinity<T>);
        const auto small = hn::Lt(hn::Load(d, arrivals_[t] + s), hn::Set(d, kLeastExact<T>));
        const V worst =
            hn::Min(hn::Load(d, weights + s), LoadScores(d, scores_, sequence.steps[t], s));
        if (!hn::AllFalse(d, hn::And(small, hn::Gt(worst, impossible)))) return false;
      }
    }
    return true;
  }

  void AddUpTotals() {
    const int64_t padded = Width<T>(sequence.length);
    std::fill(totals_ + sequence.length, totals_ + padded, 1);
    for (int64_t t = 0; t < padded; t += kLanes<T>) {
      const V total = hn::Load(d, totals_ + t);
      // A total far above 1 means that the scores were too large to shift exactly. NaN fails too.
      is_exact_ &= hn::AllTrue(d, hn::And(hn::Ge(total, hn::Set(d, kLeastExact<T>)),
                                          hn::Le(total, hn::Set(d, 2 * states))));
      hn::Store(Log(d, total), d, totals_ + t);
    }
    log_sum = std::accumulate(totals_, totals_ + sequence.length, log_sum);
  }

  // Replaces the arrivals of step t by their inverses, and writes marginals / arrivals to work_[0].
  HWY_INLINE void InvertArrivals(int64_t t) {
    T *arrivals = arrivals_[t], *ratios = work_[0];
    const T* later = marginals[t];
    for (int64_t s = 0, end = width; s < end; s += kLanes<T>) {
      const V arrival = hn::Max(hn::Load(d, arrivals + s), hn::Set(d, kLeastExact<T>));
      const V inverse = hn::Div(hn::Set(d, 1), arrival);
      hn::Store(inverse, d, arrivals + s);
      hn::Store(hn::Mul(hn::Load(d, later + s), inverse), d, ratios + s);
    }
  }

  // out = factors * (x * scale)
  HWY_INLINE void Scale(const T* factors, const T* x, T scale, T* out) const {
    for (int64_t s = 0, end = width; s < end; s += kLanes<T>) {
      const V scaled = hn::Mul(hn::Load(d, x + s), hn::Set(d, scale));
      hn::Store(hn::Mul(hn::Load(d, factors + s), scaled), d, out + s);
    }
  }

  // out = ((x * before) x matrix) * after
  void Apply(const T* x, const T* before, Table<const T> matrix, const T* after, T* out) const {
    MultiplyEach(x, before, width, work_[0]);
    Multiply<SumOfProducts>(Product<T>{matrix, states, width, 1, /*rows=*/1, {work_[0]}, {out}});
    MultiplyEach(out, after, width, out);
  }

  Scores<T> scores_;
  const Factors<T>* factors_;
  Table<T> alpha_, arrivals_, work_;
  T* totals_;
  bool is_exact_;
};

}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_SCALED_CHAIN_INL_H_
