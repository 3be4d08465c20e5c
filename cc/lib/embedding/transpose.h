// The gradient of a table is the same pooling, transposed: each row that was looked up pools the
// gradients of the bags that hold it. One thread owns a row, so there are no atomics, and the
// order of the sum is fixed.
#ifndef TF_OPS_LIB_EMBEDDING_TRANSPOSE_H_
#define TF_OPS_LIB_EMBEDDING_TRANSPOSE_H_

#include <vector>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/lib/embedding/bags.h"

namespace tf_ops::embedding {

// Each use of an id that is not padding, ordered by id and then by position. The bags and the
// positions of several lookups are numbered through, as if they were one.
struct Transpose {
  Buffer<int64_t> ids;     // The distinct ids, ascending.
  Buffer<int64_t> splits;  // The uses of ids[r] are [splits[r], splits[r + 1]).
  Buffer<int64_t> bags;    // The bag of each use.
  // The position of each use in Bags::ids. Empty unless some lookup has weights or takes maxima.
  Buffer<int64_t> positions;
};

Status TransposeBags(const std::vector<Bags>& lookups, int64_t table_rows, Transpose* transpose,
                     const Workers& workers);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_TRANSPOSE_H_
