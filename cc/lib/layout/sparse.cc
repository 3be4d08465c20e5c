#include "cc/lib/layout/sparse.h"

#include <algorithm>
#include <atomic>

#include "cc/base/limits.h"

namespace tf_ops::layout {
namespace {

constexpr int64_t kOutside = INT64_MAX;

// The flat row of an index, or kOutside.
int64_t RowOf(const int64_t* index, const int64_t* sizes, size_t rank) {
  uint64_t row = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (static_cast<uint64_t>(index[axis]) >= static_cast<uint64_t>(sizes[axis])) return kOutside;
    if (axis + 1 < rank) row = row * sizes[axis] + index[axis];
  }
  return row;
}

// Names the first index that is outside the shape or out of order, if there is one.
Status CheckIndices(std::string_view name, const int64_t* indices, int64_t size,
                    const Shape& dense_shape) {
  const size_t rank = dense_shape.size();
  for (int64_t i = 0, previous_row = 0; i < size; ++i) {
    const int64_t* index = indices + i * rank;
    const int64_t row = RowOf(index, dense_shape.data(), rank);
    if (row == kOutside || row < previous_row) {
      return InvalidArgument(name, ".indices[", i, "] = ", ToString(Shape(index, index + rank)),
                             row == kOutside
                                 ? " is outside the dense shape " + ToString(dense_shape)
                                 : " is out of row order; call tf.sparse.reorder first");
    }
    previous_row = row;
  }
  return {};
}

}  // namespace

Status CountSparseRows(std::string_view name, const Shape& dense_shape, int64_t size,
                       int64_t* rows) {
  if (*std::min_element(dense_shape.begin(), dense_shape.end()) < 0) {
    return InvalidArgument(name, ".dense_shape = ", ToString(dense_shape), " must not be negative");
  }
  const double count = CountElements(Shape(dense_shape.begin(), dense_shape.end() - 1));
  TF_OPS_TRY(CheckEmptyRows(name, count - size));
  *rows = count;
  return {};
}

Status SparseToSplits(std::string_view name, const int64_t* indices, int64_t size,
                      const Shape& dense_shape, int64_t rows, int64_t* splits,
                      const Workers& workers) {
  const size_t rank = dense_shape.size();
  const auto row_of = [=, sizes = dense_shape.data()](int64_t i) {
    return RowOf(indices + i * rank, sizes, rank);
  };
  // start_of never falls as `row` rises, even if indices are bad. So exactly one task sees each.
  const auto start_of = [&](int64_t row) {
    return row == rows ? size : FirstWhere(size, [&](int64_t i) { return row_of(i) >= row; });
  };
  splits[0] = 0;
  std::atomic<bool> ok = rows > 0;
  ParallelFor(workers, rows, 1 + 2.0 * size / (rows + 1), [&](int64_t begin, int64_t end) {
    const int64_t first = start_of(begin), last = start_of(end);
    // Each entry marks the end of its row, with no branch on whether that row is a new one.
    int64_t* const ends = splits + 1;
    std::fill(ends + begin, ends + end, first);
    for (int64_t i = first, previous_row = begin; i < last; ++i) {
      const int64_t row = row_of(i);
      if (row < previous_row || row >= end) {
        ok = false;
        return;
      }
      ends[row] = i + 1;
      previous_row = row;
    }
    for (int64_t row = begin + 1; row < end; ++row) ends[row] = std::max(ends[row], ends[row - 1]);
  });
  return ok ? Status() : CheckIndices(name, indices, size, dense_shape);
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

}  // namespace tf_ops::layout
