#include <algorithm>
#include <atomic>

#include "cc/lib/unique/leaders.h"
#include "cc/lib/unique/unique.h"

namespace tf_ops::unique {
namespace {

// Lists the leaders in `firsts` and returns how many there are. Each one's count goes to its own
// position in `counts`.
int64_t CountLeaders(const int32_t* leaders, int64_t size, int32_t* firsts, int32_t* counts) {
  int64_t distinct = 0;
  for (int64_t i = 0; i < size; ++i) {
    counts[i] = 0;
    ++counts[leaders[i]];
    firsts[distinct] = i;
    distinct += leaders[i] == i;
  }
  return distinct;
}

}  // namespace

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
  const bool exact = items.has_exact_keys();
  TF_OPS_TRY(WithKeys(items, workers, [&](const uint64_t* keys) {
    std::atomic<bool> confirmed = true;
    ParallelForRows(workers, rows, /*value_ns=*/8, [&](int64_t begin, int64_t end) {
      LeaderFinder<int32_t> finder;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t start = rows.start(row), length = rows.length(row);
        if (length == 1) {  // Most features of a ranking model have one value.
          splits[row + 1] = counts[start] = 1;
          firsts[start] = 0;
          continue;
        }
        const int32_t* leaders = finder.Find(keys + start, length);
        splits[row + 1] =
            CountLeaders(leaders, length, firsts.data() + start, counts.data() + start);
        const auto leader_of = [=](int64_t i) { return start + leaders[i - start]; };
        if (!exact && !Confirm(items, start, start + length, leader_of)) confirmed = false;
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
        uniques->counts[to + k] = counts[from + firsts[from + k]];
      }
    }
  });
  return {};
}

}  // namespace tf_ops::unique
