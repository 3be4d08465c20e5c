#ifndef TF_OPS_LIB_EMBEDDING_DOTS_H_
#define TF_OPS_LIB_EMBEDDING_DOTS_H_

#include "cc/base/parallel.h"
#include "cc/lib/embedding/bags.h"

namespace tf_ops::embedding {

// The gradient of a weighted sum for its weights:
//
//   out[i] = dot(table[ids[i]], gradient[bag of i]), or 0 for padding
//
// `gradient` is [bags, dim] of the table's type. `out` has the type of Bags::weights.
Status DotWithBags(const Table& table, const Bags& bags, const void* gradient, void* out,
                   const Workers& workers);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_DOTS_H_
