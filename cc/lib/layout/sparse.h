// Between the indices of a sparse tensor and row splits over its last axis.
#ifndef TF_OPS_LIB_LAYOUT_SPARSE_H_
#define TF_OPS_LIB_LAYOUT_SPARSE_H_

#include <cstdint>
#include <string_view>

#include "cc/base/parallel.h"
#include "cc/base/rows.h"

namespace tf_ops::layout {

// The product of all axes of `dense_shape` but the last. Requires at least one axis. `size` is the
// number of indices.
Status CountSparseRows(std::string_view name, const Shape& dense_shape, int64_t size,
                       int64_t* rows);

// `indices` is [size, rank] and `splits` is [rows + 1]. Refuses an index outside `dense_shape`
// and rows out of order; the order within a row is free.
Status SparseToSplits(std::string_view name, const int64_t* indices, int64_t size,
                      const Shape& dense_shape, int64_t rows, int64_t* splits,
                      const Workers& workers);

// indices[i] = (row of i, place of i in its row). Returns the length of the longest row.
int64_t RowsToSparse(const Rows& rows, int64_t* indices, const Workers& workers);

}  // namespace tf_ops::layout

#endif  // TF_OPS_LIB_LAYOUT_SPARSE_H_
