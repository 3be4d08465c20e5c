#ifndef TF_OPS_LIB_SEQUENCE_DECODE_H_
#define TF_OPS_LIB_SEQUENCE_DECODE_H_

#include <cstdint>

#include "cc/base/parallel.h"
#include "cc/lib/sequence/sequences.h"
#include "cc/lib/sequence/transitions.h"

namespace tf_ops {

constexpr int32_t kNoState = -1;

enum class Method {
  // The best path from start to end. Without a legal one, or with a NaN score, the whole row is
  // kNoState. Refuses negative scores in product space.
  kViterbi,
  // At each step, the best state to go to from the last one; at the last step the way to the end
  // counts too. kNoState from a dead end or a NaN score on.
  kGreedy,
};

// Ties go to the highest state. `scores` is [steps, states], of float or double.
//
// With `packed`, the rows of Sequences::KeptSplits, `tags` has one entry for each step that counts.
// If that is null it has one for every step, kNoState where the step does not count.
template <class T>
Status Decode(Method method, const T* scores, const Sequences& sequences,
              Transitions<T>& transitions, const Rows* packed, int32_t* tags,
              const Workers& workers);

}  // namespace tf_ops

#endif  // TF_OPS_LIB_SEQUENCE_DECODE_H_
