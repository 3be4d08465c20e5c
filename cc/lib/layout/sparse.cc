#include "cc/lib/layout/sparse.h"

#include <algorithm>

namespace tf_ops {

Status CountSparseRows(std::string_view name, const Shape& dense_shape, int64_t* rows) {
  if (*std::min_element(dense_shape.begin(), dense_shape.end()) < 0) {
    return InvalidArgument(name, ".dense_shape = ", ToString(dense_shape), " must not be negative");
  }
  // With length 0, Dense checks that the count is within reason.
  Rows empty_rows;
  TF_OPS_TRY(Rows::Dense(name, Shape(dense_shape.begin(), dense_shape.end() - 1), 0, &empty_rows));
  *rows = empty_rows.count();
  return {};
}

Status SparseToSplits(std::string_view name, const int64_t* indices, int64_t size,
                      const Shape& dense_shape, int64_t rows, int64_t* splits) {
  const size_t rank = dense_shape.size();
  const auto describe = [&](int64_t i) {
    const Shape index(indices + i * rank, indices + (i + 1) * rank);
    return Concat(name, ".indices[", i, "] = ", ToString(index));
  };
  // Each entry marks the end of its row, with no branch on whether that row is a new one.
  std::fill_n(splits, rows + 1, 0);
  uint64_t previous_row = 0;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t* index = indices + i * rank;
    uint64_t row = 0;
    for (size_t axis = 0; axis < rank; ++axis) {
      if (index[axis] < 0 || index[axis] >= dense_shape[axis]) {
        return InvalidArgument(describe(i), " is outside the dense shape ", ToString(dense_shape));
      }
      if (axis + 1 < rank) row = row * dense_shape[axis] + index[axis];
    }
    if (row < previous_row) {
      return InvalidArgument(describe(i), " is out of row order; call tf.sparse.reorder first");
    }
    splits[row + 1] = i + 1;
    previous_row = row;
  }
  for (int64_t row = 1; row <= rows; ++row) splits[row] = std::max(splits[row], splits[row - 1]);
  return {};
}

int64_t RowsToSparse(const Rows& rows, int64_t* indices, const Workers& workers) {
  ParallelForRows(workers, rows, /*value_ns=*/1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      int64_t* index = indices + 2 * rows.start(row);
      for (int64_t place = 0, length = rows.length(row); place < length; ++place) {
        index[2 * place] = row;
        index[2 * place + 1] = place;
      }
    }
  });
  int64_t longest = 0;
  for (int64_t row = 0; row < rows.count(); ++row) longest = std::max(longest, rows.length(row));
  return longest;
}

}  // namespace tf_ops
