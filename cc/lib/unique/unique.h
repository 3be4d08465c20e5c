#ifndef TF_OPS_LIB_UNIQUE_UNIQUE_H_
#define TF_OPS_LIB_UNIQUE_UNIQUE_H_

#include <cstdint>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/base/rows.h"
#include "cc/lib/unique/items.h"

namespace tf_ops::unique {

//   for each item i, in order:
//     if no earlier item equals it: append i to firsts
//     inverse[i] = the k for which item firsts[k] equals it
//
// Index is int32_t or int64_t, and must hold items.count.
template <class Index>
Status Unique(const Items& items, Index* inverse, Buffer<int64_t>* firsts, const Workers& workers);

//   counts[k] = sum of amounts[i], or of 1 if `amounts` is null, where inverse[i] == k
//
// Refuses a sum that Index cannot hold.
template <class Index>
Status CountItems(const Index* inverse, int64_t size, const Integers* amounts, int64_t distinct,
                  Index* counts, const Workers& workers);

// Unique within each row. For each distinct item, its first position in `items` and its count.
struct RowUniques {
  Buffer<int64_t> splits;
  Buffer<int64_t> firsts;
  Buffer<int32_t> counts;
};

Status UniquePerRow(const Items& items, const Rows& rows, RowUniques* uniques,
                    const Workers& workers);

}  // namespace tf_ops::unique

#endif  // TF_OPS_LIB_UNIQUE_UNIQUE_H_
