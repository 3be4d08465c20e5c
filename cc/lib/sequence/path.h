// The decoders for one sequence.
#ifndef TF_OPS_LIB_SEQUENCE_PATH_H_
#define TF_OPS_LIB_SEQUENCE_PATH_H_

#include <cstdint>

#include "cc/base/memory.h"
#include "cc/lib/sequence/decode.h"

namespace tf_ops {

// The scores of one sequence, with at least one step and one state.
template <class T>
struct StepScores {
  const T* data;
  const int64_t* steps;
  int64_t length;
  int64_t states;

  const T* operator[](int64_t t) const { return data + steps[t] * states; }
};

// Returns false if it meets a negative score in product space. Needs Transitions::into.
template <class T>
bool ViterbiPath(const StepScores<T>& scores, const Transitions<T>& transitions, Buffer<T>& scratch,
                 int32_t* path);

template <class T>
void GreedyPath(const StepScores<T>& scores, const Transitions<T>& transitions, int32_t* path);

}  // namespace tf_ops

#endif  // TF_OPS_LIB_SEQUENCE_PATH_H_
