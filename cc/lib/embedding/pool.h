#ifndef TF_OPS_LIB_EMBEDDING_POOL_H_
#define TF_OPS_LIB_EMBEDDING_POOL_H_

#include <vector>

#include "cc/base/parallel.h"
#include "cc/lib/embedding/bags.h"

namespace tf_ops::embedding {

//   for each bag b:
//     for each position i of b, in order, where ids[i] is not padding:
//       out[b] += weights[i] * table[ids[i]]      (kMax: the maximum, NaN if any is NaN)
//     out[b] /= Divisor(b)                        (an empty bag gives zeros)
//
// `out` is [bags, dim] of the table's type. Half types are summed in float and rounded once.
// kMax takes no weights.
Status PoolBags(const Table& table, const Bags& bags, void* out, const Workers& workers);

// Pools bags[i] from tables[i], and puts the results side by side: `out` is [bags, sum of dims].
// Requires one type of result, and the same number of bags for each table.
Status PoolSideBySide(const std::vector<Table>& tables, const std::vector<Bags>& bags, void* out,
                      const Workers& workers);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_POOL_H_
