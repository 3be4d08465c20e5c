// The gradient of a table is the same pooling, transposed: each row that was looked up pools the
// gradients of the bags that hold it. One thread owns a row, so there are no atomics, and the
// order of the sum is fixed.
#ifndef TF_OPS_LIB_EMBEDDING_TRANSPOSE_H_
#define TF_OPS_LIB_EMBEDDING_TRANSPOSE_H_

#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/lib/embedding/bags.h"

namespace tf_ops::embedding {

// Each use of an id that is not padding, ordered by id and then by position.
struct Transpose {
  Buffer<int64_t> ids;        // The distinct ids, ascending.
  Buffer<int64_t> splits;     // The uses of ids[r] are [splits[r], splits[r + 1]).
  Buffer<int64_t> positions;  // The position of each use in Bags::ids.
  Buffer<int64_t> bags;       // The bag of each use.
};

Status TransposeBags(const Bags& bags, int64_t table_rows, Transpose* transpose,
                     const Workers& workers);

//   out[r] = sum over the uses of ids[r] of weights[position] / Divisor(bag) * gradient[bag]
//
// `gradient` is [bags, dim], and `out` is [transpose.ids.size(), dim] of its type. Not for kMax.
Status PoolTranspose(const Table& gradient, const Bags& bags, const Transpose& transpose, void* out,
                     const Workers& workers);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_TRANSPOSE_H_
