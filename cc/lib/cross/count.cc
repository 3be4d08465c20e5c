#include <algorithm>

#include "cc/lib/cross/cross.h"

namespace tf_ops {
namespace {

// Doubles cannot wrap around, and are exact for every count that could be stored.
constexpr int64_t kExactBelow = int64_t{1} << 53;

double CrossesOf(const Columns& columns, int64_t row) {
  double count = 1;
  // Kept finite, so that an empty column still makes it 0.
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
      ends[row] = std::min<double>(CrossesOf(columns, row), kExactBelow);
    }
  });
  int64_t total = (*splits)[0] = 0;
  for (int64_t row = 0; row < num_rows; ++row) {
    if (total + ends[row] >= kExactBelow) {
      return Status(Status::kResourceExhausted,
                    Concat("inputs have ", total + CrossesOf(columns, row), " crosses up to row ",
                           row, ", more than can be stored"));
    }
    ends[row] = total += ends[row];
  }
  return {};
}

}  // namespace tf_ops
