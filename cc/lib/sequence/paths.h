// The decoders for one group of sequences, with at least one state. Ties go to the highest state.
#ifndef TF_OPS_LIB_SEQUENCE_PATHS_H_
#define TF_OPS_LIB_SEQUENCE_PATHS_H_

#include <cstdint>

#include "cc/lib/sequence/batch.h"

namespace tf_ops::sequence {

// What Viterbi learns of one sequence.
template <class T>
struct Trellis {
  // best[t][s] is the score of the best path that ends in state s at step t, but for a constant
  // in each step. A group in lanes leaves this empty.
  Table<T> best;
  bool has_nan = false;
  bool has_negative = false;  // In product space.
};

// Whether scores in log space are left to grow along a sequence, as they do in TF Text, or are
// brought back to zero now and then, which keeps their precision.
enum class Centring { kOff, kOn };

// Each fills paths[i], and Viterbi trellises[i] too, for sequence i of the group. See Method.
// Viterbi needs Transitions::FoldRowsAndColumns.
template <class T>
void ViterbiPaths(const Batch<T>& batch, const Group& group, Centring centring, Scratch& scratch,
                  int32_t* const* paths, Trellis<T>* trellises);
template <class T>
void GreedyPaths(const Batch<T>& batch, const Group& group, Scratch& scratch,
                 int32_t* const* paths);

// Given the state path[t], fills the steps before it with the best way there. In log space.
template <class T>
void TraceBack(const Transitions<T>& transitions, const Trellis<T>& trellis, int64_t t,
               int32_t* path);

template <class T>
double ViterbiStepNs(const Transitions<T>& transitions) {
  const double sources = transitions.is_free() ? 4 : transitions.states();
  return 15 + sources * transitions.padded_states() * sizeof(T) / 160;
}

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_PATHS_H_
