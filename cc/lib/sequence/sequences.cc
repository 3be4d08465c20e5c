#include "cc/lib/sequence/sequences.h"

#include <algorithm>
#include <numeric>

namespace tf_ops::sequence {

Status Sequences::CheckLengths(std::string_view name) const {
  if (!lengths) return {};
  if (lengths->size() != rows.count()) {
    return InvalidArgument(name, " has ", lengths->size(), " entries, but scores has ",
                           rows.count(), " rows");
  }
  for (int64_t row = 0; row < rows.count(); ++row) {
    if (Length(row) < 0 || Length(row) > rows.length(row)) {
      return InvalidArgument(name, "[", row, "] = ", Length(row), " is not in [0, ",
                             rows.length(row), "]");
    }
  }
  return {};
}

Buffer<int64_t> Sequences::KeptSplits() const {
  Buffer<int64_t> splits(rows.count() + 1);
  for (int64_t row = 0; row < rows.count(); ++row) {
    const int64_t start = rows.start(row), length = Length(row);
    splits[row + 1] =
        length - (mask ? std::count(mask + start, mask + start + length, Flag{0}) : 0);
  }
  LengthsToSplits(splits);
  return splits;
}

void Sequences::KeptSteps(int64_t row, int64_t count, int64_t* steps) const {
  if (count == Length(row)) return std::iota(steps, steps + count, rows.start(row));
  for (int64_t step = rows.start(row), found = 0; found < count; ++step) {
    steps[found] = step;
    found += mask[step] != 0;
  }
}

}  // namespace tf_ops::sequence
