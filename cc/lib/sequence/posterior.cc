#include "cc/lib/sequence/posterior.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/sequence/posterior.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/sequence/lane_chains-inl.h"
#include "cc/lib/sequence/log_chain-inl.h"
#include "cc/lib/sequence/scaled_chain-inl.h"
#include "cc/lib/sequence/span_chain-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {
namespace {

template <class T>
void Exponentiate(const Transitions<T>& transitions, T* peak, Table<T> factors,
                  const Workers& workers) {
  const hn::ScalableTag<T> d;
  const int64_t states = transitions.states(), padded = transitions.padded_states();
  const Table<const T> weights = transitions.from();
  std::fill_n(peak, padded, -kInfinity<T>);
  for (int64_t i = 0; i < states; ++i) {
    for (int64_t j = 0; j < padded; j += kLanes<T>) {
      hn::Store(hn::Max(hn::Load(d, peak + j), hn::Load(d, weights[i] + j)), d, peak + j);
    }
  }
  ParallelFor(workers, states, /*item_ns=*/states * 0.5, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t j = 0; j < padded; j += kLanes<T>) {
        const auto weight = hn::Load(d, weights[i] + j), top = hn::Load(d, peak + j);
        const auto shifted = hn::IfThenZeroElse(hn::Eq(weight, top), hn::Sub(weight, top));
        hn::Store(Exp(d, shifted), d, factors[i] + j);
      }
    }
  });
}

// Calls visit(i, chain) for each sequence, with a smoothed chain if it has a finite sum.
template <class T, class Visit>
void ForEachSmoothedChain(const Posterior<T>& posterior, const Group& group, Scratch& scratch,
                          const Visit& visit) {
  ScaledChain<T> chains[kFewSequences];
  ScaledChain<T>::Forward(posterior, group, scratch, chains);
  ScaledChain<T>::Smooth(group, scratch, chains);
  for (int i = 0; i < group.size; ++i) {
    if (chains[i].is_exact()) {
      visit(i, chains[i]);
      continue;
    }
    LogChain<T> chain(posterior, group[i], scratch);
    if (std::isfinite(chain.log_sum)) chain.Smooth();
    visit(i, chain);
  }
}

// Adds weight * values[t] to the scores of each step, and to the start and the end.
template <class T>
void AddStates(const ChainBase<T>& chain, Table<const T> values, T weight,
               const Derivatives<T>& out) {
  const int64_t states = chain.states, length = chain.sequence.length;
  for (int64_t t = 0; t < length; ++t) {
    const T* from = values[t];
    T* to = out.scores + chain.sequence.steps[t] * states;
    ForEachVector<T>(states, [&](auto d, int64_t s) {
      const auto sum = hn::MulAdd(hn::Set(d, weight), hn::LoadU(d, from + s), hn::LoadU(d, to + s));
      hn::StoreU(sum, d, to + s);
    });
  }
  for (int64_t s = 0; out.links.data && s < states; ++s) {
    out.links[states][s] += double{weight} * values[0][s];
    out.links[s][states] += double{weight} * values[length - 1][s];
  }
}

// Returns whether the chain has derivatives to compute. If its sum is NaN, this fills them with
// NaN.
template <class T>
bool HasDerivatives(const ChainBase<T>& chain, const Derivatives<T>& out) {
  if (std::isfinite(chain.log_sum)) return true;
  if (chain.log_sum < 0) return false;
  constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
  for (int64_t t = 0; t < chain.sequence.length; ++t) {
    std::fill_n(out.scores + chain.sequence.steps[t] * chain.states, chain.states, kNaN);
  }
  if (out.links.data) std::fill(out.links[0], out.links[chain.states + 1], kNaN);
  return false;
}

template <class T>
void LogSums(const Posterior<T>& posterior, const Group& group, Scratch& scratch,
             double* log_sums) {
  if (group.in_lanes) {
    const LaneChains<T> chains(posterior, group, /*backward=*/false, scratch);
    for (int i = 0; i < group.size; ++i) {
      log_sums[i] = chains.log_sum(i);
      if (!chains.is_exact(i)) LogSums(posterior, group.Only(i), scratch, log_sums + i);
    }
    return;
  }
  ScaledChain<T> chains[kFewSequences];
  ScaledChain<T>::Forward(posterior, group, scratch, chains);
  for (int i = 0; i < group.size; ++i) {
    log_sums[i] = chains[i].is_exact() ? chains[i].log_sum
                                       : LogChain<T>(posterior, group[i], scratch).log_sum;
  }
}

