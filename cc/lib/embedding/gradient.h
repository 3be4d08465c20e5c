// The gradient of a table, sorted by row but not yet summed:
//
//   row r = sum over the uses of ids[r] of weights[position] / Divisor(bag) * gradient[bag]
//
// Whoever needs a row sums it just then, so an optimizer's step never writes the sums to memory.
#ifndef TF_OPS_LIB_EMBEDDING_GRADIENT_H_
#define TF_OPS_LIB_EMBEDDING_GRADIENT_H_

#include <vector>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/lib/embedding/bags.h"
#include "cc/lib/embedding/transpose.h"

namespace tf_ops::embedding {

// The gradient of the rows that one lookup pooled. Its combiner is not kMax.
struct PooledGradient {
  Bags bags;
  const void* data;
  FloatType type;
  int64_t stride;  // From one bag's gradient to the next, which allows columns of a wider matrix.
};

// The uses of a row are summed in pieces of this many, so that threads can share a hot row.
inline constexpr int64_t kPieceUses = 1024;

// All numbers are double if `is_double`, and else float.
struct TableGradient {
  Transpose uses;
  int64_t dim = 0;
  bool is_double = false;
  const void* of_bags = nullptr;  // The caller's memory where possible, and else `joined`.
  int64_t stride = 0;
  Buffer<char> joined;
  Buffer<char> factors;  // One for each use, or empty if all are 1.
  // The sum of each whole piece. The one that begins at use u is row u / kPieceUses.
  Buffer<char> pieces;

  // A rough cost of adding one use to a sum.
  double use_ns() const { return 1 + dim / 16.0; }
};

// Checks the ids, and orders the gradients of all the lookups of a [rows, dim] table. Requires at
// least one lookup, and that all or none of them are float64.
Status CollectGradient(const std::vector<PooledGradient>& lookups, int64_t rows, int64_t dim,
                       TableGradient* gradient, const Workers& workers);

// `out` is [gradient.uses.ids.size(), dim] of `type`, which is float64 if the gradient is.
void WriteRows(const TableGradient& gradient, FloatType type, void* out, const Workers& workers);

// Covers the rows with calls of `task`, which spends about `row_ns` on a row besides its sum.
void ParallelForSums(const TableGradient& gradient, double row_ns, const Workers& workers,
                     RangeTask task);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_GRADIENT_H_
