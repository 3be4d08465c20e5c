// A linear-chain conditional random field. The score of a path is the sum of its scores and
// transitions, from the start to the end, and its probability is proportional to exp(score).
#ifndef TF_OPS_LIB_SEQUENCE_CRF_H_
#define TF_OPS_LIB_SEQUENCE_CRF_H_

#include <optional>

#include "cc/base/parallel.h"
#include "cc/base/views.h"
#include "cc/lib/sequence/batch.h"

namespace tf_ops::sequence {

// Which paths of a row to score, and against which:
//
//                  not normalized              normalized
//   with tags      the score of that path      less the log-partition
//   without        the log-partition           less that which ignores Scores::allowed
//
// An empty row scores 0. Tags are refused if they are out of range or break a constraint.
struct Target {
  std::optional<Integers> tags;  // One for each step.
  bool normalize = false;
};

template <class T>
struct CrfGradients {
  T* scores;
  T* transitions;  // [size, size]
  int64_t size;
};

// `out` has an entry for each row.
template <class T>
Status CrfScore(Batch<T>& batch, const Target& target, T* out, const Workers& workers);

// A row whose `gradient` is zero adds nothing, and its tags are not read.
template <class T>
Status CrfScoreGradients(Batch<T>& batch, const Target& target, const T* gradient,
                         const CrfGradients<T>& out, const Workers& workers);

// `out` is laid out like the scores, with zeros at the steps that do not count.
template <class T>
void CrfMarginals(Batch<T>& batch, T* out, const Workers& workers);

template <class T>
void CrfMarginalsGradients(Batch<T>& batch, const T* gradient, const CrfGradients<T>& out,
                           const Workers& workers);

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_CRF_H_