template <class T>
void AddExpectations(const Posterior<T>& posterior, const Group& group, const T* weights,
                     Scratch& scratch, const Derivatives<T>& out) {
  if (group.in_lanes) {
    LaneChains<T> chains(posterior, group, /*backward=*/true, scratch);
    chains.AddExpectations(weights, scratch, out);
    for (int i = 0; i < group.size; ++i) {
      if (!chains.is_exact(i)) AddExpectations(posterior, group.Only(i), weights + i, scratch, out);
    }
    return;
  }
  ForEachSmoothedChain(posterior, group, scratch, [&](int i, const auto& chain) {
    if (weights[i] == 0 || !HasDerivatives(chain, out)) return;
    AddStates<T>(chain, chain.marginals, weights[i], out);
    if (out.links.data) chain.AddLinks({}, chain.marginals, weights[i], out.links);
  });
}

// Subtracts from `values` their mean under `marginals`.
template <class T>
HWY_INLINE void Centre(const T* marginals, int64_t width, T* values) {
  const hn::ScalableTag<T> d;
  auto mean = hn::Zero(d);
  for (int64_t s = 0; s < width; s += kLanes<T>) {
    mean = hn::MulAdd(hn::Load(d, marginals + s), hn::Load(d, values + s), mean);
  }
  mean = hn::SumOfLanes(d, mean);
  for (int64_t s = 0; s < width; s += kLanes<T>) {
    hn::Store(hn::Sub(hn::Load(d, values + s), mean), d, values + s);
  }
}

// Impossible states get zero: a logarithm of the marginals makes their cotangent infinite.
template <class T>
Table<T> ReadCotangent(const ChainBase<T>& chain, const Scores<T>& cotangent, Scratch& scratch) {
  const hn::ScalableTag<T> d;
  const Table<T> values = scratch.Take<T>(chain.sequence.length, chain.width);
  for (int64_t t = 0; t < chain.sequence.length; ++t) {
    for (int64_t s = 0; s < chain.width; s += kLanes<T>) {
      const auto possible = hn::Gt(hn::Load(d, chain.marginals[t] + s), hn::Zero(d));
      const auto value = LoadScores(d, cotangent, chain.sequence.steps[t], s);
      hn::Store(hn::IfThenElseZero(possible, value), d, values[t] + s);
    }
    Centre(chain.marginals[t], chain.width, values[t]);
  }
  return values;
}

// With f the sum of the cotangent along a path, the derivative for a state or a transition is its
// covariance with f. That splits into the part of f up to a step and the part after it. Each part
// is kept at a mean of zero, or its rounding errors would add up along the sequence.
template <class T, class Chain>
void AddCovariancesOf(const Chain& chain, const Scores<T>& cotangent, Scratch& scratch,
                      const Derivatives<T>& out) {
  const hn::ScalableTag<T> d;
  const int64_t length = chain.sequence.length, width = chain.width;
  const Table<const T> f = ReadCotangent(chain, cotangent, scratch), marginals = chain.marginals;
  const Table<T> up_to = scratch.Take<T>(length, width);    // E[f up to step t | state]
  const Table<T> from_on = scratch.Take<T>(length, width);  // P(state) E[f from step t on | state]
  const Table<T> covariances = scratch.Take<T>(length, width);
  std::copy_n(f[0], width, up_to[0]);
  for (int64_t t = 1; t < length; ++t) {
    chain.Later(t, up_to[t - 1], up_to[t]);
    for (int64_t s = 0; s < width; s += kLanes<T>) {
      hn::Store(hn::Add(hn::Load(d, up_to[t] + s), hn::Load(d, f[t] + s)), d, up_to[t] + s);
    }
    Centre(marginals[t], width, up_to[t]);
  }
  std::fill_n(from_on[length - 1], width, 0);
  for (int64_t t = length - 1; t >= 0; --t) {
    const auto mean = Sum(d, from_on[t], width);
    for (int64_t s = 0; s < width; s += kLanes<T>) {
      const auto marginal = hn::Load(d, marginals[t] + s);
      const auto after = hn::NegMulAdd(marginal, mean, hn::Load(d, from_on[t] + s));
      hn::Store(hn::MulAdd(marginal, hn::Load(d, up_to[t] + s), after), d, covariances[t] + s);
      hn::Store(hn::MulAdd(marginal, hn::Load(d, f[t] + s), after), d, from_on[t] + s);
    }
    if (t > 0) chain.Earlier(t, from_on[t], from_on[t - 1]);
  }
  AddStates<T>(chain, covariances, 1, out);
  chain.AddLinks(up_to, marginals, 1, out.links);
  chain.AddLinks({}, from_on, 1, out.links);
}

