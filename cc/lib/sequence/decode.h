#ifndef TF_OPS_LIB_SEQUENCE_DECODE_H_
#define TF_OPS_LIB_SEQUENCE_DECODE_H_

#include <cstdint>

#include "cc/base/parallel.h"
#include "cc/lib/sequence/batch.h"

namespace tf_ops::sequence {

enum class Method {
  // The best path from start to end. Without a legal one, or with a NaN score, the whole row is
  // kNoState. Refuses negative scores in product space.
  kViterbi,
  // At each step, the best state to go to from the last one; at the last step the way to the end
  // counts too. kNoState from a dead end or a NaN score on.
  kGreedy,
};

// Ties go to the highest state. If `packed`, `tags` has one entry for each step that counts.
// Otherwise it has one for every step, kNoState where the step does not count.
template <class T>
Status Decode(Method method, Batch<T>& batch, bool packed, int32_t* tags, const Workers& workers);

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_DECODE_H_
