// Sums over all the paths through each sequence of a group: the forward-backward algorithm.
#ifndef TF_OPS_LIB_SEQUENCE_POSTERIOR_H_
#define TF_OPS_LIB_SEQUENCE_POSTERIOR_H_

#include <cstdint>

#include "cc/base/parallel.h"
#include "cc/lib/sequence/batch.h"
#include "cc/lib/sequence/span_tags.h"

namespace tf_ops::sequence {

// Transitions out of log space: weight[i][j] = peak[j] + log from[i][j], and from[i][j] <= 1.
// A column that nothing can enter, padding included, has a peak of -infinity and holds ones.
template <class T>
class Factors {
 public:
  // Needs Transitions::FoldRows. Only a pass backward needs `into`.
  Factors(const Transitions<T>& transitions, bool with_into, const Workers& workers);

  const Transitions<T>& transitions() const { return transitions_; }
  const T* peak() const { return peak_.data(); }
  Table<const T> from() const { return {from_.data(), transitions_.padded_states()}; }
  Table<const T> into() const { return {into_.data(), transitions_.padded_states()}; }

 private:
  const Transitions<T>& transitions_;
  Buffer<T> peak_, from_, into_;
};

// Roughly what a step takes, if it needs this many products with the transitions.
template <class T>
double StepNs(const Batch<T>& batch, int products) {
  const double states = batch.scores.states;
  return products * (10 + states * batch.transitions.padded_states() * sizeof(T) / 160);
}

// Where derivatives are added up. `links` is [states + 1, states + 1], with the start and the end
// last, and rows of at least Transitions::padded_states. It may be left out.
template <class T>
struct Derivatives {
  T* scores;
  Table<double> links;
};

// A group in lanes requires scores without Scores::allowed.
template <class T>
struct Posterior {
  Scores<T> scores;
  const Factors<T>& factors;

  // log_sums[i] = log of the sum over the paths through sequence i of exp(score). That is
  // -infinity without a legal path, and NaN with a score of NaN or +infinity.
  void LogSums(const Group& group, Scratch& scratch, double* log_sums) const;

  // Adds weights[i] times the derivatives of log_sums[i]: how often each state and each transition
  // is expected to occur. Those are zeros without a legal path, and NaN where the sum is.
  void AddExpectations(const Group& group, const T* weights, Scratch& scratch,
                       const Derivatives<T>& out) const;

  // Adds the derivatives of the sum of `cotangent` times the states' expectations. It is laid out
  // like the scores. The group must not be in lanes.
  void AddCovariances(const Group& group, const T* cotangent, Scratch& scratch,
                      const Derivatives<T>& out) const;

  // Writes the probability of each span in the group's rows to its place in `out`. Spans must begin
  // and end at steps that count, and have a tag at each such step. The group must not be in lanes.
  void SpanProbabilities(const Group& group, const SpanList& list, Scratch& scratch, T* out) const;
};

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_POSTERIOR_H_