template <class T>
void AddCovariances(const Posterior<T>& posterior, const Group& group, const T* cotangent,
                    Scratch& scratch, const Derivatives<T>& out) {
  const Scores<T> like_scores{cotangent, nullptr, posterior.scores.states, posterior.scores.size};
  ForEachSmoothedChain(posterior, group, scratch, [&](int, const auto& chain) {
    if (HasDerivatives(chain, out)) AddCovariancesOf(chain, like_scores, scratch, out);
  });
}

template <class T, class Chain>
void SpanProbabilitiesOf(const Chain& chain, const SpanList& list, Scratch& scratch, T* out) {
  const Sequence& sequence = chain.sequence;
  const int64_t begin = list.splits[sequence.row], end = list.splits[sequence.row + 1];
  if (!std::isfinite(chain.log_sum)) {
    std::fill(out + begin, out + end, chain.log_sum < 0 ? 0 : std::numeric_limits<T>::quiet_NaN());
    return;
  }
  // Turns an offset in the row into a step of the chain. The offsets never decrease.
  auto step_at = [&, start = list.rows.start(sequence.row), has_holes = sequence.has_holes(),
                  t = int64_t{0}](int64_t offset) mutable {
    if (!has_holes) return start + offset - sequence.steps[0];
    while (sequence.steps[t] < start + offset) ++t;
    return t;
  };
  const SpanChain<T, Chain> spans(chain, list.tags, scratch);
  for (int64_t i = begin; i < end; ++i) {
    const Span& span = list.spans[i];
    const int64_t first = step_at(span.start), last = step_at(span.end - 1);
    out[i] = spans.Probability(first, last, span.type);
  }
}

template <class T>
void SpanProbabilities(const Posterior<T>& posterior, const Group& group, const SpanList& list,
                       Scratch& scratch, T* out) {
  ForEachSmoothedChain(posterior, group, scratch, [&](int, const auto& chain) {
    SpanProbabilitiesOf(chain, list, scratch, out);
  });
}

}  // namespace
}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::sequence {

template <class T>
Factors<T>::Factors(const Transitions<T>& transitions, bool with_into, const Workers& workers)
    : transitions_(transitions),
      peak_(transitions.padded_states()),
      from_(transitions.states() * peak_.size()) {
  const int64_t stride = peak_.size();
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Exponentiate<T>)
  (transitions, peak_.data(), {from_.data(), stride}, workers);
  if (!with_into) return;
  Transpose<T>(from(), transitions.states(), 0, {into_.Reserve(from_.size()), stride}, workers);
}

template <class T>
void Posterior<T>::LogSums(const Group& group, Scratch& scratch, double* log_sums) const {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(LogSums<T>)(*this, group, scratch, log_sums);
}

template <class T>
void Posterior<T>::AddExpectations(const Group& group, const T* weights, Scratch& scratch,
                                   const Derivatives<T>& out) const {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(AddExpectations<T>)(*this, group, weights, scratch, out);
}

template <class T>
void Posterior<T>::AddCovariances(const Group& group, const T* cotangent, Scratch& scratch,
                                  const Derivatives<T>& out) const {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(AddCovariances<T>)(*this, group, cotangent, scratch, out);
}

template <class T>
void Posterior<T>::SpanProbabilities(const Group& group, const SpanList& list, Scratch& scratch,
                                     T* out) const {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(SpanProbabilities<T>)(*this, group, list, scratch, out);
}

template class Factors<float>;
template class Factors<double>;
template struct Posterior<float>;
template struct Posterior<double>;

}  // namespace tf_ops::sequence
#endif  // HWY_ONCE
