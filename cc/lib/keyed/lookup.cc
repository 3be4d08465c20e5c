#include "cc/lib/keyed/lookup.h"

#include <atomic>

namespace tf_ops::keyed {

void FindKeys(const Index& index, const int64_t* held, const Batch& batch, int64_t* rows,
              const Workers& workers) {
  // A table holds its padding key only if it was loaded from one with other padding.
  const int64_t hidden = batch.padding ? index.Search(held, *batch.padding) : kNoRow;
  ParallelFor(workers, batch.size, kFindNs, [&](int64_t begin, int64_t end) {
    index.Find(held, batch.keys + begin, end - begin, rows + begin);
    if (hidden != kNoRow) std::replace(rows + begin, rows + end, hidden, kNoRow);
  });
}

std::vector<int64_t> StalePositions(const int64_t* held, int64_t capacity,
                                    std::optional<int64_t> row_of_zero, const int64_t* keys,
                                    const int64_t* rows, int64_t size, const Workers& workers) {
  std::vector<int64_t> positions;
  if (capacity == 0) return positions;
  const bool knows_zero = row_of_zero.has_value();
  const int64_t zero = row_of_zero.value_or(kNoRow);
  const auto is_stale = [=](int64_t i) {
    const bool is_row = static_cast<uint64_t>(rows[i]) < static_cast<uint64_t>(capacity);
    const bool is_vacant = knows_zero & (keys[i] == 0) & (rows[i] != zero);
    return is_row & (is_vacant | (held[rows[i] & -int64_t{is_row}] != keys[i]));
  };
  std::atomic<bool> has_any = false;
  ParallelFor(workers, size, /*item_ns=*/1, [&](int64_t begin, int64_t end) {
    bool any = false;
    for (int64_t i = begin; i < end; ++i) any |= is_stale(i);
    if (any) has_any = true;
  });
  for (int64_t i = 0; i < size && has_any; ++i) {
    if (is_stale(i)) positions.push_back(i);
  }
  return positions;
}

}  // namespace tf_ops::keyed
