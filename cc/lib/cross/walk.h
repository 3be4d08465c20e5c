// The loops that joined and hashed crosses share: one over the input values, one over the output.
#ifndef TF_OPS_LIB_CROSS_WALK_H_
#define TF_OPS_LIB_CROSS_WALK_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cc/lib/cross/cross.h"

namespace tf_ops::cross {

// The values of all columns, numbered one column after another.
class Values {
 public:
  explicit Values(const Columns& columns) : columns_(columns), starts_(columns.size() + 1) {
    for (size_t c = 0; c < columns.size(); ++c) starts_[c + 1] = columns[c].rows.num_values();
    LengthsToSplits(starts_);
  }

  int64_t count() const { return start(columns_.size()); }
  int64_t start(size_t column) const { return starts_[column]; }

  // Calls visit(column, position in it, number) for each value, in parallel.
  template <class Visit>
  void ForEach(const Workers& workers, double integer_ns, double string_ns,
               const Visit& visit) const {
    const auto has_strings = [](const Column& column) { return bool{column.strings}; };
    const bool strings = std::any_of(columns_.begin(), columns_.end(), has_strings);
    ParallelFor(workers, count(), strings ? string_ns : integer_ns,
                [&](int64_t begin, int64_t end) {
                  for (size_t c = 0; c < columns_.size(); ++c) {
                    const int64_t first = start(c), stop = std::min(end, start(c + 1));
                    for (int64_t i = std::max(begin, first); i < stop; ++i)
                      visit(columns_[c], i - first, i);
                  }
                });
  }

 private:
  const Columns& columns_;
  Buffer<int64_t> starts_;
};

// Consecutive values of one column, as Values numbers them.
struct Span {
  int64_t start;
  int64_t count;
};

// Covers the crosses [begin, end) of the output with boxes, in order. A box is a span for each
// column, and stands for all their crosses. A whole row is one box; a part of one takes several.
//
// Each box is written to `box`. Then visit(box) is called, and returns where to write the next.
template <class Visit>
void ForEachBox(const Columns& columns, const Values& values, const Rows& crosses, int64_t begin,
                int64_t end, Span* box, const Visit& visit) {
  const int num_columns = columns.size();
  for (int64_t row = crosses.RowOf(begin); begin < end; ++row) {
    const int64_t first = crosses.start(row), last = crosses.end(row);
    while (begin < std::min(last, end)) {
      for (int c = 0; c < num_columns; ++c) {
        const Rows& rows = columns[c].rows;
        box[c] = {values.start(c) + rows.start(row), rows.length(row)};
      }
      int64_t size = last - first;
      if (begin > first || end < last) {
        // Only part of the row is wanted. The largest box that starts at `begin` has the last
        // columns whole, then part of one column, and a single value of each column before that.
        size = 1;
        bool whole = true;
        for (int64_t c = num_columns - 1, skipped = begin - first; c >= 0; --c) {
          const int64_t length = box[c].count, pick = skipped % length;
          const int64_t count = whole ? std::min(length - pick, (end - begin) / size) : 1;
          box[c] = {box[c].start + pick, count};
          whole &= count == length;
          size *= count;
          skipped /= length;
        }
      }
      box = visit(box);
      begin += size;
    }
  }
}

}  // namespace tf_ops::cross

#endif  // TF_OPS_LIB_CROSS_WALK_H_
