#include "cc/lib/cross/cross.h"

namespace tf_ops {

Status CountCrosses(const Columns& columns, Buffer<int64_t>* splits) {
  const int64_t num_rows = columns[0].rows.count();
  for (size_t c = 1; c < columns.size(); ++c) {
    if (columns[c].rows.count() != num_rows) {
      return InvalidArgument("inputs[", c, "] has ", columns[c].rows.count(),
                             " rows, but inputs[0] has ", num_rows);
    }
  }
  *splits = Buffer<int64_t>(num_rows + 1);
  (*splits)[0] = 0;
  // Doubles cannot wrap around, and are exact for every count that could be stored.
  constexpr double kExactBelow = 0x1p53;
  double total = 0;
  for (int64_t row = 0; row < num_rows; ++row) {
    double count = 1;
    for (const Column& column : columns) {
      const int64_t length = column.rows.length(row);
      count = length == 0 ? 0 : count * length;
    }
    total += count;
    if (total >= kExactBelow) {
      return Status(Status::kResourceExhausted, Concat("inputs have ", total, " crosses up to row ",
                                                       row, ", more than can be stored"));
    }
    (*splits)[row + 1] = static_cast<int64_t>(total);
  }
  return {};
}

}  // namespace tf_ops
