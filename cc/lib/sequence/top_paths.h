#ifndef TF_OPS_LIB_SEQUENCE_TOP_PATHS_H_
#define TF_OPS_LIB_SEQUENCE_TOP_PATHS_H_

#include <cstdint>

#include "cc/base/parallel.h"
#include "cc/lib/sequence/batch.h"

namespace tf_ops::sequence {

// Must pass before the results of TopPaths are allocated.
Status CheckPathCount(const Rows& rows, int64_t k);

// The `k` best paths of each row in log space, the best first, and their scores [rows, k].
// In `tags`, each row is `k` times as long as in the batch: one path after another.
//
// Steps that do not count are kNoState. So are paths that do not exist, which score -infinity, and
// all paths of a row with a NaN score, which score NaN. An empty row has one path, of score 0.
template <class T>
Status TopPaths(Batch<T>& batch, int64_t k, int32_t* tags, T* scores, const Workers& workers);

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_TOP_PATHS_H_
