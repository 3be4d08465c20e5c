// The gradient of kMax: each column of a bag's gradient goes to the one id that won that column.
#ifndef TF_OPS_LIB_EMBEDDING_WINNERS_H_
#define TF_OPS_LIB_EMBEDDING_WINNERS_H_

#include "cc/base/parallel.h"
#include "cc/lib/embedding/bags.h"
#include "cc/lib/embedding/transpose.h"

namespace tf_ops::embedding {

//   winners[b, j] = the first position i of bag b with the greatest table[ids[i], j], or -1
//
// NaN is the greatest.
Status FindWinners(const Table& table, const Bags& bags, int64_t* winners, const Workers& workers);

//   out[r, j] = sum of gradient[bag, j] over the uses of ids[r] with winners[bag, j] == position
//
// `out` is [transpose.ids.size(), dim] of the gradient's type.
void RouteToWinners(const Table& gradient, const int64_t* winners, const Transpose& transpose,
                    void* out, const Workers& workers);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_WINNERS_H_
