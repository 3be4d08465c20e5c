// What every algorithm on sequences is given.
#ifndef TF_OPS_LIB_SEQUENCE_BATCH_H_
#define TF_OPS_LIB_SEQUENCE_BATCH_H_

#include <cstdint>

#include "cc/lib/sequence/groups.h"
#include "cc/lib/sequence/sequences.h"
#include "cc/lib/sequence/transitions.h"

namespace tf_ops::sequence {

constexpr int32_t kNoState = -1;

// [steps, states], of float or double.
template <class T>
struct Scores {
  const T* data = nullptr;
  const Flag* allowed = nullptr;  // Optional, for log space: a state it forbids scores -infinity.
  int64_t states = 0;
  int64_t size = 0;

  bool Allows(int64_t step, int64_t state) const {
    return allowed == nullptr || allowed[step * states + state];
  }
  T At(int64_t step, int64_t state) const { return data[step * states + state]; }
};

template <class T>
struct Batch {
  Scores<T> scores;
  Sequences sequences;
  Transitions<T> transitions;
  Buffer<int64_t> kept_splits;  // sequences.KeptSplits()

  // Returns the value for Plan::offer. The code for lanes supports neither product space nor
  // Scores::allowed, and Viterbi has a faster method when there are no transitions.
  LaneOffer lanes() const {
    const bool is_plain = transitions.space() == Space::kLog && !transitions.is_free();
    return is_plain && scores.allowed == nullptr ? LanesFor<T>(scores.states) : LaneOffer();
  }
};

// The sum of the scores and transitions along `path`, which has a state for each step.
// Needs Transitions::FoldRows.
template <class T>
double PathScore(const Batch<T>& batch, const Sequence& sequence, const int32_t* path) {
  const Table<const T> from = batch.transitions.from();
  const T* weights = batch.transitions.start();
  double total = 0;
  for (int64_t t = 0; t < sequence.length; ++t) {
    total += static_cast<double>(weights[path[t]]) + batch.scores.At(sequence.steps[t], path[t]);
    weights = from[path[t]];
  }
  return total + batch.transitions.end()[path[sequence.length - 1]];
}

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_BATCH_H_
