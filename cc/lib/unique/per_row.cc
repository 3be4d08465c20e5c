#include <algorithm>
#include <atomic>

#include "cc/lib/unique/hashing.h"
#include "cc/lib/unique/key_table.h"
#include "cc/lib/unique/unique.h"

namespace tf_ops {

Status UniquePerRow(const Items& items, const Rows& rows, RowUniques* uniques,
                    const Workers& workers) {
  for (int64_t row = 0; items.count > INT32_MAX && row < rows.count(); ++row) {
    if (rows.length(row) > INT32_MAX) {
      return InvalidArgument("x", rows.WhereRow(row), " has ", rows.length(row),
                             " values, more than int32 counts can hold");
    }
  }

  // A row's results wait where its values start, until every row's size is known.
  Buffer<int32_t> firsts(items.count), counts(items.count);
  Buffer<int64_t>& splits = uniques->splits = Buffer<int64_t>(rows.count() + 1);
  const Hasher hasher = Hasher::Default();
  const bool exact = items.has_exact_keys();
  TF_OPS_TRY(WithKeys(items, workers, [&](const uint64_t* keys) {
    std::atomic<bool> confirmed = true;
    ParallelForRows(workers, rows, /*value_ns=*/8, [&](int64_t begin, int64_t end) {
      constexpr int64_t kFirstTableKeys = 1 << 11;
      KeyTable<int32_t> table;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t start = rows.start(row), length = rows.length(row);
        table.Reset(std::min(length, kFirstTableKeys));
        std::fill_n(counts.data() + start, length, 0);
        table.Insert(
            0, length, [&](int64_t i) { return hasher.Scramble(keys[start + i]); },
            [&](int64_t i, int32_t number) {
              const int64_t first = firsts[start + number] = table.first(number);
              ++counts[start + number];
              if (!exact && !SameItem(items, start + i, start + first)) confirmed = false;
            });
        splits[row + 1] = table.size();
      }
    });
    return confirmed.load();
  }));

  LengthsToSplits(splits);
  const Rows distinct = Rows::Trusted(splits);
  uniques->firsts = Buffer<int64_t>(distinct.num_values());
  uniques->counts = Buffer<int32_t>(distinct.num_values());
  ParallelForRows(workers, distinct, /*value_ns=*/2, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t from = rows.start(row), to = distinct.start(row);
      for (int64_t k = 0, length = distinct.length(row); k < length; ++k) {
        uniques->firsts[to + k] = from + firsts[from + k];
        uniques->counts[to + k] = counts[from + k];
      }
    }
  });
  return {};
}

}  // namespace tf_ops
