#include <algorithm>

#include "cc/base/limits.h"
#include "cc/lib/cross/cross.h"

namespace tf_ops::cross {
namespace {

double CrossesOf(const Columns& columns, int64_t row) {
  double count = 1;
  // The count is kept finite, so that an empty column still makes it 0 and not NaN.
  for (const Column& column : columns) count = std::min(count, 1e280) * column.rows.length(row);
  return count;
}

}  // namespace

Status CountCrosses(const Columns& columns, Buffer<int64_t>* splits, const Workers& workers) {
  const int64_t num_rows = columns[0].rows.count();
  for (size_t c = 1; c < columns.size(); ++c) {
    if (columns[c].rows.count() != num_rows) {
      return InvalidArgument("inputs[", c, "] has ", columns[c].rows.count(),
                             " rows, but inputs[0] has ", num_rows);
    }
  }
  *splits = Buffer<int64_t>(num_rows + 1);
  int64_t* const ends = splits->data() + 1;
  ParallelFor(workers, num_rows, 2.0 * columns.size(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      ends[row] = std::min<double>(CrossesOf(columns, row), kHighestLimit + 1);
    }
  });
  const int64_t most = most_crosses.value;
  int64_t total = (*splits)[0] = 0;
  for (int64_t row = 0; row < num_rows && total <= most; ++row) ends[row] = total += ends[row];
  if (total <= most) return {};
  double asked = 0;
  for (int64_t row = 0; row < num_rows; ++row) asked += CrossesOf(columns, row);
  return most_crosses.Refuse("inputs have", asked, "crosses");
}

}  // namespace tf_ops::cross
