#ifndef TF_OPS_LIB_CROSS_WALK_H_
#define TF_OPS_LIB_CROSS_WALK_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cc/lib/cross/cross.h"

namespace tf_ops {

// Visits the crosses [begin, end) of the output, which may start and end inside a row. Crosses
// that differ only in their last pick share a prefix, which is built once:
//
//   extend(c, value)            the picks before column c stand; column c now picks `value`
//   emit(value, count, cross)   `count` crosses from `cross` on end in `value`, `value + 1`, ...
//
// A value is a position in its column.
template <class Extend, class Emit>
void WalkCrosses(const Columns& columns, const Rows& crosses, int64_t begin, int64_t end,
                 const Extend& extend, const Emit& emit) {
  struct Digit {
    int64_t start, end, value;
  };
  const int last = columns.size() - 1;
  std::vector<Digit> digits(columns.size());

  int64_t cross = begin;
  for (int64_t row = crosses.RowOf(begin); cross < end; ++row) {
    const int64_t stop = std::min(end, crosses.end(row));
    if (cross == stop) continue;
    int64_t skipped = cross - crosses.start(row);
    for (int c = last; c >= 0; --c) {
      const int64_t start = columns[c].rows.start(row), length = columns[c].rows.length(row);
      digits[c] = {start, start + length, start};
      if (skipped > 0) {
        digits[c].value += skipped % length;
        skipped /= length;
      }
    }

    const Digit tail = digits[last];
    int changed = 0;
    for (int64_t value = tail.value;; value = tail.start) {
      for (int c = changed; c < last; ++c) extend(c, digits[c].value);
      const int64_t count = std::min(tail.end - value, stop - cross);
      emit(value, count, cross);
      cross += count;
      if (cross == stop) break;
      for (changed = last - 1; ++digits[changed].value == digits[changed].end; --changed) {
        digits[changed].value = digits[changed].start;
      }
    }
  }
}

}  // namespace tf_ops

#endif  // TF_OPS_LIB_CROSS_WALK_H_
